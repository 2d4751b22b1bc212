//! Tells an edit that conflicts with another patch from one that builds on it.

use super::history::EditId;
use super::outcome::{EditReport, Outcome};
use super::planner::Planner;
use crate::base::RelPath;
use crate::edit::{Document, Fit};
use crate::patch::Source;

impl Planner<'_> {
    /// Reports a conflict if this edit was written for lines that another patch has changed: it
    /// fits the original file, but `now` it does not fit or would overwrite the other's lines. An
    /// edit that fits only the changed text was written to build on it, and is allowed.
    pub fn line_conflict<'s>(
        &'s self,
        path: &RelPath,
        now: Option<&Fit>,
        fit_in: impl FnOnce(&'s Document) -> Option<Fit>,
    ) -> Option<EditReport> {
        let (draft, history) = (&self.files[path], &self.files[path].history);
        let in_original =
            || fit_in(draft.original_document()?).filter(|fit| !fit.splices.is_empty());
        let rival = match now {
            Some(fit) => {
                let mut authors =
                    fit.splices.iter().flat_map(|splice| history.authors_of(splice.range.clone()));
                authors.find(|author| self.is_rival(author)).filter(|_| in_original().is_some())
            }
            None => {
                let is_other = |author: &EditId| author.patch != self.author().patch;
                history.authors().find(is_other)?;
                history.rewriters_of(in_original()?.anchor).find(is_other)
            }
        };
        Some(self.conflict(rival?, &format!("the same lines of {path}")))
    }

    /// A patch may rewrite its own lines, and those of the patches that it requires. The cache key is
    /// meant to go on top of any.
    fn is_rival(&self, author: &EditId) -> bool {
        let this = self.author().patch;
        author.patch != this
            && self.patches[this].source != Source::Automatic
            && !self.patches[this].requires.contains(&self.patches[author.patch].name)
    }

    fn conflict(&self, rival: EditId, what: &str) -> EditReport {
        let [this, other] =
            [self.author().patch, rival.patch].map(|index| &self.patches[index].name);
        let reason = if this == other {
            format!("an earlier edit of `{this}` changes {what} too")
        } else {
            format!("`{this}` and `{other}` both change {what}")
        };
        Outcome::Conflict.because(reason)
    }

    /// The conflict with the last edit to change this file, if there was one.
    pub fn file_conflict(&self, path: &RelPath) -> Option<EditReport> {
        Some(self.conflict(self.files[path].history.authors().next()?, path.as_str()))
    }
}
