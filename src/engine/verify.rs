//! `status` and `verify`.

use std::collections::HashMap;

use super::overlay::Layer;
use super::report::{FileReport, PackageReport, Report};
use super::set::ChangeRequest;
use super::{Access, CacheKey, Environment, Opened, Proposal, drift};
use crate::base::{Finding, Result, Severity};
use crate::check::Checks;
use crate::patch::Patch;
use crate::plan::{Outcome, PatchReport};
use crate::store::Package;
use crate::tree::Tree;

/// The code of a finding that what is applied is not what was asked for.
const OTHER_PATCHES: &str = "not-applied";

impl Environment {
    /// What is recorded, the state of each touched file, and what is running. What `verify` would fail
    /// on is a note.
    pub(crate) fn status(&self) -> Result<Report> {
        let opened = self.open(&[], Access::Read)?;
        let mut report = opened.report.clone();
        report.packages.extend(opened.recorded());
        let findings = report.packages.iter_mut().flat_map(|package| &mut package.findings);
        findings.for_each(|finding| finding.severity = Severity::Note);
        opened.list_processes(&mut report);
        Ok(report)
    }

    /// Like [`verify`](Self::verify). The patches called `names` must be applied, in any revision.
    /// With `all`, every other file must match RECORD.
    pub(crate) fn verify_with(
        &self,
        request: ChangeRequest,
        names: &[&str],
        all: bool,
    ) -> Result<Report> {
        let is_exact = matches!(request, ChangeRequest::Exactly(_));
        let expects_no_key = is_exact && self.cache_key == CacheKey::Omit;
        let cache_key = if expects_no_key { CacheKey::Omit } else { CacheKey::AsApplied };
        let opened = Self { cache_key, ..self.clone() }.open(request.added(), Access::Read)?;
        let mut report = opened.report.clone();
        report.packages.extend(opened.recorded());
        if opened.packages.is_empty() {
            return Ok(report);
        } else if report.is_ok() {
            // It verifies if applying it again would do nothing.
            let again = opened.propose_again(request)?.report;
            report.findings = again.findings;
            for (ours, again) in report.packages.iter_mut().zip(again.packages) {
                compare(ours, again, is_exact);
            }
            if is_exact && again.changed && report.is_ok() {
                let message = "the patches are recorded in another order, or with another `upstream` or `allow`";
                report.packages[0].fail(OTHER_PATCHES, [message.into()]);
            }
        }
        for name in names.iter().filter(|name| !opened.is_applied(name)) {
            report.packages[0].fail(OTHER_PATCHES, [format!("`{name}` is not applied")]);
        }
        // A reinstall takes the saved state with it, and must not pass for intact.
        let expects_nothing = !is_exact
            && request.added().is_empty()
            && names.is_empty()
            && self.lock.is_none()
            && !all
            && opened.layer.as_ref().is_none_or(Layer::is_ready);
        if expects_nothing && !opened.packages.iter().any(Package::has_state) {
            let message =
                "no patch is applied: none ever was, or the package was reinstalled or rolled back";
            report.packages[0].fail(OTHER_PATCHES, [message.into()]);
        }
        for (package, report) in opened.packages.iter().zip(&mut report.packages).filter(|_| all) {
            for (path, what) in package.audit()? {
                report.fail("drift", [format!("{} {what}", package.name_of(&path))]);
            }
        }
        Ok(report)
    }
}

impl Opened {
    fn recorded(&self) -> Vec<PackageReport> {
        let mut packages = Vec::from_iter(self.packages.iter().map(recorded));
        if let Some(first) = packages.first_mut() {
            first.findings.extend(self.layer.as_ref().and_then(Layer::problem));
            first.findings.extend(self.unplanned_edits(&[]));
        }
        packages
    }

    /// `verify` judges no code. The checks run only to tell whether an optional patch that is not in
    /// force would be taken.
    fn propose_again(&self, request: ChangeRequest) -> Result<Proposal> {
        if let Some(proposal) = self.nothing_to_do(request)? {
            return Ok(proposal);
        }
        let applied = self.applied();
        let is_in_force =
            |name: &String| applied.iter().any(|saved| saved.name == *name && saved.is_taken());
        let is_undecided = |patch: &Patch| patch.optional && !is_in_force(&patch.name);
        let needs_checks =
            request.added().iter().chain(&self.set(request).kept()?).any(is_undecided);
        let is_old = |finding: &Finding| finding.patch.as_ref().is_some_and(is_in_force);
        self.propose(request, needs_checks.then_some(&Checks { is_old: &is_old, ..self.checks() }))
    }
}

fn recorded(package: &Package) -> PackageReport {
    let files = package.state.files.iter().map(|(path, file)| FileReport {
        state: package.states.get(path).copied(),
        ..FileReport::new(path, file.before.as_ref().map(|before| before.sha256), file.after)
    });
    let changes = drift::changes(package).into_iter().map(|change| Finding::error("drift", change));
    PackageReport {
        patches: package.applied().iter().map(|patch| patch.report()).collect(),
        files: files.collect(),
        findings: changes.chain(drift::damage(package)).collect(),
        ..PackageReport::new(package)
    }
}

/// Adds a problem to `report` for each thing that applying the patches `again` would do.
fn compare(report: &mut PackageReport, again: PackageReport, is_exact: bool) {
    let recorded: HashMap<_, _> =
        report.patches.iter().map(|patch| (patch.name.clone(), patch.clone())).collect();
    let why = |patch: &PatchReport| patch.reason.clone().unwrap_or_default();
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
                let [found, wanted] = [found.revision, wanted].map(|hash| hash.short());
                format!("`{name}` is applied in revision {found}, not {wanted}")
            }
            Some(found) if patch.is_passed_over() && !found.is_passed_over() => {
                format!("`{name}` is applied, and would be {} now: {}", patch.outcome, why(&patch))
            }
            Some(found) if found.is_passed_over() && !patch.is_passed_over() => {
                format!("`{name}` would be applied now, and was {}: {}", found.outcome, why(found))
            }
            Some(_) if is_needless || patch.outcome == Outcome::Unchanged => continue,
            Some(_) => format!("`{name}` relied on text that has changed since"),
        };
        report.fail(OTHER_PATCHES, [problem]);
    }
    report.findings.extend(again.findings.into_iter().filter(Finding::is_error));
    if report.is_ok() {
        let why = "lacks an edit that was already present, or has its patches in another order";
        let paths = again.files.iter().map(|file| &file.path);
        report.fail(OTHER_PATCHES, paths.map(|path| format!("{}/{path} {why}", again.package)));
    }
}
