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
    Error, Finding, Location, RelPath, Result, Severity, Version, limits, read_bytes,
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
    pub patches: &'a [Patch],
    /// The lines of the series that name them.
    pub listed: &'a [(Location, PathBuf)],
    /// Patches that are applied before them, and fit both releases.
    pub with: &'a [Patch],
    pub from: &'a dyn Tree,
    pub to: &'a dyn Tree,
    pub checks: Checks<'a>,
    pub workdir: Option<&'a Workdir>,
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
    /// The files in the workdir that wait for a person.
    pub waiting: Vec<PathBuf>,
}

#[derive(Serialize)]
pub struct RebasedPatch {
    pub name: String,
    pub file: Option<PathBuf>,
    pub outcome: PatchOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// A diff that upstream has all of is no part of the result.
    pub dropped: bool,
    /// A diff's, one for each file. A manifest's are in its edits.
    pub conflicts: Vec<Conflict>,
    pub edits: Vec<RebasedEdit>,
}

/// What became of a patch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PatchOutcome {
    Fits,
    Carried,
    MergedUpstream,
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
            for RebasedEdit { name, at, outcome } in &patch.edits {
                let (finding, conflict) = match outcome {
                    EditOutcome::Conflict(one) if patch.outcome == PatchOutcome::InConflict => (
                        Finding { at: at.clone(), ..Finding::error("conflict", &one.reason) },
                        Some(one),
                    ),
                    EditOutcome::AlreadyPresent
                        if patch.outcome != PatchOutcome::MergedUpstream =>
                    {
                        (Finding::note("merged-upstream", "it is merged upstream"), None)
                    }
                    EditOutcome::Rebased { file } => {
                        let place =
                            String::from_iter(file.iter().map(|file| format!(", in {file}")));
                        (Finding::note("carried", format!("it is carried over{place}")), None)
                    }
                    _ => continue,
                };
                all.push((Finding { edit: Some(name.clone()), ..own(finding) }, conflict));
            }
            let severity = if patch.outcome == PatchOutcome::InConflict {
                Severity::Error
            } else {
                Severity::Note
            };
            all.extend(
                patch
                    .conflicts
                    .iter()
                    .map(|one| (own(Finding::new(severity, "conflict", &one.reason)), Some(one))),
            );
        }
        all
    }

    pub fn all_findings(&self) -> Vec<Finding> {
        self.outcomes()
            .into_iter()
            .map(|(finding, _)| finding)
            .chain(self.findings.clone())
            .collect()
    }

    pub fn dropped(&self) -> Vec<&Path> {
        self.patches
            .iter()
            .filter(|patch| patch.dropped)
            .filter_map(|patch| patch.file.as_deref())
            .collect()
    }
}

