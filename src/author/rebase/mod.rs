//! `rebase`: makes a manifest that fits one release fit another as well.

mod carry;
mod follow;
mod merge;
mod rewrite;
mod stage;

use std::path::Path;

use serde::Serialize;
use toml_edit::{DocumentMut, Item};

use crate::edit::{Pick, TextOp};
use crate::error::{Error, Result};
use crate::manifest::Loader;
use crate::outcome::Outcome;
use crate::patch::{Edit, Op, Patch};
use crate::path::RelPath;
use crate::plan::{Plan, in_order};
use crate::source::Location;
use crate::target::Tree;
use carry::{Carried, carry};
pub use follow::Conflict;
use rewrite::{Fix, Place, Rewrite};
use stage::Stage;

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
    pub edits: Vec<EditFate>,
}

/// One edit in the result of a rebase.
#[derive(Serialize)]
pub struct EditFate {
    /// Its place in the manifest as it was, from 1.
    pub edit: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub at: Option<Location>,
    #[serde(flatten)]
    pub fate: Fate,
}

/// What became of an edit.
#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum Fate {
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
struct Work<'a> {
    path: &'a Path,
    manifest: DocumentMut,
    /// How many edits of `manifest` have been dealt with, and how many are to come.
    done: usize,
    left: usize,
    old: Stage<'a>,
    new: Stage<'a>,
    bounds: [String; 2],
}

impl Rebase<'_> {
    /// The manifest must fit `from`.
    pub fn run(&self, patch: &Patch) -> Result<Rebased> {
        let (Some(from), Some(to)) = (self.from.version(), self.to.version()) else {
            return Err(Error::invalid("both releases must state their version"));
        };
        let mut work = Work {
            path: self.path,
            manifest: self.text.parse().map_err(Error::invalid)?,
            done: 0,
            left: patch.edits.len(),
            old: self.stage(self.from)?,
            new: self.stage(self.to)?,
            bounds: from.bounds_against(to),
        };
        // The TOML library may tidy a manifest in which nothing has changed.
        let tidied = work.manifest.to_string();
        let wider = patch.versions.as_ref().and_then(|versions| versions.widened(from, to));
        let written = work.manifest.get_mut("versions").and_then(Item::as_value_mut);
        if let Some((written, wider)) = written.zip(wider) {
            rewrite::replace(written, wider.into());
        }
        let mut edits = Vec::new();
        for (index, edit) in patch.edits.iter().enumerate() {
            work.left -= 1;
            let fate = work.edit(edit)?;
            edits.push(EditFate {
                edit: index + 1,
                id: edit.id.clone(),
                at: edit.at.clone(),
                fate,
            });
        }
        let text = work.manifest.to_string();
        Ok(Rebased { text: if text == tidied { self.text.into() } else { text }, edits })
    }

    fn stage<'t>(&self, release: &'t dyn Tree) -> Result<Stage<'t>> {
        let plan = Plan::new(release, &in_order(&Vec::from_iter(self.with))?)?;
        if let Some(patch) = plan.patches.iter().find(|patch| patch.outcome.is_failure()) {
            let message = format!("`{}` does not fit {}", patch.name, release.location().display());
            return Err(Error::refused(message).advise("rebase it first"));
        }
        let mut stage = Stage::new(release);
        stage.keep(&plan);
        Ok(stage)
    }
}

impl Work<'_> {
    fn edit(&mut self, edit: &Edit) -> Result<Fate> {
        let required = [Edit { optional: false, ..edit.clone() }];
        let (before, mut after) = (self.old.plan(&required)?, self.new.plan(&required)?);
        let report = &after.patches[0];
        let mut fate = match report.outcome {
            Outcome::Skipped => Fate::Skipped,
            Outcome::AlreadyPresent => Fate::AlreadyPresent,
            Outcome::Applied => Fate::Fits,
            _ => Fate::Conflict(Conflict::because(report.failures().join("; "))),
        };
        let is_doubtful = matches!(fate, Fate::Fits) && self.picks_among_several(&required[0])?;
        if before.fits() && (!after.fits() || is_doubtful) {
            match carry(edit, &before, &self.old, &self.new)? {
                Ok(carried) if gives(&after, &carried) => {}
                Ok(carried) => {
                    if let Some((rebased, plan)) = self.write(&carried, &before)? {
                        (fate, after) = (rebased, plan);
                    }
                }
                Err(conflict) => fate = Fate::Conflict(conflict),
            }
        }
        for (stage, plan) in [(&mut self.old, &before), (&mut self.new, &after)] {
            if plan.fits() {
                stage.keep(plan);
            }
        }
        self.done = self.manifest["edit"]
            .as_array_of_tables()
            .map_or(self.done + 1, |all| all.len() - self.left);
        Ok(if edit.optional && matches!(fate, Fate::Conflict(_)) { Fate::Skipped } else { fate })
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
        Ok(!self.old.plan(&once)?.fits() || !self.new.plan(&once)?.fits())
    }

    /// Keeps the first way of writing `carried` that gives its result in the new release, and
    /// still does what was done `before` in the old.
    fn write(&mut self, carried: &Carried, before: &Plan) -> Result<Option<(Fate, Plan)>> {
        for place in [Place::Last, Place::First, Place::Apart] {
            for fix in &carried.fixes {
                let rewrite =
                    Rewrite { fix, place, file: carried.path.as_ref(), bounds: &self.bounds };
                let Some(manifest) = rewrite.of(&self.manifest, self.done) else { continue };
                let edits = Loader::default().manifest(self.path, manifest.to_string())?.edits;
                let edits = &edits[self.done..edits.len() - self.left];
                let after = self.new.plan(edits)?;
                if gives(&after, carried) && same_changes(&self.old.plan(edits)?, before) {
                    self.manifest = manifest;
                    let fate = match fix {
                        Fix::Guard(_) | Fix::Needless => Fate::AlreadyPresent,
                        _ => Fate::Rebased { file: carried.path.clone() },
                    };
                    return Ok(Some((fate, after)));
                }
            }
        }
        Ok(None)
    }
}

fn changes(plan: &Plan) -> impl Iterator<Item = (&RelPath, Option<&str>)> {
    plan.files
        .iter()
        .filter(|(_, draft)| draft.is_changed())
        .map(|(path, draft)| (path, draft.text()))
}

fn gives(plan: &Plan, carried: &Carried) -> bool {
    plan.fits()
        && changes(plan).eq(carried.wanted.iter().map(|(path, text)| (path, text.as_deref())))
}

fn same_changes(plan: &Plan, other: &Plan) -> bool {
    plan.fits() && changes(plan).eq(changes(other))
}
