//! The outcome and the report of each edit and patch.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use crate::base::{EditName, Finding, Location, RelPath, Severity, Sha256, is_default};

/// What became of an edit, or of a patch as a whole.
///
/// A patch's outcome is the greatest of its edits' outcomes, in this order.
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

    /// A report of this outcome.
    pub fn because(self, reason: impl Into<String>) -> EditReport {
        EditReport { reason: Some(reason.into()), ..EditReport::new(self) }
    }

    /// The error of a patch or an edit that failed in this way.
    fn error(self, patch: &str, reason: &Option<String>, at: &Option<Location>) -> Finding {
        let message = format!("{self}: {}", reason.as_deref().unwrap_or_default());
        let error = Finding::error(self.to_string().replace(' ', "-"), message);
        Finding { patch: Some(patch.to_owned()), at: at.clone(), ..error }
    }
}

/// Its name in JSON, as words.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&serde_json::json!(self).as_str().unwrap_or_default().replace('-', " "))
    }
}

/// One patch in a report.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct PatchReport {
    pub name: String,
    pub revision: Sha256,
    pub outcome: Outcome,
    /// Set if the patch failed or was skipped as a whole, and no edit was tried.
    pub reason: Option<String>,
    pub at: Option<Location>,
    pub upstream: Option<String>,
    /// It was not named, and came with the others.
    #[serde(skip_serializing_if = "is_default")]
    pub automatic: bool,
    pub edits: Vec<EditReport>,
    /// The findings of the checks that blame this patch.
    #[serde(rename = "warnings", serialize_with = "as_warnings")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Finding>,
}

fn as_warnings<S: Serializer>(findings: &[Finding], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Warning<'a> {
        kind: &'a str,
        fatal: bool,
        #[serde(flatten)]
        finding: &'a Finding,
    }
    let warnings = findings.iter().filter(|finding| finding.severity > Severity::Note);
    serializer.collect_seq(warnings.map(|finding| Warning {
        kind: &finding.code,
        fatal: finding.is_error(),
        finding,
    }))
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
            automatic: false,
            edits,
            checks: Vec::new(),
        }
    }

    /// Whether the whole patch is skipped or obsolete.
    pub fn is_passed_over(&self) -> bool {
        self.reason.is_some() && !self.outcome.is_failure()
    }

    /// All its findings. One about an edit that did not fit comes with that edit's report.
    pub fn findings(&self) -> impl Iterator<Item = (Finding, Option<&EditReport>)> {
        let whole = (self.reason.is_some() && self.outcome.is_failure())
            .then(|| (self.outcome.error(&self.name, &self.reason, &self.at), None));
        // An edit that would not compile is reported by the check's own finding.
        let is_unfit =
            |outcome: Outcome| outcome.is_failure() && outcome != Outcome::WouldNotCompile;
        let unfit = self.edits.iter().filter(move |edit| is_unfit(edit.outcome)).map(|edit| {
            let error = edit.outcome.error(&self.name, &edit.reason, &edit.at);
            let file = edit.file.as_ref().map(RelPath::to_string);
            (Finding { edit: Some(edit.name.clone()), file, ..error }, Some(edit))
        });
        let checks = self.checks.iter().map(|finding| (finding.clone(), None));
        whole.into_iter().chain(unfit).chain(checks)
    }

    /// A line for each reason that it failed, without the patch's name.
    pub fn failures(&self) -> Vec<String> {
        let errors = self.findings().filter(|(finding, _)| finding.is_error());
        errors.map(|(error, _)| error.within_patch()).collect()
    }

    /// The warnings that do not fail it.
    pub fn warnings(&self) -> impl Iterator<Item = &Finding> {
        self.checks.iter().filter(|finding| finding.severity == Severity::Warning)
    }
}

/// One edit in a report; for a diff, one hunk or one file.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct EditReport {
    #[serde(flatten)]
    pub name: EditName,
    #[serialize_always]
    pub file: Option<RelPath>,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub at: Option<Location>,
    /// The file's hash before and after the edit; `None` where there is no file.
    #[serialize_always]
    pub before: Option<Sha256>,
    #[serialize_always]
    pub after: Option<Sha256>,
    #[serde(skip_serializing_if = "is_default")]
    pub offset: isize,
    #[serde(skip_serializing_if = "is_default")]
    pub fuzz: usize,
    pub closest: Option<Closest>,
    /// Every match of an ambiguous anchor.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<MatchLine>,
    /// Files that a missing one may have become.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<RelPath>,
    /// The path of a diff's section that was left out.
    pub left_out: Option<String>,
}

impl EditReport {
    pub fn new(outcome: Outcome) -> Self {
        Self { outcome, ..Self::default() }
    }

    /// The report for an edit that fits.
    pub fn fits(is_made_already: bool) -> Self {
        Self::new(if is_made_already { Outcome::AlreadyPresent } else { Outcome::Applied })
    }
}

/// The text most similar to a missing anchor.
#[derive(Clone, Debug, Serialize)]
pub struct Closest {
    pub line: usize,
    pub text: String,
    pub anchor: String,
    /// The anchor itself was found, but outside the scope that `within` names.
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
