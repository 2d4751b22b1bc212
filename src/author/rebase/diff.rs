//! Carries a patch that is a plain diff.

use std::path::Path;

use super::carry::{Trees, remarks};
use super::workdir::Resolver;
use super::{Conflict, PatchOutcome, RebasedPatch};
use crate::author::rediff::rediff;
use crate::author::restack::stale_files;
use crate::base::{Result, limits, read_bytes};
use crate::diff::{Hashes, is_same};
use crate::patch::{Patch, Unsaved, real_path};
use crate::plan::Plan;
use crate::tree::LayeredTree;

/// Rewrites the sections of the files that no longer fit exactly, and keeps the rest of the diff.
pub fn carry(
    patch: &Patch,
    path: &Path,
    trees: &mut Trees,
    resolver: &mut Resolver,
    result: &mut RebasedPatch,
) -> Result<Unsaved> {
    let edit = &patch.edits[0];
    let (in_old, plan) = (trees.change_in_old(edit)?, Plan::of_edits(&trees.new, &patch.edits)?);
    let mut carried = trees.carry(edit, &in_old, &plan)?;
    trees.look_for_removed(&in_old, &mut carried)?;
    let is_by_hand = resolver.resolve("", &mut carried, &trees.new)?;
    let wanted = carried.change_set(&trees.new)?;

    let stale = stale_files(&plan, &wanted);

    let mut unsaved = Unsaved::new();
    result.remarks = remarks(&carried.notes);
    result.conflicts = carried.conflicts.into_values().collect();
    result.outcome = if !result.conflicts.is_empty() {
        PatchOutcome::InConflict
    } else if wanted.is_empty() {
        if is_by_hand { PatchOutcome::GivenUp } else { PatchOutcome::MergedUpstream }
    } else if stale.is_empty() && plan.fits() {
        PatchOutcome::Fits
    } else {
        let mut below = LayeredTree::new(&trees.old);
        below
            .files
            .extend(in_old.iter().map(|(path, change)| (path.clone(), change.before.clone())));
        let (bytes, notes) = rediff(
            &read_bytes(path, limits::ALL_INPUT)?,
            edit,
            &below,
            (stale, Hashes::AsBefore),
            &wanted,
        )?;
        result.remarks.extend(notes);
        unsaved.insert(real_path(path), bytes);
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
    trees.old.apply(&in_old);
    if result.outcome != PatchOutcome::InConflict {
        trees.new.apply(&wanted);
    }
    Ok(unsaved)
}
