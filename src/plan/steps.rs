//! A plan, one patch at a time: what each found in a file, and what it left there.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::Plan;
use super::planner::Planner;
use crate::base::{RelPath, Result};
use crate::patch::{Edit, Patch};
use crate::tree::{Content, Tree};

/// A file before a change, and after. `None` where there is no file.
pub type Sides = [Option<Rc<Content>>; 2];

/// The files that one patch changes.
pub type Step = BTreeMap<RelPath, Sides>;

impl Plan {
    /// What these edits make of a tree, as a patch with no conditions.
    pub fn of_edits(tree: &dyn Tree, edits: &[Edit]) -> Result<Self> {
        Self::new(tree, &[&Patch::new("edits", tree.package(), edits.to_vec())])
    }

    /// All that it changes, as one step.
    pub fn step(&self) -> Step {
        self.changed()
            .map(|(path, draft)| (path.clone(), [draft.original.clone(), draft.content()]))
            .collect()
    }

    /// Also gives a step for each of the plan's patches, with those files that are `wanted`.
    pub fn stepwise(
        tree: &dyn Tree,
        patches: &[&Patch],
        wanted: impl Fn(&RelPath) -> bool,
    ) -> Result<(Self, Vec<Step>)> {
        let (mut steps, mut latest) = (Vec::new(), HashMap::new());
        let plan = Planner::new(tree, patches, &HashMap::new())?.run(|report, files| {
            let mut step = Step::new();
            for path in report
                .edits
                .iter()
                .filter_map(|edit| edit.file.as_ref())
                .filter(|path| wanted(path))
            {
                let draft = &files[path];
                let before: &mut Option<Rc<Content>> =
                    latest.entry(path.clone()).or_insert_with(|| draft.original.clone());
                let was = before.as_ref().map(|file| (file.sha256, file.is_executable()));
                if was != draft.sha256().map(|sha256| (sha256, draft.is_executable())) {
                    let after = draft.content();
                    step.insert(path.clone(), [std::mem::replace(before, after.clone()), after]);
                }
            }
            steps.push(step);
        })?;
        Ok((plan, steps))
    }
}
