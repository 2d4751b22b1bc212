//! The one pipeline: order the patches, plan them on each tree, check the plans, and report.

use std::collections::HashMap;

use itertools::izip;

use super::cache_key::{self, has_cache, is_needed_by, may_join};
use super::report::{FileReport, PackageReport, Report};
use crate::base::{Finding, Result, Version};
use crate::check::Checks;
use crate::diff::{self, ChangeSet, FileDiff};
use crate::patch::{Patch, Source};
use crate::plan::{Outcome, PatchReport, Plan, in_order};
use crate::tree::{LayeredTree, Tree, hash_of};

/// What some patches make of some trees. Nothing is written.
pub struct Run<'a> {
    /// In the order in which they were planned.
    pub patches: Vec<&'a Patch>,
    pub trees: Vec<&'a dyn Tree>,
    /// One for each tree.
    pub plans: Vec<Plan>,
    /// The notes that concern no particular tree.
    pub notes: Vec<Finding>,
    /// For each tree, the optional patches that were left out, and why.
    unfit: Vec<HashMap<&'a str, String>>,
}

impl<'a> Run<'a> {
    /// Plans exactly these patches.
    pub fn new(
        trees: impl IntoIterator<Item = &'a dyn Tree>,
        patches: impl IntoIterator<Item = &'a Patch>,
        checks: Option<&Checks>,
    ) -> Result<Self> {
        Self::with_key(trees, patches, None, checks)
    }

    /// Plans these patches, and after them the cache `key` on each tree that then needs it.
    pub fn with_key(
        trees: impl IntoIterator<Item = &'a dyn Tree>,
        patches: impl IntoIterator<Item = &'a Patch>,
        key: Option<&'a Patch>,
        checks: Option<&Checks>,
    ) -> Result<Self> {
        let (trees, mut patches) = (Vec::from_iter(trees), in_order(&Vec::from_iter(patches))?);
        let key = key.filter(|_| may_join(patches.iter().map(|one| (one.name(), one.source))));
        // The key is nearly always needed, so it is planned at once, and taken out if it is not.
        let has_cache = |tree: &&dyn Tree| key.map_or(Ok(false), |key| has_cache(*tree, key));
        let cached = trees.iter().map(has_cache).collect::<Result<Vec<_>>>()?;
        patches.extend(key);
        let unfit = vec![HashMap::new(); trees.len()];
        let mut run = Self { patches, trees, plans: Vec::new(), notes: Vec::new(), unfit };
        loop {
            let plans = cached.iter().enumerate().map(|(index, keyed)| run.plan(index, *keyed));
            run.plans = plans.collect::<Result<_>>()?;
            if run.leave_out_unfit() {
                continue;
            }
            for index in (0..cached.len()).filter(|&index| cached[index]) {
                if !run.needs_key(index) {
                    run.plans[index] = run.plan(index, false)?;
                }
            }
            checks
                .map(|checks| checks.run(&run.trees, &run.patches, &mut run.plans))
                .transpose()?;
            if !run.leave_out_unfit() {
                break;
            }
        }
        let is_keyed = run.plans.iter().flat_map(|plan| &plan.patches).any(|one| one.automatic);
        run.patches.retain(|patch| patch.source != Source::Automatic || is_keyed);
        for plan in &mut run.plans {
            // This comes last, so that `--strict` does not change which patches are taken.
            checks.into_iter().for_each(|checks| checks.enforce(plan));
            plan.findings.extend(cache_key::objection(&run.patches, plan));
        }
        Ok(run)
    }

    /// The same, with a note in place of each patch whose package is not among the trees.
    pub fn of_present(
        trees: Vec<&'a dyn Tree>,
        patches: &'a [Patch],
        key: Option<&'a Patch>,
        checks: &Checks,
    ) -> Result<Self> {
        let (patches, notes) = present(patches, &trees);
        Ok(Self { notes, ..Self::with_key(trees, patches, key, Some(checks))? })
    }

    /// Plans the patches on the tree at `index`, with or without a key that came by itself.
    pub(super) fn plan(&self, index: usize, with_key: bool) -> Result<Plan> {
        let (tree, all) = (self.trees[index], self.patches.iter().copied());
        let patches = all.filter(|patch| with_key || patch.source != Source::Automatic);
        let unfit = self.beside(index).flat_map(|other| self.unfit[other].clone());
        Plan::without(tree, &Vec::from_iter(patches), &unfit.collect())
    }

    /// The tree at `index`, and those of other packages. The rest are other releases of its own.
    fn beside(&self, index: usize) -> impl Iterator<Item = usize> {
        let package = self.trees[index].package();
        (0..self.trees.len()).filter(move |&n| n == index || self.trees[n].package() != package)
    }

