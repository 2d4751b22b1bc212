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
use crate::patch::{AsRead, Loader, Patch, Selection, Unsaved, is_series, real_path, save};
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

    /// Continues the rebase in the workdir. This job's checks and destination are added to it.
    pub fn resume(&mut self, workdir: &Workdir) -> Result<Rebased> {
        let SavedRebase { mut job, result, mut read } = workdir.saved()?.ok_or_else(|| {
            Error::invalid("no rebase is under way in that folder")
                .advise("start one with --from, --to and --workdir")
        })?;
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

    fn run(&mut self, workdir: Option<&Workdir>) -> Result<Rebased> {
        let (mut sets, with) = (self.sets()?, self.select(&self.with)?.patches);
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
        workdir.map(|workdir| workdir.remember(self, Unsaved::new(), AsRead::new())).transpose()?;
        let checks = Checks::new(&self.python, &self.checking);
        let rebase = Rebase { patches: &[], listed: &[], with: &with, from, to, checks, workdir };
        // Folders that do not fit by themselves are parts of one stack.
        for Set { selection, .. } in sets.iter().skip(1) {
            let alone = Rebase { patches: &selection.patches, ..rebase }.on_old_release()?.report();
            if !alone.is_ok() {
                sets = self.as_one_set()?;
                break;
            }
        }
        let mut rebased = sets::rebase(&sets, &rebase)?;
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
