//! What is running from an install or an overlay of it, and which of that needs a restart.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;
use serde::Serialize;

use super::{Opened, Report};
use crate::base::Finding;
use crate::process::{AppliedPatch, Outdated, OutdatedList, Process};
use crate::store::Overlay;
use crate::tree::{Install, Listing, Tree};

/// A process in a report.
#[derive(Clone, Debug, Serialize)]
pub struct ProcessReport {
    pub pid: i32,
    pub name: String,
    pub started: Option<String>,
    /// `None` if it uses the install itself.
    pub overlay: Option<PathBuf>,
    /// Those that it started with. `None` if they have changed since, and are not known.
    pub patches: Option<Vec<AppliedPatch>>,
    pub needs_restart: bool,
}

/// The patches and the packages' folders of the install, or of an overlay.
#[derive(Default)]
struct Code {
    patches: Vec<AppliedPatch>,
    folders: Vec<PathBuf>,
}

impl Code {
    /// When a module last changed. An installer may give a file an old `mtime`, and a new link to a file changes its `ctime`.
    /// New content changes both.
    fn last_change(&self) -> Option<SystemTime> {
        let listings = self.folders.iter().filter_map(|folder| Listing::of(folder).ok());
        let files = listings.flat_map(|listing| listing.files);
        // Packages write logs and kernels into their own folders.
        let code = files.filter(|file| file.path.extension() == Some("py".as_ref()));
        code.map(|file| file.modified.min(file.changed)).max()
    }
}

impl Opened {
    /// Adds the processes that use these installs, or an overlay of them, to `report`.
    pub(super) fn list_processes(&self, report: &mut Report) {
        let (outdated, mut hidden) = (OutdatedList::read(), Vec::new());
        let (mut codes, mut changes) = (HashMap::new(), HashMap::new());
        for process in Process::all() {
            let is_ours = |entry: &&Outdated| {
                self.installs.iter().any(|one| entry.installs.iter().any(|at| at == one.location()))
            };
            if let Some(entry) = outdated.find(&process).filter(is_ours) {
                report.processes.push(needing_restart(&process, entry));
                continue;
            } else if self.installs.iter().any(|one| process.is_hidden_user_of(one.package())) {
                hidden.push(process.id().pid);
                continue;
            }
            let overlay = process.overlay();
            if overlay.is_none() && !self.installs.iter().any(|one| self.is_used_by(&process, one))
            {
                continue;
            }
            let code =
                codes.entry(overlay.clone()).or_insert_with(|| self.code(overlay.as_deref()));
            let Some(code) = code else { continue };
            // A change that no command has noted: by hand, by an installer, or by another user.
            let needs_restart = process.is_python()
                && process.running_since().is_some_and(|since| {
                    *changes.entry(overlay.clone()).or_insert_with(|| code.last_change())
                        > Some(since)
                });
            let patches = (!needs_restart).then(|| code.patches.clone());
            report.processes.push(describe(&process, overlay, patches, needs_restart));
        }
        report.findings.extend(restart_warning(&report.processes));
        let message = format!(
            "these may use it too, and only their own user can tell: {}",
            hidden.iter().format(", ")
        );
        report.note("processes", (!hidden.is_empty()).then_some(message));
    }

    /// Adds to `report` the processes that use the files which this run has just changed, in the
    /// packages called `changed`, and notes them for `status`.
    pub(super) fn list_outdated(&self, changed: &[&str], report: &mut Report) {
        let target = self.layer.as_ref().and_then(|layer| layer.overlay.folder.canonicalize().ok());
        let changed = self.installs.iter().filter(|install| changed.contains(&install.package()));
        let changed = Vec::from_iter(changed);
        let (earlier, mut new) = (OutdatedList::read(), Vec::new());
        for process in Process::all().filter(Process::is_python) {
            let overlay = process.overlay();
            let is_affected = |install: &&Install| {
                let own = overlay.as_ref().filter(|folder| folder.join(install.package()).exists());
                // A program that calls us is told by the Python API what it has imported.
                own == target.as_ref()
                    && (own.is_some() || self.is_used_by(&process, install))
                    && (!process.is_caller() || process.has_imported(install))
            };
            if !changed.iter().any(is_affected) {
                continue;
            }
            let entry = earlier.find(&process).cloned().unwrap_or_else(|| {
                let installs = self.installs.iter().map(|one| one.location().to_owned()).collect();
                let patches = (overlay == target).then(|| AppliedPatch::among(self.applied()));
                new.push(Outdated { id: process.id(), installs, overlay, patches });
                new[new.len() - 1].clone()
            });
            report.processes.push(needing_restart(&process, &entry));
        }
        report.findings.extend(restart_warning(&report.processes));
        if !new.is_empty()
            && let Err(error) = OutdatedList::add(new)
        {
            report.note("processes", [format!("`status` may not know of that: {error}")]);
        }
    }

    fn is_used_by(&self, process: &Process, install: &Install) -> bool {
        process.uses(install, self.environment.root.is_none().then_some(&self.python))
    }

    /// What a process has that uses this overlay, or none. `None` if it is of other installs.
    fn code(&self, overlay: Option<&Path>) -> Option<Code> {
        let copies = overlay.map_or(Ok(Vec::new()), Overlay::peek_at_copies).ok()?;
        let is_copied =
            |install: &&Install| copies.iter().any(|one| one.source == install.location());
        let (copied, others): (Vec<_>, Vec<_>) = self.installs.iter().partition(is_copied);
        let mut code = Code::default();
        for install in others {
            code.patches.extend(AppliedPatch::among(&Overlay::patches_beneath(install).ok()?));
            code.folders.push(install.location().to_owned());
        }
        for copy in &copies {
            code.patches.extend(AppliedPatch::among(&copy.patches));
            code.folders.push(copy.root.clone());
        }
        (overlay.is_none() || !copied.is_empty()).then_some(code)
    }
}

fn describe(
    process: &Process,
    overlay: Option<PathBuf>,
    patches: Option<Vec<AppliedPatch>>,
    needs_restart: bool,
) -> ProcessReport {
    let started = process.started().map(|time| humantime::format_rfc3339_seconds(time).to_string());
    let (pid, name) = (process.id().pid, process.name().to_owned());
    ProcessReport { pid, name, started, overlay, patches, needs_restart }
}

fn needing_restart(process: &Process, entry: &Outdated) -> ProcessReport {
    describe(process, entry.overlay.clone(), entry.patches.clone(), true)
}

fn restart_warning(processes: &[ProcessReport]) -> Option<Finding> {
    let outdated = processes.iter().filter(|process| process.needs_restart);
    let names = outdated.map(|process| format!("{} ({})", process.pid, process.name)).join(", ");
    let message = format!(
        "these processes started before the files changed, and need a restart to run the new code: {names}"
    );
    (!names.is_empty()).then(|| Finding::warning("restart", message))
}
