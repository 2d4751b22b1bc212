//! `refresh`: folds an install's hand edits into a patch that is applied there.

mod files;
mod stack;

use std::path::Path;

use itertools::izip;

use super::HandEdits;
use super::editor::changes_to;
use super::hand_edits::{Baseline, planned_file};
use super::restack::{Former, Restack, Step};
use super::switches::no_longer_fits;
use crate::base::{Error, Finding, RelPath, Result, refused};
use crate::edit::Splice;
use crate::engine::{Access, ChangeRequest, Opened, Report};
use crate::patch::{Kind, Loader, Patch, Unsaved, save};
use crate::plan::Plan;
use crate::store::{Applied, Package};
use crate::tree::{Files, hash_of, text_of};
use files::{PatchFiles, as_applied};

/// What to refresh.
pub struct Refresh<'a> {
    pub file: &'a Path,
    pub edits: HandEdits,
    pub dry_run: bool,
}

#[derive(Default)]
pub struct Refreshed {
    /// The files of the package whose edits were folded in.
    pub folded: Vec<RelPath>,
    pub unsaved: Unsaved,
    /// The diff of the patch's own files.
    pub diff: Vec<u8>,
    pub report: Report,
}

impl Refresh<'_> {
    pub fn run(&self) -> Result<Refreshed> {
        let kind = Kind::of(self.file).unwrap_or(Kind::Diff);
        let mut loader = Loader::default().for_writing();
        let named = loader.file(self.file, kind)?;
        let wanted = if kind == Kind::Manifest { std::slice::from_ref(&named) } else { &[] };
        let mut opened = self.edits.environment.open_intact(wanted, Access::Write)?;
        let (index, patch) = self.find_applied(&opened, named)?;
        let edited =
            self.edits.read(&mut opened.packages[index], &opened.python, Baseline::Installed)?;
        let (edited, mut notes) = (edited.files, edited.findings);
        if let Some(Finding { message, advice, .. }) = notes.iter().find(|one| one.is_error()) {
            return Err(Error::refused(message).advise(advice.clone().unwrap_or_default()));
        }
        let (package, mut files) =
            (&opened.packages[index], PatchFiles { near: self.file, loader });
        let (revised, unsaved) = fold_in(package, patch, &edited, &mut files, &mut notes)?;

        let before = package.applied().iter().map(Applied::patch).collect::<Result<Vec<_>>>()?;
        let now =
            |old: &Patch| revised.iter().find(|new| new.name == old.name).unwrap_or(old).clone();
        notes.extend(no_longer_fits(
            (package, &before),
            (package, &Vec::from_iter(before.iter().map(now))),
        )?);

        let (diff, request) = (changes_to(&unsaved)?, ChangeRequest::Add(&revised));
        let proposal = opened.propose(request, Some(&opened.checks()))?;
        let mut report = if proposal.report.is_ok() && !self.dry_run {
            opened.refuse_to_change_private(&proposal)?;
            // The patch is saved first. If the run dies before the commit, it can be repeated.
            save(&unsaved, &files.loader.read.unwrap_or_default())?;
            let file = self.file.display();
            let advice = format!("{file} has the edits; run `refresh` again to record that");
            opened.commit(proposal).map_err(|error| error.advise(advice))?
        } else {
            proposal.report
        };
        report.findings.extend(notes);
        Ok(Refreshed { folded: edited.into_keys().collect(), unsaved, diff, report })
    }

    /// The index of the package that has the patch, and the patch with the options that it was
    /// applied with.
    fn find_applied(&self, opened: &Opened, patch: Patch) -> Result<(usize, Patch)> {
        let name = patch.name();
        let found = opened.packages.iter().enumerate().find_map(|(index, package)| {
            Some((index, package.applied().iter().find(|one| one.name == name)?))
        });
        let Some((index, applied)) =
            found.filter(|(index, _)| !opened.packages[*index].reinstalled)
        else {
            let error = refused!("`{name}` is not applied");
            return Err(error.advise("apply it first; or for a new patch, use `capture`"));
        };
        if let Some(reason) = applied.report().reason {
            return Err(refused!("`{name}` was not taken here: {reason}"));
        }
        Ok((index, as_applied(patch, &applied.patch()?)?))
    }
}

