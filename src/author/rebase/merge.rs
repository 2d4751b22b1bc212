//! The three-way merge: carries a change from the text that it was made for to a later one.
//!
//! The lines that the change rests on must stand in the later text unaltered but for their
//! indentation, in the same def, and inside a run of common lines that singles them out. Anything
//! less is a conflict. A diff of the two files would also pair up lines that are alike by chance.

use std::collections::HashMap;
use std::ops::Range;

use similar::TextDiff;

use crate::author::change::{self, Change};
use crate::edit::{Lines, Outline};

/// Characters in lines that stand once in both texts, which a common run needs in order to count
/// as the same code: in a def of the same name, and anywhere else.
const EVIDENCE_AT_HOME: usize = 16;
const EVIDENCE_ABROAD: usize = 120;
/// The share of its characters that a line keeps if it is only reworded.
const REWORDED: f32 = 0.8;

/// A text, by lines and by scopes.
pub struct Text<'a> {
    pub text: &'a str,
    lines: Vec<&'a str>,
    starts: Lines,
    outline: Outline<'a>,
}

/// A change, with the lines that give it its place: its own, or an insertion's neighbours.
#[derive(Clone)]
pub struct Held {
    pub change: Change,
    pub by: Range<usize>,
}

/// Why a change has no place in the later text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lost {
    /// Its def is gone, or it had none, so it may be in another file.
    Gone,
    Rewritten,
    Ambiguous,
}

