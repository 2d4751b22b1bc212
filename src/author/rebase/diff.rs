//! Carries a patch that is a plain diff.

use std::collections::BTreeSet;
use std::path::Path;

use super::carry::{Trees, is_same, summary};
use super::workdir::Resolver;
use super::{Conflict, PatchOutcome, RebasedPatch};
use crate::author::editor::rediff;
use crate::base::{Result, limits, read_bytes};
use crate::patch::{Patch, Unsaved};
use crate::plan::{EditReport, Outcome, Plan, Step};
use crate::tree::Tree;

/// A diff stays a diff, in which only the files that no longer fit exactly are written anew.
pub fn carry(
    patch: &Patch,
    path: &Path,
    before: &Plan,
    trees: &mut Trees,
    resolver: &mut Resolver,
    result: &mut RebasedPatch,
) -> Result<Unsaved> {
    let after = Plan::of_edits(&trees.new, &patch.edits)?;
    let (step, as_it_is) = (before.step(), after.step());
    let mut carried = trees.carry(&step)?;
    // The diff's own context may place what the merge cannot, and it may hold what the old
    // release had already.
    for (path, draft) in after.files.iter().filter(|(path, _)| !after.failed_files().contains(path))
    {
        if carried.conflicts.remove(path).is_some() || !step.contains_key(path) {
            carried.files.insert(path.clone(), draft.content());
        }
    }
    for path in after.failed_files().into_iter().filter(|path| !step.contains_key(path)) {
        carried.files.insert(path.clone(), trees.new.read(path)?);
    }
    resolver.resolve("", &mut carried, &trees.new)?;
    let wanted = carried.step(&trees.new)?;
    let is_exact = |edit: &&EditReport| edit.outcome == Outcome::Applied && edit.fuzz == 0;
    let mut stale = BTreeSet::from_iter(
        after.patches[0]
            .edits
            .iter()
            .filter(|edit| !is_exact(edit))
            .filter_map(|edit| edit.file.clone()),
    );
    let result_of = |step: &Step, path| step.get(path).map(|[_, after]| summary(after));
    stale.extend(
        wanted
            .keys()
            .chain(as_it_is.keys())
            .filter(|path| result_of(&wanted, *path) != result_of(&as_it_is, *path))
            .cloned(),
    );

    let mut unsaved = Unsaved::new();
    result.conflicts = carried.conflicts.into_values().collect();
    result.outcome = match () {
        _ if !result.conflicts.is_empty() => PatchOutcome::InConflict,
        _ if wanted.is_empty() => PatchOutcome::MergedUpstream,
        _ if stale.is_empty() && after.fits() => PatchOutcome::Fits,
        _ => {
            let bytes = read_bytes(path, limits::ALL_INPUT)?;
            unsaved.insert(
                path.to_owned(),
                rediff(&bytes, &patch.edits[0], &trees.old, stale, &wanted)?,
            );
            let proof = Plan::of_edits(&trees.new, &patch.reread(&unsaved)?.edits)?;
            if proof.fits() && is_same(&proof.step(), &wanted) {
                PatchOutcome::Carried
            } else {
                let why = proof.patches[0].failures().join("; ");
                result.conflicts.push(Conflict::because(format!(
                    "the merged change cannot be written as this diff: {why}"
                )));
                PatchOutcome::InConflict
            }
        }
    };
    trees.old.take(&step);
    if result.outcome != PatchOutcome::InConflict {
        trees.new.take(&wanted);
    }
    Ok(unsaved)
}
