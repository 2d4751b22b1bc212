//! The three-way merge: carries changes from the text that they were made for to a later version.
//!
//! It tries four ways to place a change, in this order: by lines as git does, by the lines around
//! it, by statements whatever their layout, and as an import or a def whose position is free.
//! It only proposes: `rebase` has other code to judge the result.

mod anchored;

mod lines;
mod lists;
mod statements;
mod unordered;

use std::ops::Range;

pub use anchored::{AnchoredChange, Merge, NoPlace, Similarity};
pub use lines::{LineMerge, find_marker};
use statements::Form;
pub use statements::Statements;
pub use unordered::imports_for;

use super::splice::{Splice, compare_ranges};

/// Whole statements of the base, and what they become.
pub struct StatementChange {
    /// Their indices in the base, and the indices of their replacements in our text.
    base: Range<usize>,
    ours: Range<usize>,
    pub splice: Splice,
    /// The same change, narrowed to the lines that differ.
    pub parts: Vec<AnchoredChange>,
}

/// A file before and after our change.
pub struct StatementDiff<'a> {
    pub base: &'a Statements,
    pub ours: &'a Statements,
    /// The lines of the base that may be the anchor of an insertion.
    pub quotes: Range<usize>,
}

impl StatementDiff<'_> {
    pub fn changes(&self) -> Vec<StatementChange> {
        let [base, ours] = [self.base, self.ours]
            .map(|file| Vec::from_iter((0..file.count()).map(|index| file.text(index))));
        let mut ranges = Vec::<(Range<usize>, Range<usize>)>::new();
        for (_, old, new) in compare_ranges(&base, &ours).filter(|(is_equal, ..)| !is_equal) {
            match ranges.last_mut() {
                Some((base, ours)) if base.end == old.start => {
                    (base.end, ours.end) = (old.end, new.end);
                }
                _ => ranges.push((old, new)),
            }
        }
        ranges.into_iter().map(|(base, ours)| self.change(base, ours)).collect()
    }

    fn change(&self, base: Range<usize>, ours: Range<usize>) -> StatementChange {
        let (range, text) = (self.base.span(&base), self.ours.text_of(&ours).to_owned());
        let parts = Splice::between(self.base.text_of(&base), &text).into_iter().map(|part| {
            AnchoredChange::new(&self.base.file, part.moved(range.start as isize), &self.quotes)
        });
        StatementChange { base, ours, parts: parts.collect(), splice: Splice { range, text } }
    }

    /// Places one change in `later`. If that is the same file, `lines` is the merge of all of it.
    pub fn place(
        &self,
        change: &StatementChange,
        later: &Statements,
        lines: Option<&LineMerge>,
    ) -> Result<Vec<Splice>, NoPlace> {
        let base = &self.base.file;
        // Next to a conflict, a diff may have paired up lines that are equal by chance.
        let by_lines = |AnchoredChange { splice, .. }: &AnchoredChange| {
            let moved = lines?.moved(splice)?;
            (later.file.scope_of(&moved.range) == base.scope_of(&splice.range)).then_some(moved)
        };
        if let Some(splices) = change.parts.iter().map(by_lines).collect() {
            return Ok(splices);
        }
        let similarity = if lines.is_some() { Similarity::SameFile } else { Similarity::OtherFile };
        match (Merge { base, later: &later.file, similarity }).carry(&change.parts) {
            Err(why) if self.base.is_python => {
                let (base, ours) = (&change.base, &change.ours);
                let splices = self
                    .place_whole(Form::Flat, base, ours, later, similarity)
                    .or_else(|| self.place_each(change, later, similarity));
                splices.ok_or(why)
            }
            result => result,
        }
    }
}
