//! `from-git`: writes a range of commits as a series of patches.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;
use serde::Serialize;

use super::BASE;
use super::commits::{Commit, History};
use super::matching::{Candidate, matched};
use super::record::{Known, Records, Stack};
use super::series::{self, Listed};
use crate::author::editor::{changes_to, shown};
use crate::author::restack::{Former, Restack, Step};
use crate::base::{Error, Finding, Globs, Result, if_exists, limits, read_text, refused};
use crate::diff::{self, ChangeSet, is_same};
use crate::edit::Document;
use crate::engine::problems_and_notes;
use crate::patch::{
    DEFAULT_PACKAGE, Kind, Loader, Patch, SERIES, Unsaved, is_series, real_path, save,
};
use crate::plan::{Plan, in_order};
use crate::tree::{Git, GitTree, LayeredTree, Tree};

/// The most letters of a commit's subject that go into its file's name.
const LONGEST_NAME: usize = 60;

pub struct FromGit<'a> {
    pub repository: &'a Path,
    /// A series, or the folder that has it.
    pub into: &'a Path,
    /// `A..B`.
    pub range: Option<&'a str>,
    /// For a repository that `to-git` did not make.
    pub packages: &'a [String],
    pub exclude: Globs,
    pub dry_run: bool,
}

#[derive(Default, Serialize)]
pub struct Imported {
    pub series: PathBuf,
    pub patches: Vec<ImportedPatch>,
    /// Whether a file was written, or would be; and the change to the user's files.
    pub changed: bool,
    pub diff: String,
    #[serde(flatten, serialize_with = "problems_and_notes")]
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct ImportedPatch {
    pub name: String,
    pub file: Option<String>,
    /// `unchanged`, `revised`, `new` or `dropped`.
    pub outcome: &'static str,
}

/// The series as it is before the run.
struct Old {
    file: PathBuf,
    text: String,
    /// In the order in which they are applied, as `stack` has them.
    patches: Vec<Patch>,
    stack: Stack,
}

impl FromGit<'_> {
    pub fn run(&self) -> Result<Imported> {
        let file = if is_series(self.into) { self.into.to_owned() } else { self.into.join(SERIES) };
        // A line such as `../fix.toml` can be followed only from a folder that exists.
        let folders = file.ancestors().skip(1).filter(|folder| *folder != Path::new(""));
        let missing = folders.take_while(|folder| !folder.exists()).collect_vec();
        missing.first().map(fs_err::create_dir_all).transpose()?;
        let imported = self.import(file.clone());
        missing.iter().for_each(|folder| _ = std::fs::remove_dir(folder));
        imported
    }

    fn import(&self, file: PathBuf) -> Result<Imported> {
        let git = Git::open(self.repository)?;
        let mut records = Records::read(&git)?;
        let (first, last) = self.ends(&git, &records)?;
        if records.packages.is_empty() {
            let named = self.packages.iter().map(String::as_str);
            let named = named.chain(self.packages.is_empty().then_some(DEFAULT_PACKAGE));
            records.packages = named.map(|name| (name.to_owned(), None)).collect();
        }
        let (old, read) = Old::open(file, &records, &first)?;
        let trees = open_trees(&git, &records, &first)?;
        let formers = old.formers(&open_trees(&git, &records, &old.stack.base)?)?;

        // A file that a patch changes already is never left out, or that change would go.
        let is_patched = |name: &str| {
            let mut own = formers
                .iter()
                .flatten()
                .flat_map(|(tree, former)| former.changes.keys().map(move |path| (*tree, path)));
            own.any(|(tree, path)| name.strip_prefix(&trees[tree].prefix) == Some(path.as_str()))
        };
        let is_excluded = |name: &str| self.exclude.has(name) && !is_patched(name);
        let mut history =
            History { git: &git, trees: &trees, is_excluded: &is_excluded, findings: Vec::new() };
        history.refuse_unfinished(&last)?;
        let commits = history.read(&first, &last)?;

        let loader = || Loader::new(records.diffs.clone(), records.diff_package.clone());
        let mut import = Import {
            old: &old,
            trees: &trees,
            unsaved: Unsaved::new(),
            findings: history.findings,
        };
        let found = import.matches(&commits, &formers);
        let names = import.restack(&commits, &found, formers, &loader)?;
        let patches = loader().with_unsaved(import.unsaved.clone()).load([&old.file])?;
        let patches = in_order(&patches.iter().collect_vec())?;
        prove(&old, &trees, &patches, &commits)?;

        let mut imported = import.outcomes(&patches, &names)?;
        if !self.dry_run {
            save(&import.unsaved, &read)?;
            let known = |patch: &&Patch| {
                let commit =
                    names.iter().position(|name| *name == patch.name).map(|index| &commits[index]);
                Known::of(
                    patch,
                    commit.map(|commit| commit.message.text.clone()),
                    old.is_left_out(patch),
                )
            };
            let patches = patches.iter().map(known).try_collect()?;
            let is_this_one =
                |stack: &Stack| !stack.is_loose && stack.difference(&old.stack.patches).is_none();
            records.stacks.retain(|stack| !is_this_one(stack));
            records.stacks.push(Stack { base: first, patches, is_loose: false });
            // The patches are whole, so this is no failure.
            if let Err(error) = records.write(&git) {
                let message = format!("a later `from-git` will not know this series: {error}");
                imported.findings.push(Finding::warning("io", message));
            }
        }
        Ok(imported)
    }

