//! Tells which commit is which patch.

use std::collections::HashSet;

use itertools::Itertools;

use super::commits::Commit;
use crate::base::RelPath;
use crate::diff::{ChangeSet, Message};
use crate::edit::Splice;

/// A patch that had a commit.
pub struct Candidate<'a> {
    pub name: &'a str,
    /// The index of its package.
    pub tree: usize,
    pub message: &'a str,
    pub changes: &'a ChangeSet,
}

/// For each commit, the index of its patch. A commit is known by the line that names the patch, or
/// else by the same change, or else by the same subject.
pub fn matched(commits: &[Commit], patches: &[Candidate]) -> Vec<Option<usize>> {
    let of_commits = commits.iter().map(|commit| lines_changed(&commit.changes)).collect_vec();
    let of_patches = patches.iter().map(|patch| lines_changed(patch.changes)).collect_vec();
    let is_same = |commit: usize, patch: usize| of_commits[commit] == of_patches[patch];
    let is_named = |commit: usize, patch: usize| {
        commits[commit].names.first().is_some_and(|name| name == patches[patch].name)
    };
    let has_subject = |commit: usize, patch: usize| {
        let old = Message { text: patches[patch].message.into(), ..Message::default() };
        commits[commit].message.subject() == old.subject()
    };
    let is_both = |commit, patch| is_named(commit, patch) && is_same(commit, patch);
    let (mut found, mut taken) = (vec![None; commits.len()], HashSet::new());
    let tests: [&dyn Fn(usize, usize) -> bool; 4] = [&is_both, &is_named, &is_same, &has_subject];
    for test in tests {
        for (commit, patch) in (0..commits.len()).cartesian_product(0..patches.len()) {
            let is_free = found[commit].is_none() && !taken.contains(&patch);
            if is_free && commits[commit].tree == patches[patch].tree && test(commit, patch) {
                found[commit] = Some(patch);
                taken.insert(patch);
            }
        }
    }
    found
}

/// What a change takes out and puts in, wherever that is in each file.
fn lines_changed(changes: &ChangeSet) -> Vec<(&RelPath, Vec<[String; 2]>)> {
    let lines = changes.iter().map(|(path, change)| {
        let [before, after] = change.texts();
        let splices = Splice::between(before.text(), after.text()).into_iter();
        (path, splices.map(|one| [before.text()[one.range].to_owned(), one.text]).collect())
    });
    lines.collect()
}
