//! Mends the edits of a manifest whose anchors the patches below it have changed.

use std::slice::from_ref;

use itertools::Itertools;
use toml_edit::Table;

use super::anchors::{AnchoredEdit, anchorings};
use super::editor::ManifestEditor;
use super::restack::stale_files;
use super::tables::{narrow, push_edit, revise_edit, set_text, table};
use crate::base::{Finding, Result};
use crate::diff::{self, ChangeSet, FileChange};
use crate::edit::{InsertedLines, Pick, Splice, TextOp};
use crate::patch::{Edit, Op};
use crate::plan::{Outcome, Plan};
use crate::tree::{LayeredTree, Tree, text_of};

/// The most anchors to try for one edit.
const MAX_ANCHORS: usize = 24;

/// Makes every edit fit `below`, where the manifest is to make the `wanted` changes. It fitted `former`.
/// An edit that gets no new anchor is retired, and the caller adds what is then missing.
pub fn mend(
    editor: &mut ManifestEditor,
    [former, below]: [&dyn Tree; 2],
    wanted: &ChangeSet,
) -> Result<()> {
    let (mut old, mut new, mut retired) =
        (LayeredTree::new(former), LayeredTree::new(below), Vec::new());
    for (index, edit) in editor.patch.edits.iter().enumerate() {
        let (before, mut plan) = (
            Plan::of_edits(&old, from_ref(edit))?.change_set(),
            Plan::of_edits(&new, from_ref(edit))?,
        );
        if !plan.fits() {
            match mended(editor, index, (&old, &before), (&new, &plan), wanted)? {
                Some((trial, fitting)) => (*editor, plan) = (trial, fitting),
                None => retired.push(index),
            }
        }
        old.apply(&before);
        new.apply(&if plan.fits() { plan.change_set() } else { ChangeSet::new() });
    }
    retired.into_iter().rev().for_each(|index| retire(editor, index, below));
    Ok(())
}

/// The manifest with one edit mended, and the plan of that edit. It made `changes` to the `old` tree,
/// and gives `plan` on the `new` one.
fn mended<'a>(
    editor: &ManifestEditor<'a>,
    index: usize,
    (old, changes): (&dyn Tree, &ChangeSet),
    (new, plan): (&dyn Tree, &Plan),
    wanted: &ChangeSet,
) -> Result<Option<(ManifestEditor<'a>, Plan)>> {
    let edit = &editor.patch.edits[index];
    let fitting = |trial: ManifestEditor<'a>| -> Result<_> {
        let Ok(patch) = trial.read() else { return Ok(None) };
        let plan = Plan::of_edits(new, &patch.edits[index..=index])?;
        Ok((plan.patches[0].outcome == Outcome::Applied).then_some((trial, plan)))
    };
    if let Op::Diff(_) = edit.op {
        let mut own = ChangeSet::new();
        for (path, change) in wanted.iter().filter(|(path, _)| changes.contains_key(*path)) {
            own.insert(
                path.clone(),
                FileChange { before: new.read(path)?, after: change.after.clone() },
            );
        }
        let mut trial = editor.clone();
        trial.fold(index, edit, old, stale_files(plan, &own), &own)?;
        return fitting(trial);
    }
    let (Some(op), Some((path, change))) = (edit.text_op(), changes.first_key_value()) else {
        return Ok(None);
    };
    let ([before, after], now) = (change.texts(), text_of(&new.read(path)?));
    let result = text_of(&wanted.get(path).and_then(|change| change.after.clone()));
    // Of the changes that are wanted, its own is the one that has the most of its lines.
    let own = String::from_iter(
        Splice::between(before.text(), after.text())
            .iter()
            .flat_map(|one| [&before.text()[one.range.clone()], &one.text]),
    );
    let shared = |one: &Splice| {
        let lines = now.text()[one.range.clone()].lines().chain(one.text.lines());
        lines
            .filter(|line| line.contains(char::is_alphanumeric) && own.lines().contains(line))
            .count()
    };
    let splices = Splice::between(now.text(), result.text());
    let Some(splice) = splices.iter().filter(|one| shared(one) > 0).max_by_key(|one| shared(one))
    else {
        return Ok(None);
    };
    let used = op
        .fit(&before, &edit.within, &InsertedLines::default())
        .map_or("", |fit| &before.text()[fit.anchor]);
    for AnchoredEdit { op: found, .. } in anchorings(&now, splice).take(MAX_ANCHORS) {
        let mut trial = editor.clone();
        if trial.set_anchor(index, op, used, &found)?
            && let Some((trial, plan)) = fitting(trial)?
            && plan.files.get(path).and_then(|draft| draft.text())
                == Some(&Splice::render(now.text(), [splice]))
        {
            return Ok(Some((trial, plan)));
        }
    }
    Ok(None)
}

impl ManifestEditor<'_> {
    /// Gives the edit `op`, whose anchor was `used`, the texts of `found`, if that is of its kind.
    fn set_anchor(
        &mut self,
        index: usize,
        op: &TextOp,
        used: &str,
        found: &TextOp,
    ) -> Result<bool> {
        match (op, found) {
            (
                TextOp::Insert { side, pick: Pick::Once, .. },
                TextOp::Insert { side: own, anchor, text, .. },
            ) if side == own => Ok(set_text(&mut self.manifest["edit"][index], "anchor", anchor)
                .is_some()
                && self.set(index, "text", text)?),
            (TextOp::Replace { one_of, pick: Pick::Once }, TextOp::Replace { one_of: own, .. }) => {
                let Some(which) = one_of.iter().position(|one| one.old == used) else {
                    return Ok(false);
                };
                self.set_alternative(index, which, [("old", &*own[0].old), ("new", &own[0].new)])?;
                Ok(true)
            }
            _ => Ok(false),
        }
    }
}

/// Takes an edit out. One that provides for other releases too stays for those.
fn retire(editor: &mut ManifestEditor, index: usize, tree: &dyn Tree) {
    let edit @ Edit { file, versions, .. } = &editor.patch.edits[index];
    let has_alternatives =
        matches!(edit.text_op(), Some(TextOp::Replace { one_of, .. }) if one_of.len() > 1);
    let release =
        tree.version().filter(|_| has_alternatives || file.len() > 1 || versions.is_some());
    let keep = |mut edit: Table| {
        narrow(&mut edit, &format!("!={}", release?.base()));
        Some(edit)
    };
    revise_edit(&mut editor.manifest, index, |edit| Some(Vec::from_iter(keep(edit))));
}

/// Retires the edits that are for this release, and adds one that is a diff of the `wanted` changes.
pub fn replace_by_diff(
    editor: &mut ManifestEditor,
    below: &dyn Tree,
    wanted: &ChangeSet,
) -> Result<()> {
    let diff = diff::write_as_git(below.package(), wanted, &Default::default());
    push_edit(
        &mut editor.manifest,
        table([("op", "diff"), ("text", &*String::from_utf8_lossy(&diff))]),
    );
    for (index, edit) in editor.patch.edits.iter().enumerate().rev() {
        let is_other = edit
            .versions
            .as_ref()
            .zip(below.version())
            .is_some_and(|(own, this)| !own.contains(this));
        if !is_other && edit.is_for(below)? {
            retire(editor, index, below);
        }
    }
    editor.notes.push(Finding::note(
        "diff",
        "no anchors give its change, so its edits for this release are now one diff",
    ));
    Ok(())
}
