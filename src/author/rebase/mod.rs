//! `rebase`: carries a stack of patches to another release, each on top of those before it.

mod carry;
mod copies;
mod diff;
mod fixes;
mod follow;
mod job;
mod manifest;
mod rewrite;
mod workdir;

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::editor::ManifestEditor;
use crate::base::{
    Finding, Location, RelPath, Result, Severity, Version, limits, read_bytes, refused,
};
use crate::check::{CheckOptions, Checks};
use crate::engine::{Run, problems_and_notes};
use crate::patch::{Patch, Unsaved};
use crate::plan::{Outcome, PatchReport, Plan};
use crate::tree::{Files, LayeredTree, Tree};
use carry::Trees;
pub use follow::Conflict;
pub use job::RebaseJob;
use manifest::Rebaser;
pub use manifest::{EditOutcome, RebasedEdit};
use workdir::Resolver;
pub use workdir::Workdir;

/// What to rebase.
struct Rebase<'a> {
    patches: &'a [Patch],
    /// The lines of the series that name them.
    listed: &'a [(Location, PathBuf)],
    /// Patches that are applied before them, and fit both releases.
    with: &'a [Patch],
    from: &'a dyn Tree,
    to: &'a dyn Tree,
    checks: Checks<'a>,
    workdir: Option<&'a Workdir>,
}

/// The result of a rebase, which is also its `--json` output.
#[derive(Default, Serialize)]
pub struct Rebased {
    pub from: Option<Version>,
    pub to: Option<Version>,
    pub changed: bool,
    pub written: bool,
    pub patches: Vec<RebasedPatch>,
    /// The user's files that must change, and those changes.
    #[serde(skip)]
    pub unsaved: Unsaved,
    pub diff: String,
    /// What the checks and the search for releases have found.
    #[serde(flatten, serialize_with = "problems_and_notes")]
    pub findings: Vec<Finding>,
    /// The files in the workdir that the user must resolve.
    pub waiting: Vec<PathBuf>,
}

#[derive(Default, Serialize)]
pub struct RebasedPatch {
    pub name: String,
    pub file: Option<PathBuf>,
    pub outcome: PatchOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// It is a diff that upstream has fully merged, so it is left out of the result.
    pub dropped: bool,
    /// A diff's conflicts, one for each file. A manifest's are in its `edits`.
    pub conflicts: Vec<Conflict>,
    pub edits: Vec<RebasedEdit>,
}

/// What became of a patch.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PatchOutcome {
    Fits,
    Carried,
    MergedUpstream,
    #[default]
    Skipped,
    InConflict,
}

impl Rebased {
    pub fn is_ok(&self) -> bool {
        !self.findings.iter().any(Finding::is_error)
            && self.patches.iter().all(|patch| patch.outcome != PatchOutcome::InConflict)
    }

    /// An error for each conflict, with its texts, and a note for each edit that changed.
    pub fn outcomes(&self) -> Vec<(Finding, Option<&Conflict>)> {
        let mut all = Vec::new();
        for patch in &self.patches {
            let own = |finding| Finding { patch: Some(patch.name.clone()), ..finding };
            let is_in_conflict = patch.outcome == PatchOutcome::InConflict;
            let is_merged = patch.outcome == PatchOutcome::MergedUpstream;
            for RebasedEdit { name, at, outcome } in &patch.edits {
                let (finding, conflict) = match outcome {
                    EditOutcome::Conflict(one) if is_in_conflict => {
                        let error = Finding::error("conflict", &one.reason);
                        (Finding { at: at.clone(), ..error }, Some(one))
                    }
                    EditOutcome::AlreadyPresent if !is_merged => {
                        (Finding::note("merged-upstream", "it is merged upstream"), None)
                    }
                    EditOutcome::Rebased { file } => {
                        let place: String =
                            file.iter().map(|file| format!(", in {file}")).collect();
                        (Finding::note("carried", format!("it is carried over{place}")), None)
                    }
                    _ => continue,
                };
                all.push((Finding { edit: Some(name.clone()), ..own(finding) }, conflict));
            }
            let severity = if is_in_conflict { Severity::Error } else { Severity::Note };
            for one in &patch.conflicts {
                all.push((own(Finding::new(severity, "conflict", &one.reason)), Some(one)));
            }
        }
        all
    }

    pub fn all_findings(&self) -> Vec<Finding> {
        let outcomes = self.outcomes().into_iter().map(|(finding, _)| finding);
        outcomes.chain(self.findings.clone()).collect()
    }

