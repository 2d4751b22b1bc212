//! Makes a manifest that fits one release fit another as well, edit by edit.

use serde::Serialize;
use toml_edit::Item;

use super::carry::{Carried, Trees, is_same};
use super::fixes::{fixes, is_of_every_match};
use super::follow::Conflict;
use super::rewrite::{Fix, Position, Rewrite};
use super::workdir::Resolver;
use crate::author::editor::ManifestEditor;
use crate::author::tables::replace;
use crate::base::{EditName, Location, RelPath, Result};
use crate::edit::{Pick, TextOp};
use crate::patch::{Edit, Op};
use crate::plan::{Outcome, Plan, Step};
use crate::tree::Tree;

/// One edit in the result of a rebase.
#[derive(Serialize)]
pub struct RebasedEdit {
    /// Its place is that in the manifest as it was.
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

/// A manifest's rebase under way.
pub struct Rebaser<'a, 't> {
    pub script: ManifestEditor<'a>,
    trees: &'a mut Trees<'t>,
    /// How many edits of the script have been dealt with, and how many are to come.
    done: usize,
    left: usize,
    bounds: Option<[String; 2]>,
}

impl<'a, 't> Rebaser<'a, 't> {
    pub fn new(mut script: ManifestEditor<'a>, trees: &'a mut Trees<'t>) -> Self {
        let versions = trees.old.version().zip(trees.new.version());
        let wider = script
            .patch
            .versions
            .as_ref()
            .zip(versions)
            .and_then(|(own, (from, to))| own.widened(from, to));
        let written = script.manifest.get_mut("versions").and_then(Item::as_value_mut);
        if let Some((written, wider)) = written.zip(wider) {
            replace(written, wider.into());
        }
        let bounds = versions.and_then(|(from, to)| from.bounds_against(to));
        Self { done: 0, left: script.patch.edits.len(), script, trees, bounds }
    }

    pub fn run(&mut self, resolver: &mut Resolver) -> Result<Vec<RebasedEdit>> {
        let mut edits = Vec::new();
        for (index, edit) in self.script.patch.edits.iter().enumerate() {
            self.left -= 1;
            let outcome = self.edit(edit, &format!("edit-{}", index + 1), resolver)?;
            edits.push(RebasedEdit {
                name: EditName { edit: index + 1, id: edit.id.clone(), hunk: None },
                at: edit.at.clone(),
                outcome,
            });
        }
        Ok(edits)
    }

    fn edit(&mut self, edit: &Edit, part: &str, resolver: &mut Resolver) -> Result<EditOutcome> {
        let required = [Edit { optional: false, ..edit.clone() }];
        let [before, after] =
            [&self.trees.old, &self.trees.new].map(|tree| Plan::of_edits(tree, &required));
        let (before, after) =
            (Some(before?).filter(Plan::fits).map(|plan| plan.step()).unwrap_or_default(), after?);
        let (report, as_it_is) = (&after.patches[0], after.fits().then(|| after.step()));
        let is_doubtful =
            report.outcome == Outcome::Applied && self.picks_among_several(&required[0])?;
        let (mut carried, evidence) = match &as_it_is {
            Some(step) if !is_doubtful || before.is_empty() => (Carried::of(step), None),
            None if before.is_empty() => {
                let why = format!(
                    "{}; it changes nothing in the old release to go by",
                    report.failures().join("; ")
                );
                return Ok(self.finish(edit, Err(Conflict::because(why)), &before));
            }
            _ => self.trees.carry_edit(edit, &before)?,
        };
        let is_by_hand = (!edit.optional || carried.conflicts.is_empty())
            && resolver.resolve(part, &mut carried, &self.trees.new)?;
        let wanted = carried.step(&self.trees.new)?;
        let result = if let Some(conflict) = carried.conflicts.values().next() {
            Err(conflict.clone())
        } else if as_it_is.is_some_and(|step| is_same(&step, &wanted)) {
            Ok(match report.outcome {
                Outcome::Skipped => EditOutcome::Skipped,
                Outcome::AlreadyPresent => EditOutcome::AlreadyPresent,
                _ => EditOutcome::Fits,
            })
        } else {
            let mut fixes = fixes(edit, &wanted, evidence, &self.trees.new);
            // An edit of every match must not turn into one of just those that the old release had.
            let is_of_all = matches!(&edit.op, Op::Text(op) if is_of_every_match(op));
            fixes.retain(|(_, fix)| is_by_hand || !is_of_all || !matches!(fix, Fix::Diff(_)));
            match self.write(&fixes, &wanted, &before)? {
                Some(outcome) => Ok(outcome),
                None if !edit.optional => {
                    resolver.offer(part, &carried.files, &self.trees.new)?;
                    Err(Conflict::because(format!(
                        "{}; the new release may have other matches",
                        report.failures().join("; ")
                    )))
                }
                None => Err(Conflict::default()),
            }
        };
        if result.is_ok() {
            self.trees.new.take(&wanted);
        }
        Ok(self.finish(edit, result, &before))
    }

    fn finish(
        &mut self,
        edit: &Edit,
        result: Result<EditOutcome, Conflict>,
        before: &Step,
    ) -> EditOutcome {
        self.trees.old.take(before);
        self.done = self.script.manifest["edit"]
            .as_array_of_tables()
            .map_or(self.done + 1, |all| all.len() - self.left);
        result.unwrap_or_else(|conflict| {
            if edit.optional { EditOutcome::Skipped } else { EditOutcome::Conflict(conflict) }
        })
    }

    /// Such an edit's Nth match may be another one in the new release, and nothing would tell.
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

    /// Keeps the first fix that gives what is `wanted` in the new release, and still does what was
    /// done `before` in the old.
    fn write(
        &mut self,
        fixes: &[(Option<RelPath>, Fix)],
        wanted: &Step,
        before: &Step,
    ) -> Result<Option<EditOutcome>> {
        for position in [Position::Last, Position::First, Position::Apart] {
            for (file, fix) in fixes {
                let rewrite =
                    Rewrite { fix, position, file: file.as_ref(), bounds: self.bounds.as_ref() };
                let mut trial = self.script.clone();
                let Some(manifest) = rewrite.of(&trial.manifest, self.done) else { continue };
                trial.manifest = manifest;
                let Ok(patch) = trial.read() else { continue };
                let edits = &patch.edits[self.done..patch.edits.len() - self.left];
                let gives = |tree, step| {
                    Plan::of_edits(tree, edits)
                        .map(|plan| plan.fits() && is_same(&plan.step(), step))
                };
                let is_instead = position == Position::Apart && self.bounds.is_none();
                if gives(&self.trees.new, wanted)?
                    && (is_instead || gives(&self.trees.old, before)?)
                {
                    self.script = trial;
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
