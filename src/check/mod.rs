//! Would it run: judges the files that a plan changes, and runs none of them.

mod python;

use std::collections::HashSet;
use std::path::Path;

use crate::base::{RelPath, Result, Sha256};
use crate::plan::Plan;

/// What to check.
#[derive(Default)]
pub struct Checks<'a> {
    /// The interpreter that compiles changed files and looks for undefined names, if one is to.
    pub python: Option<&'a Path>,
    /// Files that an earlier run put in place, which need no second look.
    pub passed: HashSet<(&'a RelPath, Sha256)>,
}

impl<'a> Checks<'a> {
    pub fn new(python: &'a Path, skip_python_check: bool) -> Self {
        Self { python: Some(python).filter(|_| !skip_python_check), ..Self::default() }
    }

    /// Checks all the plans in one run of Python, and fails the edits that are at fault.
    pub fn run(&self, plans: &mut [Plan]) -> Result<()> {
        let Some(python) = self.python else { return Ok(()) };
        let (mut places, mut drafts) = (Vec::new(), Vec::new());
        for (index, plan) in plans.iter().enumerate() {
            // An edit that missed may be the one that defines a name, and its file is no fair test.
            let edits = plan.patches.iter().flat_map(|patch| &patch.edits);
            let failed: HashSet<_> =
                edits.filter(|e| e.outcome.is_failure()).filter_map(|e| e.file.as_ref()).collect();
            for (path, draft) in
                plan.changed().filter(|(path, _)| path.is_python() && !failed.contains(path))
            {
                if draft.sha256().is_some_and(|sha256| !self.passed.contains(&(path, sha256))) {
                    places.push((index, path.clone()));
                    drafts.push(draft);
                }
            }
        }
        for fault in python::faults(python, &drafts)? {
            let (index, path) = &places[fault.file];
            if fault.is_in_original {
                plans[*index].notes.push(format!(
                    "{path} was not checked: {} cannot compile its original either",
                    python.display()
                ));
            } else {
                plans[*index].blame(path, fault.line, &fault.message);
            }
        }
        Ok(())
    }
}
