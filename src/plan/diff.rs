//! Plans a unified diff, section by section.

use std::collections::BTreeSet;
use std::slice::from_ref;

use super::action::{Action, Actions};
use super::draft::Body;
use super::outcome::{EditReport, Outcome};
use super::planner::Planner;
use crate::base::{RelPath, Result, unix_lines};
use crate::diff::{Diff, Section, SectionKind};
use crate::edit::{Document, Hunk};
use crate::patch::Edit;

impl Planner<'_> {
    pub(super) fn diff(&mut self, edit: &Edit, diff: &Diff, actions: Actions) -> Result<()> {
        let actions = match actions {
            Ok(actions) => actions,
            Err(reason) => {
                self.edits.push(Outcome::FileMissing.because(reason));
                return Ok(());
            }
        };
        let paths: BTreeSet<_> = actions.iter().flat_map(|(_, action)| action.paths()).collect();
        for path in &paths {
            self.draft(path)?;
        }
        let guarded = match self.first_existing(&edit.file)? {
            Some(path) => vec![path],
            None => Vec::from_iter(paths.clone()),
        };
        if let Some(report) = self.guard(edit, &guarded) {
            self.record_unchanged(report, guarded[0]);
            return Ok(());
        }
        self.all_or_nothing(edit, paths, |planner| planner.sections(diff, &actions))
    }

    fn sections(&mut self, diff: &Diff, actions: &[(&Section, Action)]) -> Result<()> {
        for (section, action) in actions {
            let start = self.edits.len();
            match action {
                Action::Nothing(report) => self.edits.push((**report).clone()),
                Action::Merged(path) => self.record_unchanged(EditReport::fits(true), path),
                Action::Create(path) => self.create(path, section)?,
                Action::Modify(path) if section.may_create() && !self.files[path].exists() => {
                    self.create(path, section)?
                }
                Action::Delete(path) => self.delete(path, section)?,
                Action::Modify(path) => self.modify(path, section, diff)?,
                Action::Move(from, to) => self.copy(from, to, section, diff)?,
            }
            for report in &mut self.edits[start..] {
                report.at = report.at.take().or_else(|| section.at.clone());
            }
        }
        Ok(())
    }

    pub(super) fn record_unchanged(&mut self, report: EditReport, path: &RelPath) {
        self.record(report, path, self.files[path].sha256());
    }

    fn create(&mut self, path: &RelPath, section: &Section) -> Result<()> {
        let before = self.files[path].sha256();
        let text: String = section.hunks.iter().map(Hunk::new_text).collect();
        let report = self.add(path, Body::Text(Document::new(text)))?;
        if before.is_none() && section.executable == Some(true) {
            self.draft(path)?.executable = Some(true);
        }
        self.record(report, path, before);
        Ok(())
    }

    fn delete(&mut self, path: &RelPath, section: &Section) -> Result<()> {
        let expected: String = section.hunks.iter().map(Hunk::old_text).collect();
        let before = self.files[path].sha256();
        // `git diff -D` leaves the text out.
        let is_known_by_hash =
            self.files[path].bytes().is_some_and(|bytes| section.matches_blobs(&bytes)[0]);
        let report = if before.is_none()
            && (self.is_deleted_by_hand(path) || !self.has_moved(path, &expected)?)
        {
            EditReport::new(Outcome::AlreadyPresent)
        } else if before.is_none() {
            self.file_missing(from_ref(path), [expected])
        } else if self.files[path].text() == Some(&unix_lines(expected)) || is_known_by_hash {
            self.replace(path, Body::Absent)?;
            EditReport::new(Outcome::Applied)
        } else {
            let reason = format!("{path} is not the file that the diff deletes");
            self.file_conflict(path).unwrap_or(Outcome::AnchorMissing.because(reason))
        };
        self.record(report, path, before);
        Ok(())
    }

    /// Plans a rename or a copy, and then the section's hunks.
    fn copy(&mut self, from: &RelPath, to: &RelPath, section: &Section, diff: &Diff) -> Result<()> {
        let (source, before) = (self.files[from].clone(), self.files[to].sha256());
        let renames = section.kind == SectionKind::Rename;
        let is_other_file = renames || (section.hunks.is_empty() && source.sha256() != before);
        let report = match (source.sha256(), before) {
            (None, None) => {
                self.file_missing(from_ref(from), section.hunks.first().map(Hunk::old_text))
            }
            (Some(_), None) => self.add(to, source.body().clone())?,
            (Some(_), Some(_)) if is_other_file => {
                Outcome::Conflict.because(format!("{to} exists already, beside {from}"))
            }
            (_, Some(_)) => EditReport::new(Outcome::AlreadyPresent),
        };
        let outcome = report.outcome;
        self.record(report, to, before);
        if outcome == Outcome::Applied {
            self.draft(to)?.executable = source.is_executable().then_some(true);
            if renames {
                self.replace(from, Body::Absent)?;
                self.record(EditReport::new(outcome), from, source.sha256());
            }
        }
        if outcome.is_failure() { Ok(()) } else { self.modify(to, section, diff) }
    }

    fn modify(&mut self, path: &RelPath, section: &Section, diff: &Diff) -> Result<()> {
        if !self.files[path].exists() {
            let report =
                self.file_missing(from_ref(path), section.hunks.iter().map(Hunk::old_text));
            self.record_unchanged(report, path);
            return Ok(());
        }
        if let Some(executable) = section.executable {
            let draft = self.draft(path)?;
            let report = EditReport::fits(draft.is_executable() == executable);
            draft.executable = Some(executable);
            self.record_unchanged(report, path);
        }
        if section.hunks.is_empty() { Ok(()) } else { self.hunks(path, section, diff) }
    }
}
