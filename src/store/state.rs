//! What is saved in a patched package: format 1.
//!
//! `.vllm-patch/state.json` holds a [`State`]. `.vllm-patch/originals` holds the bytes of each
//! file that has a `before`, end to end and in the order of their paths. Neither has a time or
//! the package's own path in it, so equal inputs give equal bytes and a moved package still opens.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::base::{
    Check, EditName, Error, Finding, RelPath, Result, Sha256, Version, is_default, refused,
};
use crate::diff::Blobs;
use crate::patch::{Op, Patch, Source, is_builtin};
use crate::plan::{EditReport, Outcome, PatchReport};

pub const STATE_FILE: &str = ".vllm-patch/state.json";
pub const ORIGINALS_FILE: &str = ".vllm-patch/originals";

/// What the last run left in a package. It is checked against the files before it is trusted.
#[derive(Default, Serialize, Deserialize)]
pub struct State {
    /// The version that the package stated when it was patched.
    pub version: Option<Version>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assumed_version: Option<Version>,
    pub files: BTreeMap<RelPath, PatchedFile>,
    /// Folders that were empty before a file was added to them, and that a rollback must leave.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub empty_folders: BTreeSet<RelPath>,
    /// The other packages that have patches. A reinstall takes a package's own state away, and
    /// these are then all that tells of it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub companions: BTreeSet<String>,
    /// The version of the checks, if they all ran on these patches and found nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed_checks: Option<u32>,
    /// In the order in which they are planned.
    pub patches: Vec<Applied>,
}

/// A file that the patches change.
#[derive(Serialize, Deserialize)]
pub struct PatchedFile {
    /// `None` if they add it.
    pub before: Option<Original>,
    /// `None` if they delete it.
    pub after: Option<Sha256>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executable: Option<bool>,
    /// The installer's row for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<SavedRow>,
}

/// What it takes, besides its bytes, to put a file back.
#[derive(Serialize, Deserialize)]
pub struct Original {
    pub sha256: Sha256,
    pub size: usize,
    pub mode: u32,
    /// Kept for a deleted file whose owner is not the package folder's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<(u32, u32)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<PathBuf>,
}

/// A row of RECORD as the installer wrote it.
#[derive(Serialize, Deserialize)]
pub struct SavedRow {
    pub text: String,
    /// Its line, from 0, if the row was taken out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

/// A patch, with all that is needed to plan it again.
#[derive(Serialize, Deserialize)]
pub struct Applied {
    pub name: String,
    pub revision: Sha256,
    /// Given only if its name does not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<Source>,
    /// For a diff that is named after its file, that file's folder as the user typed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
    /// The `index` line of each of its diffs' sections that has one, by the section's place.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    blobs: BTreeMap<usize, Blobs>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    upstream: Option<String>,
    /// What a diff's author wrote above it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub prose: String,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    allow: BTreeSet<Check>,
    /// The findings that `--allow` let pass. They do not stop later runs that only keep the patch.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    accepted: BTreeSet<String>,
    /// A variable had switched it off, and it stays so until it is named again.
    #[serde(default, skip_serializing_if = "is_default")]
    off: bool,
    /// Why it was not taken, if it wasn't.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    passed_over: Option<(Outcome, String)>,
    edits: Vec<AppliedEdit>,
    /// Parsed only when it is planned: a run with nothing to do needs just the revision.
    patch: Box<RawValue>,
}

#[derive(Clone, Serialize, Deserialize)]
struct AppliedEdit {
    edit: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hunk: Option<usize>,
    file: Option<RelPath>,
    outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    before: Option<Sha256>,
    after: Option<Sha256>,
}

impl Applied {
    /// `earlier` is the record of the same name, whose evidence stands unless the patch is revised.
    pub fn new(patch: &Patch, report: &PatchReport, earlier: Option<&Self>) -> Result<Self> {
        let earlier = earlier.filter(|earlier| earlier.revision == report.revision);
        let allowed = report.checks.iter().filter(|one| one.allowed).map(Finding::identity);
        let accepted = allowed.chain(earlier.iter().flat_map(|earlier| earlier.accepted.clone()));
        let (folder, blobs) = match earlier {
            Some(earlier) => (earlier.folder.clone(), earlier.blobs.clone()),
            None => {
                let sections = patch.sections().enumerate();
                let blobs = sections.filter_map(|(index, one)| Some((index, one.blobs.clone()?)));
                (patch.as_plain_diff().map(|(_, folder)| folder), blobs.collect())
            }
        };
        let edits = report.edits.iter().cloned().map(|report| {
            let EditReport { name, file, outcome, reason, before, after, .. } = report;
            let EditName { edit, id, hunk } = name;
            AppliedEdit { edit, id, hunk, file, outcome, reason, before, after }
        });
        Ok(Self {
            name: patch.name.clone(),
            revision: report.revision,
            source: (patch.source != source_by_name(&patch.name)).then_some(patch.source),
            folder,
            blobs,
            upstream: patch.upstream.clone(),
            prose: patch.prose.clone(),
            allow: patch.allow.clone(),
            accepted: accepted.collect(),
            off: patch.is_off,
            passed_over: report.reason.clone().map(|reason| (report.outcome, reason)),
            edits: edits.collect(),
            patch: RawValue::from_string(patch.to_stored()).map_err(Error::refused)?,
        })
    }

