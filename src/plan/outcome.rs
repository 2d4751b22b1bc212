//! What became of each edit and patch.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use crate::base::{EditName, Finding, Location, RelPath, Severity, Sha256, is_default};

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
    /// What the checks have found in its work.
    #[serde(
        rename = "warnings",
        skip_serializing_if = "Vec::is_empty",
        serialize_with = "as_warnings"
    )]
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
            edits,
            checks: Vec::new(),
        }
    }

    /// Whether it is left out as a whole, for a reason that is no failure.
    pub fn is_passed_over(&self) -> bool {
        self.reason.is_some() && !self.outcome.is_failure()
    }

    /// Everything that is to be said of it, each with the edit that did not fit if it is about one.
    pub fn findings(&self) -> impl Iterator<Item = (Finding, Option<&EditReport>)> {
        let whole = (self.reason.is_some() && self.outcome.is_failure())
            .then(|| (self.outcome.error(&self.name, &self.reason, &self.at), None));
        // One that would not compile is told of by the check that says so.
        let unfit = self
            .edits
            .iter()
            .filter(|edit| edit.outcome.is_failure() && edit.outcome != Outcome::WouldNotCompile);
        let unfit = unfit.map(|edit| {
            let (name, file) =
                (Some(edit.name.clone()), edit.file.as_ref().map(RelPath::to_string));
            (
                Finding {
                    edit: name,
                    file,
                    ..edit.outcome.error(&self.name, &edit.reason, &edit.at)
                },
                Some(edit),
            )
        });
        whole
            .into_iter()
            .chain(unfit)
            .chain(self.checks.iter().map(|finding| (finding.clone(), None)))
    }

    /// Why it failed, a line for each cause, without its name.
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
#[derive(Clone, Debug, Default, Serialize)]
pub struct EditReport {
    #[serde(flatten)]
    pub name: EditName,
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
