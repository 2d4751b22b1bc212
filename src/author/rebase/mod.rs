//! `rebase`: makes a manifest that fits one release fit another as well.

mod carry;
mod follow;
mod rewrite;

use std::path::Path;

use serde::Serialize;
use toml_edit::{DocumentMut, Item};

use crate::base::{Error, Location, RelPath, Result};
use crate::check::Checks;
use crate::edit::{Pick, TextOp};
use crate::engine::Run;
use crate::patch::{Edit, Loader, Op, Patch};
use crate::plan::{Outcome, Plan};
use crate::tree::{LayeredTree, Tree};
use carry::{Carried, carry};
pub use follow::Conflict;
use rewrite::{Fix, Position, Rewrite};

/// What to rebase.
pub struct Rebase<'a> {
    /// The manifest's path, and its text with `\n` line ends.
    pub path: &'a Path,
    pub text: &'a str,
    /// Patches that are applied before it.
    pub with: &'a [Patch],
    pub from: &'a dyn Tree,
    pub to: &'a dyn Tree,
}

/// The manifest with every edit that could be carried over, and what became of each.
pub struct Rebased {
    pub text: String,
    pub edits: Vec<RebasedEdit>,
}

/// One edit in the result of a rebase.
#[derive(Serialize)]
pub struct RebasedEdit {
    /// Its place in the manifest as it was, from 1.
    pub edit: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub at: Option<Location>,
    #[serde(flatten)]
    pub outcome: RebaseOutcome,
}

/// What became of an edit.
#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum RebaseOutcome {
    Fits,
    /// It is for other releases, or it is not required and cannot be carried over.
    Skipped,
    AlreadyPresent,
    Rebased {
        file: Option<RelPath>,
    },
    Conflict(Conflict),
}

/// A rebase under way.
struct Rebaser<'a> {
    path: &'a Path,
    manifest: DocumentMut,
    /// How many edits of `manifest` have been dealt with, and how many are to come.
    done: usize,
    left: usize,
    old: LayeredTree<'a>,
    new: LayeredTree<'a>,
    bounds: [String; 2],
}

impl Rebase<'_> {
    /// The manifest must fit `from`.
    pub fn run(&self, patch: &Patch) -> Result<Rebased> {
        let (Some(from), Some(to)) = (self.from.version(), self.to.version()) else {
            return Err(Error::invalid("both releases must state their version"));
        };
        let mut rebaser = Rebaser {
            path: self.path,
            manifest: self.text.parse().map_err(Error::invalid)?,
            done: 0,
            left: patch.edits.len(),
            old: self.with_required(self.from)?,
            new: self.with_required(self.to)?,
            bounds: from.bounds_against(to),
        };
        // The TOML library may tidy a manifest in which nothing has changed.
        let tidied = rebaser.manifest.to_string();
        let wider = patch.versions.as_ref().and_then(|versions| versions.widened(from, to));
        let written = rebaser.manifest.get_mut("versions").and_then(Item::as_value_mut);
        if let Some((written, wider)) = written.zip(wider) {
            rewrite::replace(written, wider.into());
        }
        let mut edits = Vec::new();
        for (index, edit) in patch.edits.iter().enumerate() {
            rebaser.left -= 1;
            let outcome = rebaser.edit(edit)?;
            edits.push(RebasedEdit {
                edit: index + 1,
                id: edit.id.clone(),
                at: edit.at.clone(),
                outcome,
            });
        }
        let text = rebaser.manifest.to_string();
        Ok(Rebased { text: if text == tidied { self.text.into() } else { text }, edits })
    }

    /// A release with the patches applied that come before this one.
    fn with_required<'t>(&self, release: &'t dyn Tree) -> Result<LayeredTree<'t>> {
        let plan = Run::new([release], self.with, &Checks::default())?.plans.remove(0);
        if let Some(patch) = plan.patches.iter().find(|patch| patch.outcome.is_failure()) {
            let message = format!("`{}` does not fit {}", patch.name, release.location().display());
            return Err(Error::refused(message).advise("rebase it first"));
        }
        let mut tree = LayeredTree::new(release);
        keep(&mut tree, &plan);
        Ok(tree)
    }
}

