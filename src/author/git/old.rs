//! The series that `from-git` writes into, as it is before the run.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::record::{Dropped, Known, Records, Stack};
use super::series;
use crate::author::restack::Former;
use crate::base::{Error, Result, if_exists, limits, read_text, refused};
use crate::diff::Message;
use crate::patch::{AsRead, Kind, Loader, Patch, SERIES, Unsaved, files_below, real_path};
use crate::plan::{Plan, in_order};
use crate::tree::GitTree;

/// The series as it is before the run.
pub struct Old {
    pub file: PathBuf,
    pub text: String,
    /// In the order in which they are applied, as `stack` has them.
    pub patches: Vec<Patch>,
    pub stack: Stack,
    /// The repository does not know it, so it may only gain patches.
    pub is_unknown: bool,
}

impl Old {
    /// Refuses a series that is not as the repository knows it. Returns the hashes of its files too.
    pub fn open(file: PathBuf, records: &Records, base: &str) -> Result<(Self, AsRead)> {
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
            refuse_to_hide(&real, &loose.clone().collect_vec())?;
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
        let known = records.stacks.iter().rfind(|stack| stack.difference(&now).is_none()).cloned();
        let is_unknown = known.is_none() && !patches.is_empty();
        if is_unknown
            && let Some(why) = records.stacks.last().and_then(|stack| stack.difference(&now))
        {
            return Err(not_this_series(&file, &why));
        }
        // Another clone of the fork may have written it.
        let guess = |(known, patch): (Known, &Patch)| {
            let message = (!patch.is_off).then(|| Message::of(&patch.prose).text);
            Known { message, is_left_out: patch.is_off, ..known }
        };
        let guessed = || Stack {
            base: base.into(),
            patches: now.into_iter().zip(&patches).map(guess).collect(),
            ..Stack::default()
        };
        let stack = known.unwrap_or_else(guessed);
        Ok((Self { file, text, patches, stack, is_unknown }, selection.read))
    }

    pub fn is_left_out(&self, patch: &Patch) -> bool {
        self.stack.patches.iter().any(|known| known.name == patch.name && known.is_left_out)
    }

    /// Those of `patches` that were taken, or are new, whatever the variables say now.
    pub fn taken<'p>(&self, patches: impl IntoIterator<Item = &'p Patch>) -> Vec<Patch> {
        let taken = patches.into_iter().filter(|patch| !self.is_left_out(patch));
        taken.map(|patch| Patch { is_off: false, ..patch.clone() }).collect()
    }

    /// The patches that once had a commit, and are not among `names`.
    pub fn dropped(&self, names: &[String]) -> Vec<Dropped> {
        let folder = real_path(&self.file.with_file_name(""));
        let now = self.patches.iter().zip(&self.stack.patches).filter_map(|(patch, known)| {
            let subject = Message { text: known.message.clone()?, ..Message::default() }.subject();
            Some(Dropped {
                name: patch.name.clone(),
                subject,
                line: series::line_of(patch, &folder),
            })
        });
        now.chain(self.stack.dropped.clone()).filter(|one| !names.contains(&one.name)).collect()
    }

    /// For each patch that had a commit, the index of its package and what it did there.
    pub fn formers(&self, trees: &[GitTree]) -> Result<Vec<Option<(usize, Former)>>> {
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

pub fn not_this_series(file: &Path, why: &str) -> Error {
    refused!("{} is not the series that these commits stand for: {why}", file.display())
        .advise("write a new series; or make a repository of this one with `to-git`, and cherry-pick your commits there")
}

/// A folder with no series means all its patches, and one with a series only those that it lists.
fn refuse_to_hide(series: &Path, listed: &[&Known]) -> Result<()> {
    let folder = series.with_file_name("");
    let files = files_below(&folder)?
        .into_iter()
        .filter(|path| path.parent() == Some(Path::new("")) && Kind::of(path).is_some());
    let mut files = files.filter(|_| listed.is_empty() && series.ends_with(SERIES));
    let Some(hidden) = files.next() else { return Ok(()) };
    let error = refused!(
        "a series in {} would leave out {}, which is taken now",
        folder.display(),
        hidden.display()
    );
    Err(error.advise("write NAME.series, and name that and your other patches in a `series`"))
}
