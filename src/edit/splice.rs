//! The common result of every kind of text edit.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use crate::base::{Lines, line_end, whole_lines};

/// The most matches that are listed for an ambiguous edit.
pub const MAX_MATCHES: usize = 200;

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
    /// Sorted and disjoint. Empty if the edit is already applied.
    pub splices: Vec<Splice>,
}

/// Why an edit does not fit a text.
#[derive(Debug, PartialEq, Eq)]
pub enum Miss {
    /// There is no class or def by any of these names.
    NoScope(Vec<String>),
    NoAnchor,
    /// The new text is at this offset, but that does not prove that the edit was applied.
    Unproved(usize),
    /// A hunk matches only at this offset, outside the class or def that its heading names.
    WrongScope {
        at: usize,
        meant: String,
    },
    /// A hunk matches at one offset, and nearly matches at another, closer to its stated line.
    LookAlike {
        at: usize,
        other: usize,
    },
    TooFew {
        found: usize,
        wanted: usize,
    },
    /// The offset of every match, or of more than [`MAX_MATCHES`].
    TooMany {
        found: Vec<usize>,
        wanted: usize,
    },
    /// The edit exceeds a limit, has a bad pattern, or cannot be placed at all.
    Unsupported(String),
}

impl Splice {
    pub fn insert(at: usize, text: String) -> Self {
        Self { range: at..at, text }
    }

    /// The sorted, disjoint splices that turn `old` into `new`.
    pub fn between(old: &str, new: &str) -> Vec<Self> {
        let ([old, new], mut splices) = ([old, new].map(Lines::of), Vec::new());
        let [old_lines, new_lines] = [&old, &new].map(|text| Vec::from_iter(text.iter()));
        for (is_equal, from, to) in compare_ranges(&old_lines, &new_lines) {
            if !is_equal {
                Self::append(&mut splices, old.span(&from), new.slice(&to));
            }
        }
        splices
    }

    /// Adds a splice at the end of the list, or extends the last one if the two touch.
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

    /// Whether `later`, which starts no earlier, starts inside this one or at the same place.
    pub fn overlaps(&self, later: &Self) -> bool {
        later.range.start < self.range.end || later.range.start == self.range.start
    }

    /// Sorts splices. `None` if two overlap.
    pub fn in_order(mut splices: Vec<Self>) -> Option<Vec<Self>> {
        splices.sort_by_key(|splice| splice.range.start);
        splices.windows(2).all(|pair| !pair[0].overlaps(&pair[1])).then_some(splices)
    }

    /// Sorts splices, and joins those that touch. Insertions at one place keep their order.
    pub fn joined(mut splices: Vec<Self>) -> Option<Vec<Self>> {
        splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
        let mut joined = Vec::<Self>::new();
        for Self { range, text } in splices {
            if joined.last().is_some_and(|last| range.start < last.range.end) {
                return None;
            }
            Self::append(&mut joined, range, &text);
        }
        Some(joined)
    }

    /// Turns sorted, disjoint replacements into splices of only the lines that change. Conflicts
    /// between patches are judged by splices, so context that an anchor quotes must not count.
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

    /// `text` with `splices` applied. They must be sorted and disjoint.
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

/// Diffs two lists. After two seconds it settles for a result that is correct but not the shortest.
pub fn compare<T: Ord + std::hash::Hash>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    let deadline = Instant::now() + Duration::from_secs(2);
    similar::capture_diff_slices_deadline(Algorithm::Patience, old, new, Some(deadline))
}

/// Like [`compare`]: each stretch of `old` and of `new` in turn, and whether the two are equal.
pub fn compare_ranges<T: Ord + std::hash::Hash>(
    old: &[T],
    new: &[T],
) -> impl Iterator<Item = (bool, Range<usize>, Range<usize>)> + use<T> {
    // The positions are counted here, since those of an op's empty side are not reliable.
    compare(old, new).into_iter().scan((0, 0), |at, op| {
        let (old, new) = (at.0..at.0 + op.old_range().len(), at.1..at.1 + op.new_range().len());
        *at = (old.end, new.end);
        Some((op.tag() == DiffTag::Equal, old, new))
    })
}

/// For each line of `new`, its index in `old`, or `None` if it was added.
pub fn kept_lines(old: &Lines, new: &Lines) -> Vec<Option<usize>> {
    compare_ranges(&Vec::from_iter(old.iter()), &Vec::from_iter(new.iter()))
        .flat_map(|(is_equal, old, new)| {
            (0..new.len()).map(move |line| is_equal.then_some(old.start + line))
        })
        .collect()
}

/// The lengths in bytes of the whole lines that two texts share at their start, and at their end.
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
