//! Works out what a request would change, and whether it may. Nothing is written.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use itertools::{Itertools, izip};

use super::open::Opened;
use super::overlay::Layer;
use super::report::{FileReport, PackageReport, Report};
use super::run::Run;
use super::set::{ChangeRequest, PatchSet};
use super::{CacheKey, cache_key, drift};
use crate::base::{Finding, RelPath, Result, Severity};
use crate::check::{CHECKS_VERSION, Checks, stale_builds};
use crate::diff::{self, FileDiff, FileSide};
use crate::patch::{CACHE_KEY, Patch};
use crate::plan::{Draft, Outcome, PatchReport, Plan};
use crate::store::{Applied, FileChange, Package, Update};
use crate::tree::{Tree, hash_of};

/// What a request would change, and the findings that decide whether it may.
#[derive(Default)]
pub struct Proposal {
    /// Its findings are the verdict. If one is an error, there are no updates.
    pub report: Report,
    /// One for each package.
    pub(super) updates: Vec<Update>,
    /// Notes that are true only once it is committed.
    pub(super) once_committed: Vec<Finding>,
    pub(super) is_rollback: bool,
}

impl Proposal {
    /// The report, with the changes from what is on disk as a diff.
    pub fn with_diff(self) -> Report {
        let mut diffs = Vec::new();
        for (package, update) in self.report.packages.iter().zip(&self.updates) {
            for FileChange { path, before, after } in &update.files {
                let after = after.as_ref().map(|new| FileSide {
                    bytes: (&*new.bytes).into(),
                    executable: new.mode & 0o100 != 0,
                });
                let before = before.as_deref().map(FileSide::of);
                diffs.push(FileDiff { path: format!("{}/{path}", package.package), before, after });
            }
        }
        Report { diff: diff::write(diffs), ..self.report }
    }
}

impl Opened {
    /// Plans the patches that there are to be from the original files, and checks the result.
    pub fn propose(&self, request: ChangeRequest, checks: Option<&Checks>) -> Result<Proposal> {
        let mut renewed = self.set(request).renewed_builtins()?;
        let set = if renewed.is_empty() {
            self.set(request)
        } else {
            renewed.extend_from_slice(request.added());
            self.set(ChangeRequest::Add(&renewed))
        };
        let mut report = self.first_look(&set)?;
        if !report.is_ok() {
            return Ok(Proposal { report, ..Proposal::default() });
        }
        let (kept, key) = (set.kept()?, self.key_for(request)?);
        let run = Run::with_key(self.trees(), set.with(&kept), key.as_deref(), checks)?;
        if let (ChangeRequest::Remove(names), CacheKey::Add) = (request, self.environment.cache_key)
            && self
                .applied()
                .iter()
                .any(|one| one.name == CACHE_KEY && one.files().next().is_some())
        {
            report.packages[0].findings.extend(cache_key::still_needed(&run, names));
        }
        for (index, report) in report.packages.iter_mut().enumerate() {
            let (package, plan) = (&self.packages[index], &run.plans[index]);
            report.findings.extend(self.compare_with_disk(package, plan)?);
            if let Some(lock) = self.environment.lock.as_ref().filter(|_| plan.fits()) {
                // A lock holds only what was named.
                report.fail("lock", lock.objections(package, &run.plan(index, false)?));
            }
            describe(package, plan, &set, report);
            report.findings.extend(taken_out(
                package,
                &run.patches,
                plan,
                self.environment.checks.strict,
            ));
        }
        if !matches!(request, ChangeRequest::Remove([])) {
            report.packages[0].findings.extend(self.unplanned_edits(&run.plans));
        }
        if !report.is_ok() {
            for package in &mut report.packages {
                package.patches.retain(|patch| patch.outcome != Outcome::RolledBack);
            }
            return Ok(Proposal { report, ..Proposal::default() });
        }

        let is_clean = checks.is_some_and(|checks| !checks.options.no_python_check)
            && report.warnings().is_empty();
        let passed_checks = is_clean.then_some(CHECKS_VERSION);
        let (mut updates, mut once_committed) = (Vec::new(), Vec::from_iter(set.revisions()));
        for (package, plan, report) in izip!(&self.packages, &run.plans, &mut report.packages) {
            let others = run.patches.iter().map(|patch| &patch.package);
            let others = others.filter(|name| *name != package.package());
            // A run that adds no patch does not forget that another package has lost its own.
            let adds_none = matches!(request, ChangeRequest::Add(_))
                && set.has_same_names()
                && !self.is_outdated();
            let lost = package.lost_companions().filter(|_| adds_none);
            let companions = BTreeSet::from_iter(others.chain(lost).cloned());
            let update = Update::new(package, plan, &run.patches, companions, passed_checks)?;
            for FileChange { path, before, after } in &update.files {
                let after = after.as_ref().map(|file| file.sha256);
                report.files.push(FileReport::new(path, hash_of(before), after));
            }
            once_committed
                .extend(stale_builds(package, update.files.iter().map(|file| &file.path)));
            updates.push(update);
        }
        report.changed = updates.iter().any(|update| !update.is_empty());
        Ok(self.finish(Proposal { report, updates, once_committed, is_rollback: false }, request))
    }

