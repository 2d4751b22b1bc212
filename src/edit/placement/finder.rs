//! Indexes of a file, so that placing a hunk does not take a pass over all of it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxBuildHasher;

use crate::base::Lines;

/// Finds runs of whole lines.
pub struct Finder<'a> {
    pub lines: &'a Lines<'a>,
    /// The hash of each line and its number, sorted.
    sorted: Vec<(u64, usize)>,
    found: HashMap<String, Rc<[usize]>>,
}

impl<'a> Finder<'a> {
    pub fn new(lines: &'a Lines) -> Self {
        let mut sorted: Vec<_> = lines.iter().map(hash).zip(0..).collect();
        sorted.sort_unstable();
        Self { lines, sorted, found: HashMap::new() }
    }

    /// Empty text matches only an empty file, since nothing could confirm its place in another.
    fn is_at(&self, text: &str, line: usize) -> bool {
        let rest = self.lines.slice(&(line..usize::MAX));
        match text {
            "" => self.lines.text().is_empty() && line == 0,
            _ => rest == text || (text.ends_with('\n') && rest.starts_with(text)),
        }
    }

    /// `line`, if `text` starts there.
    pub fn at(&self, text: &str, line: usize) -> Rc<[usize]> {
        self.is_at(text, line).then_some(line).into_iter().collect()
    }

    /// Every line at which `text` starts. Only the places of its rarest line are tried.
    pub fn anywhere(&mut self, text: String) -> Rc<[usize]> {
        if let Some(known) = self.found.get(&text) {
            return Rc::clone(known);
        }
        let places = text.split_inclusive('\n').map(|line| {
            let key = hash(line);
            let from = &self.sorted[self.sorted.partition_point(|(other, _)| *other < key)..];
            &from[..from.partition_point(|(other, _)| *other == key)]
        });
        let Some((above, rarest)) = places.enumerate().min_by_key(|(_, places)| places.len())
        else {
            return self.at("", 0);
        };
        let starts = rarest.iter().filter_map(|(_, line)| line.checked_sub(above));
        let found: Rc<[usize]> = starts.filter(|&line| self.is_at(&text, line)).collect();
        self.found.insert(text, Rc::clone(&found));
        found
    }
}

fn hash(line: &str) -> u64 {
    FxBuildHasher.hash_one(line)
}

/// The lines that `diff` may have taken a heading from: by its default rule, and by git's rule for
/// Python.
pub struct Headings<'a> {
    /// Each such line, and the lines below it where a hunk would get it. Sorted by the text.
    all: Vec<(&'a str, Range<usize>)>,
    known: RefCell<HashMap<String, Rc<[Range<usize>]>>>,
}

impl<'a> Headings<'a> {
    pub fn of(lines: &'a Lines) -> Self {
        let rules: [fn(&str) -> bool; 2] = [
            |line| line.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '$'),
            |line| {
                ["def ", "async def ", "class "].iter().any(|word| line.trim().starts_with(word))
            },
        ];
        let mut all = Vec::new();
        for is_heading in rules {
            let mut found = lines.iter().zip(1..).filter(|(line, _)| is_heading(line)).peekable();
            while let Some((line, below)) = found.next() {
                all.push((line.trim(), below..found.peek().map_or(usize::MAX, |next| next.1)));
            }
        }
        all.sort_by_key(|(line, _)| *line);
        Self { all, known: RefCell::default() }
    }

    /// The sorted, disjoint ranges of lines where a hunk would get this heading. Tools truncate
    /// headings, so it is matched as a prefix.
    pub fn under(&self, heading: &str) -> Rc<[Range<usize>]> {
        let has_prefix = |line: &str| !heading.is_empty() && line.starts_with(heading);
        let find = || {
            let from = &self.all[self.all.partition_point(|(line, _)| *line < heading)..];
            let alike = from.iter().take_while(|(line, _)| has_prefix(line));
            let mut found: Vec<_> = alike.map(|(_, lines)| lines.clone()).collect();
            found.sort_by_key(|lines| lines.start);
            found.dedup_by(|later, earlier| {
                let overlaps = later.start < earlier.end;
                earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
                overlaps
            });
            found.into()
        };
        Rc::clone(self.known.borrow_mut().entry(heading.to_owned()).or_insert_with(find))
    }
}
