//! The commands: every one that plans goes through [`Run`]. This is the public API.

mod blame;
mod caches;
mod change;
mod drift;
mod lock;
mod open;
mod overlay;
mod releases;
mod report;
mod run;
mod set;
mod verify;

use std::path::PathBuf;

pub use blame::{Blame, BlamedLine, Origin, origins};
pub use lock::Lock;
pub(crate) use open::Opened;
pub use overlay::OverlayFolder;
pub use releases::{Release, Releases};
pub use report::{PackageReport, Report};
pub use run::Run;

use crate::base::{Result, Version};
use crate::check::{Fatal, Rigour};
use crate::patch::{Loader, Patch, Selection};
use change::Mode;
pub use set::Request;

/// A Python environment, and how to work on it.
///
/// By default it is the active virtualenv, else that of the `python3` on `PATH`.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub(crate) root: Option<PathBuf>,
    pub(crate) python: Option<PathBuf>,
    pub(crate) overlay: Option<OverlayFolder>,
    /// The package to work on where no patch names one.
    pub(crate) package: Option<String>,
    pub(crate) assumed_version: Option<Version>,
    pub(crate) rigour: Rigour,
    pub(crate) force: bool,
    pub(crate) lock: Option<Lock>,
}

impl Environment {
    /// The default environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Works in this folder: a package's own, or its parent, such as `site-packages`.
    #[must_use]
    pub fn root(self, folder: impl Into<PathBuf>) -> Self {
        Self { root: Some(folder.into()), ..self }
    }

    /// Works on this interpreter's packages, and has it run the Python check.
    #[must_use]
    pub fn python(self, interpreter: impl Into<PathBuf>) -> Self {
        Self { python: Some(interpreter.into()), ..self }
    }

    /// Only reads the install, and keeps the patched packages in this folder, to go on `PYTHONPATH`.
    #[must_use]
    pub fn overlay(self, folder: impl Into<PathBuf>) -> Self {
        Self { overlay: Some(OverlayFolder::Named(folder.into())), ..self }
    }

    /// Whether changed Python files are compiled and checked for undefined names. They are by
    /// default.
    #[must_use]
    pub fn python_check(self, check: bool) -> Self {
        Self { rigour: Rigour { skip_python_check: !check, ..self.rigour }, ..self }
    }

    /// Adds these patches to those already applied, all or none.
    pub fn apply(&self, patches: &[Patch]) -> Result<Report> {
        self.change(Request::Add(patches), Mode::Write)
    }

    /// Makes these the only patches, in this order. An import that is sure to break is a failure.
    pub(crate) fn sync(&self, patches: &[Patch], dry_run: bool) -> Result<Report> {
        let rigour = Rigour { fatal: self.rigour.fatal.max(Fatal::AtLoad), ..self.rigour };
        let mode = if dry_run { Mode::Preview } else { Mode::Write };
        Self { rigour, ..self.clone() }.change(Request::Exactly(patches), mode)
    }

    /// What [`apply`](Self::apply) would do, with its [diff](Report::diff). Nothing is written.
    pub fn preview(&self, patches: &[Patch]) -> Result<Report> {
        self.change(Request::Add(patches), Mode::Preview)
    }

    /// A preview with no diff.
    pub(crate) fn check(&self, patches: &[Patch]) -> Result<Report> {
        self.change(Request::Add(patches), Mode::Check)
    }

    /// Removes the patches with these names, or every patch if there are no names.
    pub fn rollback(&self, names: &[&str]) -> Result<Report> {
        self.change(Request::Remove(names), Mode::Write)
    }

    /// Like [`rollback`](Self::rollback), for PATCH arguments. The name of an applied patch means
    /// that patch, whatever file has the same name.
    pub(crate) fn rollback_selected(&self, arguments: &[String]) -> Result<Report> {
        let mut opened = self.open(&[], Mode::Write)?;
        let (applied, others): (Vec<_>, Vec<_>) =
            arguments.iter().map(String::as_str).partition(|name| opened.is_applied(name));
        let Selection { patches, names, .. } = Loader::default().select(others)?;
        let names = names.iter().map(String::as_str).chain(patches.iter().map(Patch::name));
        let names = Vec::from_iter(names.chain(applied));
        self.change_opened(&mut opened, Request::Remove(&names), Mode::Write)
    }

    /// Checks that what is recorded is intact, and that these patches are applied in this revision.
    pub fn verify(&self, patches: &[Patch]) -> Result<Report> {
        self.verify_with(Request::Add(patches), &[], false)
    }
}
