//! Works out the user's files for some commits: the patches, old and new, and their series.

use std::collections::HashSet;

use itertools::{Itertools, izip};

use super::commits::Commit;
use super::matching::{Candidate, matched};
use super::moved::{Conditions, Lines};
use super::old::Old;
use super::record::Dropped;
use super::series::{self, Listed};
use super::{Imported, ImportedPatch};
use crate::author::editor::{changes_to, shown};
use crate::author::restack::{Former, Restack, Step};
use crate::base::{Error, Finding, Result};
use crate::diff::{self, is_same};
use crate::edit::Document;
use crate::patch::{DEFAULT_PACKAGE, Kind, Loader, Patch, Unsaved, real_path};
use crate::plan::Plan;
use crate::tree::{GitTree, LayeredTree, Tree};

/// The most letters of a commit's subject that go into its file's name.
const LONGEST_NAME: usize = 60;

pub struct Import<'a> {
    pub old: &'a Old,
    pub trees: &'a [GitTree],
    pub unsaved: Unsaved,
    pub findings: Vec<Finding>,
}

impl Import<'_> {
    /// For each commit, the index of its old patch.
    pub fn matches(
        &self,
        commits: &[Commit],
        formers: &[Option<(usize, Former)>],
    ) -> Vec<Option<usize>> {
        let had_one = formers.iter().positions(Option::is_some).collect_vec();
        let candidates =
            self.old.stack.patches.iter().zip(formers).filter_map(|(known, former)| {
                let ((tree, former), message) = former.as_ref().zip(known.message.as_deref())?;
                Some(Candidate {
                    name: &known.name,
                    tree: *tree,
                    message,
                    changes: &former.changes,
                })
            });
        matched(commits, &candidates.collect_vec())
            .into_iter()
            .map(|found| Some(had_one[found?]))
            .collect()
    }

    /// For each commit, the conditions of the patch that its lines were split from.
    pub fn conditions(
        &mut self,
        commits: &[Commit],
        found: &[Option<usize>],
        formers: &[Option<(usize, Former)>],
        force: bool,
    ) -> Result<Vec<Conditions>> {
        let was = |own: usize| formers[own].as_ref().map(|(_, former)| &former.changes);
        let is =
            |own: usize| Some(&commits[found.iter().position(|one| *one == Some(own))?].changes);
        let lost = (0..formers.len())
            .filter_map(|own| Some((&self.old.patches[own], Lines::of(was(own)?).less(is(own)))));
        let (lost, mut all) = (lost.collect_vec(), Vec::new());
        for (commit, &own) in commits.iter().zip(found) {
            let gained = Lines::of(&commit.changes).less(own.and_then(was));
            let sources = lost
                .iter()
                .filter(|(_, lines)| lines.meets(&gained))
                .map(|(patch, _)| *patch)
                .collect_vec();
            let conditions = match (own, sources.first()) {
                (Some(own), _) => Conditions::of(&self.old.patches[own]),
                (None, source) => Conditions {
                    has_others: false,
                    ..source.map(|patch| Conditions::of(patch)).unwrap_or_default()
                },
            };
            if let Some(source) = sources.iter().find(|patch| Conditions::of(patch) != conditions) {
                let subject = commit.message.subject().unwrap_or_default();
                let message = format!(
                    "lines of `{}` have gone into the commit \"{subject}\", which would be taken under other conditions",
                    source.name
                );
                if !force {
                    return Err(Error::refused(message).advise("keep them apart; or pass --force, and then set its switches and versions by hand"));
                }
                self.findings.push(Finding::warning("conditions", message));
            }
            all.push(conditions);
        }
        Ok(all)
    }

    /// A patch that has left the series and whose commit is back, with its line.
    fn restored(&self, commit: &Commit, taken: &[Step], loader: Loader) -> Option<(Patch, String)> {
        let is_it = |one: &&Dropped| {
            (commit.names.first() == Some(&one.name) || commit.message.subject() == one.subject)
                && taken.iter().all(|step| step.patch.name != one.name)
        };
        let line = self.old.stack.dropped.iter().find(is_it)?.line.clone();
        let as_series = [(real_path(&self.old.file), line.clone().into_bytes())];
        let patch = loader.with_unsaved(as_series.into()).load([&self.old.file]).ok()?.pop()?;
        // Its file may have been edited meanwhile, and is not to be written over.
        let before =
            commit.changes.iter().map(|(path, change)| (path.clone(), change.before.clone()));
        let mut below = LayeredTree::new(&self.trees[commit.tree]);
        below.files.extend(before);
        let plan = Plan::of_edits(&below, &patch.edits).ok()?;
        is_same(&plan.change_set(), &commit.changes)
            .then_some((Patch { is_off: false, ..patch }, line))
    }

    /// Makes the patches and the series. Returns the name of each commit's patch.
    pub fn restack(
        &mut self,
        commits: &[Commit],
        found: &[Option<usize>],
        mut formers: Vec<Option<(usize, Former)>>,
        conditions: &[Conditions],
        loader: &dyn Fn() -> Loader,
    ) -> Result<Vec<String>> {
        let Old { file, text, patches, stack, .. } = self.old;
        let dropped = formers
            .iter()
            .enumerate()
            .filter(|(own, former)| former.is_some() && !found.contains(&Some(*own)));
        let dropped = HashSet::from_iter(dropped.map(|(own, _)| patches[own].name()));
        // Those with no commit may still meet a `requires`.
        let idle = patches.iter().zip(&formers).filter(|(_, former)| former.is_none());
        let idle = self.old.taken(idle.map(|(patch, _)| patch));
        let (mut steps, mut order) = (Vec::new(), Vec::new());
        for (commit, found, conditions) in izip!(commits, found, conditions) {
            let (patch, former) = match *found {
                Some(own) => {
                    order.push(Listed::Old(patches[own].name()));
                    if stack.patches[own].message.as_ref() != Some(&commit.message.text) {
                        let note = Finding::note(
                            "message",
                            "its commit has a new message, which is not written into it",
                        );
                        self.findings
                            .push(Finding { patch: Some(patches[own].name.clone()), ..note });
                    }
                    (
                        Patch { is_off: false, ..patches[own].clone() },
                        formers[own].take().map(|(_, former)| former),
                    )
                }
                None => {
                    let restored = self.restored(commit, &steps, loader());
                    let (patch, line) =
                        restored.map_or_else(|| self.new_diff(commit, conditions, loader()), Ok)?;
                    order.push(Listed::New(line));
                    (patch, None)
                }
            };
            steps.push(Step { patch, former, wanted: commit.changes.clone() });
        }
        let names = steps.iter().map(|step| step.patch.name.clone()).collect();
        let mut restack = Restack::new(steps, &idle);
        self.trees.iter().try_for_each(|tree| restack.run(tree))?;
        self.unsaved.extend(restack.unsaved());
        self.findings.extend(restack.notes());

        let real = real_path(file);
        let (saved, folder) = (Document::new(text), real.parent().unwrap_or(&real));
        let is_as_it_was =
            dropped.is_empty() && found.iter().all(Option::is_some) && found.is_sorted();
        if !is_as_it_was || !file.exists() {
            let new = series::rewritten(
                saved.text(),
                folder,
                patches,
                (&order, &dropped),
                &mut self.findings,
            );
            self.unsaved.insert(real.clone(), saved.raw_with(&new).into_bytes());
        }
        Ok(names)
    }

    /// Writes a commit as a mail, in a file that is not there yet. Returns its line for the series too.
    fn new_diff(
        &mut self,
        commit: &Commit,
        conditions: &Conditions,
        mut loader: Loader,
    ) -> Result<(Patch, String)> {
        let subject = commit.message.subject().unwrap_or_default().to_ascii_lowercase();
        let words = subject
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .join("-");
        let name = format!("{words:.LONGEST_NAME$}");
        let name = if name.is_empty() { "patch" } else { name.trim_end_matches('-') };
        let path_of = |name: &String| self.old.file.with_file_name(format!("{name}.patch"));
        let is_free = |name: &String| {
            let path = path_of(name);
            path.symlink_metadata().is_err()
                && !self.unsaved.contains_key(&real_path(&path))
                && !crate::patch::is_builtin(name)
                && self.old.patches.iter().all(|patch| patch.name != *name)
        };
        let mut names =
            [name.to_owned()].into_iter().chain((2..).map(|count| format!("{name}-{count}")));
        let path = path_of(&names.find(is_free).expect("there is no end to them"));
        let (package, mut bytes) =
            (self.trees[commit.tree].package(), commit.message.as_mail().into_bytes());
        bytes.extend(diff::write_as_git(package, &commit.changes, &commit.renames));
        self.unsaved.insert(real_path(&path), bytes.clone());

        // The options that `to-git` was given would hold for this line too.
        let is_other = package != DEFAULT_PACKAGE || loader.diff_package.is_some();
        let mut options = Vec::from_iter(["--package", package].into_iter().filter(|_| is_other));
        // A path such as `vllm/vllm/a.py` could be read in two ways.
        let is_unclear =
            commit.changes.keys().any(|path| path.as_str().split('/').contains(&package));
        loader.diff_options.strip =
            (loader.diff_options.strip.is_some() || is_unclear).then_some(1);
        options.extend(conditions.options.iter().map(String::as_str));
        options.extend(loader.diff_options.strip.map(|_| "-p1"));
        loader.diff_package = Some(package.into());
        let patch =
            loader.with_unsaved([(real_path(&path), bytes)].into()).file(&path, Kind::Diff)?;
        let folder = real_path(&path.with_file_name(""));
        Ok((patch, series::line("", Some(&path), &folder, options)))
    }

    /// `names` are those of the `patches` that have a commit.
    pub fn outcomes(&self, patches: &[&Patch], names: &[String]) -> Result<Imported> {
        let is_among = |patch: &Patch, list: &mut dyn Iterator<Item = &Patch>| {
            list.map(Patch::name).contains(patch.name())
        };
        let outcome = |patch: &Patch| match () {
            _ if !is_among(patch, &mut patches.iter().copied()) => "dropped",
            _ if !is_among(patch, &mut self.old.patches.iter()) => "new",
            _ if patch.files().any(|file| self.unsaved.contains_key(&real_path(file))) => "revised",
            _ => "unchanged",
        };
        let kept = patches.iter().copied().filter(|patch| names.contains(&patch.name));
        let all = kept.chain(self.old.patches.iter().filter(|patch| outcome(patch) == "dropped"));
        let row = |patch: &Patch| ImportedPatch {
            name: patch.name.clone(),
            file: patch.path.as_deref().map(|path| shown(&real_path(path))),
            outcome: outcome(patch),
        };
        Ok(Imported {
            series: self.old.file.clone(),
            patches: all.map(row).collect(),
            changed: !self.unsaved.is_empty(),
            diff: String::from_utf8_lossy(&changes_to(&self.unsaved)?).into(),
            findings: self.findings.clone(),
        })
    }
}
