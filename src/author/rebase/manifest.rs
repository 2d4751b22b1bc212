//! Makes a manifest that fits one release fit another as well, edit by edit.

use std::slice::from_ref;

use serde::Serialize;

use super::carry::{Carried, Trees, is_same};
use super::fixes::{edits_every_match, fixes};
use super::follow::Conflict;
use super::rewrite::{Fix, Position, Rewrite};
use super::workdir::Resolver;
use crate::author::editor::ManifestEditor;
use crate::author::tables::set_text;
use crate::base::{EditName, Location, RelPath, Result};
use crate::diff::ChangeSet;
use crate::edit::{Pick, TextOp};
use crate::patch::{Edit, Op};
use crate::plan::{Outcome, Plan};
use crate::tree::Tree;

/// One edit in the result of a rebase.
#[derive(Serialize)]
pub struct RebasedEdit {
    /// Its number is the one that it had before the rebase.
    #[serde(flatten)]
    pub name: EditName,
    pub at: Option<Location>,
    #[serde(flatten)]
    pub outcome: EditOutcome,
}

/// What became of an edit.
#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum EditOutcome {
    Fits,
    /// It is for other releases, or it is not required and cannot be carried over.
    Skipped,
    AlreadyPresent,
    Rebased {
        file: Option<RelPath>,
    },
    Conflict(Conflict),
}

/// Rebases one manifest.
pub struct Rebaser<'a, 't> {
    pub editor: ManifestEditor<'a>,
    trees: &'a mut Trees<'t>,
    /// How many edits of the revised manifest come before the current one, and how many after it.
    done: usize,
    left: usize,
    /// Version bounds that admit only the old release, and only the new one.
    bounds: Option<[String; 2]>,
}

impl<'a, 't> Rebaser<'a, 't> {
    pub fn new(mut editor: ManifestEditor<'a>, trees: &'a mut Trees<'t>) -> Self {
        let versions = trees.old.version().zip(trees.new.version());
        if let (Some((from, to)), Some(range)) = (versions, &editor.patch.versions)
            && let Some(wider) = range.widened(from, to)
        {
            set_text(editor.manifest.as_item_mut(), "versions", &wider);
        }
        let bounds = versions.and_then(|(from, to)| from.bounds_against(to));
        Self { done: 0, left: editor.patch.edits.len(), editor, trees, bounds }
    }

    pub fn run(&mut self, resolver: &mut Resolver) -> Result<Vec<RebasedEdit>> {
        let mut edits = Vec::new();
        for (index, edit) in self.editor.patch.edits.iter().enumerate() {
            self.left -= 1;
            let required = Edit { optional: false, ..edit.clone() };
            let plan = Plan::of_edits(&self.trees.old, from_ref(&required))?;
            let in_old = if plan.fits() { plan.change_set() } else { ChangeSet::new() };
            let part = format!("edit-{}", index + 1);
            let outcome = match self.edit(&required, edit.optional, &in_old, &part, resolver)? {
                EditOutcome::Conflict(_) if edit.optional => EditOutcome::Skipped,
                outcome => outcome,
            };
            self.trees.old.apply(&in_old);
            let tables = self.editor.manifest["edit"].as_array_of_tables();
            self.done = tables.map_or(self.done + 1, |all| all.len() - self.left);
            let name = EditName { edit: index + 1, id: edit.id.clone(), hunk: None };
            edits.push(RebasedEdit { name, at: edit.at.clone(), outcome });
        }
        Ok(edits)
    }

