//! Revises the patches of a stack until each makes the change that is wanted of it. A patch that
//! does so already is left alone.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;
use toml_edit::{Array, Item, value};

use super::editor::ManifestEditor;
use super::rediff::rediff;
use super::{fold, reanchor, shared};
use crate::base::{Finding, RelPath, Result, limits, read_bytes, refused};
use crate::diff::{ChangeSet, Hashes, fingerprint, is_same};
use crate::patch::{Patch, Source, Unsaved, real_path};
use crate::plan::{Outcome, Plan};
use crate::tree::{Files, LayeredTree, Tree};

pub struct Step {
    pub patch: Patch,
    /// `None` for a patch that is new, and has no file yet.
    pub former: Option<Former>,
    /// What it is to do to the files as the steps before it leave them.
    pub wanted: ChangeSet,
}

/// What a patch did in the stack as that was.
#[derive(Clone)]
pub struct Former {
    /// The files that it looked at, as it found them.
    pub below: Files,
    pub changes: ChangeSet,
}

impl Former {
    /// `sets` are the changes of each patch of the `plan`.
    pub fn of_each(tree: &dyn Tree, plan: &Plan, sets: Vec<ChangeSet>) -> Result<Vec<Self>> {
        let (mut below, mut all) = (LayeredTree::new(tree), Vec::new());
        for (report, changes) in plan.patches.iter().zip(sets) {
            let paths = report.edits.iter().flat_map(|edit| &edit.file).unique();
            let files = paths
                .map(|path| below.read(path).map(|file| (path.clone(), file)))
                .try_collect()?;
            below.apply(&changes);
            all.push(Self { below: files, changes });
        }
        Ok(all)
    }
}

/// How much of a patch is changed. Each is tried once the one before it has not been enough.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
enum Effort {
    /// Only the edits or the sections that are no longer right.
    Mend,
    /// A manifest also requires the patches whose lines it may change, and a diff has git's hashes.
    Pin,
    /// A manifest's edits for this release become one diff.
    Replace,
}

#[derive(Default)]
struct Revision {
    /// The number of efforts that have been made.
    tries: usize,
    patch: Option<Patch>,
    unsaved: Unsaved,
    notes: Vec<Finding>,
}

pub struct Restack<'a> {
    steps: Vec<Step>,
    revisions: Vec<Revision>,
    /// Patches that change nothing, and may meet a `requires`.
    idle: &'a [Patch],
}

impl<'a> Restack<'a> {
    pub fn new(steps: Vec<Step>, idle: &'a [Patch]) -> Self {
        Self { revisions: steps.iter().map(|_| Revision::default()).collect(), steps, idle }
    }

    pub fn unsaved(&self) -> Unsaved {
        self.revisions.iter().flat_map(|one| one.unsaved.clone()).collect()
    }

    pub fn notes(&self) -> impl Iterator<Item = Finding> {
        self.revisions.iter().flat_map(|one| one.notes.clone()).unique_by(Finding::to_string)
    }

    pub fn revised(&self) -> impl Iterator<Item = &Patch> {
        self.revisions.iter().flat_map(|one| &one.patch)
    }

    /// Revises the patches of one package. The whole stack is planned each time, as `sync` would.
    pub fn run(&mut self, tree: &dyn Tree) -> Result<()> {
        let own =
            self.steps.iter().positions(|step| step.patch.package == tree.package()).collect_vec();
        loop {
            let now = self
                .steps
                .iter()
                .zip(&self.revisions)
                .map(|(step, one)| one.patch.as_ref().unwrap_or(&step.patch));
            let now = now.chain(self.idle).collect_vec();
            let (plan, sets) = Plan::with_change_sets(tree, &now, |_| true)?;
            let is_wrong = |&(position, &index): &(usize, &usize)| {
                plan.patches[position].outcome.is_failure()
                    || !is_same(&sets[position], &self.steps[index].wanted)
                    || now[index].requires.iter().any(|name| self.is_later(name, index))
            };
            let Some((position, &index)) = own.iter().enumerate().find(is_wrong) else {
                return Ok(());
            };
            let (step, tries) = (&self.steps[index], self.revisions[index].tries);
            let effort = [Effort::Mend, Effort::Pin, Effort::Replace].get(tries).copied();
            let (Some(effort), Some(former), Some(path)) = (effort, &step.former, &step.patch.path)
            else {
                let why = plan.patches[position].failures().into_iter().next();
                let error = refused!(
                    "`{}` cannot be made to give its change: {}",
                    step.patch.name,
                    why.unwrap_or("it gives other files".into())
                );
                return Err(match (&step.patch.path, step.patch.source) {
                    (Some(_), _) => error,
                    (None, Source::User) => error
                        .advise("its file is not beside this one; `to-git` takes the whole stack"),
                    (None, _) => error.advise(
                        "a built-in cannot be changed; make the change in a patch after it",
                    ),
                });
            };
            let (mut below, mut former_below) = (LayeredTree::new(tree), LayeredTree::new(tree));
            sets[..position].iter().for_each(|changes| below.apply(changes));
            former_below.files = former.below.clone();
            let (unsaved, mut notes) = match step.patch.as_plain_diff() {
                Some(_) => revise_diff(step, path, [&former_below, &below], effort)?,
                None => self.revise_manifest(index, path, [&former_below, &below], effort)?,
            };
            notes.iter_mut().for_each(|note| note.patch = Some(step.patch.name.clone()));
            // One that cannot be read is as wrong as before, and gets the next effort.
            let patch = step.patch.reread(&unsaved).ok();
            self.revisions[index] = Revision { tries: tries + 1, patch, unsaved, notes };
        }
    }

