//! Changes to a text, by line number.

use std::ops::Range;

use similar::DiffTag;

use crate::edit::Lines;
use crate::unified::compare;

/// Lines of a text, counted from 0, and what takes their place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub lines: Range<usize>,
    pub new: String,
}

impl Change {
    /// The changes that make `old` into `new`, in order and apart.
    pub fn between(old: &str, new: &str) -> Vec<Self> {
        let [old, new] = [old, new].map(lines);
        let mut changes: Vec<Self> = Vec::new();
        let mut at = 0;
        for op in compare(&old, &new) {
            let end = at + op.old_range().len();
            if op.tag() != DiffTag::Equal {
                let empty = Self { lines: at..at, new: String::new() };
                let mut change = changes.pop_if(|last| last.lines.end == at).unwrap_or(empty);
                change.lines.end = end;
                change.new.extend(new[op.new_range()].iter().copied());
                changes.push(change);
            }
            at = end;
        }
        changes
    }

    /// The same change, in a text that has `lines` more lines above it.
    pub fn moved(&self, lines: isize) -> Self {
        let moved = |line: usize| line.saturating_add_signed(lines);
        Self { lines: moved(self.lines.start)..moved(self.lines.end), new: self.new.clone() }
    }

    /// How many lines longer it makes the text.
    pub fn growth(&self) -> isize {
        lines(&self.new).len() as isize - self.lines.len() as isize
    }
}

/// `text` with all of `changes` made, or `None` if two of them claim the same place.
pub fn apply(text: &str, changes: impl IntoIterator<Item = Change>) -> Option<String> {
    let mut changes = Vec::from_iter(changes);
    changes.sort_by_key(|change| (change.lines.start, change.lines.end));
    let lines = Lines::of(text);
    let (mut result, mut done) = (String::new(), 0);
    for (index, change) in changes.iter().enumerate() {
        if index > 0 && changes[index - 1].lines == change.lines {
            return None;
        }
        let bytes = lines.span(change.lines.start, change.lines.len());
        result.extend([text.get(done..bytes.start)?, &change.new]);
        done = bytes.end;
    }
    Some(result + &text[done..])
}

pub fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}
