//! `apply`, `sync`, `diff`, `check` and `rollback`: choose the patches that there are to be, plan them
//! from the originals, and make the disk match.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;

use super::caches::stale_caches;
use super::open::Opened;
use super::overlay::Layer;
use super::report::{FileReport, PackageReport, Report};
use super::run::Run;
use super::set::{PatchSet, Request};
use super::{Environment, drift};
use crate::base::{Case, Result};
use crate::check::{Checks, Fatal};
use crate::diff::{self, FileDiff, FileSide};
use crate::plan::{Draft, Outcome, PatchReport, Plan};
use crate::store::{self, FileChange, Package, Update};
use crate::tree::{Tree, hash_of};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Write,
    /// Only what would change is wanted, and not whether it would run.
    Compare,
    Check,
    /// A check that also gives the diff.
    Preview,
}

impl Environment {
    pub(super) fn change(&self, request: Request, mode: Mode) -> Result<Report> {
        self.change_opened(&mut self.open(request.added(), mode)?, request, mode)
    }

    pub(super) fn change_opened(
        &self,
        opened: &mut Opened,
        request: Request,
        mode: Mode,
    ) -> Result<Report> {
        let mut report = self.change_packages(opened, request, mode)?;
        if let Some(layer) = opened.layer.as_mut().filter(|_| report.is_ok()) {
            layer.finish(self, request, mode, &mut report)?;
        }
        Ok(report)
    }

    fn change_packages(&self, opened: &mut Opened, request: Request, mode: Mode) -> Result<Report> {
        let mut report = std::mem::take(&mut opened.report);
        let mut renewed = PatchSet::new(request, opened.applied()).renewed_builtins()?;
        let request = if renewed.is_empty() {
            request
        } else {
            renewed.extend_from_slice(request.added());
            Request::Add(&renewed)
        };
        let (packages, set) = (&opened.packages, PatchSet::new(request, opened.applied()));
        let is_carried = opened.layer.as_ref().is_some_and(|layer| layer.carried.is_some());
        if !report.is_ok() {
            return Ok(report);
        }
        let damaged = |package| PackageReport {
            problems: drift::damage(package),
            ..PackageReport::new(package)
        };
        report.packages = packages.iter().map(damaged).collect();
        report.packages[0].problems.extend(set.namesakes()?);
        report.notes.extend(set.notes());
        if let Request::Remove(names) = request {
            report.notes.extend(opened.not_applied(names));
        }
        if !report.is_ok() {
            return Ok(report);
        } else if self.lock.is_none()
            && !is_carried
            && !self.wants_warnings(opened, request, mode)
            && packages.iter().all(Package::is_settled)
            && set.is_applied()
        {
            for (package, report) in packages.iter().zip(&mut report.packages) {
                report.patches =
                    package.applied().iter().map(|patch| unchanged(patch.report())).collect();
            }
            return Ok(report);
        }

        let kept = set.kept()?;
        let checks = match mode {
            // Which optional patches are taken is up to the checks.
            Mode::Compare if !set.with(&kept).iter().any(|patch| patch.optional) => {
                Checks::default()
            }
            _ => Checks {
                passed: packages.iter().flat_map(Package::intact_files).collect(),
                ..Checks::new(&opened.python, self.rigour)
            },
        };
        let trees = packages.iter().map(|package| package as &dyn Tree);
        let Run { patches, plans, .. } = Run::new(trees, set.with(&kept), &checks)?;
        for ((package, plan), report) in packages.iter().zip(&plans).zip(&mut report.packages) {
            self.object(package, plan, mode, report)?;
            describe(package, plan, request, report);
        }
        if !report.is_ok() {
            for package in &mut report.packages {
                package.patches.retain(|patch| patch.outcome != Outcome::RolledBack);
            }
            return Ok(report);
        }

        let mut updates = Vec::new();
        for ((package, plan), report) in packages.iter().zip(&plans).zip(&mut report.packages) {
            let others = patches
                .iter()
                .map(|patch| &patch.package)
                .filter(|name| *name != package.package());
            // A run that adds no patch does not forget that another package has lost its own.
            let companions = match request {
                Request::Add(_) if set.has_same_names() && !is_carried => {
                    package.state.companions.clone()
                }
                _ => BTreeSet::from_iter(others.cloned()),
            };
            let update = Update::new(package, plan, &patches, companions)?;
            for FileChange { path, before, after } in &update.files {
                let after = after.as_ref().map(|file| file.sha256);
                report.files.push(FileReport::new(path, hash_of(before), after));
            }
            updates.push(update);
        }
        report.changed = updates.iter().any(|update| !update.is_empty());
        match mode {
            Mode::Compare | Mode::Check => {}
            Mode::Preview => report.diff = preview(packages, &updates),
            Mode::Write => {
                self.commit(packages, &updates, request, &mut report)?;
                report.notes.extend(set.revisions());
                report.notes.extend(
                    packages
                        .iter()
                        .zip(&plans)
                        .find_map(|(package, plan)| stale_caches(package, plan)),
                );
            }
        }
        Ok(report)
    }

    /// Whether patches that are applied already are to be checked again. Warnings are not saved.
    fn wants_warnings(&self, opened: &Opened, request: Request, mode: Mode) -> bool {
        let was_checked = |layer: &Layer| layer.overlay.was_checked(self.key_of(request.added()));
        match mode {
            Mode::Write if self.rigour.types => true,
            Mode::Write => match self.rigour.fatal {
                Fatal::None => false,
                Fatal::AtLoad => !opened
                    .layer
                    .as_ref()
                    .is_some_and(|layer| layer.is_ready() && was_checked(layer)),
                Fatal::All => true,
            },
            Mode::Compare => false,
            Mode::Check | Mode::Preview => true,
        }
    }

