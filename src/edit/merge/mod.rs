//! The three-way merge: carries changes from the text that they were made for to a later one.
//!
//! It has four ways to place a change, and takes the first that does: by lines as git does, by the
//! lines that it rests on, by statements whatever their layout, and as an import or a def, whose
//! order among its like does not matter.

mod anchored;
mod blocks;
mod free;
mod lines;
mod lists;
mod statements;

use std::ops::Range;

use similar::DiffTag;

pub use anchored::{AnchoredChange, Merge, Merged, NoPlace, Similarity};
pub use free::imports_for;
pub use lines::{LineMerge, has_markers};
pub use statements::Statements;

use super::splice::{Splice, compare};

/// Whole statements of the base, and what they become.
pub struct Change {
    /// Their indices, and those of the new ones in our text.
    base: Range<usize>,
    ours: Range<usize>,
    pub splice: Splice,
    /// The same, as the lines that really change.
    pub parts: Vec<AnchoredChange>,
}

/// What we made of a text.
pub struct Changes<'a> {
    pub base: &'a Statements,
    pub ours: &'a Statements,
    /// The lines of the base that an insertion may rest on.
    pub quotes: Range<usize>,
}

impl Changes<'_> {
    pub fn all(&self) -> Vec<Change> {
        let [base, ours] = [self.base, self.ours].map(|text| {
            Vec::from_iter((0..text.count()).map(|index| text.text_of(&(index..index + 1))))
        });
        let (mut ranges, mut at) = (Vec::<[Range<usize>; 2]>::new(), [0, 0]);
        for op in compare(&base, &ours) {
            let own = [at[0]..at[0] + op.old_range().len(), at[1]..at[1] + op.new_range().len()];
            at = [own[0].end, own[1].end];
            match ranges.last_mut() {
                _ if op.tag() == DiffTag::Equal => {}
                Some([base, ours]) if base.end == own[0].start => [base.end, ours.end] = at,
                _ => ranges.push(own),
            }
        }
        ranges.into_iter().map(|[base, ours]| self.change(base, ours)).collect()
    }

    fn change(&self, base: Range<usize>, ours: Range<usize>) -> Change {
        let splice =
            Splice { range: self.base.span(&base), text: self.ours.text_of(&ours).to_owned() };
        let anchored = |part: Splice| {
            AnchoredChange::new(
                &self.base.file,
                part.moved(splice.range.start as isize),
                &self.quotes,
            )
        };
        let parts = Splice::between(self.base.text_of(&base), &splice.text)
            .into_iter()
            .map(anchored)
            .collect();
        Change { base, ours, splice, parts }
    }

    /// Places one change in `later`. `lines` is the merge of the whole, if that is the same file.
    pub fn place(
        &self,
        change: &Change,
        later: &Statements,
        lines: Option<&LineMerge>,
    ) -> Result<Merged, NoPlace> {
        let (base, similarity) =
            (&self.base.file, lines.map_or(Similarity::OtherFile, |_| Similarity::SameFile));
        // Beside a conflict, a diff may have paired up lines that are alike by chance.
        let by_lines = |AnchoredChange { splice, .. }: &AnchoredChange| {
            lines?
                .moved(splice)
                .filter(|moved| later.file.scope_of(&moved.range) == base.scope_of(&splice.range))
        };
        if let Some(splices) = change.parts.iter().map(by_lines).collect() {
            return Ok(Merged { splices, made: None });
        }
        let anchored = Merge { base, later: &later.file, similarity }.carry(&change.parts);
        anchored.map_err(|(_, why)| why).or_else(|why| {
            let by_statements =
                self.base.is_python.then(|| self.by_statements(change, later, similarity));
            Ok(Merged { splices: by_statements.flatten().ok_or(why)?, made: None })
        })
    }
}