    /// Whether a patch of this name comes after the one at `index`.
    fn is_later(&self, name: &str, index: usize) -> bool {
        self.steps[index..].iter().any(|step| step.patch.name == name)
    }

    fn revise_manifest(
        &self,
        index: usize,
        path: &Path,
        [former, below]: [&dyn Tree; 2],
        effort: Effort,
    ) -> Result<(Unsaved, Vec<Finding>)> {
        let Step { patch, wanted, .. } = &self.steps[index];
        let mut editor = ManifestEditor::open(patch, path)?;
        let earlier = self.steps[..index].iter();
        let is_there = |name: &&String| {
            earlier.clone().map(|step| &step.patch).chain(self.idle).any(|one| one.name == **name)
        };
        let shares_a_file = |step: &&Step| {
            effort >= Effort::Pin
                && step.patch.package == patch.package
                && step.wanted.keys().any(|path| wanted.contains_key(path))
        };
        let beneath = earlier.clone().filter(shares_a_file).map(|step| &step.patch.name);
        let requires = patch.requires.iter().filter(is_there).chain(beneath).unique().collect_vec();
        if !requires.iter().copied().eq(&patch.requires) {
            set_requires(&mut editor, &requires);
        }
        if effort == Effort::Replace {
            reanchor::replace_by_diff(&mut editor, below, wanted)?;
            return Ok((editor.unsaved(), editor.notes));
        }
        let has_retired = reanchor::mend(&mut editor, [former, below], wanted)?;
        // The edits are folded as they are now, so the manifest is read again.
        let Ok(mended) = editor.read() else { return Ok(Default::default()) };
        let made = Plan::of_edits(below, &mended.edits)?.change_set();
        let after = |path: &RelPath| {
            wanted.get(path).map_or_else(|| below.read(path), |change| Ok(change.after.clone()))
        };
        let files =
            wrong_files(&made, wanted).map(|path| after(path).map(|file| (path.clone(), file)));
        let (mut editor, first_new) =
            fold::into_manifest(editor, &mended.edits, below, &files.try_collect()?)?;
        if has_retired {
            editor.confine(first_new, below);
        }
        Ok((editor.unsaved(), editor.notes))
    }
}

fn set_requires(editor: &mut ManifestEditor, requires: &[&String]) {
    let list = Array::from_iter(requires.iter().map(|name| name.as_str()));
    match editor.manifest.get_mut("requires").and_then(Item::as_value_mut) {
        Some(old) => super::tables::replace(old, list.into()),
        None => editor.manifest["requires"] = value(list),
    }
    let names = if requires.is_empty() {
        "nothing".into()
    } else {
        format!("`{}`", requires.iter().join("` and `"))
    };
    editor.notes.push(Finding::note("requires", format!("it now requires {names}")));
}

/// The files that two change sets leave otherwise.
pub fn wrong_files<'c>(
    made: &'c ChangeSet,
    wanted: &'c ChangeSet,
) -> impl Iterator<Item = &'c RelPath> {
    let result = |changes: &ChangeSet, path| Some(fingerprint(&changes.get(path)?.after));
    made.keys()
        .chain(wanted.keys())
        .unique()
        .filter(move |path| result(made, *path) != result(wanted, *path))
}

/// The files whose sections of a diff, which gives `plan`, must be written anew to give `wanted`.
pub fn stale_files(plan: &Plan, wanted: &ChangeSet) -> BTreeSet<RelPath> {
    let inexact = plan.patches[0]
        .edits
        .iter()
        .filter(|edit| edit.outcome != Outcome::Applied || edit.fuzz > 0);
    let made = plan.change_set();
    inexact.flat_map(|edit| &edit.file).chain(wrong_files(&made, wanted)).cloned().collect()
}

fn revise_diff(
    Step { patch, wanted, .. }: &Step,
    path: &Path,
    [former, below]: [&dyn Tree; 2],
    effort: Effort,
) -> Result<(Unsaved, Vec<Finding>)> {
    shared::refuse_other_readers(patch, path, &[])?;
    let mut stale = stale_files(&Plan::of_edits(below, &patch.edits)?, wanted);
    stale.extend(wanted.keys().filter(|_| effort >= Effort::Pin).cloned());
    let hashes = if effort >= Effort::Pin { Hashes::Always } else { Hashes::AsBefore };
    let old = read_bytes(path, limits::ALL_INPUT)?;
    let (bytes, notes) = rediff(&old, &patch.edits[0], former, (stale, hashes), wanted)?;
    Ok(([(real_path(path), bytes)].into(), notes))
}