    pub fn patch(&self) -> Result<Patch> {
        let mut patch = Patch::from_stored(self.patch.get()).map_err(|error| {
            refused!("the saved copy of `{}` cannot be read: {error}", self.name)
        })?;
        let sections = patch.edits.iter_mut().flat_map(|edit| match &mut edit.op {
            Op::Diff(diff) => &mut diff.sections[..],
            _ => &mut [],
        });
        for (index, section) in sections.enumerate() {
            section.blobs = self.blobs.get(&index).cloned();
        }
        let (allow, upstream) = (self.allow.clone(), self.upstream.clone());
        let (accepted, source) = (self.accepted.clone(), self.source());
        Ok(Patch {
            is_off: self.off,
            prose: self.prose.clone(),
            allow,
            accepted,
            upstream,
            source,
            ..patch
        })
    }

    pub fn source(&self) -> Source {
        self.source.unwrap_or_else(|| source_by_name(&self.name))
    }

    pub fn is_automatic(&self) -> bool {
        self.source() == Source::Automatic
    }

    /// Whether this is that revision of `patch`. Comparing the two is quicker than hashing one.
    pub fn is(&self, patch: &Patch) -> bool {
        patch.to_stored() == self.patch.get()
    }

    /// Whether recording `patch` would change nothing.
    pub fn is_current(&self, patch: &Patch) -> bool {
        self.is(patch)
            && (self.off, &self.upstream, self.source())
                == (patch.is_off, &patch.upstream, patch.source)
            && patch.allow == self.allow
            // An earlier version saved none, and that alone is no reason to write.
            && (self.prose == patch.prose || self.prose.is_empty())
    }

    pub fn is_taken(&self) -> bool {
        self.passed_over.is_none()
    }

    /// The outcomes of the run that applied it.
    pub fn report(&self) -> PatchReport {
        let edits = self.edits.iter().cloned().map(|saved| {
            let AppliedEdit { edit, id, hunk, file, outcome, reason, before, after } = saved;
            let name = EditName { edit, id, hunk };
            EditReport { name, file, reason, before, after, ..EditReport::new(outcome) }
        });
        let mut report = PatchReport::new(&self.name, self.revision, edits.collect());
        if let Some((outcome, reason)) = self.passed_over.clone() {
            (report.outcome, report.reason) = (outcome, Some(reason));
        }
        PatchReport { upstream: self.upstream.clone(), automatic: self.is_automatic(), ..report }
    }

    /// Files whose text decided an outcome, whether or not it was changed.
    pub fn files(&self) -> impl Iterator<Item = &RelPath> {
        self.edits.iter().filter_map(|edit| edit.file.as_ref())
    }
}

fn source_by_name(name: &str) -> Source {
    if is_builtin(name) { Source::Builtin } else { Source::User }
}
