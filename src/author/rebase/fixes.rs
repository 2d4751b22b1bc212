//! Carries one edit of a manifest, and lists the ways to write the result down.

use super::carry::{Carried, Trees};
use super::follow::FileChanges;
use super::rewrite::Fix;
use crate::author::anchors::{AnchoredEdit, anchorings};
use crate::base::{RelPath, Result};
use crate::diff::{self, FileDiff};
use crate::edit::{Document, InsertedLines, Pick, Side, Splice, TextOp, import_above};
use crate::patch::{Edit, Op};
use crate::plan::Step;
use crate::tree::{Tree, text_of};

/// Anchors to offer for one change. A longer one is needed if a shorter fits the old release too.
const MOST_ANCHORS: usize = 24;

/// A file of the new release, and its text that shows that upstream has an edit.
pub type Evidence = (RelPath, String);

impl Trees<'_> {
    /// `step` is what `edit` does in the old release.
    pub fn carry_edit(&self, edit: &Edit, step: &Step) -> Result<(Carried, Option<Evidence>)> {
        let (Op::Text(op), Some((path, [before, _]))) = (&edit.op, step.first_key_value()) else {
            return Ok((self.carry(step)?, None));
        };
        // An import is not carried: it finds its own place in the new file.
        let (mut bare, base) = (op.clone(), text_of(before));
        let import =
            if let TextOp::Decorate { import, .. } = &mut bare { import.take() } else { None };
        let fit =
            bare.fit(&base, &edit.within, &InsertedLines::default()).expect("it was just planned");
        let lines =
            |splice: Option<&Splice>| splice.map_or(0..0, |splice| base.holding(&splice.range));
        let quotes = match op {
            _ if fit.splices.len() > 1 => 0..usize::MAX,
            TextOp::Insert { side: Side::After, .. } => 0..lines(fit.splices.first()).end,
            TextOp::Insert { .. } | TextOp::Decorate { .. } => {
                lines(fit.splices.first()).start..usize::MAX
            }
            TextOp::Replace { .. } | TextOp::Regex { .. } => base.holding(&fit.anchor),
        };
        let (ours, home) = (
            Splice::render(base.text(), &fit.splices),
            edit.file.iter().find(|path| self.new.has(path)),
        );
        let changes =
            FileChanges { path, base: &base, ours: &ours, quotes, old: &self.old, new: &self.new };
        let mut followed = changes.follow(home.unwrap_or(path))?;
        for file in followed.files.values_mut() {
            let first = import.as_ref().zip(file.merged.splices.last());
            let import =
                first.and_then(|(line, first)| import_above(&file.before, first.range.start, line));
            // It takes the place of the one that moved code is given.
            if let Some(import) = import {
                file.merged.splices.retain(|splice| splice.text != import.text);
                file.merged.splices.insert(0, import);
            }
        }
        let evidence = followed
            .files
            .iter()
            .find_map(|(path, file)| Some((path.clone(), file.merged.made.clone()?)));
        let mut carried = Carried::default();
        carried.add(followed, &base, &self.new)?;
        Ok((carried, evidence))
    }
}

/// The ways to make `edit` take `step` in `tree`, best first, each with its file. Not every one need
/// work.
pub fn fixes(
    edit: &Edit,
    step: &Step,
    evidence: Option<Evidence>,
    tree: &dyn Tree,
) -> Vec<(Option<RelPath>, Fix)> {
    let mut fixes = Vec::new();
    if step.is_empty() {
        fixes.extend(evidence.map(|(path, text)| (Some(path), Fix::Guard(text))));
        fixes.push((None, Fix::Needless));
        return fixes;
    } else if let (Op::Text(op), [(path, sides @ [Some(_), Some(_)])]) =
        (&edit.op, &Vec::from_iter(step)[..])
    {
        let [before, after] = sides.each_ref().map(text_of);
        fixes.extend(
            text_fixes(op, &before, after.text())
                .into_iter()
                .map(|fix| (Some((*path).clone()), fix)),
        );
    }
    let diff =
        diff::write(step.iter().map(|(path, sides)| FileDiff::of(tree.name_of(path), sides)));
    fixes.push((None, Fix::Diff(String::from_utf8_lossy(&diff).into_owned())));
    fixes
}

pub fn is_of_every_match(op: &TextOp) -> bool {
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
    } else if !is_of_every_match(op) {
        let is_alike = |found: &AnchoredEdit| is_insertion(op) || !is_insertion(&found.op);
        let mut found =
            Vec::from_iter(anchorings(before, &whole).filter(is_alike).take(MOST_ANCHORS));
        // The new anchor is also tried on releases that nobody has checked it on.
        found.sort_by_key(|found| {
            (found.within.is_none(), is_insertion(op) != is_insertion(&found.op))
        });
        fixes.extend(found.into_iter().map(Fix::Text));
    }
    fixes
}
