//! What a check finds in a patch that fits, and whose line that is.

use serde::Serialize;

use super::Plan;
use super::history::EditId;
use super::outcome::{EditReport, Outcome};
use crate::base::{Location, RelPath};
use crate::patch::Patch;

/// Which check a warning is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WarningKind {
    Import,
    HiddenModule,
    Type,
}

/// A reason that patched code may not run.
#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    #[serde(flatten)]
    pub fault: Fault,
    /// The edit to blame, as in an [`EditReport`].
    pub edit: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hunk: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Location>,
    /// Whether it fails its patch in this run.
    pub fatal: bool,
}

/// Something that is wrong with a line of a planned file.
#[derive(Clone, Debug, Serialize)]
pub struct Fault {
    /// `None` for one of the Python check, which is always a failure.
    pub kind: Option<WarningKind>,
    /// The type checker's name for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    pub file: RelPath,
    pub line: usize,
    /// The line is one of the original, which an edit has taken away.
    #[serde(skip)]
    pub is_removed: bool,
    pub message: String,
    pub breaks_at_load: bool,
    /// The name that is missing, and the modules that have it.
    #[serde(rename = "name", skip_serializing_if = "Option::is_none")]
    pub sought: Option<String>,
    #[serde(rename = "found_in", skip_serializing_if = "Vec::is_empty")]
    pub homes: Vec<String>,
}

impl Fault {
    pub fn new(
        kind: impl Into<Option<WarningKind>>,
        file: &RelPath,
        line: usize,
        message: String,
    ) -> Self {
        Self {
            kind: kind.into(),
            rule: None,
            file: file.clone(),
            line,
            is_removed: false,
            message,
            breaks_at_load: false,
            sought: None,
            homes: Vec::new(),
        }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.message)?;
        match (&self.sought, &self.homes[..]) {
            (Some(name), [_, ..]) => {
                write!(f, "; `{name}` is in `{}`", self.homes.join("` and in `"))
            }
            _ => Ok(()),
        }
    }
}

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { edit, hunk, ref id, .. } = *self;
        write!(
            f,
            "{}: {}",
            EditReport { edit, hunk, id: id.clone(), ..Default::default() }.title(),
            self.fault
        )
    }
}

impl Warning {
    /// All of it in one line, with the place in the user's own file.
    pub fn line(&self) -> String {
        format!("{self}{}", String::from_iter(self.at.iter().map(|at| format!(" ({at})"))))
    }
}

impl Plan {
    /// The edit that caused a fault, and its line in the user's own file. `patches` are the plan's.
    fn culprit(&self, fault: &Fault, patches: &[&Patch]) -> Option<(EditId, Option<Location>)> {
        let draft = self.files.get(&fault.file)?;
        let (author, file, sign) = match fault.is_removed {
            true => (draft.rewriter_of_line(fault.line)?, draft.original_document(), '-'),
            false => (draft.author_of_line(fault.line)?, draft.document(), '+'),
        };
        let report = &self.patches[author.patch].edits[author.edit];
        let edit = &patches[author.patch].edits[report.edit - 1];
        let code = file.and_then(|file| file.get(fault.line.checked_sub(1)?)).unwrap_or_default();
        let quoted = match edit.diff() {
            Some(_) => report.at.as_ref().and_then(|at| crate::diff::line_below(at, sign, code)),
            None => edit.quoting(&fault.file, fault.line, code),
        };
        Some((author, quoted.or_else(|| report.at.clone())))
    }

    /// Fails the edit that caused a fault of the Python check.
    pub fn fail(&mut self, fault: &Fault, patches: &[&Patch]) {
        let Some((author, at)) = self.culprit(fault, patches) else { return };
        let patch = &mut self.patches[author.patch];
        let edit = &mut patch.edits[author.edit];
        (edit.reason, edit.at) = match edit.reason.take().filter(|_| edit.outcome.is_failure()) {
            Some(earlier) => (Some(format!("{earlier}; {fault}")), edit.at.take()),
            None => (Some(fault.to_string()), at),
        };
        (patch.outcome, edit.outcome) = (Outcome::WouldNotCompile, Outcome::WouldNotCompile);
    }

    /// Gives a warning to the patch that caused a fault. A `fatal` one fails it.
    pub fn warn(&mut self, fault: Fault, patches: &[&Patch], fatal: bool) {
        let Some((author, at)) = self.culprit(&fault, patches) else { return };
        let patch = &mut self.patches[author.patch];
        let EditReport { edit, hunk, ref id, .. } = patch.edits[author.edit];
        patch.warnings.push(Warning { fault, edit, id: id.clone(), hunk, at, fatal });
        if fatal && !patch.outcome.is_failure() {
            patch.outcome = Outcome::WouldNotRun;
        }
    }
}
