//! Places the hunks of a unified diff.
//!
//! A hunk goes where its context stands. If that is in several places, evidence must single one
//! out; the nearest is never taken for being near. Places where the hunk's *result* stands compete
//! on equal terms, so a diff that is made already does not move on to a look-alike.

use std::cell::LazyCell;
use std::ops::Range;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::{Fit, Lines, Miss, Splice};
use crate::source::{Location, unix_lines};

/// One `@@` block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hunk {
    /// The stated first line in the old file, and in the new.
    pub start: (usize, usize),
    /// What follows the second `@@`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub heading: String,
    /// Each starts with ` `, `-` or `+`, and ends with a newline unless the file does not.
    pub lines: Vec<String>,
    #[serde(skip)]
    pub at: Option<Location>,
}

/// Where a hunk goes.
#[derive(Debug)]
pub struct Placement {
    pub fit: Fit,
    /// Lines from where it said it would be.
    pub offset: isize,
    /// Context lines that were ignored at each end.
    pub fuzz: usize,
}

impl Hunk {
    pub fn old_text(&self) -> String {
        image(&self.lines, '+')
    }

    pub fn new_text(&self) -> String {
        image(&self.lines, '-')
    }

    pub fn has_crlf(&self) -> bool {
        self.lines.iter().any(|line| line.ends_with("\r\n"))
    }

    pub fn with_lf(&self) -> Self {
        Self { lines: self.lines.iter().cloned().map(unix_lines).collect(), ..self.clone() }
    }

    /// The hunk that undoes this one.
    pub fn reversed(&self) -> Self {
        let flip = |line: &String| match line.split_at_checked(1) {
            Some(("+", rest)) => format!("-{rest}"),
            Some(("-", rest)) => format!("+{rest}"),
            _ => line.clone(),
        };
        let lines = self.lines.iter().map(flip).collect();
        Self { start: (self.start.1, self.start.0), lines, ..self.clone() }
    }

    /// Lines of context before the first change, and after the last.
    fn context(&self) -> (usize, usize) {
        let is_context = |line: &&String| line.starts_with(' ');
        let leading = self.lines.iter().take_while(is_context).count();
        (leading, self.lines[leading..].iter().rev().take_while(is_context).count())
    }

    /// Every place where the hunk or its result stands, with the least fuzz that gives any.
    fn candidates(&self, text: &str, lines: &Lines, most_fuzz: usize) -> Vec<Candidate> {
        let (leading, trailing) = self.context();
        for fuzz in 0..=most_fuzz.min(leading.max(trailing)) {
            let kept = fuzz.min(leading)..self.lines.len() - fuzz.min(trailing);
            // Context is cut short only by an end of the file, so the hunk belongs at that end.
            let at_start = fuzz == 0 && leading == 0 && trailing > 0 && self.start.0 <= 1;
            let at_end = fuzz == 0 && trailing == 0 && leading > 0;
            let find = |done: bool| -> Vec<Candidate> {
                let (without, stated) =
                    if done { ('-', self.start.1) } else { ('+', self.start.0) };
                whole_line_matches(text, &image(&self.lines[kept.clone()], without))
                    .filter(|at| (!at_start || at.start == 0) && (!at_end || at.end == text.len()))
                    .map(|range| {
                        let line = lines.index(range.start) + 1;
                        let offset = line as isize - (stated.max(1) + kept.start) as isize;
                        Candidate { range, done, offset, fuzz, kept: kept.clone() }
                    })
                    .collect()
            };
            let (mut to_do, mut done) = (find(false), find(true));
            // With no context left, a result shows nothing unless it is at its stated line.
            let contextless = !self.lines[kept.clone()].iter().any(|line| line.starts_with(' '));
            if contextless {
                let empties = self.start.1 == 0;
                done.retain(|place| place.offset == 0 && (empties || !text.is_empty()));
            }
            to_do.retain(|place| !place.is_inside_any(&done));
            done.retain(|place| !place.is_inside_any(&to_do));
            to_do.append(&mut done);
            if !to_do.is_empty() {
                to_do.sort_by_key(|place| place.range.start);
                return to_do;
            }
        }
        Vec::new()
    }

    fn placement(&self, place: &Candidate) -> Placement {
        let mut splices: Vec<Splice> = Vec::new();
        let mut at = place.range.start;
        for line in self.lines[place.kept.clone()].iter().filter(|_| !place.done) {
            let text = body(line);
            if line.starts_with(' ') {
                at += text.len();
                continue;
            }
            let mut splice = splices
                .pop_if(|last| last.range.end == at)
                .unwrap_or(Splice { range: at..at, text: String::new() });
            if line.starts_with('+') {
                splice.text.push_str(text);
            } else {
                at += text.len();
                splice.range.end = at;
            }
            splices.push(splice);
        }
        let fit = Fit { anchor: place.range.clone(), splices };
        Placement { fit, offset: place.offset, fuzz: place.fuzz }
    }
}

fn body(line: &str) -> &str {
    line.get(1..).unwrap_or("")
}

