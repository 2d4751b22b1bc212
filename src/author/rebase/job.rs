//! Runs a rebase from its arguments, or resumes one from its workdir, and saves the result.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::copies::add_copies;
use super::sets::{self, Set};
use super::workdir::SavedRebase;
use super::{Rebase, Rebased, Workdir};
use crate::author::editor::changes_to;
use crate::author::shared::refuse_other_readers;
use crate::base::{Error, Result, Sha256, invalid};
use crate::check::{CheckOptions, Checks};
use crate::diff::DiffOptions;
use crate::engine::{Release, Releases, main_package};
use crate::patch::{
    AsRead, Loader, Patch, Selection, Unsaved, is_builtin, is_series, real_path, recover, save,
};
use crate::tree::Selector;

/// A rebase's arguments, as a workdir stores them: format 1. A new field needs a default.
#[derive(Clone, Serialize, Deserialize)]
pub struct RebaseJob {
    pub patches: Vec<PathBuf>,
    pub from: String,
    pub to: String,
    /// Whether to change the patches in place, or else the folder to write copies to.
    pub write: bool,
    pub folder: Option<PathBuf>,
    pub with: Vec<PathBuf>,
    pub package: Option<String>,
    pub offline: bool,
    pub python: PathBuf,
    pub checking: CheckOptions,
    pub diffs: DiffOptions,
    /// The directory that its relative paths start from.
    pub started_in: PathBuf,
    /// Whether a diff that changes stays in its series for the old release, beside a copy for the new.
    #[serde(default)]
    pub keep_old: bool,
    #[serde(default)]
    pub progress: Progress,
}

/// What the runs so far have left for the next. A patch is known by its folder in the workdir.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The first patch that was in conflict.
    stuck: Option<String>,
    skipped: Vec<String>,
    /// Each set's patches as they were at the start, in their stored form.
    sets: Vec<Vec<String>>,
}

impl RebaseJob {
    /// Starts a new rebase, unless the workdir holds another one.
    pub fn start(&mut self, workdir: Option<&Workdir>) -> Result<Rebased> {
        let Some(own) = workdir else { return self.run(None) };
        let subject = |job: &Self| {
            (job.from.clone(), job.to.clone(), job.patches.clone(), job.started_in.clone())
        };
        match own.saved()? {
            Some(SavedRebase { job, result, .. })
                if subject(&job) != subject(self) || !result.is_empty() =>
            {
                let error =
                    invalid!("{} holds a rebase from {} to {}", own.0.display(), job.from, job.to);
                return Err(error.advise("go on with it by --continue, or give another --workdir"));
            }
            Some(_) => {}
            None => {
                for argument in self.patches.chunks(1) {
                    own.refuse_leftovers(&self.select(argument)?.patches)?;
                }
            }
        }
        self.run(workdir)
    }

    /// Ends the rebase in the workdir, and leaves the patches as they were before it.
    pub fn abort(workdir: &Workdir) -> Result<()> {
        let SavedRebase { result, .. } = workdir.under_way()?;
        result.keys().try_for_each(|path| recover(path.parent().unwrap_or(path)))?;
        workdir.clear()
    }

    /// Continues the rebase in the workdir, and if it is to `skip`, without the patch that it stopped
    /// at. This job's checks and destination are added to it.
    pub fn resume(&mut self, workdir: &Workdir, skip: bool) -> Result<Rebased> {
        let SavedRebase { mut job, result, mut read } = workdir.under_way()?;
        if skip {
            let error = || {
                Error::invalid("this rebase has not stopped at a patch")
                    .advise("go on with --continue")
            };
            job.progress.skipped.push(job.progress.stuck.take().ok_or_else(error)?);
        }
        if self.write || self.folder.is_some() {
            (job.write, job.folder) =
                (self.write, self.folder.as_ref().map(std::path::absolute).transpose()?);
        }
        *self = Self { checking: job.checking.merged(self.checking.clone()), ..job };
        std::env::set_current_dir(&self.started_in).map_err(|error| {
            let folder = self.started_in.display();
            invalid!("cannot go back to {folder}, where the rebase began: {error}")
        })?;
        if result.is_empty() {
            return self.run(Some(workdir));
        }
        // The last run was interrupted while it wrote the result.
        (self.write, self.folder) = (true, None);
        // The first workdirs did not say what the files were.
        if read.is_empty() {
            read.extend(
                result.keys().filter_map(|path| {
                    Some((real_path(path), Sha256::of(std::fs::read(path).ok()?)))
                }),
            );
        }
        save(&result, &read)?;
        workdir.clear()?;
        Ok(Rebased { changed: true, written: true, unsaved: result, ..Rebased::default() })
    }

    fn select(&self, arguments: &[PathBuf]) -> Result<Selection> {
        let loader = Loader::new(self.diffs.clone(), self.package.clone());
        let selection = loader.for_writing().select(arguments)?;
        Patch::load(&selection.names).map(|_| selection)
    }

