//! The result of a rebase, which is also its `--json` output.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Conflict;
use crate::base::{EditName, Finding, Location, RelPath, Severity, Version};
use crate::engine::problems_and_notes;
use crate::patch::Unsaved;

#[derive(Default, Serialize)]
pub struct Rebased {
    pub from: Option<Version>,
    pub to: Option<Version>,
    pub changed: bool,
    pub written: bool,
    pub patches: Vec<RebasedPatch>,
    /// The user's files that must change, by their real paths, and those changes.
    #[serde(skip)]
    pub unsaved: Unsaved,
    pub diff: String,
    /// What the checks and the search for releases have found.
    #[serde(flatten, serialize_with = "problems_and_notes")]
    pub findings: Vec<Finding>,
    /// The files in the workdir that the user must resolve.
    pub waiting: Vec<PathBuf>,
    /// The folder there of the first patch that is in conflict.
    #[serde(skip)]
    pub stuck: Option<String>,
}

#[derive(Default, Serialize)]
pub struct RebasedPatch {
    pub name: String,
    pub file: Option<PathBuf>,
    pub outcome: PatchOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// It is a diff of which nothing is left, so it is left out of the result.
    pub dropped: bool,
    /// A diff's conflicts, one for each file. A manifest's are in its `edits`.
    pub conflicts: Vec<Conflict>,
    pub edits: Vec<RebasedEdit>,
    /// What the user should know of how it was carried.
    #[serde(skip)]
    pub remarks: Vec<Finding>,
}

/// What became of a patch.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PatchOutcome {
    Fits,
    Carried,
    MergedUpstream,
    GivenUp,
    #[default]
    Skipped,
    /// It fails without the patches that are in conflict, and may need them.
    Waiting,
    InConflict,
}

/// One edit in the result of a rebase.
#[derive(Serialize)]
pub struct RebasedEdit {
    /// Its number is the one that it had before the rebase.
    #[serde(flatten)]
    pub name: EditName,
    pub at: Option<Location>,
    #[serde(flatten)]
    pub outcome: EditOutcome,
}

/// What became of an edit.
#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum EditOutcome {
    Fits,
    /// It is for other releases, or it is not required and cannot be carried over.
    Skipped,
    AlreadyPresent,
    GivenUp,
    Rebased {
        file: Option<RelPath>,
    },
    Conflict(Conflict),
}

impl PatchOutcome {
    /// That of a manifest with these edits.
    pub fn of(edits: &[RebasedEdit], is_changed: bool) -> Self {
        let any = |test: fn(&EditOutcome) -> bool| edits.iter().any(|edit| test(&edit.outcome));
        let makes_a_change =
            any(|one| matches!(one, EditOutcome::Fits | EditOutcome::Rebased { .. }));
        match () {
            _ if any(|one| matches!(one, EditOutcome::Conflict(_))) => Self::InConflict,
            _ if makes_a_change && is_changed => Self::Carried,
            _ if makes_a_change => Self::Fits,
            _ if any(|one| matches!(one, EditOutcome::GivenUp)) => Self::GivenUp,
            _ if any(|one| matches!(one, EditOutcome::AlreadyPresent)) => Self::MergedUpstream,
            _ => Self::Skipped,
        }
    }

    /// Of a patch's outcomes in several sets, the greatest by this is shown.
    pub fn urgency(self) -> u8 {
        match self {
            Self::MergedUpstream => 0,
            other => other as u8 + 1,
        }
    }
}

impl Rebased {
    pub fn is_ok(&self) -> bool {
        !self.findings.iter().any(Finding::is_error)
            && self.patches.iter().all(|patch| patch.outcome != PatchOutcome::InConflict)
    }

    /// An error for each conflict, with its texts, and a note for each edit that changed.
    pub fn outcomes(&self) -> Vec<(Finding, Option<&Conflict>)> {
        let mut all = Vec::new();
        for patch in &self.patches {
            let own = |finding| Finding { patch: Some(patch.name.clone()), ..finding };
            let is_in_conflict = patch.outcome == PatchOutcome::InConflict;
            let is_merged = patch.outcome == PatchOutcome::MergedUpstream;
            for RebasedEdit { name, at, outcome } in &patch.edits {
                let (finding, conflict) = match outcome {
                    EditOutcome::Conflict(one) if is_in_conflict => {
                        let error = Finding::error("conflict", &one.reason);
                        (Finding { at: at.clone(), ..error }, Some(one))
                    }
                    EditOutcome::AlreadyPresent if !is_merged => {
                        (Finding::note("merged-upstream", "it is merged upstream"), None)
                    }
                    EditOutcome::GivenUp => (Finding::note("given-up", "it is given up"), None),
                    EditOutcome::Rebased { file } => {
                        let place: String =
                            file.iter().map(|file| format!(", in {file}")).collect();
                        (Finding::note("carried", format!("it is carried over{place}")), None)
                    }
                    _ => continue,
                };
                all.push((Finding { edit: Some(name.clone()), ..own(finding) }, conflict));
            }
            let severity = if is_in_conflict { Severity::Error } else { Severity::Note };
            for one in &patch.conflicts {
                all.push((own(Finding::new(severity, "conflict", &one.reason)), Some(one)));
            }
            all.extend(patch.remarks.iter().map(|remark| (own(remark.clone()), None)));
        }
        all
    }

    pub fn all_findings(&self) -> Vec<Finding> {
        let outcomes = self.outcomes().into_iter().map(|(finding, _)| finding);
        outcomes.chain(self.findings.clone()).collect()
    }

    pub fn dropped(&self) -> impl Iterator<Item = (&Path, PatchOutcome)> {
        let dropped = self.patches.iter().filter(|patch| patch.dropped);
        dropped.filter_map(|patch| Some((patch.file.as_deref()?, patch.outcome)))
    }
}
