//! A rebase from its arguments to its files, which a workdir can take up again.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::copies::copies;
use super::workdir::SavedRebase;
use super::{Rebase, Rebased, Workdir};
use crate::author::editor::{changes_to, save};
use crate::base::{Error, Result};
use crate::check::{CheckOptions, Checks};
use crate::diff::DiffOptions;
use crate::engine::{Release, Releases, main_package};
use crate::patch::{Loader, Patch, Selection, Unsaved};
use crate::tree::Selector;

/// What a workdir remembers: format 1. A new field needs a default.
#[derive(Clone, Serialize, Deserialize)]
pub struct RebaseJob {
    pub patches: Vec<PathBuf>,
    pub from: String,
    pub to: String,
    /// Whether to change the patches themselves, or else the folder for copies of them.
    pub write: bool,
    pub folder: Option<PathBuf>,
    pub with: Vec<PathBuf>,
    pub package: Option<String>,
    pub offline: bool,
    pub python: PathBuf,
    pub checking: CheckOptions,
    pub diffs: DiffOptions,
    /// Where its paths start.
    pub started_in: PathBuf,
}

impl RebaseJob {
    /// Starts afresh, unless the workdir holds another rebase.
    pub fn start(&mut self, workdir: Option<&Workdir>) -> Result<Rebased> {
        if let Some(workdir) = workdir
            && let Some(SavedRebase { job, result }) = workdir.saved()?
            && ((&job.from, &job.to) != (&self.from, &self.to) || !result.is_empty())
        {
            let message =
                format!("{} holds a rebase from {} to {}", workdir.0.display(), job.from, job.to);
            return Err(Error::invalid(message)
                .advise("go on with it by --continue, or give another --workdir"));
        }
        self.run(workdir)
    }

    /// Becomes the rebase in the workdir, with this one's checks and destination, and goes on with it.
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
            Error::invalid(format!(
                "cannot go back to {}, where the rebase began: {error}",
                self.started_in.display()
            ))
        })?;
        if result.is_empty() {
            return self.run(Some(workdir));
        }
        // It was cut off as it wrote.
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
        let (Selection { patches, listed, .. }, with) =
            (self.select(&self.patches)?, self.select(&self.with)?.patches);
        let mut releases = Releases::new(&self.python, self.offline);
        for name in [&self.from, &self.to] {
            releases
                .add(&[main_package(self.package.as_deref(), &patches)], [Release::one(name)])?;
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
                copies(
                    &self.select(argument)?,
                    &rebased.unsaved,
                    &rebased.dropped(),
                    folder,
                    &mut files,
                )?;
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