    /// Each series and folder is a set, which also has the patches that are named one by one.
    fn sets(&self) -> Result<Vec<Set>> {
        let is_set = |path: &PathBuf| path.is_dir() || is_series(path);
        let mut sets = Vec::new();
        for own in self.patches.iter().filter(|path| is_set(path)) {
            let arguments = self.patches.iter().filter(|path| *path == own || !is_set(path));
            let selection = self.select(&Vec::from_iter(arguments.cloned()))?;
            sets.push(Set { name: own.display().to_string(), selection });
        }
        if sets.is_empty() { self.as_one_set() } else { Ok(sets) }
    }

    fn as_one_set(&self) -> Result<Vec<Set>> {
        Ok(vec![Set { name: String::new(), selection: self.select(&self.patches)? }])
    }

    /// A patch that has been taken out of its series since the start is skipped. Later ones may rest on
    /// it in the old release, so it is put back, without a file.
    fn recall_removed(&mut self, sets: &mut [Set]) -> Result<()> {
        if self.progress.sets.is_empty() {
            let stored = |set: &Set| set.selection.patches.iter().map(Patch::to_stored).collect();
            self.progress.sets = sets.iter().map(stored).collect();
        }
        for (Set { selection, .. }, stored) in sets.iter_mut().zip(&self.progress.sets) {
            let mut place = 0;
            for patch in stored {
                let patch = Patch::from_stored(patch).map_err(Error::invalid)?;
                let known = selection.patches.iter().position(|one| one.name == patch.name);
                // One whose file is gone may only have been renamed.
                let is_renamed = || {
                    selection.patches.iter().any(|one| {
                        Patch { name: patch.name.clone(), ..one.clone() }.revision()
                            == patch.revision()
                    })
                };
                if known.is_none() && !is_renamed() && !is_builtin(&patch.name) {
                    selection.patches.insert(place, Patch { optional: true, ..patch });
                    place += 1;
                }
                place = known.map_or(place, |known| known + 1);
            }
        }
        Ok(())
    }

    fn run(&mut self, workdir: Option<&Workdir>) -> Result<Rebased> {
        let (mut sets, with) = (self.sets()?, self.select(&self.with)?.patches);
        self.recall_removed(&mut sets)?;
        let patches = Vec::from_iter(sets.iter().flat_map(|set| set.selection.patches.clone()));
        let package = main_package(self.package.as_deref(), &patches);
        let mut releases = Releases::new(&self.python, self.offline);
        for name in [&self.from, &self.to] {
            releases.add(&[package], [Release::one(name)])?;
        }
        let (from, to) = (releases.trees()[0], releases.trees()[1]);
        if let (Release::Published(Selector::Latest), Some(version)) =
            (Release::one(&self.to), to.version())
        {
            self.to = version.to_string();
        }
        let remember = |job: &Self| {
            workdir.map(|own| own.remember(job, Unsaved::new(), AsRead::new())).transpose()
        };
        remember(self)?;
        let checks = Checks::new(&self.python, &self.checking);
        let (skipped, keep_old) = (&self.progress.skipped, self.keep_old);
        let rebase =
            Rebase { patches: &[], with: &with, from, to, checks, workdir, skipped, keep_old };
        // Folders that do not fit by themselves are parts of one stack.
        for Set { selection, .. } in sets.iter().skip(1) {
            let alone = Rebase { patches: &selection.patches, ..rebase }.on_old_release()?.report();
            if !alone.is_ok() {
                sets = self.as_one_set()?;
                break;
            }
        }
        let mut rebased = sets::rebase(&sets, &rebase)?;
        self.progress.stuck = rebased.stuck.take();
        remember(self)?;
        let read = AsRead::from_iter(sets.into_iter().flat_map(|set| set.selection.read));
        (rebased.from, rebased.to) = (from.version().cloned(), to.version().cloned());
        rebased.findings.extend_from_slice(&releases.notes);
        rebased.diff = String::from_utf8_lossy(&changes_to(&rebased.unsaved)?).into();
        rebased.changed = !rebased.unsaved.is_empty();
        for patch in patches.iter().filter(|_| self.write) {
            let own =
                patch.path.as_deref().filter(|path| rebased.unsaved.contains_key(&real_path(path)));
            own.map(|path| refuse_other_readers(patch, path, &patches)).transpose()?;
        }
        rebased.written = rebased.is_ok() && self.save(&rebased, read, workdir)?;
        Ok(rebased)
    }

    /// Writes the result where it was asked for, and tells whether there was anything to write.
    fn save(&self, rebased: &Rebased, read: AsRead, workdir: Option<&Workdir>) -> Result<bool> {
        if let Some(folder) = &self.folder {
            let mut files = Unsaved::new();
            for argument in self.patches.chunks(1) {
                add_copies(&self.select(argument)?, rebased, folder, &mut files)?;
            }
            save(&files, &AsRead::new())?;
            fs_err::create_dir_all(folder)?;
        } else if self.write {
            let remember = |result| {
                workdir.map(|workdir| workdir.remember(self, result, read.clone())).transpose()
            };
            remember(rebased.unsaved.clone())?;
            // After a refusal, `--continue` must start again from the files as they are.
            save(&rebased.unsaved, &read).inspect_err(|_| _ = remember(Unsaved::new()))?;
            workdir.map(Workdir::clear).transpose()?;
        }
        Ok(self.folder.is_some() || (self.write && rebased.changed))
    }
}
