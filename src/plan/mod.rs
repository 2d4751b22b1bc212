//! From patches and original files to the files that are wanted. It reads a tree and writes
//! nothing, so `diff`, `check` and `apply` cannot disagree.

mod action;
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
mod series;
mod survey;

use std::collections::BTreeMap;

pub use draft::Draft;
pub use order::in_order;
pub use outcome::{Closest, EditReport, Outcome, PatchReport};

use crate::base::{RelPath, Result};
use crate::patch::Patch;
use crate::tree::Tree;

/// What some patches make of one package.
pub struct Plan {
    /// Every file that an edit looked at, changed or not.
    pub files: BTreeMap<RelPath, Draft>,
    /// One for each of the package's patches, in order.
    pub patches: Vec<PatchReport>,
    pub notes: Vec<String>,
}

impl Plan {
    /// Plans those of `patches` that are for this tree. They must be [`in_order`], and be all that
    /// the environment is to have, since `requires` and `conflicts` reach across packages.
    pub fn new(tree: &dyn Tree, patches: &[&Patch]) -> Result<Self> {
        planner::Planner::new(tree, patches).run()
    }

    pub fn fits(&self) -> bool {
        !self.patches.iter().any(|patch| patch.outcome.is_failure())
    }

    pub fn changed(&self) -> impl Iterator<Item = (&RelPath, &Draft)> {
        self.files.iter().filter(|(_, draft)| draft.is_changed())
    }

    /// Fails the edit that wrote `line` of a file, or else the file's last edit.
    pub fn blame(&mut self, path: &RelPath, line: usize, fault: &str) {
        let Some(author) = self.files.get(path).and_then(|draft| draft.author_of_line(line)) else {
            return;
        };
        let patch = &mut self.patches[author.patch];
        let edit = &mut patch.edits[author.edit];
        let fault = format!("{path}:{line}: {fault}");
        edit.reason = Some(match edit.reason.take().filter(|_| edit.outcome.is_failure()) {
            Some(earlier) => format!("{earlier}; {fault}"),
            None => fault,
        });
        (patch.outcome, edit.outcome) = (Outcome::WouldNotCompile, Outcome::WouldNotCompile);
    }
}