impl Rebase<'_> {
    pub fn run(&self) -> Result<Rebased> {
        let all = || self.with.iter().chain(self.patches);
        let options = CheckOptions { strict: false, types: false, ..self.checks.options.clone() };
        let old = Run::new([self.from], all(), Some(&Checks { options: &options, ..self.checks }))?;
        if let Some(failure) = old.report().failures().first() {
            let release = self
                .from
                .version()
                .map_or(self.from.location().display().to_string(), ToString::to_string);
            let error = Error::refused(format!("it does not fit {release}: {failure}"));
            return Err(
                error.advise("--from is a release that it fits; --with adds what it requires")
            );
        }
        // Only a look at the whole stack shows a patch that upstream has under a later one's changes.
        let as_it_is = Plan::new(self.to, &old.patches)?;
        let mut trees = Trees { old: LayeredTree::new(self.from), new: LayeredTree::new(self.to) };
        let (mut rebased, mut resolver) =
            (Rebased::default(), Resolver { workdir: self.workdir, ..Resolver::default() });
        let mut reports = old.plans[0].patches.iter().zip(&as_it_is.patches);
        for &patch in &old.patches {
            let reports = (patch.package == self.to.package()).then(|| reports.next()).flatten();
            let is_given = self.patches.iter().all(|own| own.name != patch.name);
            (resolver.patch, resolver.is_optional) = (patch.name.clone(), patch.optional);
            let (result, unsaved) =
                self.carry(patch, reports, is_given, &mut trees, &mut resolver)?;
            if is_given && result.outcome == PatchOutcome::InConflict {
                let message =
                    format!("`{}` does not fit {}", patch.name, self.to.location().display());
                return Err(Error::refused(message).advise("rebase it first"));
            }
            rebased.unsaved.extend(unsaved);
            rebased.patches.extend((!is_given).then_some(result));
        }
        if rebased.is_ok() {
            self.prove(&mut rebased, &mut resolver)?;
        }
        self.drop_from_series(&mut rebased)?;
        Ok(Rebased { waiting: resolver.waiting, ..rebased })
    }

    /// `reports` are the patch's on the old release, and on the new if no patch were changed.
    fn carry(
        &self,
        patch: &Patch,
        reports: Option<(&PatchReport, &PatchReport)>,
        is_given: bool,
        trees: &mut Trees,
        resolver: &mut Resolver,
    ) -> Result<(RebasedPatch, Unsaved)> {
        let Patch { name, path, upstream, .. } = patch.clone();
        let mut result = RebasedPatch {
            name,
            file: path,
            outcome: PatchOutcome::Skipped,
            reason: None,
            upstream,
            dropped: false,
            conflicts: Vec::new(),
            edits: Vec::new(),
        };
        let Some((old, new)) = reports else {
            result.reason = Some(format!("it is for `{}`", patch.package));
            return Ok((result, Unsaved::new()));
        };
        let mut own =
            Trees { old: LayeredTree::new(&trees.old), new: LayeredTree::new(&trees.new) };
        let before = Plan::of_edits(&own.old, &patch.edits)?;
        let mut unsaved = Unsaved::new();
        match patch.path.as_deref().filter(|_| !is_given) {
            _ if new.outcome == Outcome::Obsolete
                || (new.outcome == Outcome::AlreadyPresent && patch.as_plain_diff().is_some()) =>
            {
                own.old.take(&before.step());
                (result.outcome, result.reason) =
                    (PatchOutcome::MergedUpstream, new.reason.clone());
            }
            // One that is switched off is still carried, if it fits where it stands.
            _ if old.is_passed_over() && !(patch.is_off && before.fits()) => {
                result.reason = old.reason.clone()
            }
            Some(path) if patch.as_plain_diff().is_some() => {
                unsaved = diff::carry(patch, path, &before, &mut own, resolver, &mut result)?
            }
            Some(path) => {
                let mut rebaser = Rebaser::new(ManifestEditor::open(patch, path)?, &mut own);
                result.edits = rebaser.run(resolver)?;
                unsaved = rebaser.script.unsaved();
                result.outcome = outcome_of(&result.edits, !unsaved.is_empty());
            }
            None => {
                let after = Plan::of_edits(&own.new, &patch.edits)?;
                own.old.take(&before.step());
                own.new.take(&after.step());
                result
                    .conflicts
                    .extend(after.patches[0].failures().into_iter().map(Conflict::because));
                result.outcome =
                    if after.fits() { PatchOutcome::Fits } else { PatchOutcome::InConflict };
            }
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
        result.dropped = result.outcome == PatchOutcome::MergedUpstream
            && patch.as_plain_diff().is_some()
            && !is_required;
        Ok((result, unsaved))
    }

    /// Reads the result as `apply` would, and runs the checks on it. A file that fails one is handed
    /// over like one in conflict.
    fn prove(&self, rebased: &mut Rebased, resolver: &mut Resolver) -> Result<()> {
        let mut stack = self.with.to_vec();
        for patch in self.patches.iter().filter(|patch| {
            !rebased.patches.iter().any(|own| own.dropped && own.name == patch.name)
        }) {
            let is_changed = patch.files().any(|file| rebased.unsaved.contains_key(file));
            stack.push(if is_changed { patch.reread(&rebased.unsaved)? } else { patch.clone() });
        }
        let report = Run::new([self.to], &stack, Some(&self.checks))?.report();
        rebased.findings.extend(
            report.findings().into_iter().filter(|finding| finding.severity > Severity::Note),
        );
        for report in &report.packages[0].patches {
            let Some(own) = rebased.patches.iter_mut().find(|own| own.name == report.name) else {
                continue;
            };
            if report.outcome.is_failure() {
                own.outcome = PatchOutcome::InConflict;
                let errors = report.findings().filter(|(finding, _)| finding.is_error());
                for path in &Vec::from_iter(
                    errors.filter_map(|(error, _)| RelPath::parse(&error.file?).ok()),
                ) {
                    let last = resolver
                        .results
                        .iter()
                        .rfind(|(patch, _, files)| *patch == own.name && files.contains_key(path));
                    let Some((_, part, files)) = last.cloned() else { continue };
                    (resolver.patch, resolver.is_optional) = (own.name.clone(), false);
                    resolver.offer(
                        &part,
                        &Files::from([(path.clone(), files[path].clone())]),
                        self.to,
                    )?;
                }
            } else if report.outcome == Outcome::Skipped
                && own.outcome == PatchOutcome::Fits
                && report.reason.is_some()
            {
                own.reason = report.reason.clone();
            }
        }
        Ok(())
    }

    fn drop_from_series(&self, rebased: &mut Rebased) -> Result<()> {
        let dropped = Vec::from_iter(rebased.dropped().into_iter().map(Path::to_owned));
        for (at, _) in self.listed.iter().filter(|(_, path)| dropped.contains(path)) {
            let saved = rebased
                .unsaved
                .remove(at.file())
                .map_or_else(|| read_bytes(at.file(), limits::MANIFEST), Ok)?;
            let mut lines = Vec::from_iter(saved.split_inclusive(|&byte| byte == b'\n'));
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
