//! The one pipeline: order the patches, plan them on each tree, check the plans, and report.

use super::report::{FileReport, PackageReport, Report};
use crate::base::Result;
use crate::check::Checks;
use crate::diff::{self, FileDiff, FileSide};
use crate::patch::Patch;
use crate::plan::{Plan, in_order};
use crate::tree::{Tree, hash_of};

/// What some patches make of some trees. Nothing is written.
pub struct Run<'a> {
    /// In the order in which they were planned.
    pub patches: Vec<&'a Patch>,
    pub trees: Vec<&'a dyn Tree>,
    /// One for each tree.
    pub plans: Vec<Plan>,
}

impl<'a> Run<'a> {
    pub fn new(
        trees: impl IntoIterator<Item = &'a dyn Tree>,
        patches: impl IntoIterator<Item = &'a Patch>,
        checks: &Checks,
    ) -> Result<Self> {
        let (trees, patches) = (Vec::from_iter(trees), in_order(&Vec::from_iter(patches))?);
        let mut plans =
            trees.iter().map(|tree| Plan::new(*tree, &patches)).collect::<Result<Vec<_>>>()?;
        checks.run(&trees, &patches, &mut plans)?;
        Ok(Self { patches, trees, plans })
    }

    /// The outcomes, and the files that differ from the trees' own.
    pub fn report(&self) -> Report {
        let packages = self.trees.iter().zip(&self.plans).map(|(tree, plan)| PackageReport {
            patches: plan.patches.clone(),
            files: (plan.fits().then(|| plan.changed()).into_iter().flatten())
                .map(|(path, draft)| {
                    FileReport::new(path, hash_of(&draft.original), draft.sha256())
                })
                .collect(),
            notes: plan.notes.clone(),
            ..PackageReport::new(*tree)
        });
        let packages: Vec<_> = packages.collect();
        let changed = packages.iter().any(|package| !package.files.is_empty());
        let notes = Patch::folder_notes(self.patches.iter().copied());
        Report { changed, packages, notes, ..Report::default() }
    }

    /// Those differences, as a unified diff.
    pub fn diff(&self) -> Vec<u8> {
        diff::write(self.trees.iter().zip(&self.plans).flat_map(|(tree, plan)| {
            plan.changed().map(|(path, draft)| FileDiff {
                path: tree.name_of(path),
                before: draft.original.as_deref().map(FileSide::of),
                after: draft
                    .bytes()
                    .map(|bytes| FileSide { bytes, executable: draft.is_executable() }),
            })
        }))
    }
}
