//! The commands, and the public API.
//!
//! ```text
//! request ─► open ─► propose (plan, check) ─► Proposal { updates, findings } ─► commit
//!                                                └─► diff, check, verify, refresh
//! ```

mod blame;
mod cache_key;
mod commit;
mod drift;
mod lock;
mod open;
mod overlay;
mod private;
mod propose;
mod prune;
mod reclaim;
mod releases;
mod report;
mod rollback;
mod run;
mod running;
mod set;
mod verify;

use std::path::{Path, PathBuf};

pub use blame::{Authorship, Blame, BlamedLine, LineOrigin, origins};
pub use cache_key::CacheKey;
pub use lock::Lock;
pub(crate) use open::{Access, Opened};
pub use overlay::OverlayFolder;
pub use prune::prune;
pub use releases::{Release, Releases, main_package};
pub use report::{PackageReport, Report, problems_and_notes};
pub use run::Run;
pub use running::ProcessReport;
pub use set::ChangeRequest;

use crate::base::{Check, Result, Version};
use crate::check::CheckOptions;
use crate::patch::Patch;
use propose::Proposal;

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
    pub(crate) checks: CheckOptions,
    pub(crate) cache_key: CacheKey,
    pub(crate) force: bool,
    /// It is for `capture` or `refresh`, to which a file that an overlay lacks was deleted on purpose.
    pub(crate) takes_hand_edits: bool,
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

    /// Works on this interpreter's packages.
    #[must_use]
    pub fn python(self, interpreter: impl Into<PathBuf>) -> Self {
        Self { python: Some(interpreter.into()), ..self }
    }

    /// Only reads the install, and keeps the patched packages in this folder, to go on `PYTHONPATH`.
    #[must_use]
    pub fn overlay(self, folder: impl Into<PathBuf>) -> Self {
        Self { overlay: Some(OverlayFolder::Named(folder.into())), ..self }
    }

    /// Whether changed Python files are checked for syntax errors and undefined names. They are by
    /// default.
    #[must_use]
    pub fn python_check(mut self, check: bool) -> Self {
        self.checks.no_python_check = !check;
        self
    }

    /// Whether the type checker `ty` looks for missing attributes and wrong calls. By default it does not.
    #[must_use]
    pub fn types(mut self, check: bool) -> Self {
        self.checks.types = check;
        self
    }

    /// Whether a warning fails a run, as an error does. By default it does not.
    #[must_use]
    pub fn strict(mut self, strict: bool) -> Self {
        self.checks.strict = strict;
        self
    }

    /// Lets this check's findings pass. They are still reported, as warnings.
    #[must_use]
    pub fn allow(mut self, check: Check) -> Self {
        self.checks.allow.insert(check);
        self
    }

    /// Whether `compile-cache-key` comes by itself with patches that need it. It does by default.
    #[must_use]
    pub fn cache_key(self, add: bool) -> Self {
        Self { cache_key: if add { CacheKey::Add } else { CacheKey::Omit }, ..self }
    }

    /// Adds these patches to those already applied, all or none.
    pub fn apply(&self, patches: &[Patch]) -> Result<Report> {
        self.change(ChangeRequest::Add(patches))
    }

    /// Makes these the only patches, in this order, all or none.
    pub fn sync(&self, patches: &[Patch]) -> Result<Report> {
        self.change(ChangeRequest::Exactly(patches))
    }

    /// What [`apply`](Self::apply) would do, with its [diff](Report::diff). Nothing is written.
    pub fn preview(&self, patches: &[Patch]) -> Result<Report> {
        Ok(self.propose(ChangeRequest::Add(patches))?.with_diff())
    }

    /// Checks that what is recorded is intact, and that these patches are applied in this revision.
    pub fn verify(&self, patches: &[Patch]) -> Result<Report> {
        self.verify_with(ChangeRequest::Add(patches), &[], false)
    }

    pub(crate) fn propose(&self, request: ChangeRequest) -> Result<Proposal> {
        let mut opened = self.open(request.added(), Access::Read)?;
        opened.propose_with_hand_edits(request, |opened| {
            opened.propose(request, Some(&opened.checks()))
        })
    }

    pub(crate) fn change(&self, request: ChangeRequest) -> Result<Report> {
        if let Some(OverlayFolder::Private) = self.overlay {
            return self.sync_private(request);
        }
        let mut opened = self.open(request.added(), Access::Write)?;
        let proposal = opened.propose_change(request)?;
        opened.commit(proposal)
    }

    /// The interpreter to use where there is no install to go by.
    pub(crate) fn interpreter(&self) -> &Path {
        self.python.as_deref().unwrap_or(Path::new("python3"))
    }
}