    /// Rebases one edit, which changes the old release by `in_old`. `part` names it in the workdir.
    fn edit(
        &mut self,
        edit: &Edit,
        is_optional: bool,
        in_old: &ChangeSet,
        part: &str,
        resolver: &mut Resolver,
    ) -> Result<EditOutcome> {
        let plan = Plan::of_edits(&self.trees.new, from_ref(edit))?;
        let (report, in_new) = (&plan.patches[0], plan.fits().then(|| plan.change_set()));
        let conflict = |why: &str| {
            let failures = report.failures().join("; ");
            Ok(EditOutcome::Conflict(Conflict::because(format!("{failures}; {why}"))))
        };
        let is_doubtful = report.outcome == Outcome::Applied && self.picks_among_several(edit)?;
        let (mut carried, evidence) = match &in_new {
            Some(changes) if !is_doubtful || in_old.is_empty() => (Carried::of(changes), None),
            None if in_old.is_empty() => {
                return conflict("it changes nothing in the old release to go by");
            }
            _ => self.trees.carry_edit(edit, in_old)?,
        };
        let is_by_hand = (!is_optional || carried.conflicts.is_empty())
            && resolver.resolve(part, &mut carried, &self.trees.new)?;
        let wanted = carried.change_set(&self.trees.new)?;
        let outcome = if let Some((_, conflict)) = carried.conflicts.pop_first() {
            return Ok(EditOutcome::Conflict(conflict));
        } else if in_new.is_some_and(|changes| is_same(&changes, &wanted)) {
            match report.outcome {
                Outcome::Skipped => EditOutcome::Skipped,
                Outcome::AlreadyPresent => EditOutcome::AlreadyPresent,
                _ => EditOutcome::Fits,
            }
        } else {
            let mut fixes = fixes(edit, &wanted, evidence, &self.trees.new);
            // An edit of every match must not become a diff of only the old release's matches.
            if !is_by_hand && edit.text_op().is_some_and(edits_every_match) {
                fixes.retain(|(_, fix)| !matches!(fix, Fix::Diff(_)));
            }
            let Some(outcome) = self.write(&fixes, &wanted, in_old)? else {
                if !is_optional {
                    resolver.offer(part, &carried.files, &self.trees.new)?;
                }
                return conflict("the new release may have other matches");
            };
            outcome
        };
        self.trees.new.apply(&wanted);
        Ok(outcome)
    }

    /// Whether the edit uses `occurrence` to pick one of several matches. The Nth match may be other
    /// code in the new release, and the edit would still fit.
    fn picks_among_several(&self, edit: &Edit) -> Result<bool> {
        let mut once = [edit.clone()];
        let Op::Text(
            TextOp::Replace { pick: pick @ Pick::Occurrence(_), .. }
            | TextOp::Regex { pick: pick @ Pick::Occurrence(_), .. }
            | TextOp::Insert { pick: pick @ Pick::Occurrence(_), .. },
        ) = &mut once[0].op
        else {
            return Ok(false);
        };
        *pick = Pick::Once;
        Ok(!Plan::of_edits(&self.trees.old, &once)?.fits()
            || !Plan::of_edits(&self.trees.new, &once)?.fits())
    }

    /// Writes the first fix that makes the `wanted` changes to the new release, and still makes the
    /// changes `in_old` to the old one.
    fn write(
        &mut self,
        fixes: &[(Option<RelPath>, Fix)],
        wanted: &ChangeSet,
        in_old: &ChangeSet,
    ) -> Result<Option<EditOutcome>> {
        for position in [Position::Last, Position::First, Position::Separate] {
            for (file, fix) in fixes {
                let rewrite =
                    Rewrite { fix, position, file: file.as_ref(), bounds: self.bounds.as_ref() };
                let Some(manifest) = rewrite.of(&self.editor.manifest, self.done) else { continue };
                let mut trial = self.editor.clone();
                trial.manifest = manifest;
                let Ok(patch) = trial.read() else { continue };
                let edits = &patch.edits[self.done..patch.edits.len() - self.left];
                let gives = |tree, changes| {
                    let plan = Plan::of_edits(tree, edits);
                    plan.map(|plan| plan.fits() && is_same(&plan.change_set(), changes))
                };
                let replaces_old = position == Position::Separate && self.bounds.is_none();
                if gives(&self.trees.new, wanted)?
                    && (replaces_old || gives(&self.trees.old, in_old)?)
                {
                    self.editor = trial;
                    return Ok(Some(match fix {
                        Fix::Guard(_) | Fix::Needless => EditOutcome::AlreadyPresent,
                        _ => EditOutcome::Rebased { file: file.clone() },
                    }));
                }
            }
        }
        Ok(None)
    }
}
