//! From patches and original files to the files that are wanted. It reads a tree and writes
//! nothing, so `diff`, `check` and `apply` cannot disagree.

mod action;
mod conflict;
mod culprit;
mod diff;
mod draft;
mod explain;
mod files;
mod history;
mod hunks;
mod moved;
mod order;
mod outcome;
mod planner;
mod series;
mod steps;
mod survey;

use std::collections::{BTreeMap, HashMap, HashSet};

pub use action::section_paths;
pub use culprit::Side;
pub use draft::Draft;
pub use order::in_order;
pub use outcome::{Closest, EditReport, Outcome, PatchReport};
pub use steps::{Sides, Step};

use crate::base::{Finding, RelPath, Result};
use crate::patch::Patch;
use crate::tree::Tree;

/// What some patches make of one package.
pub struct Plan {
    /// Every file that an edit looked at, changed or not.
    pub files: BTreeMap<RelPath, Draft>,
    /// One for each of the package's patches, in order.
    pub patches: Vec<PatchReport>,
    /// Those that blame no patch.
    pub findings: Vec<Finding>,
}

impl Plan {
    /// Plans those of `patches` that are for this tree. They must be [`in_order`], and be all that
    /// the environment is to have, since `requires` and `conflicts` reach across packages.
    pub fn new(tree: &dyn Tree, patches: &[&Patch]) -> Result<Self> {
        Self::without(tree, patches, &HashMap::new())
    }

    /// The same, less the optional patches that are `unfit` for the reasons given.
    pub fn without(
        tree: &dyn Tree,
        patches: &[&Patch],
        unfit: &HashMap<&str, String>,
    ) -> Result<Self> {
        planner::Planner::new(tree, patches, unfit)?.run(|_, _| {})
    }

    /// The edit of the patch at this place that wrote the line at this index of a file.
    pub fn edit_of_line(&self, path: &RelPath, line: usize, patch: usize) -> Option<&EditReport> {
        let draft = self.files.get(path)?;
        let mut authors = draft.history.authors_of(draft.document()?.span(&(line..line + 1)));
        Some(&self.patches[patch].edits[authors.find(|author| author.patch == patch)?.edit])
    }

    pub fn fits(&self) -> bool {
        !self.patches.iter().any(|patch| patch.outcome.is_failure())
            && !self.findings.iter().any(Finding::is_error)
    }

    pub fn changed(&self) -> impl Iterator<Item = (&RelPath, &Draft)> {
        self.files.iter().filter(|(_, draft)| draft.is_changed())
    }

    /// The files with an edit that failed. That may be the one that defines a name, so they are not
    /// checked.
    pub fn failed_files(&self) -> HashSet<&RelPath> {
        let edits = self.patches.iter().flat_map(|patch| &patch.edits);
        edits
            .filter(|edit| edit.outcome.is_failure())
            .filter_map(|edit| edit.file.as_ref())
            .collect()
    }
}
