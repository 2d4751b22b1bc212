//! The result of a command, which is also its `--json` output.

use std::path::PathBuf;

use serde::Serialize;

use crate::base::{RelPath, Sha256, Version};
use crate::plan::PatchReport;
use crate::store::FileState;
use crate::tree::Tree;

/// What a command found and did. It serialises to the command line's `--json` output.
#[derive(Debug, Default, Serialize)]
#[must_use = "a report may tell of patches that did not fit"]
pub struct Report {
    pub(crate) changed: bool,
    pub(crate) packages: Vec<PackageReport>,
    pub(crate) notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) overlay: Option<PathBuf>,
    #[serde(skip)]
    pub(crate) diff: Vec<u8>,
}

impl Report {
    /// Whether everything fits or verifies. If not, nothing was written.
    pub fn is_ok(&self) -> bool {
        self.packages.iter().all(PackageReport::is_ok)
    }

    /// Whether anything was written, or would be if this is a preview.
    pub fn changed(&self) -> bool {
        self.changed
    }

    /// Every reason that the report is not [ok](Self::is_ok), a line each.
    pub fn failures(&self) -> Vec<String> {
        self.packages.iter().flat_map(PackageReport::failures).collect()
    }

    /// Reasons that patches which fit may not run, such as a broken import, a line each.
    pub fn warnings(&self) -> Vec<String> {
        self.packages.iter().flat_map(PackageReport::warnings).collect()
    }

    /// For a preview, the changes as a unified diff.
    pub fn diff(&self) -> &[u8] {
        &self.diff
    }
}

/// One install or wheel in a report.
#[derive(Clone, Debug, Serialize)]
pub struct PackageReport {
    pub package: String,
    pub version: Option<Version>,
    /// The package's folder, or the wheel.
    pub root: String,
    /// For a package in an overlay, the folder of the install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<String>,
    pub patches: Vec<PatchReport>,
    pub files: Vec<FileReport>,
    /// Failures that are no patch's.
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

impl PackageReport {
    pub fn new(tree: &dyn Tree) -> Self {
        Self {
            package: tree.package().to_owned(),
            version: tree.version().cloned(),
            root: tree.location().display().to_string(),
            install: tree.beneath().map(|folder| folder.display().to_string()),
            patches: Vec::new(),
            files: Vec::new(),
            problems: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Such as `vllm 0.35.0`.
    pub fn title(&self) -> String {
        self.version
            .as_ref()
            .map_or(self.package.clone(), |version| format!("{} {version}", self.package))
    }

    pub fn is_ok(&self) -> bool {
        self.problems.is_empty() && !self.patches.iter().any(|patch| patch.outcome.is_failure())
    }

    /// Those that are no failures.
    pub fn warnings(&self) -> Vec<String> {
        let all = self
            .patches
            .iter()
            .flat_map(|patch| patch.warnings.iter().map(move |one| (patch, one)));
        all.filter(|(_, warning)| !warning.fatal)
            .map(|(patch, warning)| format!("{}: {}", patch.name, warning.line()))
            .collect()
    }

    pub fn failures(&self) -> Vec<String> {
        let of_patch = |patch: &PatchReport| -> Vec<String> {
            patch.failures().iter().map(|line| format!("{}: {line}", patch.name)).collect()
        };
        self.problems.iter().cloned().chain(self.patches.iter().flat_map(of_patch)).collect()
    }
}

/// A file that a run changes, or one that is recorded.
#[derive(Clone, Debug, Serialize)]
pub struct FileReport {
    pub path: RelPath,
    /// Given by `status` and `verify`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<FileState>,
    /// `None` where there is no file.
    pub before: Option<Sha256>,
    pub after: Option<Sha256>,
}

impl FileReport {
    pub fn new(path: &RelPath, before: Option<Sha256>, after: Option<Sha256>) -> Self {
        Self { path: path.clone(), state: None, before, after }
    }
}
