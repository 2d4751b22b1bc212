//! Plans the hunks of one file.

use std::cell::OnceCell;

use super::draft::Body;
use super::explain::not_text;
use super::history::EditId;
use super::outcome::{Closest, EditReport, Outcome};
use super::planner::Planner;
use crate::base::{EditName, Error, RelPath, Result};
use crate::diff::{CUT_SHORT_ADVICE, Diff, Section};
use crate::edit::{Document, Hunk, Miss, Placement, Splice, place_exactly, place_hunks};

/// Places `hunks`, which are those of `section`, perhaps with other line ends.
pub fn place(
    section: &Section,
    hunks: &[Hunk],
    document: &Document,
    fuzz: usize,
) -> Vec<Result<Placement, Miss>> {
    let [is_old, is_new] = section.matches_blobs(document.raw().as_bytes());
    if (is_old || is_new)
        && let Some(exact) = place_exactly(document, hunks, !is_old)
    {
        return exact.into_iter().map(Ok).collect();
    }
    let placed = place_hunks(document, hunks, fuzz);
    let may_lack_marker =
        !document.text().ends_with('\n') && matches!(placed.last(), Some(Err(Miss::NoAnchor)));
    if may_lack_marker
        && let [rest @ .., last] = hunks
        && let Some(last) = last.with_missing_marker()
    {
        return place_hunks(document, &[rest, &[last]].concat(), fuzz);
    }
    placed
}

impl Planner<'_> {
    pub(super) fn hunks(&mut self, path: &RelPath, section: &Section, diff: &Diff) -> Result<()> {
        if !section.hunks.iter().any(Hunk::has_crlf) {
            return self.apply_hunks(path, section, &section.hunks, diff);
        }
        // Hunks with mixed line ends may be changing them, as when a commit converts a file. That
        // is assumed if they match to the byte. Otherwise the file keeps its own, as for any edit.
        let (before, bytes) = (self.files[path].sha256(), self.files[path].bytes());
        let Some(exact) = bytes.and_then(|bytes| with_hunks(str::from_utf8(&bytes).ok()?, section))
        else {
            let hunks = Vec::from_iter(section.hunks.iter().map(Hunk::with_lf));
            return self.apply_hunks(path, section, &hunks, diff);
        };
        self.replace(path, Body::Text(Document::new(exact)))?;
        self.record(EditReport::new(Outcome::Applied), path, before);
        Ok(())
    }

    fn apply_hunks(
        &mut self,
        path: &RelPath,
        section: &Section,
        hunks: &[Hunk],
        diff: &Diff,
    ) -> Result<()> {
        let before = self.files[path].sha256();
        let Some(document) = self.files[path].document() else {
            self.record(not_text(path), path, before);
            return Ok(());
        };
        let place = |document: &Document| place(section, hunks, document, diff.options.fuzz);
        let (in_original, mut reports) = (OnceCell::new(), Vec::new());
        let mut splices: Vec<(Splice, EditId)> = Vec::new();
        for (index, (hunk, placement)) in hunks.iter().zip(place(document)).enumerate() {
            let fit = placement.as_ref().ok().map(|placed| &placed.fit);
            let conflict = self.line_conflict(path, fit, |original| {
                // The hash shows that it was written for the file as the other patches leave it.
                if section.matches_blobs(document.raw().as_bytes())[0] {
                    return None;
                }
                let placed = in_original.get_or_init(|| place(original))[index].as_ref().ok()?;
                Some(placed.fit.clone())
            });
            let report = match (conflict, placement) {
                (Some(conflict), _) => conflict,
                (None, Err(miss)) => self.missed_hunk(path, document, hunk, diff, miss)?,
                (None, Ok(Placement { fit, offset, fuzz })) => {
                    let report =
                        EditReport { offset, fuzz, ..EditReport::fits(fit.splices.is_empty()) };
                    let author = EditId { edit: self.author().edit + index, ..self.author() };
                    splices.extend(fit.splices.into_iter().map(|splice| (splice, author)));
                    report
                }
            };
            let name = EditName { hunk: Some(index + 1), ..EditName::default() };
            reports.push(EditReport { name, at: hunk.at.clone(), ..report });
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
        diff: &Diff,
        miss: Miss,
    ) -> Result<EditReport> {
        let old = hunk.old_text();
        let is_missing = miss == Miss::NoAnchor;
        let unpadded = &old[..old.len() - hunk.padding];
        if is_missing && hunk.padding > 0 && document.text().contains(unpadded) {
            let error =
                Error::invalid("this hunk does not have the lines that its `@@` line counts");
            return Err(error.at(hunk.at.clone()).advise(CUT_SHORT_ADVICE));
        }
        let mut report = self.explainer.missed(path, document, &[old.into()], &[], miss);
        if let Some(Closest { line, .. }) =
            report.closest.take_if(|found| is_missing && found.text == found.anchor)
        {
            let fuzz = diff.option_name("--fuzz 1", "fuzz = 1");
            report.reason = Some(format!(
                "the hunk has context on one side only, so it belongs at an end of {path}, but its text is at line {line}; {fuzz} takes it there"
            ));
        }
        Ok(report)
    }
}

/// The text with the hunks of `section` applied, if all of them fit and none is already applied.
fn with_hunks(text: &str, section: &Section) -> Option<String> {
    let (document, mut splices) = (Document::exact(text), Vec::new());
    for placement in place(section, &section.hunks, &document, 0) {
        splices.extend(Some(placement.ok()?.fit.splices).filter(|splices| !splices.is_empty())?);
    }
    Some(Splice::render(text, &Splice::in_order(splices)?))
}