impl<'a> Text<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            lines: change::lines(text),
            starts: Lines::of(text),
            outline: Outline::of(text),
        }
    }

    pub fn slice(&self, lines: &Range<usize>) -> &'a str {
        &self.text[self.starts.span(lines.start, lines.len())]
    }

    /// The lines that hold these bytes.
    pub fn lines_of(&self, bytes: &Range<usize>) -> Range<usize> {
        let first = self.starts.index(bytes.start);
        first..if bytes.is_empty() { first } else { self.starts.index(bytes.end - 1) + 1 }
    }

    /// The full name of the innermost class or def around these lines.
    pub fn scope_of(&self, lines: &Range<usize>) -> Option<String> {
        let bytes = self.starts.span(lines.start, lines.len());
        self.outline.around(&bytes).next().map(|scope| self.outline.full_name(scope))
    }

    pub fn has_scope(&self, name: &str) -> bool {
        !self.region(Some(name)).is_empty()
    }

    /// The lines of every class or def with this full name, or of the whole text.
    fn region(&self, name: Option<&str>) -> Vec<usize> {
        let Some(name) = name else { return (0..self.lines.len()).collect() };
        let scopes = self.outline.scopes().iter().filter(|s| self.outline.full_name(s) == name);
        scopes.flat_map(|scope| self.lines_of(&scope.range)).collect()
    }

    fn line(&self, index: usize) -> Option<&'a str> {
        self.lines.get(index).map(|line| line.trim())
    }

    fn counts(&self, region: &[usize]) -> HashMap<&'a str, usize> {
        let mut counts = HashMap::new();
        region.iter().for_each(|&index| *counts.entry(self.lines[index].trim()).or_default() += 1);
        counts
    }

    /// Holds a change by its own lines. An insertion is held by the nearest code above and below,
    /// as far as that is among the lines that its edit `quotes`.
    pub fn hold(&self, change: Change, quotes: &Range<usize>) -> Held {
        let is_code = |index: &usize| self.line(*index).is_some_and(|line| !line.is_empty());
        let Range { start, end } = change.lines;
        if (start..end).any(|index| is_code(&index)) {
            return Held { change, by: start..end };
        }
        let above = (quotes.start..start).rev().find(is_code);
        let below = (end..quotes.end.min(self.lines.len())).find(is_code);
        Held { change, by: above.unwrap_or(start)..below.map_or(end, |line| line + 1) }
    }

    /// Where the lines `by` of this text are in `later`. `same_file` tells whether `later` has
    /// this text's path.
    pub fn find(&self, by: &Range<usize>, later: &Text, same_file: bool) -> Result<usize, Lost> {
        let scope = self.scope_of(by);
        let kept = scope.as_deref().filter(|name| later.has_scope(name));
        let at_home = kept.is_some() || (scope.is_none() && same_file);
        let (ours, theirs) = (self.region(kept), later.region(kept));
        let counts = [self.counts(&ours), later.counts(&theirs)];
        let evidence = |line: &str| {
            let is_unique = counts.iter().all(|counts| counts.get(line) == Some(&1));
            if is_unique { line.len() } else { 0 }
        };
        let common = |(ours, theirs): (usize, usize)| {
            self.line(ours).filter(|&line| later.line(theirs) == Some(line))
        };
        let mut found = theirs.iter().copied().filter(|&start| {
            let onward = || (by.start..).zip(start..).map_while(common);
            let back = (0..by.start).rev().zip((0..start).rev()).map_while(common);
            onward().take(by.len()).count() == by.len()
                && (!at_home || later.scope_of(&(start..start + by.len())) == scope)
                && onward().chain(back).map(evidence).sum::<usize>()
                    >= if at_home { EVIDENCE_AT_HOME } else { EVIDENCE_ABROAD }
        });
        match (found.next().filter(|_| !by.is_empty()), found.next()) {
            (Some(start), None) => Ok(start),
            (Some(_), Some(_)) => Err(Lost::Ambiguous),
            (None, _) if kept.is_some() => Err(Lost::Rewritten),
            (None, _) => Err(Lost::Gone),
        }
    }

    /// The same change, as made to `later`.
    pub fn carry(&self, held: &Held, later: &Text, same_file: bool) -> Result<Change, Lost> {
        let exactly = self.carry_exactly(held, later, same_file);
        exactly.or_else(|lost| self.carry_by_one_side(held, later, same_file).ok_or(lost))
    }

    /// An insertion between two lines keeps its place if one is unaltered, and the other is still
    /// right beside it, reworded. Were a new line there, the order of the two would be a guess.
    fn carry_by_one_side(&self, held: &Held, later: &Text, same_file: bool) -> Option<Change> {
        let (at, by) = (held.change.lines.start, &held.by);
        if !held.change.lines.is_empty() || by.start == at || by.end == at {
            return None;
        }
        let sides = [(by.start..at, by.start, by.end - 1), (at..by.end, by.end - 1, by.start)];
        sides.into_iter().find_map(|(by, kept, other)| {
            let change = self.carry_exactly(&Held { by, ..held.clone() }, later, same_file).ok()?;
            let there = |line: usize| later.lines.get((line + change.lines.start).checked_sub(at)?);
            let (old, new) = (self.lines[other], there(other)?);
            let step = |from: &str, to: &str| indent(to) as isize - indent(from) as isize;
            let count =
                |text: &Text| text.lines.iter().filter(|line| line.trim() == old.trim()).count();
            let is_reworded = count(later) < count(self)
                && step(self.lines[kept], old) == step(there(kept)?, new)
                && old.len() + new.len() < 1000
                && TextDiff::from_chars(old.trim(), new.trim()).ratio() >= REWORDED;
            is_reworded.then_some(change)
        })
    }

    fn carry_exactly(&self, held: &Held, later: &Text, same_file: bool) -> Result<Change, Lost> {
        let start = self.find(&held.by, later, same_file)?;
        let pairs = self.lines[held.by.clone()].iter().zip(&later.lines[start..]);
        let mut shifts = pairs
            .filter(|(line, _)| !line.trim().is_empty())
            .map(|(ours, theirs)| indent(theirs) as isize - indent(ours) as isize);
        let shift = shifts.next().unwrap_or(0);
        let new = shifted(&held.change.new, shift).filter(|_| shifts.all(|other| other == shift));
        let moved = held.change.moved(start as isize - held.by.start as isize);
        Ok(Change { new: new.ok_or(Lost::Rewritten)?, ..moved })
    }

    /// The text of `later` that shows it to have the change already, if it has.
    pub fn made_in<'l>(&self, held: &Held, later: &Text<'l>, same_file: bool) -> Option<&'l str> {
        let Change { lines, new } = &held.change;
        if self.text.contains(new.trim()) || !later.text.contains(new.lines().next()?.trim()) {
            return None;
        }
        let edited = change::apply(self.text, [held.change.clone()])?;
        let written = lines.start..lines.start + change::lines(new).len();
        let start = Text::new(&edited).find(&written, later, same_file).ok()?;
        Some(later.slice(&(start..start + written.len())))
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// `None` if the code cannot be moved sideways by `shift` spaces and mean the same.
fn shifted(code: &str, shift: isize) -> Option<String> {
    if shift == 0 {
        return Some(code.to_owned());
    }
    if ["\"\"\"", "'''", "\t"].iter().any(|text| code.contains(text)) {
        return None;
    }
    let line = |line: &str| match line.trim_start() {
        "" => Some(line.to_owned()),
        code => Some(" ".repeat(indent(line).checked_add_signed(shift)?) + code),
    };
    code.split_inclusive('\n').map(line).collect()
}