    /// The commit that the range starts from, and its last one.
    fn ends(&self, git: &Git, records: &Records) -> Result<(String, String)> {
        let Some(range) = self.range else {
            let base =
                git.commit(BASE).ok().or(records.stacks.last().map(|stack| stack.base.clone()));
            let error = || Error::invalid("`to-git` did not make this repository");
            let base = base.ok_or_else(|| {
                error().advise("name the commits, as in --range v0.35.0..my-branch")
            })?;
            return Ok((base, git.commit("HEAD")?));
        };
        let ends = range
            .split_once("..")
            .filter(|(first, last)| !first.is_empty() && !last.starts_with('.'));
        let (first, last) =
            ends.ok_or_else(|| Error::invalid("a range is A..B, such as v0.35.0..my-branch"))?;
        Ok((git.commit(first)?, git.commit(if last.is_empty() { "HEAD" } else { last })?))
    }
}

fn open_trees(git: &Rc<Git>, records: &Records, commit: &str) -> Result<Vec<GitTree>> {
    let open =
        |(name, version): (&String, &Option<_>)| GitTree::open(git, commit, name, version.clone());
    records.packages.iter().map(open).collect()
}

impl Old {
    /// Refuses a series that is not as the repository knows it. Returns the hashes of its files too.
    fn open(file: PathBuf, records: &Records, base: &str) -> Result<(Self, crate::patch::AsRead)> {
        let (real, mut unsaved) = (real_path(&file), Unsaved::new());
        let text = if if_exists(fs_err::metadata(&file))?.is_some() {
            read_text(&file, limits::MANIFEST)?
        } else {
            // Patches that `to-git` was given one by one, or in a folder, now get a series.
            let loose = records
                .stacks
                .iter()
                .filter(|stack| stack.is_loose)
                .flat_map(|stack| &stack.patches);
            let folder = real.parent().unwrap_or(&real);
            let line =
                |one: &Known| series::line(&one.name, one.file.as_deref(), folder, []) + "\n";
            let text = String::from_iter(loose.map(line));
            unsaved.insert(real.clone(), text.clone().into_bytes());
            text
        };
        let loader = Loader::new(records.diffs.clone(), records.diff_package.clone());
        let is_new = !unsaved.is_empty();
        let mut selection = loader.for_writing().with_unsaved(unsaved).select([&file])?;
        selection.read.retain(|path, _| !is_new || *path != real);
        let patches =
            in_order(&selection.patches.iter().collect_vec())?.into_iter().cloned().collect_vec();
        let now: Vec<_> =
            patches.iter().map(|patch| Known::of(patch, None, false)).try_collect()?;
        let stack = match records.stacks.iter().rfind(|stack| stack.difference(&now).is_none()) {
            Some(stack) => stack.clone(),
            None if patches.is_empty() => Stack { base: base.into(), ..Stack::default() },
            None => {
                let why = records.stacks.last().and_then(|stack| stack.difference(&now));
                let why =
                    why.unwrap_or("it was not made from this repository, nor this from it".into());
                return Err(refused!(
                    "{} is not the series that these commits stand for: {why}",
                    file.display()
                )
                .advise(
                    "run `to-git` again and cherry-pick your commits there, or write a new series",
                ));
            }
        };
        Ok((Self { file, text, patches, stack }, selection.read))
    }

