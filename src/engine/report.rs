//! The result of a command, which is also its `--json` output.

use std::path::PathBuf;

use serde::{Serialize, Serializer};

use super::ProcessReport;
use crate::base::{Finding, RelPath, Severity, Sha256, Version};
use crate::plan::PatchReport;
use crate::store::FileState;
use crate::tree::Tree;

/// What a command found and did. It serialises to the body of the command line's `--json` output.
#[derive(Clone, Debug, Default, Serialize)]
#[must_use = "a report may tell of patches that did not fit"]
pub struct Report {
    pub(crate) changed: bool,
    pub(crate) packages: Vec<PackageReport>,
    #[serde(flatten, serialize_with = "problems_and_notes")]
    pub(crate) findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) overlay: Option<PathBuf>,
    /// For `status`, those that use the install. After a change, those that need a restart.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) processes: Vec<ProcessReport>,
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

    /// Every error, warning and note.
    pub fn findings(&self) -> Vec<Finding> {
        let of_packages = self.packages.iter().flat_map(PackageReport::findings);
        of_packages.chain(self.findings.clone()).collect()
    }

    /// Every reason that the report is not [ok](Self::is_ok), a line each.
    pub fn failures(&self) -> Vec<String> {
        Finding::lines(&self.findings(), Severity::Error)
    }

    /// Reasons that patches which fit may not run, a line each.
    pub fn warnings(&self) -> Vec<String> {
        Finding::lines(&self.findings(), Severity::Warning)
    }

    pub(crate) fn patch(&self, name: &str) -> Option<&PatchReport> {
        self.packages.iter().flat_map(|package| &package.patches).find(|one| one.name == name)
    }

    pub(crate) fn note(&mut self, code: &str, messages: impl IntoIterator<Item = String>) {
        self.findings.extend(messages.into_iter().map(|message| Finding::note(code, message)));
    }

    /// For a preview, the changes as a unified diff.
    pub fn diff(&self) -> &[u8] {
        &self.diff
    }
}

/// For serde: the errors and the notes as lines of text.
pub fn problems_and_notes<S: Serializer>(
    findings: &[Finding],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let keys = [("problems", Severity::Error), ("notes", Severity::Note)];
    serializer.collect_map(keys.map(|(key, severity)| (key, Finding::lines(findings, severity))))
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
    /// The findings that blame no patch.
    #[serde(flatten, serialize_with = "problems_and_notes")]
    pub findings: Vec<Finding>,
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
            findings: Vec::new(),
        }
    }

    /// Such as `vllm 0.35.0`.
    pub fn title(&self) -> String {
        self.version.iter().fold(self.package.clone(), |name, version| format!("{name} {version}"))
    }

    pub fn is_ok(&self) -> bool {
        !self.findings.iter().any(Finding::is_error)
            && !self.patches.iter().any(|patch| patch.outcome.is_failure())
    }

    fn findings(&self) -> impl Iterator<Item = Finding> {
        let of_patches = self.patches.iter().flat_map(PatchReport::findings);
        let all = of_patches.map(|(finding, _)| finding).chain(self.findings.clone());
        all.map(|finding| Finding { release: Some(self.title()), ..finding })
    }

    pub(crate) fn fail(&mut self, code: &str, messages: impl IntoIterator<Item = String>) {
        self.findings.extend(messages.into_iter().map(|message| Finding::error(code, message)));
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
