//! The common result of every kind of text edit.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use crate::base::{Lines, line_end, whole_lines};

/// Matches to list for an edit that is ambiguous. More would help nobody.
pub const MOST_MATCHES: usize = 200;

/// Whole lines to replace. The range is empty where lines are only inserted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

/// Where an edit fits.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The text that it matched, or the first of several.
    pub anchor: Range<usize>,
    /// In order and apart. Empty if the text has the edit already.
    pub splices: Vec<Splice>,
}

/// Why an edit has no place in a text.
#[derive(Debug, PartialEq, Eq)]
pub enum Miss {
    /// There is no class or def by any of these names.
    NoScope(Vec<String>),
    NoAnchor,
    /// The edit's result stands at this offset, which does not prove that the edit was made.
    Unproved(usize),
    /// A hunk stands only at this offset, outside the class or def that its heading names.
    Astray {
        at: usize,
        meant: String,
    },
    /// A hunk stands at one offset, and nearly at another that is closer to its stated line.
    LookAlike {
        at: usize,
        other: usize,
    },
    TooFew {
        found: usize,
        wanted: usize,
    },
    /// The offset of every match, or of more than [`MOST_MATCHES`].
    TooMany {
        found: Vec<usize>,
        wanted: usize,
    },
    /// A limit or a pattern is at fault.
    Unworkable(String),
}

impl Splice {
    pub fn insert(at: usize, text: String) -> Self {
        Self { range: at..at, text }
    }

    /// The splices that make `old` into `new`, in order and apart.
    pub fn between(old: &str, new: &str) -> Vec<Self> {
        let [old, new] = [old, new].map(Lines::of);
        let (mut splices, mut line) = (Vec::new(), 0);
        for op in compare(&Vec::from_iter(old.iter()), &Vec::from_iter(new.iter())) {
            let lines = line..line + op.old_range().len();
            if op.tag() != DiffTag::Equal {
                Self::append(&mut splices, old.span(&lines), new.slice(&op.new_range()));
            }
            line = lines.end;
        }
        splices
    }

    /// Adds a splice to those above it, or makes it part of the last if the two touch.
    pub fn append(splices: &mut Vec<Self>, range: Range<usize>, text: &str) {
        match splices.last_mut().filter(|last| last.range.end == range.start) {
            Some(last) => {
                last.range.end = range.end;
                last.text.push_str(text);
            }
            None => splices.push(Self { range, text: text.to_owned() }),
        }
    }

    /// The same splice, in a text that has `bytes` more above it.
    pub fn moved(self, bytes: isize) -> Self {
        let moved = |offset: usize| offset.saturating_add_signed(bytes);
        Self { range: moved(self.range.start)..moved(self.range.end), ..self }
    }

    /// How many bytes longer it makes the text.
    pub fn growth(&self) -> isize {
        self.text.len() as isize - self.range.len() as isize
    }

    /// Whether `later`, which starts no earlier, has no place of its own.
    pub fn overlaps(&self, later: &Self) -> bool {
        later.range.start < self.range.end || later.range.start == self.range.start
    }

    /// Puts splices in order. `None` if they are not apart.
    pub fn in_order(mut splices: Vec<Self>) -> Option<Vec<Self>> {
        splices.sort_by_key(|splice| splice.range.start);
        splices.windows(2).all(|pair| !pair[0].overlaps(&pair[1])).then_some(splices)
    }

    /// The same, for splices that may touch, which then become one. Equals keep their order.
    pub fn joined(mut splices: Vec<Self>) -> Option<Vec<Self>> {
        splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
        let mut joined = Vec::<Self>::new();
        for Self { range, text } in splices {
            joined.last().is_none_or(|last| last.range.end <= range.start).then_some(())?;
            Self::append(&mut joined, range, &text);
        }
        Some(joined)
    }

    /// Restates replacements, which are in order and apart, as the lines that really change. Two
    /// patches conflict by those, so context that an anchor merely quotes must not count.
    pub fn of_lines<'a>(
        text: &str,
        replacements: impl IntoIterator<Item = (Range<usize>, &'a str)>,
    ) -> Vec<Self> {
        let mut splices = Vec::new();
        let mut replacements = replacements.into_iter().peekable();
        while let Some((first, new)) = replacements.next() {
            let mut range = whole_lines(text, &first);
            let mut lines = [&text[range.start..first.start], new].concat();
            let mut done = first.end;
            while let Some((next, new)) = replacements.next_if(|(next, _)| next.start < range.end) {
                lines.extend([&text[done..next.start], new]);
                done = next.end;
                if done > range.end {
                    range.end = line_end(text, done - 1);
                }
            }
            lines.push_str(&text[done..range.end]);
            splices.extend(Self::trimmed(text, range, &lines));
        }
        splices
    }

    /// `text` with `splices` made, which are in order and apart.
    pub fn render<'a>(text: &str, splices: impl IntoIterator<Item = &'a Self>) -> String {
        let (mut result, mut done) = (String::with_capacity(text.len()), 0);
        for splice in splices {
            result.extend([&text[done..splice.range.start], &splice.text]);
            done = splice.range.end;
        }
        result + &text[done..]
    }

    fn trimmed(text: &str, range: Range<usize>, new: &str) -> Option<Self> {
        let old = &text[range.clone()];
        let (head, tail) = common_lines(old, new);
        (old != new).then(|| Self {
            range: range.start + head..range.end - tail,
            text: new[head..new.len() - tail].to_owned(),
        })
    }
}

/// Compares lines. After two seconds it settles for a longer script that is still right.
pub fn compare<T: Ord + std::hash::Hash>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    let deadline = Instant::now() + Duration::from_secs(2);
    similar::capture_diff_slices_deadline(Algorithm::Patience, old, new, Some(deadline))
}

/// For each line of `new`, the line of `old` that it is, unless it is new.
pub fn kept_lines(old: &Lines, new: &Lines) -> Vec<Option<usize>> {
    let ops = compare(&Vec::from_iter(old.iter()), &Vec::from_iter(new.iter()));
    let lines = |op: DiffOp| {
        (0..op.new_range().len())
            .map(move |n| (op.tag() == DiffTag::Equal).then(|| op.old_range().start + n))
    };
    ops.into_iter().flat_map(lines).collect()
}

/// The bytes of the whole lines that two texts share at their start, and then at their end.
pub fn common_lines(old: &str, new: &str) -> (usize, usize) {
    fn shared<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len()).sum()
    }
    let head = shared(old.split_inclusive('\n').zip(new.split_inclusive('\n')));
    let [old, new] = [old, new].map(|text| text[head..].split_inclusive('\n').rev());
    (head, shared(old.zip(new)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_context_is_not_part_of_the_change() {
        let splices = Splice::of_lines("a\n  b\nc\n", [(4..5, "b\n  new")]);
        assert_eq!(splices, [Splice { range: 6..6, text: "  new\n".into() }]);
    }

    #[test]
    fn matches_on_one_line_make_one_splice() {
        let splices = Splice::of_lines("x\na + a\n", [(2..3, "b"), (6..7, "c")]);
        assert_eq!(splices, [Splice { range: 2..8, text: "b + c\n".into() }]);
    }
}
