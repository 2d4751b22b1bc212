//! `rebase`: carries a stack of patches to another release, each on top of those before it.

mod carry;
mod copies;
mod diff;
mod fixes;
mod follow;
mod job;
mod manifest;
mod outcome;
mod removed;
mod rewrite;
mod series;
mod sets;
mod together;
mod verify;
mod workdir;

use itertools::Itertools;

use super::editor::ManifestEditor;
use super::switches::no_longer_fits;
use crate::base::{RelPath, Result, Severity, refused};
use crate::check::{CheckOptions, Checks};
use crate::engine::Run;
use crate::patch::{Patch, Source, Unsaved, real_path};
use crate::plan::{Outcome, PatchReport, Plan};
use crate::tree::{Files, LayeredTree, Tree};
use carry::Trees;
pub use follow::Conflict;
pub use job::RebaseJob;
use manifest::Rebaser;
pub use outcome::{EditOutcome, PatchOutcome, Rebased, RebasedEdit, RebasedPatch};
use workdir::Resolver;
pub use workdir::Workdir;

/// One set of patches to rebase.
#[derive(Clone, Copy)]
struct Rebase<'a> {
    patches: &'a [Patch],

    /// Patches that are applied before them, and fit both releases.
    with: &'a [Patch],
    from: &'a dyn Tree,
    to: &'a dyn Tree,
    checks: Checks<'a>,
    workdir: Option<&'a Workdir>,
    /// The workdir's folders of the patches that the user has given up.
    skipped: &'a [String],
    keep_old: bool,
}

