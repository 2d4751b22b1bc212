//! What became of each edit and patch.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::warning::Warning;
use crate::base::{Location, RelPath, Sha256, is_default};

/// What became of an edit, or of a patch as a whole.
///
/// The order is that in which an edit's outcome decides its patch's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    #[default]
    Skipped,
    Obsolete,
    AlreadyPresent,
    Unchanged,
    Applied,
    RolledBack,
    AnchorMissing,
    Ambiguous,
    FileMissing,
    Conflict,
    Unsupported,
    WouldNotRun,
    WouldNotCompile,
    MissingRequirement,
    WrongVersion,
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        self >= Self::AnchorMissing
    }
}

/// Its name in JSON, as words.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&serde_json::json!(self).as_str().unwrap_or_default().replace('-', " "))
    }
}

/// One patch in a report.
#[derive(Clone, Debug, Serialize)]
pub struct PatchReport {
    pub name: String,
    pub revision: Sha256,
    pub outcome: Outcome,
    /// Set if the patch failed as a whole, and no edit was tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    pub edits: Vec<EditReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

impl PatchReport {
    pub fn new(name: &str, revision: Sha256, edits: Vec<EditReport>) -> Self {
        let outcome = edits.iter().map(|edit| edit.outcome).max().unwrap_or_default();
        Self {
            name: name.to_owned(),
            revision,
            outcome,
            reason: None,
            at: None,
            upstream: None,
            edits,
            warnings: Vec::new(),
        }
    }

    /// Whether it is left out as a whole, for a reason that is no failure.
    pub fn is_passed_over(&self) -> bool {
        self.reason.is_some() && !self.outcome.is_failure()
    }

    /// Why it failed, a line for each cause.
    pub fn failures(&self) -> Vec<String> {
        let whole = self
            .reason
            .iter()
            .filter(|_| self.outcome.is_failure())
            .map(|reason| format!("{}: {reason}", self.outcome));
        let edits =
            self.edits.iter().filter(|edit| edit.outcome.is_failure()).map(EditReport::failure);
        let fatal =
            self.warnings.iter().filter(|warning| warning.fatal).map(|warning| warning.line());
        whole.chain(edits).chain(fatal).collect()
    }
}

/// One edit in a report; for a diff, one hunk or one file.
#[derive(Clone, Debug, Default, Serialize)]
pub struct EditReport {
    /// Its place in the manifest, from 1.
    pub edit: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its place among its file's hunks, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hunk: Option<usize>,
    pub file: Option<RelPath>,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Location>,
    /// The file's hash before and after the edit; `None` where there is no file.
    pub before: Option<Sha256>,
    pub after: Option<Sha256>,
    #[serde(skip_serializing_if = "is_default")]
    pub offset: isize,
    #[serde(skip_serializing_if = "is_default")]
    pub fuzz: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closest: Option<Closest>,
    /// Every match of an ambiguous anchor.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<MatchLine>,
    /// Files that a missing one may have become.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<RelPath>,
    /// The path of a diff's section that was left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_out: Option<String>,
}

impl EditReport {
    pub fn new(outcome: Outcome) -> Self {
        Self { outcome, ..Self::default() }
    }

    /// The report for an edit that has its place.
    pub fn fits(is_made_already: bool) -> Self {
        Self::new(if is_made_already { Outcome::AlreadyPresent } else { Outcome::Applied })
    }

    pub fn because(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::new(outcome) }
    }

    /// Which edit failed, how and why.
    pub fn failure(&self) -> String {
        format!(
            "{}: {}: {}",
            self.title(),
            self.outcome,
            self.reason.as_deref().unwrap_or_default()
        )
    }

    /// Such as `edit 3 (timeout)` or `hunk 2`.
    pub fn title(&self) -> String {
        let id = self.id.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
        match self.hunk {
            Some(hunk) => format!("hunk {hunk}{id}"),
            None => format!("edit {}{id}", self.edit),
        }
    }
}

/// The text most like a missing anchor.
#[derive(Clone, Debug, Serialize)]
pub struct Closest {
    pub line: usize,
    pub text: String,
    pub anchor: String,
    /// It is the anchor itself, but not where `within` looks.
    #[serde(skip)]
    pub is_outside_scope: bool,
}

/// A line of a file.
#[derive(Clone, Debug, Serialize)]
pub struct MatchLine {
    pub line: usize,
    /// The enclosing class or def.
    pub within: Option<String>,
}