    fn is_left_out(&self, patch: &Patch) -> bool {
        self.stack.patches.iter().any(|known| known.name == patch.name && known.is_left_out)
    }

    /// Those of `patches` that were taken, or are new, whatever the variables say now.
    fn taken<'p>(&self, patches: impl IntoIterator<Item = &'p Patch>) -> Vec<Patch> {
        let taken = patches.into_iter().filter(|patch| !self.is_left_out(patch));
        taken.map(|patch| Patch { is_off: false, ..patch.clone() }).collect()
    }

    /// For each patch that had a commit, the index of its package and what it did there.
    fn formers(&self, trees: &[GitTree]) -> Result<Vec<Option<(usize, Former)>>> {
        let (taken, mut all) = (self.taken(&self.patches), vec![None; self.patches.len()]);
        for (index, tree) in trees.iter().enumerate() {
            let (plan, sets) = Plan::with_change_sets(tree, &taken.iter().collect_vec(), |_| true)?;
            for (report, former) in plan.patches.iter().zip(Former::of_each(tree, &plan, sets)?) {
                let own = self
                    .stack
                    .patches
                    .iter()
                    .position(|known| known.name == report.name && known.message.is_some());
                own.into_iter().for_each(|own| all[own] = Some((index, former.clone())));
            }
        }
        Ok(all)
    }
}

/// Works out the user's files.
struct Import<'a> {
    old: &'a Old,
    trees: &'a [GitTree],
    unsaved: Unsaved,
    findings: Vec<Finding>,
}

impl Import<'_> {
    /// For each commit, the index of its old patch.
    fn matches(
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

    /// Makes the patches and the series. Returns the name of each commit's patch.
    fn restack(
        &mut self,
        commits: &[Commit],
        found: &[Option<usize>],
        mut formers: Vec<Option<(usize, Former)>>,
        loader: &dyn Fn() -> Loader,
    ) -> Result<Vec<String>> {
        let Old { file, text, patches, stack } = self.old;
        let dropped = formers
            .iter()
            .enumerate()
            .filter(|(own, former)| former.is_some() && !found.contains(&Some(*own)));
        let dropped = HashSet::from_iter(dropped.map(|(own, _)| patches[own].name()));
        // Those with no commit may still meet a `requires`.
        let idle = patches.iter().zip(&formers).filter(|(_, former)| former.is_none());
        let idle = self.old.taken(idle.map(|(patch, _)| patch));
        let (mut steps, mut order) = (Vec::new(), Vec::new());
        for (commit, found) in commits.iter().zip(found) {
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
                    let (patch, line) = self.new_diff(commit, loader())?;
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
    fn new_diff(&mut self, commit: &Commit, mut loader: Loader) -> Result<(Patch, String)> {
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
        loader.diff_options.strip = loader.diff_options.strip.map(|_| 1);
        options.extend(loader.diff_options.strip.map(|_| "-p1"));
        loader.diff_package = Some(package.into());
        let patch =
            loader.with_unsaved([(real_path(&path), bytes)].into()).file(&path, Kind::Diff)?;
        let folder = real_path(&path.with_file_name(""));
        Ok((patch, series::line("", Some(&path), &folder, options)))
    }

    /// `names` are those of the `patches` that have a commit.
    fn outcomes(&self, patches: &[&Patch], names: &[String]) -> Result<Imported> {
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

/// Checks that `patches`, as `sync` would load them, give the files of the last commit.
fn prove(old: &Old, trees: &[GitTree], patches: &[&Patch], commits: &[Commit]) -> Result<()> {
    let taken = old.taken(patches.iter().copied());
    for (index, tree) in trees.iter().enumerate() {
        let mut last = LayeredTree::new(tree);
        commits
            .iter()
            .filter(|commit| commit.tree == index)
            .for_each(|commit| last.apply(&commit.changes));
        let (wanted, plan): (ChangeSet, _) =
            (last.change_set()?, Plan::new(tree, &taken.iter().collect_vec())?);
        if !plan.fits() || !is_same(&plan.change_set(), &wanted) {
            let failure = plan.patches.iter().flat_map(|patch| patch.failures()).next();
            let why =
                failure.unwrap_or("a patch that has no commit would now change a file".into());
            return Err(refused!("the series would not give the files of the last commit: {why}"));
        }
    }
    Ok(())
}
