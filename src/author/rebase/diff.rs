//! Carries a patch that is a plain diff.

use std::collections::BTreeSet;
use std::path::Path;

use super::carry::{Trees, fingerprint, is_same};
use super::workdir::Resolver;
use super::{Conflict, PatchOutcome, RebasedPatch};
use crate::author::editor::rediff;
use crate::base::{Result, limits, read_bytes};
use crate::diff::ChangeSet;
use crate::patch::{Patch, Unsaved};
use crate::plan::{EditReport, Outcome, Plan};
use crate::tree::Tree;

/// Rewrites the sections of the files that no longer fit exactly, and keeps the rest of the diff.
/// `in_old` is what the patch does to the old release.
pub fn carry(
    patch: &Patch,
    path: &Path,
    in_old: &ChangeSet,
    trees: &mut Trees,
    resolver: &mut Resolver,
    result: &mut RebasedPatch,
) -> Result<Unsaved> {
    let plan = Plan::of_edits(&trees.new, &patch.edits)?;
    let (in_new, failed) = (plan.change_set(), plan.failed_files());
    let mut carried = trees.carry(in_old)?;
    // The diff's own context may place a change that the merge cannot. The diff may also have a
    // change that the old release already had, which the merge never sees.
    for (path, draft) in plan.files.iter().filter(|(path, _)| !failed.contains(path)) {
        if carried.conflicts.remove(path).is_some() || !in_old.contains_key(path) {
            carried.files.insert(path.clone(), draft.content());
        }
    }
    for path in failed.into_iter().filter(|path| !in_old.contains_key(path)) {
        carried.files.insert(path.clone(), trees.new.read(path)?);
    }
    resolver.resolve("", &mut carried, &trees.new)?;
    let wanted = carried.change_set(&trees.new)?;

    let is_inexact = |edit: &&EditReport| edit.outcome != Outcome::Applied || edit.fuzz > 0;
    let inexact = plan.patches[0].edits.iter().filter(is_inexact).flat_map(|edit| &edit.file);
    let result_of = |changes: &ChangeSet, path| Some(fingerprint(&changes.get(path)?.after));
    let paths = wanted.keys().chain(in_new.keys());
    let wrong = paths.filter(|path| result_of(&wanted, *path) != result_of(&in_new, *path));
    let stale = BTreeSet::from_iter(inexact.chain(wrong).cloned());

    let mut unsaved = Unsaved::new();
    result.conflicts = carried.conflicts.into_values().collect();
    result.outcome = if !result.conflicts.is_empty() {
        PatchOutcome::InConflict
    } else if wanted.is_empty() {
        PatchOutcome::MergedUpstream
    } else if stale.is_empty() && plan.fits() {
        PatchOutcome::Fits
    } else {
        let old = read_bytes(path, limits::ALL_INPUT)?;
        unsaved.insert(path.to_owned(), rediff(&old, &patch.edits[0], &trees.old, stale, &wanted)?);
        let proof = Plan::of_edits(&trees.new, &patch.reread(&unsaved)?.edits)?;
        if proof.fits() && is_same(&proof.change_set(), &wanted) {
            PatchOutcome::Carried
        } else {
            let why = proof.patches[0].failures().join("; ");
            let reason = format!("the merged change cannot be written as this diff: {why}");
            result.conflicts.push(Conflict::because(reason));
            PatchOutcome::InConflict
        }
    };
    trees.old.apply(in_old);
    if result.outcome != PatchOutcome::InConflict {
        trees.new.apply(&wanted);
    }
    Ok(unsaved)
}
