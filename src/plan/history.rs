//! Tracks which edit wrote which part of a file.

use std::ops::Range;

/// An edit, as indices into a plan's reports.
#[derive(Clone, Copy, Debug)]
pub struct EditId {
    pub patch: usize,
    pub edit: usize,
}

/// A range of bytes before a step, and the range that replaced it.
#[derive(Clone)]
struct Rewrite {
    sides: [Range<usize>; 2],
    author: EditId,
}

/// The changes to a file, step by step. The rewrites of a step are sorted, disjoint, and all from
/// the same patch.
#[derive(Clone, Default)]
pub struct History(Vec<Vec<Rewrite>>);

impl History {
    /// Adds a step: each range that it replaces, with the length of the new text.
    pub fn push(&mut self, rewrites: impl IntoIterator<Item = (Range<usize>, usize, EditId)>) {
        let step = rewrites.into_iter().scan((0, 0), |ends, (old, length, author)| {
            let start = old.start - ends.0 + ends.1;
            *ends = (old.end, start + length);
            Some(Rewrite { sides: [old, start..start + length], author })
        });
        self.0.push(step.collect());
    }

    /// An author of each step, latest first.
    pub fn authors(&self) -> impl Iterator<Item = EditId> {
        self.0.iter().rev().filter_map(|step| Some(step.first()?.author))
    }

    /// Who wrote this part of the present text, latest first.
    pub fn authors_of(&self, range: Range<usize>) -> impl Iterator<Item = EditId> {
        trace(range, self.0.iter().rev(), [1, 0])
    }

    /// Who rewrote this part of the original text, earliest first.
    pub fn rewriters_of(&self, range: Range<usize>) -> impl Iterator<Item = EditId> {
        trace(range, self.0.iter(), [0, 1])
    }
}

/// Follows `range` from one side of each step to the other, and gives the author of each rewrite
/// that overlaps it.
fn trace<'a>(
    mut range: Range<usize>,
    steps: impl Iterator<Item = &'a Vec<Rewrite>>,
    [from, to]: [usize; 2],
) -> impl Iterator<Item = EditId> {
    steps.flat_map(move |step| {
        let (above, rest) =
            step.split_at(step.partition_point(|r| r.sides[from].end <= range.start));
        let hit = &rest[..rest.partition_point(|r| r.sides[from].start < range.end)];
        let past = |last: Option<&Rewrite>, at: usize| {
            last.map_or(at, |last| at.saturating_sub(last.sides[from].end) + last.sides[to].end)
        };
        let start =
            hit.first().map_or(range.start, |first| range.start.min(first.sides[from].start));
        range = past(above.last(), start)..past(hit.last().or(above.last()), range.end);
        hit.iter().map(|rewrite| rewrite.author)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewrite_moves_those_below_it() {
        let (mut history, by) = (History::default(), |edit| EditId { patch: 0, edit });
        history.push([(2..4, 5, by(0)), (10..12, 1, by(1))]);
        let author = |at| history.authors_of(at..at + 1).next().map(|id| id.edit);
        assert_eq!([6, 7, 12, 13, 14].map(author), [Some(0), None, None, Some(1), None]);
    }
}
