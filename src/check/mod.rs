//! Would it run: judges the files that a plan changes, and runs none of them.

mod homes;
mod imports;
mod modules;
mod python;
mod source;
mod types;

use std::collections::HashSet;
use std::path::Path;

use crate::base::{RelPath, Result, Sha256, parallel};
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
        let warnings = |plans: &[Plan]| -> Result<Vec<_>> {
            let patched = (0..trees.len()).filter(|&one| self.imports && !patches[one].is_empty());
            patched.map(|index| Ok((index, self.warnings(index, trees, plans)?))).collect()
        };
        let (places, files) = self.to_compile(plans);
        let python = self.python;
        let compile = || python.map(|python| python::findings(python, &files)).transpose();
        let (found, findings) = parallel::join(|| warnings(plans), compile);
        let (findings, mut found) = (findings?.unwrap_or_default(), found?);

        let mut faults = vec![Vec::new(); plans.len()];
        for python::Finding { file, is_in_original, line, name, message } in findings {
            let (index, path) = &places[file];
            match self.python.filter(|_| is_in_original).map(Path::display) {
                Some(python) => plans[*index].notes.push(format!(
                    "{path} was not checked: {python} cannot compile its original either"
                )),
                None => faults[*index]
                    .push(Fault { sought: name, ..Fault::new(None, path, line, message) }),
            }
        }
        if faults.iter().any(|faults| !faults.is_empty()) {
            for (index, mut faults) in faults.into_iter().enumerate() {
                let [_, after] = Modules::before_and_after(trees[index], &plans[index]);
                homes::find(&mut faults, &after)?;
                faults.iter().for_each(|fault| plans[index].fail(fault, &patches[index]));
            }
            // A file that has failed is no fair test of those that import it.
            found = warnings(plans)?;
        }
        for (index, faults) in found {
            for fault in faults {
                let least = if fault.breaks_at_load { Fatal::AtLoad } else { Fatal::All };
                plans[index].warn(fault, &patches[index], self.fatal >= least);
            }
        }
        Ok(())
    }

    /// The files for one run of Python, and the plan and path of each.
    fn to_compile<'p>(
        &self,
        plans: &'p [Plan],
    ) -> (Vec<(usize, RelPath)>, Vec<python::Revised<'p>>) {
        let (mut places, mut files) = (Vec::new(), Vec::new());
        for (index, plan) in plans.iter().enumerate().filter(|_| self.python.is_some()) {
            let failed = plan.failed_files();
            for (path, draft) in
                plan.changed().filter(|(path, _)| path.is_python() && !failed.contains(path))
            {
                if draft.sha256().is_some_and(|sha256| !self.passed.contains(&(path, sha256))) {
                    let original = draft.original.as_ref().map(|file| &file.bytes[..]);
                    places.push((index, path.clone()));
                    files.push((draft.bytes().unwrap_or_default(), original));
                }
            }
        }
        (places, files)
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
