//! Runs a rebase from its arguments, or resumes one from its workdir, and saves the result.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::copies::add_copies;
use super::workdir::SavedRebase;
use super::{Rebase, Rebased, Workdir};
use crate::author::editor::{changes_to, save};
use crate::base::{Error, Result, invalid};
use crate::check::{CheckOptions, Checks};
use crate::diff::DiffOptions;
use crate::engine::{Release, Releases, main_package};
use crate::patch::{Loader, Patch, Selection, Unsaved};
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
        if let Some(workdir) = workdir
            && let Some(SavedRebase { job, result }) = workdir.saved()?
            && ((&job.from, &job.to) != (&self.from, &self.to) || !result.is_empty())
        {
            let error =
                invalid!("{} holds a rebase from {} to {}", workdir.0.display(), job.from, job.to);
            return Err(error.advise("go on with it by --continue, or give another --workdir"));
        }
        self.run(workdir)
    }

    /// Continues the rebase in the workdir. This job's checks and destination are added to it.
    pub fn resume(&mut self, workdir: &Workdir) -> Result<Rebased> {
        let SavedRebase { mut job, result } = workdir.saved()?.ok_or_else(|| {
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
        save(&result)?;
        workdir.clear()?;
        Ok(Rebased { changed: true, written: true, unsaved: result, ..Rebased::default() })
    }

    fn select(&self, arguments: &[PathBuf]) -> Result<Selection> {
        let selection = Loader::new(self.diffs.clone(), self.package.clone()).select(arguments)?;
        Patch::load(&selection.names).map(|_| selection)
    }

    fn run(&mut self, workdir: Option<&Workdir>) -> Result<Rebased> {
        let Selection { patches, listed, .. } = self.select(&self.patches)?;
        let with = self.select(&self.with)?.patches;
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
        workdir.map(|workdir| workdir.remember(self, Unsaved::new())).transpose()?;
        let checks = Checks::new(&self.python, &self.checking);
        let mut rebased =
            Rebase { patches: &patches, listed: &listed, with: &with, from, to, checks, workdir }
                .run()?;
        (rebased.from, rebased.to) = (from.version().cloned(), to.version().cloned());
        rebased.findings.extend_from_slice(&releases.notes);
        rebased.diff = String::from_utf8_lossy(&changes_to(&rebased.unsaved)?).into();
        rebased.changed = !rebased.unsaved.is_empty();
        rebased.written = rebased.is_ok() && self.save(&rebased, workdir)?;
        Ok(rebased)
    }

    /// Writes the result where it was asked for, and tells whether there was anything to write.
    fn save(&self, rebased: &Rebased, workdir: Option<&Workdir>) -> Result<bool> {
        if let Some(folder) = &self.folder {
            let mut files = Unsaved::new();
            for argument in self.patches.chunks(1) {
                add_copies(&self.select(argument)?, rebased, folder, &mut files)?;
            }
            fs_err::create_dir_all(folder)?;
            save(&files)?;
        } else if self.write {
            workdir.map(|workdir| workdir.remember(self, rebased.unsaved.clone())).transpose()?;
            save(&rebased.unsaved)?;
            workdir.map(Workdir::clear).transpose()?;
        }
        Ok(self.folder.is_some() || (self.write && rebased.changed))
    }
}