fn image(lines: &[String], without: char) -> String {
    lines.iter().filter(|line| !line.starts_with(without)).map(|line| body(line)).collect()
}

/// An empty image stands only in an empty file: elsewhere nothing could confirm its line number.
fn whole_line_matches(text: &str, image: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, finder) = (text.as_bytes(), memmem::Finder::new(image));
    let mut from = usize::from(image.is_empty() && !text.is_empty()) * (text.len() + 1);
    std::iter::from_fn(move || {
        let start = from + finder.find(bytes.get(from..)?)?;
        from = start + 1;
        Some(start..start + image.len())
    })
    .filter(move |at| at.start == 0 || bytes[at.start - 1] == b'\n')
    .filter(move |at| image.ends_with('\n') || at.end == text.len())
}

#[derive(Clone)]
struct Candidate {
    range: Range<usize>,
    /// It is the hunk's result that stands here.
    done: bool,
    offset: isize,
    fuzz: usize,
    /// The hunk's lines that fuzz has left.
    kept: Range<usize>,
}

impl Candidate {
    /// `others` are in order and of one length.
    fn is_inside_any(&self, others: &[Self]) -> bool {
        let before = &others[..others.partition_point(|o| o.range.start <= self.range.start)];
        before.last().is_some_and(|other| self.range.end <= other.range.end)
    }
}

/// Places each hunk of one file's diff in `text`.
pub fn place_hunks(text: &str, hunks: &[Hunk], fuzz: usize) -> Vec<Result<Placement, Miss>> {
    let lines = Lines::of(text);
    let headings = LazyCell::new(|| Headings::of(text));
    let mut places: Vec<_> = hunks.iter().map(|hunk| hunk.candidates(text, &lines, fuzz)).collect();
    // A hunk that is settled is evidence for its neighbours, on both sides.
    for index in (0..hunks.len()).chain((0..hunks.len()).rev()) {
        if places[index].len() > 1 {
            let settled =
                |places: &'_ Vec<Candidate>| (places.len() == 1).then(|| places[0].clone());
            let previous = places[..index].iter().rev().find_map(settled);
            let next = places[index + 1..].iter().find_map(settled);
            let heading =
                |place: &Candidate| headings.reads(place.range.start, &hunks[index].heading);
            if let Some(place) = settle(&places[index], previous, next, heading) {
                places[index] = vec![place];
            }
        }
    }
    let result = |(hunk, places): (&Hunk, Vec<Candidate>)| match &places[..] {
        [place] => Ok(hunk.placement(place)),
        [] if hunk.old_text().is_empty() => Err(Miss::Unworkable(
            "the hunk has no context to confirm its place; make the diff with context lines".into(),
        )),
        [] => Err(Miss::NoAnchor),
        _ => {
            Err(Miss::TooMany { found: places.iter().map(|p| p.range.start).collect(), wanted: 1 })
        }
    };
    hunks.iter().zip(places).map(result).collect()
}

/// Weighs the evidence, strongest first: the order of hunks, the heading, the line number.
fn settle(
    places: &[Candidate],
    previous: Option<Candidate>,
    next: Option<Candidate>,
    has_heading: impl Fn(&Candidate) -> bool,
) -> Option<Candidate> {
    let mut left: Vec<_> = places.iter().collect();
    left.retain(|place| previous.as_ref().is_none_or(|p| p.range.start < place.range.start));
    left.retain(|place| next.as_ref().is_none_or(|n| place.range.start < n.range.start));
    if left.iter().any(|place| has_heading(place)) {
        left.retain(|place| has_heading(place));
    }
    if left.len() > 1 {
        // The top of the file is a neighbour that has not moved.
        let offsets = [Some(previous.map_or(0, |p| p.offset)), next.map(|n| n.offset)];
        left.retain(|place| offsets.contains(&Some(place.offset)));
    }
    (left.len() == 1).then(|| left[0].clone())
}

/// The lines that `diff` may have taken a heading from: by its default rule, and by git's rule for
/// Python.
struct Headings<'a>([Vec<(usize, &'a str)>; 2]);

impl<'a> Headings<'a> {
    fn of(text: &'a str) -> Self {
        let [mut unindented, mut defs] = [Vec::new(), Vec::new()];
        let mut start = 0;
        for line in text.split_inclusive('\n') {
            let code = line.trim();
            if line.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '$') {
                unindented.push((start, code));
            }
            if ["def ", "async def ", "class "].iter().any(|keyword| code.starts_with(keyword)) {
                defs.push((start, code));
            }
            start += line.len();
        }
        Self([unindented, defs])
    }

    /// Whether a hunk at `offset` would have got this heading, which tools cut to a fixed width.
    fn reads(&self, offset: usize, heading: &str) -> bool {
        let last_before = |lines: &Vec<(usize, &'a str)>| {
            lines[..lines.partition_point(|(start, _)| *start < offset)].last().copied()
        };
        !heading.is_empty()
            && self.0.iter().filter_map(last_before).any(|(_, line)| line.starts_with(heading))
    }
}