impl Rebaser<'_> {
    fn edit(&mut self, edit: &Edit) -> Result<RebaseOutcome> {
        let required = [Edit { optional: false, ..edit.clone() }];
        let (before, mut after) = (plan(&self.old, &required)?, plan(&self.new, &required)?);
        let report = &after.patches[0];
        let mut outcome = match report.outcome {
            Outcome::Skipped => RebaseOutcome::Skipped,
            Outcome::AlreadyPresent => RebaseOutcome::AlreadyPresent,
            Outcome::Applied => RebaseOutcome::Fits,
            _ => RebaseOutcome::Conflict(Conflict::because(report.failures().join("; "))),
        };
        let is_doubtful =
            matches!(outcome, RebaseOutcome::Fits) && self.picks_among_several(&required[0])?;
        if before.fits() && (!after.fits() || is_doubtful) {
            match carry(edit, &before, &self.old, &self.new)? {
                Ok(carried) if gives(&after, &carried) => {}
                Ok(carried) => {
                    if let Some((rebased, plan)) = self.write(&carried, &before)? {
                        (outcome, after) = (rebased, plan);
                    }
                }
                Err(conflict) => outcome = RebaseOutcome::Conflict(conflict),
            }
        }
        for (tree, plan) in [(&mut self.old, &before), (&mut self.new, &after)] {
            if plan.fits() {
                keep(tree, plan);
            }
        }
        self.done = self.manifest["edit"]
            .as_array_of_tables()
            .map_or(self.done + 1, |all| all.len() - self.left);
        Ok(if edit.optional && matches!(outcome, RebaseOutcome::Conflict(_)) {
            RebaseOutcome::Skipped
        } else {
            outcome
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
        Ok(!plan(&self.old, &once)?.fits() || !plan(&self.new, &once)?.fits())
    }

    /// Keeps the first way of writing `carried` that gives its result in the new release, and
    /// still does what was done `before` in the old.
    fn write(&mut self, carried: &Carried, before: &Plan) -> Result<Option<(RebaseOutcome, Plan)>> {
        for position in [Position::Last, Position::First, Position::Apart] {
            for fix in &carried.fixes {
                let rewrite =
                    Rewrite { fix, position, file: carried.path.as_ref(), bounds: &self.bounds };
                let Some(manifest) = rewrite.of(&self.manifest, self.done) else { continue };
                let edits = Loader::default().manifest(self.path, manifest.to_string())?.edits;
                let edits = &edits[self.done..edits.len() - self.left];
                let after = plan(&self.new, edits)?;
                if gives(&after, carried) && same_changes(&plan(&self.old, edits)?, before) {
                    self.manifest = manifest;
                    let outcome = match fix {
                        Fix::Guard(_) | Fix::Needless => RebaseOutcome::AlreadyPresent,
                        _ => RebaseOutcome::Rebased { file: carried.path.clone() },
                    };
                    return Ok(Some((outcome, after)));
                }
            }
        }
        Ok(None)
    }
}

/// What these edits would do next.
fn plan(tree: &LayeredTree, edits: &[Edit]) -> Result<Plan> {
    Plan::new(tree, &[&Patch::new("rebase", tree.package(), edits.to_vec())])
}

fn keep(tree: &mut LayeredTree, plan: &Plan) {
    plan.changed().for_each(|(path, draft)| tree.put(path.clone(), draft.bytes().map(Into::into)));
}

fn changes(plan: &Plan) -> impl Iterator<Item = (&RelPath, Option<&str>)> {
    plan.changed().map(|(path, draft)| (path, draft.text()))
}

fn gives(plan: &Plan, carried: &Carried) -> bool {
    plan.fits()
        && changes(plan).eq(carried.wanted.iter().map(|(path, text)| (path, text.as_deref())))
}

fn same_changes(plan: &Plan, other: &Plan) -> bool {
    plan.fits() && changes(plan).eq(changes(other))
}
