//! `apply`, `diff`, `check` and `rollback`: choose the patches that there are to be, plan them
//! from the originals, and make the disk match.

use std::collections::{HashMap, HashSet};
use std::io::Write;

use super::report::{FileReport, PackageReport, Report};
use super::run::Run;
use super::{Environment, Opened, drift};
use crate::base::Result;
use crate::check::Checks;
use crate::diff::{self, FileDiff, FileSide};
use crate::patch::Patch;
use crate::plan::{Outcome, PatchReport, Plan};
use crate::store::{self, Applied, FileChange, Package, Update};
use crate::tree::{Tree, hash_of};

#[derive(Clone, Copy)]
pub enum Request<'a> {
    Add(&'a [Patch]),
    /// No names stand for all.
    Remove(&'a [&'a str]),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Write,
    Preview,
}

impl Request<'_> {
    fn removes(&self, name: &str) -> bool {
        matches!(self, Self::Remove(names) if names.is_empty() || names.contains(&name))
    }

    /// The usual case at a container's start, which needs no plan.
    fn is_met_by(&self, applied: &[&Applied]) -> bool {
        let by_name: HashMap<_, _> = applied.iter().map(|saved| (&*saved.name, saved)).collect();
        let is_applied = |patch: &Patch| by_name.get(patch.name()).is_some_and(|p| p.is(patch));
        !by_name.keys().any(|name| self.removes(name)) && self.added().iter().all(is_applied)
    }

    fn added(&self) -> &[Patch] {
        if let Self::Add(patches) = self { patches } else { &[] }
    }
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
        let mut report = std::mem::take(&mut opened.report);
        let (packages, applied) = (&opened.packages, Vec::from_iter(opened.applied()));
        if !report.is_ok() {
            return Ok(report);
        }
        report.packages = packages.iter().map(|package| self.objections(package)).collect();
        if let Request::Remove(names) = request {
            report.notes.extend(opened.not_applied(names));
        }
        if packages.iter().any(|package| package.lost_originals().next().is_some()) {
            return Ok(report);
        }
        if self.lock.is_none()
            && packages.iter().all(Package::is_settled)
            && request.is_met_by(&applied)
        {
            for (package, report) in packages.iter().zip(&mut report.packages) {
                report.patches =
                    package.applied().iter().map(|patch| unchanged(patch.report())).collect();
            }
            return Ok(report);
        }

        let added: HashSet<_> = request.added().iter().map(Patch::name).collect();
        let kept =
            applied.iter().filter(|p| !request.removes(&p.name) && !added.contains(&*p.name));
        let kept = kept.map(|applied| applied.patch()).collect::<Result<Vec<_>>>()?;
        let checks = Checks {
            passed: packages.iter().flat_map(Package::intact_files).collect(),
            ..Checks::new(&opened.python, self.skip_python_check)
        };
        let trees = packages.iter().map(|package| package as &dyn Tree);
        let Run { patches, plans, .. } =
            Run::new(trees, merge(&applied, &kept, request.added()), &checks)?;
        for ((package, plan), report) in packages.iter().zip(&plans).zip(&mut report.packages) {
            describe(package, plan, request, report);
            if let Some(lock) = self.lock.as_ref().filter(|_| plan.fits()) {
                report.problems.extend(lock.objections(package, plan));
            }
        }
        if !report.is_ok() {
            for package in &mut report.packages {
                package.patches.retain(|patch| patch.outcome != Outcome::RolledBack);
            }
            return Ok(report);
        }

        let updates =
            packages.iter().zip(&plans).map(|(package, plan)| Update::new(package, plan, &patches));
        let updates = updates.collect::<Result<Vec<_>>>()?;
        for (update, report) in updates.iter().zip(&mut report.packages) {
            for FileChange { path, before, after } in &update.files {
                let after = after.as_ref().map(|file| file.sha256);
                report.files.push(FileReport::new(path, hash_of(before), after));
            }
        }
        let needed: Vec<_> = updates.iter().filter(|update| !update.is_empty()).collect();
        report.changed = !needed.is_empty();
        match mode {
            Mode::Preview => report.diff = preview(packages, &updates),
            Mode::Write => {
                let saved = save_edited(packages)?;
                report.notes.extend(saved.into_iter().chain(store::commit(&needed)?));
            }
        }
        Ok(report)
    }

    /// A report that tells what has happened to a package since it was patched, and whether that
    /// bars the way.
    fn objections(&self, package: &Package) -> PackageReport {
        let mut report =
            PackageReport { problems: drift::damage(package), ..PackageReport::new(package) };
        let edited = package.edited().filter(|_| !self.force).map(|path| {
            package.name_of(path) + " was edited after it was patched, and that edit would be lost; --force saves a copy and goes on"
        });
        report.problems.extend(edited);
        if report.problems.is_empty() {
            report.notes = drift::changes(package);
        }
        report
    }
}

/// The patches that there are to be. Those that are recorded keep their places, revised or not. A
/// new one goes before the first recorded one that was named after it, so that a series that grows
/// in the middle is planned as it would be on a clean tree.
fn merge<'a>(applied: &[&Applied], kept: &'a [Patch], added: &'a [Patch]) -> Vec<&'a Patch> {
    let places: HashMap<_, _> = applied.iter().map(|patch| &*patch.name).zip(0..).collect();
    let mut next = usize::MAX;
    let mut merged = Vec::new();
    for patch in added.iter().rev() {
        let own = places.get(patch.name()).copied();
        next = own.unwrap_or(next);
        merged.push(((next, own.is_some()), patch));
    }
    merged.reverse();
    merged.extend(kept.iter().map(|patch| ((places[patch.name()], true), patch)));
    merged.sort_by_key(|(place, _)| *place);
    merged.into_iter().map(|(_, patch)| patch).collect()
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