    /// Each patch of the tree at `index`, with its report.
    pub(super) fn reports(&self, index: usize) -> impl Iterator<Item = (&'a Patch, &PatchReport)> {
        let package = self.trees[index].package();
        let own = self.patches.iter().copied().filter(move |patch| patch.package == package);
        own.zip(&self.plans[index].patches)
    }

    /// A patch that does not fit ends the run anyway, and may be why the key would not fit either.
    fn needs_key(&self, index: usize) -> bool {
        let all = || self.beside(index).flat_map(|other| self.reports(other));
        all().all(|(_, report)| report.automatic || !report.outcome.is_failure())
            && all().any(|(patch, report)| is_needed_by(patch.source, report))
    }

    /// Leaves out the first optional patch of each plan that fails, and tells whether there was one.
    /// Only the first, since what it half made may be what fails the next.
    fn leave_out_unfit(&mut self) -> bool {
        let mut found = false;
        for (index, tree) in self.trees.iter().enumerate() {
            let first = self.reports(index).filter(|(patch, _)| patch.optional).find_map(
                |(patch, report)| {
                    // Nothing is skipped on a guess at the version.
                    let is_a_guess = report.outcome == Outcome::WrongVersion
                        && tree.version().is_none_or(Version::is_placeholder);
                    Some((
                        patch.name(),
                        report.failures().into_iter().next().filter(|_| !is_a_guess)?,
                    ))
                },
            );
            found |= first.is_some();
            self.unfit[index].extend(first);
        }
        found
    }

    /// The outcomes, and the files that differ from the trees' own.
    pub fn report(&self) -> Report {
        let mut packages = Vec::new();
        for (tree, plan) in self.trees.iter().zip(&self.plans) {
            let files = plan.fits().then(|| plan.changed()).into_iter().flatten();
            let files = files
                .map(|(path, new)| FileReport::new(path, hash_of(&new.original), new.sha256()));
            let (patches, findings) = (plan.patches.clone(), plan.findings.clone());
            packages.push(PackageReport {
                patches,
                files: files.collect(),
                findings,
                ..PackageReport::new(*tree)
            });
        }
        let changed = packages.iter().any(|package| !package.files.is_empty());
        let mut report =
            Report { changed, packages, findings: self.notes.clone(), ..Report::default() };
        report.note("selection", Patch::folder_notes(self.patches.iter().copied()));
        report
    }

    /// Those differences, as a unified diff.
    pub fn diff(&self) -> Vec<u8> {
        self.write(&Vec::from_iter(self.plans.iter().map(Plan::change_set)))
    }

    /// Its report, with the files and the diff by which it differs from another run on the same trees.
    pub fn report_against(&self, other: &Self) -> Result<Report> {
        let mut report = self.report();
        if !report.is_ok() {
            return Ok(report);
        }
        let mut sets = Vec::new();
        for (&tree, old, new) in izip!(&self.trees, &other.plans, &self.plans) {
            let (mut before, changes) = (LayeredTree::new(tree), old.change_set());
            before.apply(&changes);
            let mut after = LayeredTree::new(&before);
            after.files.extend(changes.into_iter().map(|(path, change)| (path, change.before)));
            after.apply(&new.change_set());
            sets.push(after.change_set()?);
        }
        for (package, changes) in report.packages.iter_mut().zip(&sets) {
            let files = changes.iter().map(|(path, one)| {
                FileReport::new(path, hash_of(&one.before), hash_of(&one.after))
            });
            package.files = files.collect();
        }
        let diff = self.write(&sets);
        Ok(Report { changed: !diff.is_empty(), diff, ..report })
    }

    fn write(&self, sets: &[ChangeSet]) -> Vec<u8> {
        diff::write(self.trees.iter().zip(sets).flat_map(|(tree, changes)| {
            changes.iter().map(|(path, change)| FileDiff::of(tree.name_of(path), change))
        }))
    }
}

/// The patches whose packages are among `trees`, and a note for each of the others.
pub(super) fn present<'a>(
    patches: &'a [Patch],
    trees: &[&dyn Tree],
) -> (Vec<&'a Patch>, Vec<Finding>) {
    let (present, absent): (_, Vec<_>) =
        patches.iter().partition(|patch| trees.iter().any(|tree| tree.package() == patch.package));
    let note = |patch: &Patch| {
        let message = format!("skipped: there is no package `{}` here", patch.package);
        Finding { patch: Some(patch.name.clone()), ..Finding::note("skipped", message) }
    };
    (present, absent.into_iter().map(note).collect())
}