/// Revises `patch`, and the context of later ones, so that the applied patches give the `edited` files.
/// Returns the patches to record, and their files.
fn fold_in(
    package: &Package,
    patch: Patch,
    edited: &Files,
    files: &mut PatchFiles,
    notes: &mut Vec<Finding>,
) -> Result<(Vec<Patch>, Unsaved)> {
    let (mut stack, name) = (package.taken_patches()?, patch.name.clone());
    let own = stack.iter().position(|other| other.name == name).expect("it is applied");
    let applied = Plan::new(package, &Vec::from_iter(&stack))?;
    // Requirements in other packages are checked later, by the whole run.
    let is_here = |name: &&String| stack.iter().any(|other| other.name == **name);
    let abroad = patch.requires.iter().filter(|name| !is_here(name));
    let mut idle = Vec::from_iter(abroad.map(|name| Patch::new(name, "", Vec::new())));
    stack[own] = patch;
    let (plan, sets) =
        Plan::with_change_sets(package, &Vec::from_iter(stack.iter().chain(&idle)), |_| true)?;
    if !plan.fits() || !disk_has_revisions(package, &applied, &plan)? {
        let why = "has changed since it was applied, and the install lacks those changes";
        return Err(refused!("`{name}` {why}").advise(
            "undo them in the patch; or keep the install's edits elsewhere, and `apply --force`",
        ));
    }
    let wanted = stack::with_edits(package, &plan, &sets, own, edited)?;
    if wanted[own].is_empty() && !sets[own].is_empty() {
        let error = refused!("the edits undo all of `{name}`");
        return Err(error.advise(format!("to drop it, run `rollback --force {name}`")));
    }
    let mut steps = Vec::new();
    for (index, (mut patch, former, wanted)) in
        izip!(stack, Former::of_each(package, &plan, sets)?, wanted).enumerate()
    {
        if index > own
            && former.below.keys().any(|path| edited.contains_key(path))
            && let Some(found) = files.find(&patch)
        {
            let abroad = found.requires.iter().filter(|name| !patch.requires.contains(name));
            idle.extend(abroad.map(|name| Patch::new(name, "", Vec::new())));
            patch = found;
        }
        steps.push(Step { patch, former: Some(former), wanted });
    }
    let (unchanged, mut restack) = (steps[own].patch.clone(), Restack::new(steps, &idle));
    restack.run(package)?;
    notes.extend(restack.notes());
    let mut revised = Vec::from_iter(restack.revised().cloned());
    for later in revised.iter().filter(|later| later.name != name) {
        let note = Finding::note("context", "it quotes the edited lines, and is revised too");
        notes.push(Finding { patch: Some(later.name.clone()), ..note });
    }
    if revised.iter().all(|patch| patch.name != name) {
        revised.insert(0, unchanged);
    }
    Ok((revised, restack.unsaved()))
}

/// Whether the install has every change that was made to the patch's files since it was applied,
/// as it does after an interrupted `refresh`.
fn disk_has_revisions(package: &Package, applied: &Plan, plan: &Plan) -> Result<bool> {
    for path in applied.files.keys().chain(plan.files.keys()) {
        let (was, is) = (planned_file(package, applied, path)?, planned_file(package, plan, path)?);
        let disk = package.on_disk(path)?;
        let changes_to = |file| Splice::between(text_of(&was).text(), text_of(file).text());
        if hash_of(&was) != hash_of(&is) {
            let on_disk = changes_to(&disk);
            if !changes_to(&is).iter().all(|change| on_disk.contains(change)) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
