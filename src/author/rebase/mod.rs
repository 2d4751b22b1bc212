//! `rebase`: carries a stack of patches to another release, each on top of those before it.

mod carry;
mod copies;
mod diff;
mod fixes;
mod follow;
mod manifest;
mod rewrite;
mod workdir;

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::manuscript::Manuscript;
use crate::base::{Error, Location, Result, limits, read_bytes};
use crate::check::Checks;
use crate::engine::Run;
use crate::patch::{Patch, Unsaved};
use crate::plan::{Outcome, PatchReport, Plan};
use crate::tree::{Files, LayeredTree, Tree};
use carry::Trees;
pub use copies::copies;
pub use follow::Conflict;
use manifest::Rebaser;
pub use manifest::{RebaseOutcome, RebasedEdit};
use workdir::Resolver;
pub use workdir::Workdir;

/// What to rebase.
pub struct Rebase<'a> {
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

#[derive(Default)]
pub struct Rebased {
    pub patches: Vec<RebasedPatch>,
    /// The user's files that must change.
    pub unsaved: Unsaved,
    /// What the checks have against the result, and what they only warn of.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    /// The files in the workdir that wait for a person.
    pub waiting: Vec<PathBuf>,
}

#[derive(Serialize)]
pub struct RebasedPatch {
    pub name: String,
    pub file: Option<PathBuf>,
    pub outcome: Standing,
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
pub enum Standing {
    Fits,
    Carried,
    MergedUpstream,
    Skipped,
    InConflict,
}

impl Rebased {
    pub fn is_ok(&self) -> bool {
        self.problems.is_empty()
            && self.patches.iter().all(|patch| patch.outcome != Standing::InConflict)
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
        let lenient = Checks { python: self.checks.python, imports: true, ..Checks::default() };
        let old = Run::new([self.from], all(), &lenient)?;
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
            if is_given && result.outcome == Standing::InConflict {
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
            outcome: Standing::Skipped,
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
                (result.outcome, result.reason) = (Standing::MergedUpstream, new.reason.clone());
            }
            // One that is switched off is still carried, if it fits where it stands.
            _ if old.is_passed_over() && !(patch.is_off && before.fits()) => {
                result.reason = old.reason.clone()
            }
            Some(path) if patch.as_plain_diff().is_some() => {
                unsaved = diff::carry(patch, path, &before, &mut own, resolver, &mut result)?
            }
            Some(path) => {
                let mut rebaser = Rebaser::new(Manuscript::open(patch, path)?, &mut own);
                result.edits = rebaser.run(resolver)?;
                unsaved = rebaser.script.unsaved();
                result.outcome = standing(&result.edits, !unsaved.is_empty());
            }
            None => {
                let after = Plan::of_edits(&own.new, &patch.edits)?;
                own.old.take(&before.step());
                own.new.take(&after.step());
                result
                    .conflicts
                    .extend(after.patches[0].failures().into_iter().map(Conflict::because));
                result.outcome = if after.fits() { Standing::Fits } else { Standing::InConflict };
            }
        }
        let (old_files, mut new_files) = (own.old.files, own.new.files);
        if patch.optional && result.outcome == Standing::InConflict {
            (result.outcome, result.reason) =
                (Standing::Skipped, Some("it is optional, and in conflict".into()));
            (unsaved, new_files) = (Unsaved::new(), Files::new());
        }
        if !old.is_passed_over() {
            trees.old.files.extend(old_files);
            trees.new.files.extend(new_files);
        }
        let is_required = self.patches.iter().any(|other| other.requires.contains(&patch.name));
        result.dropped = result.outcome == Standing::MergedUpstream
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
        let report = Run::new([self.to], &stack, &self.checks)?.report();
        (rebased.problems, rebased.warnings) = (report.failures(), report.warnings());
        for report in &report.packages[0].patches {
            let Some(own) = rebased.patches.iter_mut().find(|own| own.name == report.name) else {
                continue;
            };
            if report.outcome.is_failure() {
                own.outcome = Standing::InConflict;
                let edits = report
                    .edits
                    .iter()
                    .filter(|edit| edit.outcome.is_failure())
                    .filter_map(|edit| edit.file.as_ref());
                for path in edits.chain(
                    report.warnings.iter().filter(|one| one.fatal).map(|one| &one.fault.file),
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
                && own.outcome == Standing::Fits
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

fn standing(edits: &[RebasedEdit], is_changed: bool) -> Standing {
    let any = |test: fn(&RebaseOutcome) -> bool| edits.iter().any(|edit| test(&edit.outcome));
    let makes_a_change =
        any(|outcome| matches!(outcome, RebaseOutcome::Fits | RebaseOutcome::Rebased { .. }));
    match () {
        _ if any(|outcome| matches!(outcome, RebaseOutcome::Conflict(_))) => Standing::InConflict,
        _ if makes_a_change && is_changed => Standing::Carried,
        _ if makes_a_change => Standing::Fits,
        _ if any(|outcome| matches!(outcome, RebaseOutcome::AlreadyPresent)) => {
            Standing::MergedUpstream
        }
        _ => Standing::Skipped,
    }
}
