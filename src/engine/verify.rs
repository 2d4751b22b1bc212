//! `status` and `verify`.

use std::collections::HashMap;

use super::change::Mode;
use super::overlay::Layer;
use super::report::{FileReport, PackageReport, Report};
use super::set::Request;
use super::{Environment, Opened, drift};
use crate::base::Result;
use crate::plan::Outcome;
use crate::store::Package;
use crate::tree::Tree;

impl Environment {
    /// What is recorded, and the state of each touched file. What `verify` would fail on is a note.
    pub(crate) fn status(&self) -> Result<Report> {
        let opened = self.open(&[], Mode::Check)?;
        let (packages, mut report) = (opened.recorded(), opened.report);
        report.packages.extend(packages);
        for package in &mut report.packages {
            package.notes.append(&mut package.problems);
        }
        Ok(report)
    }

    /// Like [`verify`](Self::verify). The patches called `names` must be applied, in any revision.
    /// With `all`, every other file must match RECORD.
    pub(crate) fn verify_with(
        &self,
        request: Request,
        names: &[&str],
        all: bool,
    ) -> Result<Report> {
        let mut opened = self.open(request.added(), Mode::Check)?;
        let is_exact = matches!(request, Request::Exactly(_));
        let mut packages = opened.recorded();
        if packages.is_empty() {
            return Ok(opened.report);
        }
        let (mut notes, overlay) = (opened.report.notes.clone(), opened.report.overlay.clone());
        if packages.iter().all(PackageReport::is_ok) {
            // It verifies if applying it again would do nothing.
            let again = self.change_opened(&mut opened, request, Mode::Compare)?;
            notes = again.notes;
            packages
                .iter_mut()
                .zip(again.packages)
                .for_each(|(ours, again)| compare(ours, again, is_exact));
            if is_exact && again.changed && packages.iter().all(PackageReport::is_ok) {
                packages[0]
                    .problems
                    .push("the patches are recorded in another order, or with other links".into());
            }
        }
        let mut problems: Vec<_> = opened.not_applied(names).collect();
        // A reinstall takes the saved state with it, and must not pass for intact.
        let expects_nothing = !is_exact
            && request.added().is_empty()
            && names.is_empty()
            && self.lock.is_none()
            && !all
            && opened.layer.as_ref().is_none_or(Layer::is_ready);
        if expects_nothing && !opened.packages.iter().any(Package::has_state) {
            problems.push(
                "no patch is applied: none ever was, or the package was reinstalled or rolled back"
                    .into(),
            );
        }
        packages[0].problems.append(&mut problems);
        for (package, report) in opened.packages.iter().zip(&mut packages).filter(|_| all) {
            for (path, what) in package.audit()? {
                report.problems.push(format!("{} {what}", package.name_of(&path)));
            }
        }
        Ok(Report { packages, notes, overlay, ..Report::default() })
    }
}

impl Opened {
    fn recorded(&self) -> Vec<PackageReport> {
        let mut packages = Vec::from_iter(self.packages.iter().map(recorded));
        if let Some(first) = packages.first_mut() {
            first.problems.extend(self.layer.as_ref().and_then(Layer::problem));
        }
        packages
    }
}

fn recorded(package: &Package) -> PackageReport {
    let files = package.state.files.iter().map(|(path, file)| FileReport {
        state: package.states.get(path).copied(),
        ..FileReport::new(path, file.before.as_ref().map(|before| before.sha256), file.after)
    });
    PackageReport {
        patches: package.applied().iter().map(|patch| patch.report()).collect(),
        files: files.collect(),
        problems: [drift::changes(package), drift::damage(package)].concat(),
        ..PackageReport::new(package)
    }
}

/// Adds a problem to `report` for each thing that applying the patches `again` would do.
fn compare(report: &mut PackageReport, again: PackageReport, is_exact: bool) {
    let recorded: HashMap<_, _> =
        report.patches.iter().map(|patch| (patch.name.clone(), patch.clone())).collect();
    for patch in again.patches {
        let (name, wanted) = (&patch.name, patch.revision);
        let is_needless = patch.outcome <= Outcome::AlreadyPresent;
        let problem = match recorded.get(name) {
            None if is_needless && !is_exact => {
                report.patches.push(patch);
                continue;
            }
            None => format!("`{name}` is not applied"),
            Some(_) if patch.outcome == Outcome::RolledBack => {
                format!("`{name}` is applied, and is not among these")
            }
            Some(found) if found.revision != wanted => {
                format!(
                    "`{name}` is applied in revision {}, not {}",
                    found.revision.short(),
                    wanted.short()
                )
            }
            Some(found) if found.is_passed_over() != patch.is_passed_over() => {
                match (&found.reason, &patch.reason) {
                    (_, Some(why)) if patch.is_passed_over() => {
                        format!("`{name}` is applied, and would be {} now: {why}", patch.outcome)
                    }
                    (why, _) => format!(
                        "`{name}` would be applied now, and was {}: {}",
                        found.outcome,
                        why.as_deref().unwrap_or_default()
                    ),
                }
            }
            Some(_) if is_needless || patch.outcome == Outcome::Unchanged => continue,
            Some(_) => format!("`{name}` relied on text that has changed since"),
        };
        report.problems.push(problem);
    }
    report.problems.extend(again.problems);
    if report.is_ok() {
        let changed = again.files.iter().map(|file| {
            format!(
                "{}/{} lacks an edit that was already present, or has its patches in another order",
                report.package, file.path
            )
        });
        report.problems.extend(changed);
    }
}
