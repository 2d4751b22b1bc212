//! Plans as [`ChangeSet`]s: each file before and after a patch.

use std::collections::HashMap;

use super::Plan;
use super::planner::Planner;
use crate::base::{RelPath, Result};
use crate::diff::{ChangeSet, FileChange};
use crate::patch::{Edit, Patch};
use crate::tree::{LayeredTree, Tree};

impl LayeredTree<'_> {
    pub fn apply(&mut self, changes: &ChangeSet) {
        self.files
            .extend(changes.iter().map(|(path, change)| (path.clone(), change.after.clone())));
    }

    /// How its files differ from those below.
    pub fn change_set(&self) -> Result<ChangeSet> {
        let mut changes = ChangeSet::new();
        for (path, file) in &self.files {
            changes.insert(
                path.clone(),
                FileChange { before: self.below.read(path)?, after: file.clone() },
            );
        }
        changes.retain(|_, change| change.changes_anything());
        Ok(changes)
    }
}

impl Plan {
    /// Plans these edits as a patch with no conditions.
    pub fn of_edits(tree: &dyn Tree, edits: &[Edit]) -> Result<Self> {
        Self::new(tree, &[&Patch::new("edits", tree.package(), edits.to_vec())])
    }

    pub fn change_set(&self) -> ChangeSet {
        let changes = self.changed().map(|(path, draft)| {
            (path.clone(), FileChange { before: draft.original.clone(), after: draft.content() })
        });
        changes.collect()
    }

    /// The plan, and what each of its patches does to the files that are `wanted`.
    pub fn with_change_sets(
        tree: &dyn Tree,
        patches: &[&Patch],
        wanted: impl Fn(&RelPath) -> bool,
    ) -> Result<(Self, Vec<ChangeSet>)> {
        let (mut sets, mut latest) = (Vec::new(), HashMap::new());
        let plan = Planner::new(tree, patches, &HashMap::new())?.run(|report, files| {
            let mut changes = ChangeSet::new();
            let paths = report.edits.iter().filter_map(|edit| edit.file.as_ref());
            for path in paths.filter(|path| wanted(path)) {
                let draft = &files[path];
                let file = latest.entry(path.clone()).or_insert_with(|| draft.original.clone());
                let was = file.as_ref().map(|file| (file.sha256, file.is_executable()));
                if was != draft.sha256().map(|sha256| (sha256, draft.is_executable())) {
                    let before = std::mem::replace(file, draft.content());
                    changes.insert(path.clone(), FileChange { before, after: file.clone() });
                }
            }
            sets.push(changes);
        })?;
        Ok((plan, sets))
    }
}