    /// The proposal for `apply` or `sync`, which skips the plan and the checks where that is safe.
    pub(super) fn propose_change(&mut self, request: ChangeRequest) -> Result<Proposal> {
        let options = &self.environment.checks;
        // With fewer checks, an optional patch that was skipped may now be taken. `sync` looks again
        // at an install, whose other files may have changed; an overlay notices that itself.
        let is_lenient = options.no_python_check || !options.allow.is_empty();
        let looks_again = (is_lenient && !self.applied().iter().all(|patch| patch.is_taken()))
            || options.strict
            || options.types
            || (matches!(request, ChangeRequest::Exactly(_)) && self.layer.is_none());
        let mut patched = self.packages.iter().filter(|package| package.has_state());
        let has_passed = !looks_again
            && patched.all(|package| package.state.passed_checks == Some(CHECKS_VERSION));
        let shortcut = if has_passed { self.nothing_to_do(request)? } else { None };
        let propose = |opened: &Self| opened.propose(request, Some(&opened.checks()));
        shortcut.map_or_else(|| self.propose_with_hand_edits(request, propose), Ok)
    }

    /// Calls `propose`, and again if a patch turns out to own lines that were made by hand.
    pub(super) fn propose_with_hand_edits(
        &mut self,
        request: ChangeRequest,
        propose: impl Fn(&Self) -> Result<Proposal>,
    ) -> Result<Proposal> {
        let has_present = |patch: &PatchReport| {
            patch.edits.iter().any(|edit| edit.outcome == Outcome::AlreadyPresent)
        };
        let adopted = |opened: &Self| {
            opened.packages.iter().map(|package| package.adopted.len()).sum::<usize>()
        };
        let mut warnings = Vec::new();
        let is_whole =
            self.packages.iter().all(|package| package.lost_originals().next().is_none());
        if is_whole && self.applied().iter().any(|patch| has_present(&patch.report())) {
            let taken = self.applied().into_iter().filter(|patch| patch.is_taken());
            warnings = self.reclaim(&taken.map(Applied::patch).collect::<Result<Vec<_>>>()?)?;
        }
        let (mut proposal, known) = (propose(self)?, adopted(self));
        let mut patches = proposal.report.packages.iter().flat_map(|package| &package.patches);
        if patches.any(|patch| {
            has_present(patch) && request.added().iter().any(|one| one.name == patch.name)
        }) {
            let set = self.set(request);
            let kept = set.kept()?;
            warnings.extend(self.reclaim(&Vec::from_iter(set.with(&kept).into_iter().cloned()))?);
        }
        if adopted(self) > known {
            proposal = propose(self)?;
        }
        proposal.report.findings.extend(warnings.into_iter().unique_by(Finding::to_string));
        Ok(proposal)
    }

    /// The proposal to do nothing, if saved state shows that a plan would come to that. This is the
    /// usual case at a container's start. Nothing is checked.
    pub(super) fn nothing_to_do(&self, request: ChangeRequest) -> Result<Option<Proposal>> {
        let set = self.set(request);
        let is_settled = self.report.is_ok() && self.packages.iter().all(Package::is_settled);
        if !is_settled || self.environment.lock.is_some() || self.is_outdated() || !set.is_applied()
        {
            return Ok(None);
        }
        let removes_key = matches!(request, ChangeRequest::Remove(_)) && set.removes(CACHE_KEY);
        if !self.has_key(self.key_for(request)?.as_deref().filter(|_| !removes_key))? {
            return Ok(None);
        }
        let mut report = self.first_look(&set)?;
        for (package, report) in self.packages.iter().zip(&mut report.packages) {
            report.patches =
                package.applied().iter().map(|patch| unchanged(patch.report())).collect();
        }
        report.packages[0].findings.extend(self.unplanned_edits(&[]));
        Ok(Some(self.finish(Proposal { report, ..Proposal::default() }, request)))
    }

    /// The report so far, with the findings that need no plan.
    fn first_look(&self, set: &PatchSet) -> Result<Report> {
        let mut report = self.report.clone();
        if report.is_ok() {
            let damaged = |package| PackageReport {
                findings: drift::damage(package),
                ..PackageReport::new(package)
            };
            report.packages = self.packages.iter().map(damaged).collect();
            report.packages[0].findings.extend(set.namesakes()?);
            report.findings.extend(set.notes());
        }
        Ok(report)
    }

