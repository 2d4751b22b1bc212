//! Would it run: judges the files that a plan changes, and runs none of them.

mod homes;
mod imports;
mod modules;
mod python;
mod source;
mod types;

use std::collections::HashSet;
use std::path::Path;

use crate::base::{RelPath, Result, Sha256};
use crate::patch::Patch;
use crate::plan::{Fault, Plan};
use crate::tree::Tree;
use imports::Packages;
use modules::Modules;

/// Which warnings are failures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fatal {
    #[default]
    None,
    /// An import that is sure to fail when its module loads.
    AtLoad,
    All,
}

/// How hard to look, as the user asks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rigour {
    pub skip_python_check: bool,
    pub types: bool,
    pub fatal: Fatal,
}

/// What to check. The default is nothing.
#[derive(Default)]
pub struct Checks<'a> {
    /// The interpreter that compiles changed files and looks for undefined names, if one is to.
    pub python: Option<&'a Path>,
    /// Files that an earlier run put in place, which that needs no second look at.
    pub passed: HashSet<(&'a RelPath, Sha256)>,
    pub imports: bool,
    pub types: bool,
    pub fatal: Fatal,
}

impl<'a> Checks<'a> {
    pub fn new(python: &'a Path, Rigour { skip_python_check, types, fatal }: Rigour) -> Self {
        let python = Some(python).filter(|_| !skip_python_check);
        Self { python, passed: HashSet::new(), imports: true, types, fatal }
    }

    /// Checks what `patches` make of each tree, and tells each fault in the report of its cause.
    pub fn run(&self, trees: &[&dyn Tree], patches: &[&Patch], plans: &mut [Plan]) -> Result<()> {
        if self.types {
            types::require_ty()?;
        }
        let own = |tree: &&dyn Tree| {
            Vec::from_iter(patches.iter().copied().filter(|patch| patch.package == tree.package()))
        };
        let patches = Vec::from_iter(trees.iter().map(own));
        for (index, mut faults) in self.python_faults(plans)?.into_iter().enumerate() {
            homes::find(&mut faults, &Modules::before_and_after(trees[index], &plans[index])[1])?;
            faults.iter().for_each(|fault| plans[index].fail(fault, &patches[index]));
        }
        for index in (0..trees.len()).filter(|&index| self.imports && !patches[index].is_empty()) {
            for fault in self.warnings(index, trees, plans)? {
                let least = if fault.breaks_at_load { Fatal::AtLoad } else { Fatal::All };
                plans[index].warn(fault, &patches[index], self.fatal >= least);
            }
        }
        Ok(())
    }

    /// The faults of each plan, from one run of Python.
    fn python_faults(&self, plans: &mut [Plan]) -> Result<Vec<Vec<Fault>>> {
        let Some(python) = self.python else { return Ok(Vec::new()) };
        let (mut places, mut drafts) = (Vec::new(), Vec::new());
        for (index, plan) in plans.iter().enumerate() {
            let failed = plan.failed_files();
            for (path, draft) in
                plan.changed().filter(|(path, _)| path.is_python() && !failed.contains(path))
            {
                if draft.sha256().is_some_and(|sha256| !self.passed.contains(&(path, sha256))) {
                    places.push((index, path.clone()));
                    drafts.push(draft);
                }
            }
        }
        let mut faults = vec![Vec::new(); plans.len()];
        for python::Finding { file, is_in_original, line, name, message } in
            python::findings(python, &drafts)?
        {
            let (index, path) = &places[file];
            if is_in_original {
                let python = python.display();
                plans[*index].notes.push(format!(
                    "{path} was not checked: {python} cannot compile its original either"
                ));
            } else {
                faults[*index]
                    .push(Fault { sought: name, ..Fault::new(None, path, line, message) });
            }
        }
        Ok(faults)
    }

    /// The faults of one plan that only other modules show.
    fn warnings(&self, index: usize, trees: &[&dyn Tree], plans: &[Plan]) -> Result<Vec<Fault>> {
        // Another package counts if it is patched, and it is clear which copy of it is meant.
        let copies = |package| trees.iter().filter(|tree| tree.package() == package).count();
        let is_beside = |&other: &usize| {
            other != index
                && copies(trees[other].package()) == 1
                && !plans[other].patches.is_empty()
        };
        let all = std::iter::once(index).chain((0..trees.len()).filter(is_beside));
        let all = Vec::from_iter(all.map(|one| Modules::before_and_after(trees[one], &plans[one])));
        let [before, after] =
            [0, 1].map(|side| Packages(all.iter().map(|both| &both[side]).collect()));
        let mut faults = imports::faults(&plans[index], &before, &after)?;
        if self.types {
            faults.extend(types::faults(&plans[index], &all[0])?);
        }
        homes::find(&mut faults, after.0[0])?;
        Ok(faults)
    }
}
