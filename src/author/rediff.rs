//! Revises a saved diff to make other changes. Its renames stay renames, and each of its mails keeps
//! its own part of a file's change.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::{Error, Finding, RelPath, Result};
use crate::diff::{ChangeSet, Diff, File, FileChange, Hashes, SavedDiff, SectionKind};
use crate::edit::{LineMerge, Splice};
use crate::patch::{Edit, Op};
use crate::plan::{Plan, section_paths};
use crate::tree::{Tree, text_of, with_text};

/// Rewrites the `bytes` of an edit's diff, which fits `tree`, so that it makes the `wanted` changes.
/// Only the sections of `stale` files are replaced. Returns what is worth a note, too.
pub fn rediff(
    bytes: &[u8],
    edit: &Edit,
    tree: &dyn Tree,
    (mut stale, hashes): (BTreeSet<RelPath>, Hashes),
    wanted: &ChangeSet,
) -> Result<(Vec<u8>, Vec<Finding>)> {
    let diff = edit.diff().ok_or_else(|| Error::invalid("this edit is no diff"))?;
    let saved = SavedDiff {
        bytes,
        diff,
        package: tree.package(),
        paths: section_paths(edit, diff, tree)?,
        hashes,
    };
    let (mut steps, mut notes) = (BTreeMap::new(), Vec::new());
    for history in histories(&saved) {
        let paths =
            BTreeSet::from_iter(history.iter().flat_map(|&section| saved.paths[section].clone()));
        if paths.is_disjoint(&stale) {
            continue;
        } else if let Some(changes) = split(&saved, edit, &history, tree, wanted)? {
            stale.retain(|path| !paths.contains(path));
            steps.extend(history.into_iter().zip(changes));
        } else {
            let path = &saved.paths[history[0]][0];
            let is_joined = history.len() > 1 && paths.iter().any(|path| wanted.contains_key(path));
            notes.extend(is_joined.then(|| {
                format!("the changes that several mails made to {path} are now all in the last")
            }));
            stale.extend(paths);
        }
    }
    let revised = saved.rewritten(&steps, &stale, wanted);
    let emptied = SavedDiff::mails_without_a_diff(&revised)
        .saturating_sub(SavedDiff::mails_without_a_diff(bytes));
    notes.extend(
        (emptied > 0).then(|| {
            "a mail has no change left, and `git am` takes it only with --empty=drop".into()
        }),
    );
    Ok((revised, notes.iter().map(|note| Finding::note("mails", note)).collect()))
}

/// The indices of the sections that are about each file, in order, and through its renames.
fn histories(saved: &SavedDiff) -> Vec<Vec<usize>> {
    let mut all = Vec::<Vec<usize>>::new();
    for (section, paths) in saved.paths.iter().enumerate().filter(|(_, paths)| !paths.is_empty()) {
        let is_copy = saved.diff.sections[section].kind == SectionKind::Copy;
        let leads_here = |history: &&mut Vec<usize>| {
            !is_copy && saved.paths[history[history.len() - 1]].last() == paths.first()
        };
        match all.iter_mut().find(leads_here) {
            Some(history) => history.push(section),
            None => all.push(vec![section]),
        }
    }
    all
}

/// The change that each section of a file's `history` is to make, so that all make the `wanted` one.
/// `None` if it cannot be divided in that way.
fn split(
    saved: &SavedDiff,
    edit: &Edit,
    history: &[usize],
    tree: &dyn Tree,
    wanted: &ChangeSet,
) -> Result<Option<Vec<FileChange>>> {
    let name_after = |section: usize| &saved.paths[section][saved.paths[section].len() - 1];
    let (first, last) = (&saved.paths[history[0]][0], name_after(history[history.len() - 1]));
    let is_copy = saved.diff.sections[history[0]].kind == SectionKind::Copy;
    let (Some(start), Some(end)) = (wanted.get(first), wanted.get(last)) else { return Ok(None) };
    if is_copy
        || (first != last && (start.after.is_some() || end.before.is_some() || end.after.is_none()))
    {
        return Ok(None);
    }
    // The file as it was before the diff, and after each of its sections.
    let mut old = vec![tree.read(first)?];
    for &section in history {
        let sections = saved.diff.sections[..=section].to_vec();
        let part = Edit { op: Op::Diff(Diff { sections, ..saved.diff.clone() }), ..edit.clone() };
        let plan = if history.len() > 1 { Some(Plan::of_edits(tree, &[part])?) } else { None };
        old.push(plan.and_then(|plan| plan.files.get(name_after(section))?.content()));
    }
    // Each version in between is the next one with its section undone, or else the last one with
    // its own section made.
    let mut forward = vec![start.before.clone()];
    for [before, after] in old.array_windows() {
        let Some(file) = merged(before, after, &forward[forward.len() - 1]) else { break };
        forward.push(file);
    }
    let mut new = vec![end.after.clone()];
    for index in (1..history.len()).rev() {
        let undone = merged(&old[index + 1], &old[index], &new[0]);
        let Some(file) = undone.or_else(|| forward.get(index).cloned()) else { return Ok(None) };
        new.insert(0, file);
    }
    new.insert(0, start.before.clone());
    let changes = new
        .array_windows()
        .map(|[before, after]| FileChange { before: before.clone(), after: after.clone() });
    Ok(Some(changes.collect()))
}

/// `theirs` with the change from `base` to `ours`. `None` if the two touch.
fn merged(base: &File, ours: &File, theirs: &File) -> Option<File> {
    let [old, own, their] = [base, ours, theirs].map(text_of);
    let splices = LineMerge::new(old.text(), own.text(), their.text()).clean()?;
    Some(ours.as_ref().and(with_text(theirs, &Splice::render(their.text(), &splices))))
}