    fn finish(&self, mut proposal: Proposal, request: ChangeRequest) -> Proposal {
        proposal.is_rollback = matches!(request, ChangeRequest::Remove(_));
        self.layer.iter().for_each(|layer| layer.describe(&mut proposal));
        proposal
    }

    /// The findings for an overlay's hand edits in files that no patch has changed, nor will in `plans`.
    pub(super) fn unplanned_edits(&self, plans: &[Plan]) -> Vec<Finding> {
        let is_unplanned = |name: &str, path: &Path| {
            let index = self.packages.iter().position(|package| package.package() == name);
            let (Some(index), Ok(path)) = (index, RelPath::parse(&path.to_string_lossy())) else {
                return true;
            };
            let package = &self.packages[index];
            let draft = plans.get(index).and_then(|plan| plan.files.get(&path));
            let is_taken_over = package.adopted.contains_key(&path) && draft.is_some();
            !is_taken_over && !package.state.files.contains_key(&path)
        };
        let is_strict = self.environment.checks.strict;
        self.layer.iter().flat_map(|layer| layer.hand_edits(is_strict, is_unplanned)).collect()
    }

    /// Errors for hand edits that the plan would lose, and notes on what has happened to the package
    /// since it was patched.
    fn compare_with_disk(&self, package: &Package, plan: &Plan) -> Result<Vec<Finding>> {
        let mut findings = Vec::from_iter(Layer::objection(package, plan));
        for path in package.edited().filter(|_| !self.environment.force) {
            // An edit that a patch now makes, as after `capture`, is not lost.
            if plan.files.get(path).map(Draft::sha256) != Some(hash_of(&package.on_disk(path)?)) {
                let file = package.name_of(path);
                let message =
                    format!("{file} was edited after it was patched, and that edit would be lost");
                let advice = "with --force, `apply`, `sync` and `rollback` save a copy and go on";
                findings.push(Finding::error("edited", message).advise(advice));
            }
        }
        if findings.is_empty() {
            findings.extend(drift::changes(package).iter().map(|one| Finding::note("drift", one)));
        }
        Ok(findings)
    }
}

/// Reports a plan's outcomes relative to the disk: a patch that is already there is `unchanged`.
fn describe(package: &Package, plan: &Plan, set: &PatchSet, report: &mut PackageReport) {
    let recorded: HashMap<_, _> =
        package.applied().iter().map(|patch| (&patch.name, patch)).collect();
    for patch in &plan.patches {
        let is_intact = recorded.get(&patch.name).is_some_and(|applied| {
            let is_same =
                applied.revision == patch.revision && applied.report().outcome == patch.outcome;
            is_same && applied.files().all(|path| !package.has_drifted(path))
        });
        report.patches.push(if is_intact { unchanged(patch.clone()) } else { patch.clone() });
        if patch.outcome.is_failure() && matches!(set.request, ChangeRequest::Remove(_)) {
            let message =
                format!("`{}` needs a patch that would be removed; roll it back too", patch.name);
            report.findings.push(Finding::error("still-needed", message));
        }
    }
    let planned = HashSet::<_>::from_iter(plan.patches.iter().map(|patch| &patch.name));
    let removed = package.applied().iter().filter(|patch| !planned.contains(&patch.name));
    report.patches.extend(removed.map(|patch| PatchReport {
        outcome: Outcome::RolledBack,
        reason: None,
        edits: Vec::new(),
        ..patch.report()
    }));
    report.findings.extend_from_slice(&plan.findings);
}

/// A warning for each optional patch that is applied, and would be skipped from now on.
fn taken_out(package: &Package, patches: &[&Patch], plan: &Plan, is_strict: bool) -> Vec<Finding> {
    let is_applied =
        |name: &str| package.applied().iter().any(|one| one.name == name && one.is_taken());
    let is_on = |name: &str| patches.iter().any(|one| one.name == name && !one.is_off);
    let skipped =
        plan.patches.iter().filter(|one| one.is_passed_over() && one.outcome == Outcome::Skipped);
    let finding = |PatchReport { name, reason, .. }: &PatchReport| {
        let severity = if is_strict { Severity::Error } else { Severity::Warning };
        let message =
            format!("it is applied, and is taken out: {}", reason.as_deref().unwrap_or_default());
        Finding { patch: Some(name.clone()), ..Finding::new(severity, "taken-out", message) }
    };
    skipped.filter(|one| is_applied(&one.name) && is_on(&one.name)).map(finding).collect()
}

fn unchanged(mut patch: PatchReport) -> PatchReport {
    let outcomes = patch.edits.iter_mut().map(|edit| &mut edit.outcome).chain([&mut patch.outcome]);
    for outcome in outcomes.filter(|outcome| **outcome == Outcome::Applied) {
        *outcome = Outcome::Unchanged;
    }
    patch
}
