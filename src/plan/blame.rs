//! Blames a check's finding on the patch and the edit that wrote the line.

use super::Plan;
use super::outcome::{Outcome, PatchReport};
use crate::base::{Check, Finding, RelPath};
use crate::patch::Patch;

/// Which version of a file a finding's line is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// The original file. An edit has removed the line.
    Before,
    After,
}

impl Plan {
    /// Fills in the patch and the edit that caused a finding, and the line of the user's own file.
    /// `patches` are the plan's.
    pub fn blame(&self, finding: &mut Finding, side: Side, patches: &[&Patch]) -> Option<()> {
        let (path, line) = (RelPath::parse(finding.file.as_ref()?).ok()?, finding.line?);
        let draft = self.files.get(&path)?;
        let (author, file, sign) = match side {
            Side::Before => (draft.rewriter_of_line(line)?, draft.original_document(), '-'),
            Side::After => (draft.author_of_line(line)?, draft.document(), '+'),
        };
        let (patch, report) =
            (patches[author.patch], &self.patches[author.patch].edits[author.edit]);
        let edit = &patch.edits[report.name.edit - 1];
        let code = file.and_then(|file| file.get(line.checked_sub(1)?)).unwrap_or_default();
        let quoted = match edit.diff() {
            Some(_) => report.at.as_ref().and_then(|at| crate::diff::line_below(at, sign, code)),
            None => edit.source_line(&path, line, code),
        };
        (finding.patch, finding.edit) = (Some(patch.name.clone()), Some(report.name.clone()));
        finding.at = quoted.or_else(|| report.at.clone());
        Some(())
    }

    /// Adds a check's finding to the report of the patch that it blames. An error fails that patch.
    pub fn record(&mut self, finding: Finding) {
        let is_blamed = |patch: &&mut PatchReport| Some(&patch.name) == finding.patch.as_ref();
        let Some(patch) = self.patches.iter_mut().find(is_blamed) else {
            return self.findings.push(finding);
        };
        let breaks_compilation =
            matches!(finding.code.parse(), Ok(Check::Syntax | Check::UndefinedName));
        if finding.is_error() && breaks_compilation {
            patch.outcome = Outcome::WouldNotCompile;
            let edit = patch.edits.iter_mut().find(|edit| {
                Some(&edit.name) == finding.edit.as_ref()
                    && edit.file.as_ref().map(RelPath::as_str) == finding.file.as_deref()
            });
            if let Some(edit) = edit.filter(|edit| !edit.outcome.is_failure()) {
                (edit.outcome, edit.reason, edit.at) =
                    (patch.outcome, Some(finding.statement()), finding.at.clone());
            }
        } else if finding.is_error() && !patch.outcome.is_failure() {
            patch.outcome = Outcome::WouldNotRun;
        }
        patch.checks.push(finding);
    }
}
