//! Plans patches against stock trees, such as wheels, with no thought of what is applied.

use std::path::Path;

use crate::error::Result;
use crate::lockfile::Lock;
use crate::patch::Patch;
use crate::plan::{Plan, in_order};
use crate::python_check;
use crate::report::{FileReport, PackageReport, Report};
use crate::target::{Tree, hash_of};
use crate::unified::{self, Change, Side};

/// The plans of some patches on any number of trees.
pub struct Preflight<'a> {
    patches: Vec<&'a Patch>,
    plans: Vec<(PackageReport, Plan)>,
    pub lock: Lock,
}

impl<'a> Preflight<'a> {
    pub fn new(patches: &'a [Patch]) -> Result<Self> {
        Ok(Self {
            patches: in_order(&Vec::from_iter(patches))?,
            plans: Vec::new(),
            lock: Lock::new(patches),
        })
    }

    pub fn add(&mut self, tree: &dyn Tree) -> Result<()> {
        let plan = Plan::new(tree, &self.patches)?;
        self.lock.add(tree, &plan);
        self.plans.push((PackageReport::new(tree), plan));
        Ok(())
    }

    /// Runs the Python check with `python`, unless that is `None`.
    pub fn check(&mut self, python: Option<&Path>) -> Result<Report> {
        if let Some(python) = python {
            let mut plans: Vec<_> = self.plans.iter_mut().map(|(_, plan)| plan).collect();
            python_check::run(python, &mut plans, |_, _, _| true)?;
        }
        let mut report = Report::default();
        for (package, plan) in &self.plans {
            let changed = plan.files.iter().filter(|(_, draft)| plan.fits() && draft.is_changed());
            let files = changed.map(|(path, draft)| FileReport {
                path: path.clone(),
                state: None,
                before: hash_of(&draft.original),
                after: draft.sha256(),
            });
            let package = PackageReport {
                patches: plan.patches.clone(),
                files: files.collect(),
                notes: plan.notes.clone(),
                ..package.clone()
            };
            report.changed |= !package.files.is_empty();
            report.packages.push(package);
        }
        Ok(report)
    }

    /// What the patches change, as a unified diff.
    pub fn diff(&self) -> Vec<u8> {
        let drafts = self
            .plans
            .iter()
            .flat_map(|(report, plan)| plan.files.iter().map(move |file| (&report.package, file)));
        let changed = drafts.filter(|(_, (_, draft))| draft.is_changed());
        let changed: Vec<_> = changed
            .map(|(package, (path, draft))| (format!("{package}/{path}"), draft, draft.bytes()))
            .collect();
        let changes = changed.iter().map(|(path, draft, bytes)| Change {
            path: path.clone(),
            before: draft.original.as_deref().map(Side::of),
            after: bytes.as_deref().map(|bytes| Side { bytes, executable: draft.is_executable() }),
        });
        unified::write(&changes.collect::<Vec<_>>())
    }
}