    pub fn dropped(&self) -> Vec<&Path> {
        let dropped = self.patches.iter().filter(|patch| patch.dropped);
        dropped.filter_map(|patch| patch.file.as_deref()).collect()
    }
}

impl Rebase<'_> {
    fn run(&self) -> Result<Rebased> {
        let all = self.with.iter().chain(self.patches);
        let options = CheckOptions { strict: false, types: false, ..self.checks.options.clone() };
        let old = Run::new([self.from], all, Some(&Checks { options: &options, ..self.checks }))?;
        if let Some(failure) = old.report().failures().first() {
            let location = self.from.location().display().to_string();
            let release = self.from.version().map_or(location, ToString::to_string);
            return Err(refused!("it does not fit {release}: {failure}")
                .advise("--from is a release that it fits; --with adds what it requires, and --allow passes a false alarm"));
        }
        // The whole stack is planned at once, since that is the only way to recognise a merged
        // patch whose lines a later merged patch has changed.
        let new = Plan::new(self.to, &old.patches)?;
        let mut trees = Trees { old: LayeredTree::new(self.from), new: LayeredTree::new(self.to) };
        let mut resolver = Resolver { workdir: self.workdir, ..Resolver::default() };
        let mut rebased = Rebased::default();
        let mut reports = old.plans[0].patches.iter().zip(&new.patches);
        for &patch in &old.patches {
            let reports = (patch.package == self.to.package()).then(|| reports.next()).flatten();
            (resolver.patch, resolver.is_optional) = (patch.name.clone(), patch.optional);
            let (result, unsaved) = self.carry(patch, reports, &mut trees, &mut resolver)?;
            if self.is_to_rebase(patch) {
                rebased.unsaved.extend(unsaved);
                rebased.patches.push(result);
            } else if result.outcome == PatchOutcome::InConflict {
                let error =
                    refused!("`{}` does not fit {}", patch.name, self.to.location().display());
                return Err(error.advise("rebase it first"));
            }
        }
        if rebased.is_ok() {
            self.verify(&mut rebased, &mut resolver)?;
        }
        self.drop_from_series(&mut rebased)?;
        Ok(Rebased { waiting: resolver.waiting, ..rebased })
    }

    /// `false` for a patch that was only given by `--with`.
    fn is_to_rebase(&self, patch: &Patch) -> bool {
        self.patches.iter().any(|own| own.name == patch.name)
    }

    /// `reports` are the unchanged patch's reports on the old release and on the new one.
    fn carry(
        &self,
        patch: &Patch,
        reports: Option<(&PatchReport, &PatchReport)>,
        trees: &mut Trees,
        resolver: &mut Resolver,
    ) -> Result<(RebasedPatch, Unsaved)> {
        let Patch { name, path: file, upstream, .. } = patch.clone();
        let mut result = RebasedPatch { name, file, upstream, ..RebasedPatch::default() };
        let mut unsaved = Unsaved::new();
        let Some((old, new)) = reports else {
            result.reason = Some(format!("it is for `{}`", patch.package));
            return Ok((result, unsaved));
        };
        let mut own =
            Trees { old: LayeredTree::new(&trees.old), new: LayeredTree::new(&trees.new) };
        let before = Plan::of_edits(&own.old, &patch.edits)?;
        let (in_old, is_diff) = (before.change_set(), patch.as_plain_diff().is_some());
        let path = patch.path.as_deref().filter(|_| self.is_to_rebase(patch));
        if new.outcome == Outcome::Obsolete || (new.outcome == Outcome::AlreadyPresent && is_diff) {
            own.old.apply(&in_old);
            (result.outcome, result.reason) = (PatchOutcome::MergedUpstream, new.reason.clone());
        } else if old.is_passed_over() && !(patch.is_off && before.fits()) {
            // A patch that is only switched off is still carried, if it fits at its position.
            result.reason = old.reason.clone();
        } else if let (Some(path), true) = (path, is_diff) {
            unsaved = diff::carry(patch, path, &in_old, &mut own, resolver, &mut result)?;
        } else if let Some(path) = path {
            let mut rebaser = Rebaser::new(ManifestEditor::open(patch, path)?, &mut own);
            result.edits = rebaser.run(resolver)?;
            unsaved = rebaser.editor.unsaved();
            result.outcome = outcome_of(&result.edits, !unsaved.is_empty());
        } else {
            let after = Plan::of_edits(&own.new, &patch.edits)?;
            own.old.apply(&in_old);
            own.new.apply(&after.change_set());
            result.conflicts.extend(after.patches[0].failures().iter().map(Conflict::because));
            result.outcome =
                if after.fits() { PatchOutcome::Fits } else { PatchOutcome::InConflict };
        }
        let (old_files, mut new_files) = (own.old.files, own.new.files);
        if patch.optional && result.outcome == PatchOutcome::InConflict {
            (result.outcome, result.reason) =
                (PatchOutcome::Skipped, Some("it is optional, and in conflict".into()));
            (unsaved, new_files) = (Unsaved::new(), Files::new());
        }
        if !old.is_passed_over() {
            trees.old.files.extend(old_files);
            trees.new.files.extend(new_files);
        }
        let is_required = self.patches.iter().any(|other| other.requires.contains(&patch.name));
        result.dropped = result.outcome == PatchOutcome::MergedUpstream && is_diff && !is_required;
        Ok((result, unsaved))
    }

    /// Loads the result as `apply` would, and runs the checks on it. A file that fails a check is
    /// put in the workdir, like one with a conflict.
    fn verify(&self, rebased: &mut Rebased, resolver: &mut Resolver) -> Result<()> {
        let mut stack = self.with.to_vec();
        let is_dropped = |name| rebased.patches.iter().any(|own| own.dropped && own.name == name);
        for patch in self.patches.iter().filter(|patch| !is_dropped(patch.name())) {
            let is_changed = patch.files().any(|file| rebased.unsaved.contains_key(file));
            stack.push(if is_changed { patch.reread(&rebased.unsaved)? } else { patch.clone() });
        }
        let report = Run::new([self.to], &stack, Some(&self.checks))?.report();
        let findings = report.findings().into_iter();
        rebased.findings.extend(findings.filter(|finding| finding.severity > Severity::Note));
        for report in &report.packages[0].patches {
            let Some(own) = rebased.patches.iter_mut().find(|own| own.name == report.name) else {
                continue;
            };
            if report.outcome.is_failure() {
                own.outcome = PatchOutcome::InConflict;
                let errors = report.findings().filter(|(finding, _)| finding.is_error());
                for path in errors.filter_map(|(error, _)| RelPath::parse(&error.file?).ok()) {
                    resolver.offer_result(&own.name, path, self.to)?;
                }
            } else if report.outcome == Outcome::Skipped
                && stack.iter().any(|one| one.name == own.name && !one.is_off)
                && report.is_passed_over()
            {
                (own.outcome, own.reason) = (PatchOutcome::Skipped, report.reason.clone());
            } else if report.outcome == Outcome::Skipped && own.outcome == PatchOutcome::Fits {
                own.reason = report.reason.clone();
            }
        }
        Ok(())
    }

    /// Comments out the line of each dropped patch in its series.
    fn drop_from_series(&self, rebased: &mut Rebased) -> Result<()> {
        let dropped = Vec::from_iter(rebased.dropped().into_iter().map(Path::to_owned));
        for (at, _) in self.listed.iter().filter(|(_, path)| dropped.contains(path)) {
            let revised = rebased.unsaved.remove(at.file());
            let bytes = revised.map_or_else(|| read_bytes(at.file(), limits::MANIFEST), Ok)?;
            let mut lines = Vec::from_iter(bytes.split_inclusive(|&byte| byte == b'\n'));
            lines.insert(at.line - 1, b"# merged upstream: ");
            rebased.unsaved.insert(at.file().to_owned(), lines.concat());
        }
        Ok(())
    }
}

fn outcome_of(edits: &[RebasedEdit], is_changed: bool) -> PatchOutcome {
    let any = |test: fn(&EditOutcome) -> bool| edits.iter().any(|edit| test(&edit.outcome));
    let makes_a_change =
        any(|outcome| matches!(outcome, EditOutcome::Fits | EditOutcome::Rebased { .. }));
    match () {
        _ if any(|outcome| matches!(outcome, EditOutcome::Conflict(_))) => PatchOutcome::InConflict,
        _ if makes_a_change && is_changed => PatchOutcome::Carried,
        _ if makes_a_change => PatchOutcome::Fits,
        _ if any(|outcome| matches!(outcome, EditOutcome::AlreadyPresent)) => {
            PatchOutcome::MergedUpstream
        }
        _ => PatchOutcome::Skipped,
    }
}
