//! The one pipeline: order the patches, plan them on each tree, check the plans, and report.

use std::collections::HashMap;

use super::report::{FileReport, PackageReport, Report};
use crate::base::{Finding, Result, Version};
use crate::check::Checks;
use crate::diff::{self, FileDiff};
use crate::patch::Patch;
use crate::plan::{Outcome, Plan, in_order};
use crate::tree::{Tree, hash_of};

/// What some patches make of some trees. Nothing is written.
pub struct Run<'a> {
    /// In the order in which they were planned.
    pub patches: Vec<&'a Patch>,
    pub trees: Vec<&'a dyn Tree>,
    /// One for each tree.
    pub plans: Vec<Plan>,
    /// The notes that concern no particular tree.
    pub notes: Vec<Finding>,
}

impl<'a> Run<'a> {
    pub fn new(
        trees: impl IntoIterator<Item = &'a dyn Tree>,
        patches: impl IntoIterator<Item = &'a Patch>,
        checks: Option<&Checks>,
    ) -> Result<Self> {
        let (trees, patches) = (Vec::from_iter(trees), in_order(&Vec::from_iter(patches))?);
        let mut unfit = vec![HashMap::new(); trees.len()];
        loop {
            // A patch may require one of another package.
            let plan = |(index, tree): (usize, &&dyn Tree)| {
                let others = (0..trees.len())
                    .filter(|&n| n == index || trees[n].package() != tree.package());
                Plan::without(*tree, &patches, &others.flat_map(|n| unfit[n].clone()).collect())
            };
            let mut plans = trees.iter().enumerate().map(plan).collect::<Result<Vec<_>>>()?;
            if leave_out(&trees, &patches, &plans, &mut unfit) {
                continue;
            }
            checks.map(|checks| checks.run(&trees, &patches, &mut plans)).transpose()?;
            if !leave_out(&trees, &patches, &plans, &mut unfit) {
                // This comes last, so that `--strict` does not change which patches are taken.
                if let Some(checks) = checks {
                    plans.iter_mut().for_each(|plan| checks.enforce(plan));
                }
                return Ok(Self { patches, trees, plans, notes: Vec::new() });
            }
        }
    }

    /// The same, with a note in place of each patch whose package is not among the trees.
    pub fn of_present(
        trees: Vec<&'a dyn Tree>,
        patches: &'a [Patch],
        checks: &Checks,
    ) -> Result<Self> {
        let (patches, notes) = present(patches, &trees);
        Ok(Self { notes, ..Self::new(trees, patches, Some(checks))? })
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
        let sets = Vec::from_iter(self.plans.iter().map(Plan::change_set));
        diff::write(self.trees.iter().zip(&sets).flat_map(|(tree, changes)| {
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

/// Adds to `unfit` the first optional patch of each plan that fails, and tells
/// whether there was one. Only the first, since what it half made may be what fails the next.
fn leave_out<'a>(
    trees: &[&dyn Tree],
    patches: &[&'a Patch],
    plans: &[Plan],
    unfit: &mut [HashMap<&'a str, String>],
) -> bool {
    let mut found = false;
    for ((tree, plan), unfit) in trees.iter().zip(plans).zip(unfit) {
        let own = patches.iter().filter(|patch| patch.package == tree.package()).zip(&plan.patches);
        let first = own.filter(|(patch, _)| patch.optional).find_map(|(patch, report)| {
            // Nothing is skipped on a guess at the version.
            let is_a_guess = report.outcome == Outcome::WrongVersion
                && tree.version().is_none_or(Version::is_placeholder);
            Some((patch.name(), report.failures().into_iter().next().filter(|_| !is_a_guess)?))
        });
        found |= first.is_some();
        unfit.extend(first);
    }
    found
}