    /// Tells what has happened to a package since it was patched, and what bars the way.
    fn object(
        &self,
        package: &Package,
        plan: &Plan,
        mode: Mode,
        report: &mut PackageReport,
    ) -> Result<()> {
        for path in package.edited().filter(|_| !self.force) {
            // An edit that a patch now makes, as after `capture`, is not lost.
            if plan.files.get(path).map(Draft::sha256) != Some(hash_of(&package.on_disk(path)?)) {
                let advice =
                    if mode == Mode::Write { "; --force saves a copy and goes on" } else { "" };
                let name = package.name_of(path);
                report.problems.push(format!(
                    "{name} was edited after it was patched, and that edit would be lost{advice}"
                ));
            }
        }
        report.problems.extend(Layer::objection(package, plan));
        if report.problems.is_empty() {
            report.notes = drift::changes(package);
        }
        if let Some(lock) = self.lock.as_ref().filter(|_| plan.fits()) {
            report.problems.extend(lock.objections(package, plan));
        }
        Ok(())
    }

    fn commit(
        &self,
        packages: &[Package],
        updates: &[Update],
        request: Request,
        report: &mut Report,
    ) -> Result<()> {
        if self.force {
            report.notes.extend(save_edited(packages)?);
        }
        let only_records =
            !matches!(request, Request::Remove(_)) && updates.iter().all(|u| u.files.is_empty());
        match store::commit(&Vec::from_iter(updates.iter().filter(|update| !update.is_empty()))) {
            // The files are right as they are, as for a merged patch on a read-only root.
            Err(error) if only_records && error.case == Case::Denied => {
                report.changed = false;
                report
                    .notes
                    .push(format!("no file needs a change, but that cannot be recorded: {error}"));
            }
            Err(error) if error.case == Case::Denied && report.overlay.is_none() => {
                let advice = error.advice.clone().unwrap_or_default();
                return Err(error.advise(format!(
                    "{advice}; or leave the install as it is, with --overlay or `run`"
                )));
            }
            notes => report.notes.extend(notes?),
        }
        Ok(())
    }
}

/// Puts a plan's outcomes in terms of what is on disk.
fn describe(package: &Package, plan: &Plan, request: Request, report: &mut PackageReport) {
    let recorded: HashMap<_, _> =
        package.applied().iter().map(|patch| (&patch.name, patch)).collect();
    for patch in &plan.patches {
        let is_intact = recorded.get(&patch.name).is_some_and(|applied| {
            let is_same =
                applied.revision == patch.revision && applied.report().outcome == patch.outcome;
            is_same && applied.files().all(|path| !package.has_drifted(path))
        });
        report.patches.push(if is_intact { unchanged(patch.clone()) } else { patch.clone() });
        if patch.outcome.is_failure() && matches!(request, Request::Remove(_)) {
            let name = &patch.name;
            report
                .problems
                .push(format!("`{name}` needs a patch that would be removed; roll it back too"));
        }
    }
    let removed = package.applied().iter().filter(|patch| request.removes(&patch.name));
    report.patches.extend(removed.map(|patch| PatchReport {
        outcome: Outcome::RolledBack,
        reason: None,
        edits: Vec::new(),
        ..patch.report()
    }));
    report.notes.extend(plan.notes.iter().cloned());
}

fn unchanged(mut patch: PatchReport) -> PatchReport {
    let outcomes = patch.edits.iter_mut().map(|edit| &mut edit.outcome).chain([&mut patch.outcome]);
    for outcome in outcomes.filter(|outcome| **outcome == Outcome::Applied) {
        *outcome = Outcome::Unchanged;
    }
    patch
}

/// The changes from what is on disk.
fn preview(packages: &[Package], updates: &[Update]) -> Vec<u8> {
    diff::write(packages.iter().zip(updates).flat_map(|(package, update)| {
        update.files.iter().map(|file| FileDiff {
            path: package.name_of(&file.path),
            before: file.before.as_deref().map(FileSide::of),
            after: (file.after.as_ref()).map(|new| FileSide {
                bytes: (&*new.bytes).into(),
                executable: new.mode & 0o100 != 0,
            }),
        })
    }))
}

/// Copies the files that `--force` is about to overwrite to a new temporary folder, and says where.
fn save_edited(packages: &[Package]) -> Result<Vec<String>> {
    let edited =
        Vec::from_iter(packages.iter().flat_map(|p| p.edited().map(move |path| (p, path))));
    if edited.is_empty() {
        return Ok(Vec::new());
    }
    let folder = tempfile::Builder::new().prefix("vllm-patch-edited-").tempdir()?.keep();
    let mut notes = Vec::new();
    for (package, path) in edited {
        let copy = folder.join(package.package()).join(path);
        fs_err::create_dir_all(copy.parent().unwrap_or(&folder))?;
        let mut file = fs_err::File::create_new(&copy)?;
        file.write_all(package.on_disk(path)?.as_ref().map_or(&[], |content| &content.bytes))?;
        file.sync_all()?;
        notes.push(format!("the edited {} is saved as {}", package.name_of(path), copy.display()));
    }
    Ok(notes)
}
