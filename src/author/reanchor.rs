//! Mends the edits of a manifest whose anchors the patches below it have changed.

use std::slice::from_ref;

use itertools::Itertools;
use toml_edit::Table;

use super::anchors::{AnchoredEdit, anchorings};
use super::editor::ManifestEditor;
use super::fold::NEW_EDITS;
use super::restack::stale_files;
use super::tables::{edit_count, narrow, push_edit, revise_edit, set_text, table};
use crate::base::{Finding, Result, Version};
use crate::diff::{self, ChangeSet, FileChange};
use crate::edit::{InsertedLines, Pick, Splice, TextOp};
use crate::patch::{Edit, Op};
use crate::plan::{Outcome, Plan};
use crate::tree::{LayeredTree, Tree, text_of};

/// The most anchors to try for one edit.
const MAX_ANCHORS: usize = 24;

/// Makes every edit fit `below`, where the manifest is to make the `wanted` changes. It fitted `former`.
/// An edit that gets no new anchor is retired, and the caller adds what is then missing. Returns whether one was.
pub fn mend(
    editor: &mut ManifestEditor,
    [former, below]: [&dyn Tree; 2],
    wanted: &ChangeSet,
) -> Result<bool> {
    let (mut old, mut new, mut retired) =
        (LayeredTree::new(former), LayeredTree::new(below), Vec::new());
    for (index, edit) in editor.patch.edits.iter().enumerate() {
        let (before, mut plan) = (
            Plan::of_edits(&old, from_ref(edit))?.change_set(),
            Plan::of_edits(&new, from_ref(edit))?,
        );
        // One that is not required, or seems to be present, may fit and do nothing.
        if !plan.fits() || (!before.is_empty() && plan.changed().next().is_none()) {
            match mended(editor, index, (&old, &before), (&new, &plan), wanted)? {
                Some((trial, fitting)) => (*editor, plan) = (trial, fitting),
                None => retired.push(index),
            }
        }
        old.apply(&before);
        new.apply(&if plan.fits() { plan.change_set() } else { ChangeSet::new() });
    }
    retired.iter().rev().for_each(|&index| editor.retire(index, below));
    Ok(!retired.is_empty())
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
    let is_alone = editor.patch.edits.len() == 1;
    let Some(splice) =
        &own_part([before.text(), after.text()], [now.text(), result.text()], is_alone)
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

/// The part of the change from `now` to `result` that an edit made from `before` to `after`. Lines
/// beside it may be another edit's, with other `versions`, unless this one `is_alone`.
fn own_part(
    [before, after]: [&str; 2],
    [now, result]: [&str; 2],
    is_alone: bool,
) -> Option<Splice> {
    let own = Splice::between(before, after);
    let (start, end) = (own.first()?.range.start, own.last()?.range.end);
    let (old, new) = (&before[start..end], &after[start..after.len() - (before.len() - end)]);
    let splices = Splice::between(now, result);
    let exact = splices.iter().filter(|one| one.text.contains(new)).filter_map(|one| {
        let at = match old {
            "" if one.text.starts_with(new) => one.range.start,
            "" => one.range.end,
            _ => one.range.start + now[one.range.clone()].find(old)?,
        };
        Some(Splice { range: at..at + old.len(), text: new.into() })
    });
    let shared = |one: &Splice| {
        let lines = now[one.range.clone()].lines().chain(one.text.lines());
        lines
            .filter(|line| {
                line.contains(char::is_alphanumeric)
                    && old.lines().chain(new.lines()).contains(line)
            })
            .count()
    };
    let alike =
        splices.iter().filter(|one| is_alone && shared(one) > 0).max_by_key(|one| shared(one));
    exact.exactly_one().ok().or(alike.cloned())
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

impl ManifestEditor<'_> {
    /// The release of `tree`, if the manifest tells releases apart, and so must stay as it is for others.
    fn one_of_several(&self, tree: &dyn Tree) -> Option<Version> {
        let tells_apart = |edit: &Edit| {
            let has_alternatives =
                matches!(edit.text_op(), Some(TextOp::Replace { one_of, .. }) if one_of.len() > 1);
            has_alternatives
                || edit.file.len() > 1
                || edit.versions.is_some()
                || !edit.only_if.is_empty()
        };
        tree.version().filter(|_| self.patch.edits.iter().any(tells_apart)).map(Version::base)
    }

    /// Takes an edit out, or only out of this release.
    pub(super) fn retire(&mut self, index: usize, tree: &dyn Tree) {
        let release = self.one_of_several(tree);
        let keep = |mut edit: Table| {
            narrow(&mut edit, &format!("!={}", release.as_ref()?));
            Some(edit)
        };
        revise_edit(&mut self.manifest, index, |edit| Some(Vec::from_iter(keep(edit))));
        if let Some(release) = release {
            let message =
                format!("an edit is no longer made on {release}, and stays for the other releases");
            self.notes.push(Finding::note("versions", message));
        }
    }

    /// Keeps the edits from `first` on to this release, where they take the place of retired ones.
    pub(super) fn confine(&mut self, first: usize, tree: &dyn Tree) {
        let Some(release) = self.one_of_several(tree) else { return };
        self.notes.retain(|note| note.code != NEW_EDITS);
        for index in first..edit_count(&self.manifest) {
            revise_edit(&mut self.manifest, index, |mut edit| {
                narrow(&mut edit, &format!("=={release}"));
                Some(vec![edit])
            });
        }
    }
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
            editor.retire(index, below);
        }
    }
    editor.confine(edit_count(&editor.manifest) - 1, below);
    editor.notes.push(Finding::note(
        "diff",
        "no anchors give its change, so its edits for this release are now one diff",
    ));
    Ok(())
}
