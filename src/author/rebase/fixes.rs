//! Carries one edit of a manifest, and lists the ways to express the result in the manifest.

use super::carry::{Carried, Trees};
use super::follow::{FileMerge, MergedFile};
use super::rewrite::Fix;
use crate::author::anchors::{AnchoredEdit, anchorings};
use crate::base::{RelPath, Result};
use crate::diff::{self, ChangeSet, FileChange, FileDiff};
use crate::edit::{Document, InsertedLines, Pick, Side, Splice, TextOp, import_above, only};
use crate::patch::Edit;
use crate::plan::Plan;
use crate::tree::{Tree, text_of};

/// The most anchors to try for one change. A short one may be unusable because it also matches in
/// the old release.
const MAX_ANCHORS: usize = 24;

/// A file of the new release, and a text in it which shows that upstream has merged an edit.
pub type Evidence = (RelPath, String);

impl Trees<'_> {
    /// `in_old` is what `edit` does to the old release, and `plan` what it does to the new one as it is.
    pub fn carry_edit(
        &self,
        edit: &Edit,
        in_old: &ChangeSet,
        plan: &Plan,
    ) -> Result<(Carried, Option<Evidence>)> {
        let (Some(op), Some((path, change))) = (edit.text_op(), in_old.first_key_value()) else {
            return Ok((self.carry(edit, in_old, plan)?, None));
        };
        // A decorator's import is not carried: it finds its own place in the new file.
        let (mut bare, base) = (op.clone(), &text_of(&change.before));
        let import =
            if let TextOp::Decorate { import, .. } = &mut bare { import.take() } else { None };
        let fit =
            bare.fit(base, &edit.within, &InsertedLines::default()).expect("it was just planned");
        let lines = fit.splices.first().map_or(0..0, |splice| base.holding(&splice.range));
        let quotes = match op {
            _ if fit.splices.len() > 1 => 0..usize::MAX,
            TextOp::Insert { side: Side::After, .. } => 0..lines.end,
            TextOp::Insert { .. } | TextOp::Decorate { .. } => lines.start..usize::MAX,
            TextOp::Replace { .. } | TextOp::Regex { .. } => base.holding(&fit.anchor),
        };
        let ours = &Splice::render(base.text(), &fit.splices);
        let home = edit.file.iter().find(|path| self.new.has(path)).unwrap_or(path);
        let merge = FileMerge { path, base, ours, quotes, old: &self.old, new: &self.new };
        let mut result = merge.run(home)?;
        for MergedFile { before, splices } in result.files.values_mut() {
            if let (Some(line), Some(last)) = (&import, splices.last())
                && let Some(import) = import_above(before, last.range.start, line)
            {
                // If the code has moved, the merge may have added the same import.
                splices.retain(|splice| splice.text != import.text);
                splices.insert(0, import);
            }
        }
        let written =
            fit.splices.first().map(|splice| &splice.text).filter(|text| !text.trim().is_empty());
        let evidence = result.files.iter().find_map(|(path, file)| {
            Some((path.clone(), written.filter(|text| file.before.text().contains(*text))?.clone()))
        });
        let mut carried = Carried::default();
        carried.add(result, base.text(), &self.new)?;
        Ok((carried, evidence))
    }
}

/// The ways to revise `edit` so that it makes the `wanted` changes to `tree`, best first, each with
/// its file. The caller must test them, since not all will work.
pub fn fixes(
    edit: &Edit,
    wanted: &ChangeSet,
    evidence: Option<Evidence>,
    tree: &dyn Tree,
) -> Vec<(Option<RelPath>, Fix)> {
    if wanted.is_empty() {
        let guard = evidence.map(|(path, text)| (Some(path), Fix::Guard(text)));
        return guard.into_iter().chain([(None, Fix::Needless)]).collect();
    }
    let mut fixes = Vec::new();
    if let Some(op) = edit.text_op()
        && let Some((path, change @ FileChange { before: Some(_), after: Some(_) })) = only(wanted)
    {
        let [before, after] = change.texts();
        let own = text_fixes(op, &before, after.text());
        fixes.extend(own.into_iter().map(|fix| (Some(path.clone()), fix)));
    }
    let diff =
        diff::write(wanted.iter().map(|(path, change)| FileDiff::of(tree.name_of(path), change)));
    fixes.push((None, Fix::Diff(String::from_utf8_lossy(&diff).into_owned())));
    fixes
}

pub fn edits_every_match(op: &TextOp) -> bool {
    matches!(
        op,
        TextOp::Replace { pick: Pick::All | Pick::Count(_), .. }
            | TextOp::Regex { pick: Pick::Count(_), .. }
    )
}

fn text_fixes(op: &TextOp, before: &Document, after: &str) -> Vec<Fix> {
    let splices = Splice::between(before.text(), after);
    let (Some(first), Some(last)) = (splices.first(), splices.last()) else { return Vec::new() };
    let (range, below) = (first.range.start..last.range.end, before.text().len() - last.range.end);
    let whole = Splice { text: after[range.start..after.len() - below].to_owned(), range };
    let is_insertion = |op: &TextOp| matches!(op, TextOp::Insert { .. });
    let mut fixes = vec![Fix::Same];
    if let TextOp::Decorate { .. } = op {
        fixes.extend(before.scope_of(&last.range).map(|name| Fix::Target(name.to_owned())));
    } else if !edits_every_match(op) {
        let is_alike = |found: &AnchoredEdit| is_insertion(op) || !is_insertion(&found.op);
        let mut found =
            Vec::from_iter(anchorings(before, &whole).filter(is_alike).take(MAX_ANCHORS));
        // A scoped anchor is preferred, since it will also be tried on releases nobody has checked.
        found.sort_by_key(|found| {
            (found.within.is_none(), is_insertion(op) != is_insertion(&found.op))
        });
        fixes.extend(found.into_iter().map(Fix::Text));
    }
    fixes
}
