//! Works out the files that some patches should produce from the original ones. It reads a tree and
//! writes nothing, so `diff`, `check` and `apply` cannot disagree.

mod action;
mod blame;
mod changes;
mod conflict;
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
mod prescan;
mod series;

use std::collections::{BTreeMap, HashMap, HashSet};

pub use action::section_paths;
pub use blame::Side;
pub use draft::Draft;
pub use order::in_order;
pub use outcome::{Closest, EditReport, Outcome, PatchReport};

use crate::base::{Finding, RelPath, Result};
use crate::patch::Patch;
use crate::tree::Tree;

/// The result of applying some patches to one package, in memory.
pub struct Plan {
    /// Every file that an edit looked at, changed or not.
    pub files: BTreeMap<RelPath, Draft>,
    /// One for each of the package's patches, in order.
    pub patches: Vec<PatchReport>,
    /// The findings that blame no patch.
    pub findings: Vec<Finding>,
}

impl Plan {
    /// Plans those of `patches` that are for this tree. They must be [`in_order`], and include the
    /// patches of every other package, since `requires` and `conflicts` reach across packages.
    pub fn new(tree: &dyn Tree, patches: &[&Patch]) -> Result<Self> {
        Self::without(tree, patches, &HashMap::new())
    }

    /// Like [`new`](Self::new), but skips the optional patches in `unfit`, for the reasons given.
    pub fn without(
        tree: &dyn Tree,
        patches: &[&Patch],
        unfit: &HashMap<&str, String>,
    ) -> Result<Self> {
        planner::Planner::new(tree, patches, unfit)?.run(|_, _| {})
    }

    /// The edit of one patch that wrote a line of a file. `line` and `patch` are indices.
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

    /// The files in which an edit failed. They are not checked, since that edit may be the one that
    /// defines a name.
    pub fn failed_files(&self) -> HashSet<&RelPath> {
        let edits = self.patches.iter().flat_map(|patch| &patch.edits);
        let failed = edits.filter(|edit| edit.outcome.is_failure());
        failed.filter_map(|edit| edit.file.as_ref()).collect()
    }
}
