//! Judges the edits of a manifest together. Each may be right by itself, and the whole wrong, as when
//! two of them move a statement.

use itertools::Itertools;

use super::Conflict;
use super::carry::{Carried, Trees};
use super::verify::{MergedText, Objection, verify};
use crate::base::{RelPath, Result};
use crate::diff::ChangeSet;
use crate::tree::{LayeredTree, Tree, text_of};

/// The two releases at some point of the manifest.
type Stage<'a> = [&'a dyn Tree; 2];

impl Trees<'_> {
    /// Adds a conflict to `carried` if the edit that makes `changes` does not go with those before it,
    /// whose results are these trees' own files.
    pub fn judge_with_earlier(&self, changes: &ChangeSet, carried: &mut Carried) -> Result<()> {
        let (mut old, mut new) = (LayeredTree::new(&self.old), LayeredTree::new(&self.new));
        old.apply(changes);
        new.files = carried.files.clone();
        let [start, before, after]: [Stage; 3] =
            [[self.old.below, self.new.below], [&self.old, &self.new], [&old, &new]];
        // The files that its code may have moved to.
        let others = new.files.keys().chain(self.new.files.keys());
        let others =
            others.filter(|path| !self.old.files.contains_key(*path)).unique().collect_vec();
        for path in changes.keys().filter(|path| self.old.files.contains_key(*path)) {
            let judge = |from, to| objection(path, &others, from, to);
            let Some(Objection { reason, is_move }) = judge(start, after)? else { continue };
            // A part that fails alone was resolved by hand, or provided for by the manifest's author.
            let is_new = is_move || judge(before, after)?.is_none();
            if is_new && judge(start, before)?.is_none() && carried.conflicts.is_empty() {
                let place = new.files.keys().next().unwrap_or(path);
                carried.mark(place, ["", ""], Conflict::because(reason), &self.new)?;
            }
        }
        Ok(())
    }
}

/// Judges the changes to the old release's `path` between two stages.
fn objection(
    path: &RelPath,
    others: &[&RelPath],
    [base, theirs]: Stage,
    [ours, result]: Stage,
) -> Result<Option<Objection>> {
    let read = |tree: &dyn Tree, path| tree.read_if_file(path).map(|file| text_of(&file));
    let texts = |path| -> Result<_> { Ok((path, read(theirs, path)?, read(result, path)?)) };
    let files: Vec<_> = [path].iter().chain(others).copied().map(texts).try_collect()?;
    let files = files.iter().map(|(path, theirs, result)| MergedText {
        path,
        theirs: theirs.text(),
        result: result.text(),
    });
    let (base, ours) = (read(base, path)?, read(ours, path)?);
    Ok(verify(path, [base.text(), ours.text()], &files.collect_vec()).err())
}
