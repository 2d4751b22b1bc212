//! `refresh`: folds an install's hand edits into a patch that is applied there.

mod fold;

mod stack;

use std::path::Path;

use super::HandEdits;
use super::editor::{ManifestEditor, changes_to};
use super::hand_edits::{Baseline, difference, planned_file};
use super::rediff::rediff;
use super::shared;
use crate::base::{Error, Finding, RelPath, Result, limits, read_bytes, refused};
use crate::diff::FileChange;
use crate::edit::Splice;
use crate::engine::{Access, ChangeRequest, Opened, Report};
use crate::patch::{Kind, Loader, Patch, Unsaved, real_path, save};
use crate::plan::Plan;
use crate::store::Package;
use crate::tree::{Files, LayeredTree, Tree, hash_of, text_of};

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
        let (index, patch) = self.as_applied(&opened, named)?;
        let edited =
            self.edits.read(&mut opened.packages[index], &opened.python, Baseline::Installed)?;
        let (edited, mut notes) = (edited.files, edited.findings);
        if let Some(Finding { message, advice, .. }) = notes.iter().find(|one| one.is_error()) {
            return Err(Error::refused(message).advise(advice.clone().unwrap_or_default()));
        }
        let unsaved = fold_in(&opened.packages[index], &patch, &edited, &mut notes)?;

        let (revised, diff) = (patch.reread(&unsaved)?, changes_to(&unsaved)?);
        let request = ChangeRequest::Add(std::slice::from_ref(&revised));
        let proposal = opened.propose(request, Some(&opened.checks()))?;
        let mut report = if proposal.report.is_ok() && !self.dry_run {
            opened.refuse_to_change_private(&proposal)?;
            // The patch is saved first. If the run dies before the commit, it can be repeated.
            save(&unsaved, &loader.read.unwrap_or_default())?;
            let file = self.file.display();
            let advice = format!("{file} has the edits; run `refresh` again to record that");
            opened.commit(proposal).map_err(|error| error.advise(advice))?
        } else {
            proposal.report
        };
        report.findings.extend(notes);
        Ok(Refreshed { folded: edited.into_keys().collect(), unsaved, diff, report })
    }

    /// The index of the package that has the patch, and the patch with the diff options that it was
    /// applied with.
    fn as_applied(&self, opened: &Opened, mut patch: Patch) -> Result<(usize, Patch)> {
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
        let saved = applied.patch()?;
        if let (Some(diff), Some(_)) = (saved.edits[0].diff(), patch.as_plain_diff()) {
            let mut loader = Loader::new(diff.options.clone(), Some(saved.package));
            patch = loader.file(self.file, Kind::Diff)?;
        }
        Ok((index, Patch { is_off: false, ..patch }))
    }
}

/// Revises the files of `patch`, so that the applied patches give the `edited` files.
fn fold_in(
    package: &Package,
    patch: &Patch,
    edited: &Files,
    notes: &mut Vec<Finding>,
) -> Result<Unsaved> {
    let (mut stack, name) = (package.taken_patches()?, patch.name());
    let own = stack.iter().position(|other| other.name == name).expect("it is applied");
    let applied = Plan::new(package, &Vec::from_iter(&stack))?;
    let mut plan_with = |mut patch: Patch| {
        // Requirements in other packages are checked later, by the whole run.
        patch.requires.retain(|name| stack.iter().any(|other| other.name == *name));
        stack[own] = patch;
        Plan::with_change_sets(package, &Vec::from_iter(&stack), |_| true)
    };
    let (plan, sets) = plan_with(patch.clone())?;
    if !plan.fits() || !disk_has_revisions(package, &applied, &plan)? {
        let why = "has changed since it was applied, and the install lacks those changes";
        return Err(refused!("`{name}` {why}").advise(
            "undo them in the patch; or keep the install's edits elsewhere, and `apply --force`",
        ));
    }

    let mut below = LayeredTree::new(package);
    sets[..own].iter().for_each(|changes| below.apply(changes));
    let (mut changes, mut stale) = (sets[own].clone(), Files::new());
    for (path, file) in edited {
        let before = below.read(path)?;
        let after = stack::before_later_patches(package, &plan, &sets, own, path, file)?;
        if hash_of(&after) != hash_of(changes.get(path).map_or(&before, |change| &change.after)) {
            stale.insert(path.clone(), after.clone());
            changes.insert(path.clone(), FileChange { before, after });
        }
    }
    changes.retain(|path, change| !stale.contains_key(path) || change.changes_content());
    let path = patch.path.as_deref().expect("it was read from a file");
    let unsaved = if stale.is_empty() {
        return Ok(Unsaved::new());
    } else if changes.is_empty() {
        let error = refused!("the edits undo all of `{name}`");
        return Err(error.advise(format!("to drop it, run `rollback --force {name}`")));
    } else if patch.as_plain_diff().is_some() {
        shared::refuse_other_readers(patch, path, &[])?;
        let (old, stale) = (read_bytes(path, limits::ALL_INPUT)?, stale.into_keys().collect());
        let (bytes, remarks) = rediff(&old, &patch.edits[0], &below, stale, &changes)?;
        notes.extend(remarks.iter().map(|remark| Finding::note("mails", remark)));
        Unsaved::from([(real_path(path), bytes)])
    } else {
        let editor = fold::into_manifest(ManifestEditor::open(patch, path)?, &below, &stale)?;
        notes.extend_from_slice(&editor.notes);
        editor.unsaved()
    };
    let (revised, _) = plan_with(patch.reread(&unsaved)?)?;
    verify(package, &revised, name, edited).map(|()| unsaved)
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

/// Checks that the `plan` with the revised `patch` fits, and gives exactly the `edited` files.
fn verify(package: &Package, plan: &Plan, patch: &str, edited: &Files) -> Result<()> {
    if let Some(failed) = plan.patches.iter().find(|report| report.outcome.is_failure()) {
        let (name, why) = (&failed.name, failed.failures().join("; "));
        let error = refused!("with the edits in `{patch}`, `{name}` would no longer fit: {why}");
        let advice = format!("it quotes the edited lines; refresh `{name}` instead");
        return Err(if name == patch { error } else { error.advise(advice) });
    }
    for (path, file) in edited {
        if let Some(why) = difference(plan, package, path, file)? {
            return Err(refused!(
                "no change to `{patch}` gives the bytes of {}: {why}",
                package.name_of(path)
            ));
        }
    }
    Ok(())
}
