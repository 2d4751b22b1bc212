//! Plans a unified diff, section by section.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::action::{Action, actions};
use super::draft::Body;
use super::explain::not_text;
use super::history::EditId;
use super::outcome::{EditReport, Outcome};
use super::planner::Planner;
use crate::base::{RelPath, Result, unix_lines};
use crate::diff::{Diff, Section, SectionKind};
use crate::edit::{Document, Hunk, Miss, Placement, Splice, place_hunks};
use crate::patch::Edit;

impl Planner<'_> {
    pub(super) fn diff(&mut self, edit: &Edit, diff: &Diff) -> Result<()> {
        let Some(actions) = actions(diff, self.tree)? else {
            let reason = format!(
                "no file of this diff is in the package `{}`; is -p needed?",
                self.tree.package()
            );
            self.edits.push(EditReport::because(Outcome::FileMissing, reason));
            return Ok(());
        };
        let paths: BTreeSet<_> = actions.iter().flat_map(Action::paths).collect();
        for path in &paths {
            self.draft(path)?;
        }
        let guarded = self
            .first_existing(&edit.file)?
            .map_or_else(|| Vec::from_iter(paths.clone()), |path| vec![path]);
        if let Some(report) = self.guard(edit, &guarded) {
            self.record(report, guarded[0], self.files[guarded[0]].sha256());
            return Ok(());
        }
        self.whole_or_not(edit, paths, |planner| planner.sections(diff, &actions))
    }

    fn sections(&mut self, diff: &Diff, actions: &[Action]) -> Result<()> {
        let made = self.made_already(diff, actions);
        for (index, (section, action)) in diff.sections.iter().zip(actions).enumerate() {
            let start = self.edits.len();
            match action {
                Action::Nothing(report) => self.edits.push((**report).clone()),
                _ if made.contains(&index) => {
                    self.unaltered(EditReport::new(Outcome::AlreadyPresent), action.paths()[0])
                }
                Action::Create(path) => self.create(path, section)?,
                Action::Delete(path) => self.delete(path, section)?,
                Action::Modify(path) => self.modify(path, section, diff.options.fuzz)?,
                Action::Move(from, to) => self.relocate(from, to, section, diff.options.fuzz)?,
            }
            for report in &mut self.edits[start..] {
                report.at = report.at.take().or_else(|| section.at.clone());
            }
        }
        Ok(())
    }

    /// The sections that the tree has already, of files that a series changes more than once. A
    /// later mail may have rewritten an earlier one's lines, so they are recognised only by
    /// undoing them, last first.
    fn made_already(&self, diff: &Diff, actions: &[Action]) -> HashSet<usize> {
        let mut series: BTreeMap<&RelPath, Vec<usize>> = BTreeMap::new();
        for (index, action) in actions.iter().enumerate() {
            if let Action::Create(path) | Action::Modify(path) = action {
                series.entry(path).or_default().push(index);
            }
        }
        let mut made = HashSet::new();
        for (path, sections) in series {
            let Some(text) = self.files[path].text() else { continue };
            let undoes = |sections: &[usize]| {
                let mut hunks = sections.iter().rev().map(|&index| &diff.sections[index].hunks);
                let undo = |text: String, hunks: &Vec<Hunk>| {
                    with_hunks(&text, &Vec::from_iter(hunks.iter().map(Hunk::reversed)))
                };
                hunks.try_fold(text.to_owned(), undo).is_some()
            };
            let mut starts = (2..=sections.len()).rev().map(|count| &sections[..count]);
            made.extend(starts.find(|start| undoes(start)).unwrap_or(&[]));
        }
        made
    }

    fn unaltered(&mut self, report: EditReport, path: &RelPath) {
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
        let (before, text) = (self.files[path].sha256(), self.files[path].text());
        let report = if before.is_none() {
            EditReport::new(Outcome::AlreadyPresent)
        } else if text == Some(&unix_lines(expected)) {
            self.replace(path, Body::Absent)?;
            EditReport::new(Outcome::Applied)
        } else {
            let reason = format!("{path} is not the file that the diff deletes");
            self.file_conflict(path).unwrap_or(EditReport::because(Outcome::AnchorMissing, reason))
        };
        self.record(report, path, before);
        Ok(())
    }

    fn relocate(
        &mut self,
        from: &RelPath,
        to: &RelPath,
        section: &Section,
        fuzz: usize,
    ) -> Result<()> {
        let (source, before) = (self.files[from].clone(), self.files[to].sha256());
        let renames = section.kind == SectionKind::Rename;
        let report = match (source.sha256(), before) {
            (None, None) => {
                self.absent(std::slice::from_ref(from), section.hunks.first().map(Hunk::old_text))
            }
            (Some(_), None) => self.add(to, source.body().clone())?,
            (Some(_), Some(_))
                if renames || (section.hunks.is_empty() && source.sha256() != before) =>
            {
                EditReport::because(
                    Outcome::Conflict,
                    format!("{to} exists already, beside {from}"),
                )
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
        if outcome.is_failure() { Ok(()) } else { self.modify(to, section, fuzz) }
    }

    fn modify(&mut self, path: &RelPath, section: &Section, fuzz: usize) -> Result<()> {
        let before = self.files[path].sha256();
        if before.is_none() {
            let report =
                self.absent(std::slice::from_ref(path), section.hunks.iter().map(Hunk::old_text));
            self.unaltered(report, path);
            return Ok(());
        }
        if let Some(executable) = section.executable {
            let draft = self.draft(path)?;
            let report = EditReport::fits(draft.is_executable() == executable);
            draft.executable = Some(executable);
            self.unaltered(report, path);
        }
        if section.hunks.iter().any(Hunk::has_crlf) {
            return self.modify_line_ends(path, &section.hunks, fuzz);
        }
        self.make_hunks(path, &section.hunks, fuzz)
    }

    /// Hunks with both kinds of line end mean them, as when a commit converts a file. That holds
    /// if they fit to the byte; otherwise the file keeps its own, as for any edit.
    fn modify_line_ends(&mut self, path: &RelPath, hunks: &[Hunk], fuzz: usize) -> Result<()> {
        let (before, bytes) = (self.files[path].sha256(), self.files[path].bytes());
        let exact = bytes.and_then(|bytes| with_hunks(str::from_utf8(&bytes).ok()?, hunks));
        let Some(exact) = exact else {
            return self.make_hunks(path, &Vec::from_iter(hunks.iter().map(Hunk::with_lf)), fuzz);
        };
        self.replace(path, Body::Text(Document::new(exact)))?;
        self.record(EditReport::new(Outcome::Applied), path, before);
        Ok(())
    }

    fn make_hunks(&mut self, path: &RelPath, hunks: &[Hunk], fuzz: usize) -> Result<()> {
        let before = self.files[path].sha256();
        if hunks.is_empty() {
            return Ok(());
        }
        let Some(document) = self.files[path].document() else {
            self.unaltered(not_text(path), path);
            return Ok(());
        };
        let in_original = OnceCell::<Vec<_>>::new();
        let mut reports = Vec::new();
        let mut splices: Vec<(Splice, EditId)> = Vec::new();
        for (index, (hunk, placement)) in
            hunks.iter().zip(place_hunks(document, hunks, fuzz)).enumerate()
        {
            let conflict =
                self.collision(path, placement.as_ref().ok().map(|p| &p.fit), |original| {
                    let fits =
                        || place_hunks(original, hunks, fuzz).map(|p| Some(p.ok()?.fit)).collect();
                    in_original.get_or_init(fits)[index].clone()
                });
            let report = match (conflict, placement) {
                (Some(conflict), _) => conflict,
                (None, Err(miss)) => self.missed_hunk(path, document, hunk, miss),
                (None, Ok(Placement { fit, offset, fuzz })) => {
                    let report =
                        EditReport { offset, fuzz, ..EditReport::fits(fit.splices.is_empty()) };
                    let author = EditId { edit: self.author().edit + index, ..self.author() };
                    splices.extend(fit.splices.into_iter().map(|splice| (splice, author)));
                    report
                }
            };
            reports.push(EditReport { hunk: Some(index + 1), at: hunk.at.clone(), ..report });
        }
        splices.sort_by_key(|(splice, _)| splice.range.start);
        match splices.windows(2).find(|pair| pair[0].0.overlaps(&pair[1].0)) {
            Some(pair) => {
                let report = &mut reports[pair[1].1.edit - self.author().edit];
                report.outcome = Outcome::Ambiguous;
                report.reason = Some(format!("another hunk fits the same lines of {path}"));
            }
            None => self.splice(path, &splices)?,
        }
        reports.into_iter().for_each(|report| self.record(report, path, before));
        Ok(())
    }

    fn missed_hunk(
        &self,
        path: &RelPath,
        document: &Document,
        hunk: &Hunk,
        miss: Miss,
    ) -> EditReport {
        let mut report =
            self.explainer.missed(path, document, &[hunk.old_text().into()], &[], miss);
        if let Some(closest) =
            report.closest.as_ref().filter(|closest| closest.text == closest.anchor)
        {
            let line = closest.line;
            report.reason = Some(format!(
                "the hunk has context on one side only, so it belongs at an end of {path}, but its text is at line {line}; --fuzz 1 takes it there"
            ));
            report.closest = None;
        }
        report
    }
}

/// The text with these hunks made, if every one of them is there to make.
fn with_hunks(text: &str, hunks: &[Hunk]) -> Option<String> {
    let (document, mut splices) = (Document::exact(text), Vec::new());
    for placement in place_hunks(&document, hunks, 0) {
        splices.extend(Some(placement.ok()?.fit.splices).filter(|splices| !splices.is_empty())?);
    }
    let splices = Splice::in_order(splices).filter(|splices| !splices.is_empty())?;
    Some(Splice::render(text, &splices))
}