impl<'a> Rebase<'a> {
    /// Plans the patches on the release that they were made for.
    fn on_old_release(&self) -> Result<Run<'a>> {
        let all = self.with.iter().chain(self.patches);
        let options = CheckOptions { strict: false, types: false, ..self.checks.options.clone() };
        Run::new([self.from], all, Some(&Checks { options: &options, ..self.checks }))
    }

    fn run(&self, resolver: &mut Resolver) -> Result<Rebased> {
        let old = self.on_old_release()?;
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
        resolver.results.clear();
        let mut rebased = Rebased::default();
        let mut reports = old.plans[0].patches.iter().zip(&new.patches);
        for &patch in &old.patches {
            let reports = (patch.package == self.to.package()).then(|| reports.next()).flatten();
            resolver.turn_to(patch);
            let (result, unsaved) = self.carry(patch, reports, &mut trees, resolver)?;
            if result.outcome == PatchOutcome::InConflict {
                resolver.stuck.get_or_insert(resolver.patch.clone());
            }
            if self.is_to_rebase(patch) {
                rebased.unsaved.extend(unsaved);
                rebased.patches.push(result);
            } else if result.outcome == PatchOutcome::InConflict {
                let error =
                    refused!("`{}` does not fit {}", patch.name, self.to.location().display());
                return Err(error.advise("rebase it first"));
            }
        }
        self.check(&mut rebased, resolver)?;
        if rebased.is_ok() {
            let (before, after) =
                ([self.with, self.patches].concat(), self.stack(&rebased, &rebased.unsaved)?);
            rebased.findings.extend(no_longer_fits((self.from, &before), (self.to, &after))?);
        }
        self.revise_series(&mut rebased)?;
        Ok(rebased)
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
        // An optional patch that still fits would not be skipped by `apply`, so its conflict stands.
        resolver.is_optional = patch.optional && !Plan::of_edits(&own.new, &patch.edits)?.fits();
        // By itself, such a diff is not found in the new release: later ones have changed its lines.
        let is_in_merged_series = new.outcome == Outcome::AlreadyPresent
            && is_diff
            && Plan::of_edits(&own.new, &patch.edits)?.patches[0].outcome != new.outcome;
        let is_removed = self.is_to_rebase(patch) && patch.source == Source::User && path.is_none();
        let is_for = |tree: &dyn Tree| {
            patch.releases().zip(tree.version()).is_none_or(|(own, this)| own.contains(this))
        };
        if is_removed {
            own.old.apply(&if before.fits() { in_old } else { Default::default() });
            (result.outcome, result.reason) =
                (PatchOutcome::GivenUp, Some("it has left the series".into()));
        } else if is_diff && !(is_for(self.from) && is_for(self.to)) {
            own.old.apply(&in_old);
            let after = Plan::of_edits(&own.new, &patch.edits)?;
            own.new.apply(&after.change_set());
            result.reason = patch.releases().map(|own| format!("its series has it for {own}"));
            result.outcome =
                if is_for(self.to) { PatchOutcome::Fits } else { PatchOutcome::Skipped };
            if !after.fits() {
                let why = "it does not fit, and is not for the release of --from; rebase from one that it is for";
                (result.outcome, result.conflicts) =
                    (PatchOutcome::InConflict, vec![Conflict::because(why)]);
            }
        } else if new.outcome == Outcome::Obsolete || is_in_merged_series {
            own.old.apply(&in_old);
            (result.outcome, result.reason) = (PatchOutcome::MergedUpstream, new.reason.clone());
        } else if old.is_passed_over() && !(patch.is_off && before.fits()) {
            // A patch that is only switched off is still carried, if it fits at its position.
            result.reason = old.reason.clone();
        } else if let (Some(path), true) = (path, is_diff) {
            unsaved = diff::carry(patch, path, &mut own, resolver, &mut result)?;
        } else if let Some(path) = path {
            let mut rebaser = Rebaser::new(ManifestEditor::open(patch, path)?, &mut own);
            result.edits = rebaser.run(resolver)?;
            (unsaved, result.remarks) = (rebaser.editor.unsaved(), rebaser.remarks);
            result.outcome = PatchOutcome::of(&result.edits, !unsaved.is_empty());
        } else {
            let after = Plan::of_edits(&own.new, &patch.edits)?;
            own.old.apply(&in_old);
            own.new.apply(&after.change_set());
            result.conflicts.extend(after.patches[0].failures().iter().map(Conflict::because));
            result.outcome =
                if after.fits() { PatchOutcome::Fits } else { PatchOutcome::InConflict };
        }
        let (old_files, mut new_files) = (own.old.files, own.new.files);
        if resolver.is_optional && result.outcome == PatchOutcome::InConflict {
            (unsaved, new_files) = (Unsaved::new(), Files::new());
            (result.outcome, result.reason) =
                (PatchOutcome::Skipped, Some("it is optional, and in conflict".into()));
        }
        if !old.is_passed_over() {
            trees.old.files.extend(old_files);
            trees.new.files.extend(new_files);
        }
        let is_required = self.patches.iter().any(|other| other.requires.contains(&patch.name));
        let is_spent =
            matches!(result.outcome, PatchOutcome::MergedUpstream | PatchOutcome::GivenUp);
        if is_required && is_diff && result.outcome == PatchOutcome::GivenUp {
            let error = refused!("`{}` is given up, and another patch requires it", patch.name);
            return Err(
                error.advise("take it out of that patch's `requires`, and go on with --continue")
            );
        }
        result.dropped = is_removed || (is_spent && is_diff && !is_required);
        Ok((result, unsaved))
    }

    /// The patches as `apply` would load them with these `files`, less those that are dropped or in conflict.
    fn stack(&self, rebased: &Rebased, files: &Unsaved) -> Result<Vec<Patch>> {
        let (mut stack, all) = (self.with.to_vec(), rebased.patches.iter());
        let left_out = all.filter(|own| own.dropped || own.outcome == PatchOutcome::InConflict);
        let left_out = left_out.map(|own| &own.name).collect_vec();
        for patch in self.patches.iter().filter(|patch| !left_out.contains(&&patch.name)) {
            let is_changed = patch.files().any(|file| files.contains_key(&real_path(file)));
            stack.push(if is_changed { patch.reread(files)? } else { patch.clone() });
        }
        Ok(stack)
    }

    /// Runs the checks on the result. A file that fails one is put in the workdir, like one with a
    /// conflict. While others are in conflict, a patch that fails may only lack those.
    fn check(&self, rebased: &mut Rebased, resolver: &mut Resolver) -> Result<()> {
        let (stack, is_whole) = (self.stack(rebased, &rebased.unsaved)?, rebased.is_ok());
        let report = Run::new([self.to], &stack, Some(&self.checks))?.report();
        let findings = report.findings().into_iter();
        rebased.findings.extend(findings.filter(|one| is_whole && one.severity > Severity::Note));
        for report in &report.packages[0].patches {
            let Some(own) = rebased.patches.iter_mut().find(|own| own.name == report.name) else {
                continue;
            };
            let patch = stack.iter().find(|one| one.name == own.name).expect("it was planned");
            if report.outcome.is_failure() && !is_whole {
                let why = report.failures().into_iter().next().unwrap_or_default();
                (own.outcome, own.reason) =
                    (PatchOutcome::Waiting, Some(format!("without those in conflict, {why}")));
            } else if report.outcome.is_failure() {
                own.outcome = PatchOutcome::InConflict;
                resolver.turn_to(patch);
                resolver.stuck.get_or_insert(resolver.patch.clone());
                let errors = report.findings().filter(|(finding, _)| finding.is_error());
                for path in errors.filter_map(|(error, _)| RelPath::parse(&error.file?).ok()) {
                    resolver.offer_result(patch, path, self.to)?;
                }
            } else if report.outcome == Outcome::Skipped && !patch.is_off && report.is_passed_over()
            {
                (own.outcome, own.reason) = (PatchOutcome::Skipped, report.reason.clone());
            } else if report.outcome == Outcome::Skipped && own.outcome == PatchOutcome::Fits {
                own.reason = report.reason.clone();
            }
        }
        Ok(())
    }
}
