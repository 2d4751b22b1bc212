//! Would it run: judges the files that a plan changes, and runs none of them.
//!
//! There is one rule. What is sure to raise when it is reached is an error, and what may raise is a
//! warning. Each check counts only what the original files lack.

mod cycles;
mod data;
mod duplicates;
mod imports;
mod modules;
mod names;
mod packages;
mod prebuilt;
mod source;
mod types;
mod verdict;

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::{Check, Finding, RelPath, Result, Severity};
use crate::patch::Patch;
use crate::plan::Plan;

use crate::tree::{Tree, python_version};
use modules::Modules;
use packages::Packages;
pub use prebuilt::stale_builds;

/// Saved with patches that passed. Raise it when the checks learn to find more, so that those
/// patches are checked again.
pub const CHECKS_VERSION: u32 = 3;

/// Which checks to run, and what fails them. A rebase's workdir saves this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CheckOptions {
    pub strict: bool,
    pub types: bool,
    pub no_python_check: bool,
    #[serde(default)]
    pub allow: BTreeSet<Check>,
}

impl CheckOptions {
    /// With the options of both.
    pub fn merged(self, other: Self) -> Self {
        Self {
            strict: self.strict || other.strict,
            types: self.types || other.types,
            no_python_check: self.no_python_check || other.no_python_check,
            allow: &self.allow | &other.allow,
        }
    }
}

/// The checks of one run.
#[derive(Clone, Copy)]
pub struct Checks<'a> {
    pub options: &'a CheckOptions,
    /// The interpreter to ask for its version, where a package's path does not tell.
    pub python: &'a Path,
    /// Tells a finding that was there before this command, and must not stop it.
    pub is_old: &'a dyn Fn(&Finding) -> bool,
}

impl<'a> Checks<'a> {
    pub fn new(python: &'a Path, options: &'a CheckOptions) -> Self {
        Self { options, python, is_old: &|_| false }
    }

    /// Checks what `patches` make of each tree, and records each finding in that tree's plan.
    pub fn run(&self, trees: &[&dyn Tree], patches: &[&Patch], plans: &mut [Plan]) -> Result<()> {
        if self.options.types {
            types::require_ty()?;
        }
        let patched = (0..trees.len()).filter(|&index| !plans[index].patches.is_empty());
        let found = patched.map(|index| Ok((index, self.findings(index, trees, patches, plans)?)));
        for (index, findings) in found.collect::<Result<Vec<_>>>()? {
            findings.into_iter().for_each(|finding| plans[index].record(finding));
        }
        Ok(())
    }

    /// Under `--strict`, makes an error of each warning that is not allowed.
    pub fn enforce(&self, plan: &mut Plan) {
        let of_patches = plan.patches.iter_mut().map(|patch| &mut patch.checks);
        let all = Vec::from_iter(of_patches.chain([&mut plan.findings]).flat_map(std::mem::take));
        for mut finding in all {
            if self.options.strict && finding.severity == Severity::Warning && !finding.allowed {
                finding.severity = Severity::Error;
            }
            plan.record(finding);
        }
    }

    fn findings(
        &self,
        index: usize,
        trees: &[&dyn Tree],
        patches: &[&Patch],
        plans: &[Plan],
    ) -> Result<Vec<Finding>> {
        let (tree, plan) = (trees[index], &plans[index]);
        let checks_python =
            !self.options.no_python_check && plan.changed().any(|(path, _)| path.is_python());
        let version = checks_python.then(|| python_version(tree, self.python)).transpose()?;
        // Another package counts if it is patched, and it is clear which copy of it is meant.
        let copies = |package| trees.iter().filter(|tree| tree.package() == package).count();
        let is_beside = |&other: &usize| {
            other != index
                && copies(trees[other].package()) == 1
                && !plans[other].patches.is_empty()
        };
        let all = std::iter::once(index).chain((0..trees.len()).filter(is_beside));
        let all = Vec::from_iter(
            all.map(|one| Modules::before_and_after(trees[one], &plans[one], version)),
        );
        let [before, after] =
            [0, 1].map(|side| Packages(all.iter().map(|both| &both[side]).collect()));
        let changed = plan.changed().map(|(path, _)| path).filter(|path| path.is_python());
        Modules::read_ahead(
            changed.flat_map(|path| all[0].each_ref().map(|side| (side, path.clone()))).collect(),
        )?;

        let mut added = if checks_python { source::findings(plan, &all[0])? } else { Vec::new() };
        added.extend(imports::hidden(plan, after.0[0])?);
        added.extend(imports::added(plan, &before, &after)?);
        added.extend(cycles::findings(plan, &before, &after)?);
        added.extend(duplicates::findings(plan, &all[0])?);
        added.extend(data::findings(plan));
        added.extend(prebuilt::findings(tree, plan)?);
        if self.options.types {
            added.extend(types::findings(plan, &all[0])?);
        }
        let own =
            Vec::from_iter(patches.iter().copied().filter(|patch| patch.package == tree.package()));
        self.judge([added, imports::lost(plan, &before, &after)?], &own, before.0[0], &after)
    }
}

/// A finding at a line of a planned file. It is an error if the line is sure to raise.
fn finding(
    check: Check,
    is_certain: bool,
    path: &RelPath,
    line: usize,
    message: String,
) -> Finding {
    let severity = if is_certain { Severity::Error } else { Severity::Warning };
    let (file, line) = (Some(path.to_string()), Some(line));
    Finding { file, line, breaks_at_load: Some(false), ..Finding::new(severity, check, message) }
}
