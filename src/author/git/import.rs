//! `from-git`: writes a range of commits as a series of patches.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;
use serde::Serialize;

use super::BASE;
use super::commits::{Commit, History};
use super::old::{Old, not_this_series};
use super::patches::Import;
use super::record::{Known, Records, Stack};
use crate::author::switches::no_longer_fits;
use crate::base::{Error, Finding, Globs, Result, refused};
use crate::diff::{ChangeSet, is_same};
use crate::engine::problems_and_notes;
use crate::patch::{DEFAULT_PACKAGE, Loader, Patch, SERIES, Unsaved, is_series, save};
use crate::plan::{Plan, in_order};
use crate::tree::{Git, GitTree, LayeredTree, Tree};

pub struct FromGit<'a> {
    pub repository: &'a Path,
    /// A series, or the folder that has it.
    pub into: &'a Path,
    /// `A..B`.
    pub range: Option<&'a str>,
    /// For a repository that `to-git` did not make.
    pub packages: &'a [String],
    pub exclude: Globs,
    /// Whether lines may move between patches that are taken under different conditions.
    pub force: bool,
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
        let conditions = import.conditions(&commits, &found, &formers, self.force)?;
        let names = import.restack(&commits, &found, formers, &conditions, &loader)?;
        let patches = loader().with_unsaved(import.unsaved.clone()).load([&old.file])?;
        let patches = in_order(&patches.iter().collect_vec())?;
        prove(&old, &trees, &patches, &commits)?;

        let mut imported = import.outcomes(&patches, &names)?;
        let is_lost = |patch: &&ImportedPatch| ["revised", "dropped"].contains(&patch.outcome);
        if let Some(patch) = imported.patches.iter().find(is_lost).filter(|_| old.is_unknown) {
            return Err(not_this_series(
                &old.file,
                &format!("no commit has the change of `{}`", patch.name),
            ));
        }
        let now = patches.iter().copied().cloned().collect_vec();
        for tree in &trees {
            imported.findings.extend(no_longer_fits((tree, &old.patches), (tree, &now))?);
        }
        if self.range.is_none() && git.text(&["symbolic-ref", "--quiet", "HEAD"]).is_err() {
            imported.findings.push(Finding::note(
                "detached",
                "HEAD is detached, so a branch may have later commits",
            ));
        }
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
            let dropped = old.dropped(&names);
            records.stacks.push(Stack { base: first, patches, is_loose: false, dropped });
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
        let mut added =
            wanted.iter().filter(|(_, change)| change.before.is_none()).map(|(path, _)| path);
        if let Some(path) = added
            .find(|path| tree.has_folder(path) || path.folders().any(|folder| tree.has(&folder)))
        {
            return Err(refused!(
                "{} needs a file to become a folder, or a folder a file, which no patch can do",
                tree.name_of(path)
            ));
        } else if !plan.fits() || !is_same(&plan.change_set(), &wanted) {
            let failure = plan.patches.iter().flat_map(|patch| patch.failures()).next();
            let why =
                failure.unwrap_or("a patch that has no commit would now change a file".into());
            return Err(refused!("the series would not give the files of the last commit: {why}"));
        }
    }
    Ok(())
}
