//! Plans the edits that add, replace or delete a whole file.

use std::collections::BTreeMap;

use super::draft::{Body, Draft};
use super::outcome::{EditReport, Outcome};
use super::planner::Planner;
use crate::base::{RelPath, Result, Sha256};
use crate::edit::Document;
use crate::patch::Edit;

impl Planner<'_> {
    pub fn add(&mut self, path: &RelPath, body: Body) -> Result<EditReport> {
        let draft = self.draft(path)?;
        let same = match (draft.body(), &body) {
            (Body::Absent, _) => {
                if let Some(other) = self.file_in_the_way(path) {
                    let reason = format!("{path} and {other} cannot both be files");
                    return Ok(Outcome::Conflict.because(reason));
                }
                self.replace(path, body)?;
                return Ok(EditReport::new(Outcome::Applied));
            }
            (Body::Text(there), Body::Text(wanted)) => there.text() == wanted.text(),
            _ => false,
        };
        Ok(match (same, draft.is_changed()) {
            (true, true) => EditReport::new(Outcome::Applied),
            (true, false) => EditReport::new(Outcome::AlreadyPresent),
            (false, _) => {
                let reason = format!("{path} exists already, with other content");
                self.file_conflict(path).unwrap_or(Outcome::Conflict.because(reason))
            }
        })
    }

    pub fn add_folder(&mut self, edit: &Edit, files: &BTreeMap<RelPath, String>) -> Result<()> {
        let paths = Vec::from_iter(files.keys().map(|path| edit.place_of(path)));
        self.all_or_nothing(edit, &paths, |planner| {
            paths.iter().zip(files.values()).try_for_each(|(path, text)| {
                let before = planner.draft(path)?.sha256();
                let report = planner.add(path, Body::Text(Document::new(text)))?;
                planner.record(report, path, before);
                Ok(())
            })
        })
    }

    /// A missing file that RECORD lists has been deleted. Any other may have moved.
    pub fn is_deleted_by_hand(&self, path: &RelPath) -> bool {
        self.files[path].original.is_none() && self.tree.was_installed(path)
    }

    /// A planned file that is where `path` needs a folder, or that needs `path` to be a folder.
    fn file_in_the_way(&self, path: &RelPath) -> Option<RelPath> {
        let exists = |path: &RelPath| self.files.get(path).is_some_and(Draft::exists);
        let later = self.files.range(path..).map(|(path, _)| path);
        let alike = later.take_while(|other| other.as_str().starts_with(path.as_str()));
        let below = alike.filter(|other| other.as_str()[path.as_str().len()..].starts_with('/'));
        path.folders().chain(below.cloned()).find(exists)
    }

    /// `replace-file`, or with no text `delete-file`.
    pub fn replace_or_delete(
        &mut self,
        path: &RelPath,
        expected: &[Sha256],
        text: Option<&String>,
    ) -> Result<EditReport> {
        let draft = &self.files[path];
        if text.is_some() && draft.text() == text.map(String::as_str) {
            return Ok(EditReport::new(Outcome::AlreadyPresent));
        }
        if let Some(found) = draft.sha256().filter(|found| !expected.contains(found)) {
            let reason = format!("{path} has the SHA-256 {found}, which `sha256` does not list");
            return Ok(self.file_conflict(path).unwrap_or(Outcome::AnchorMissing.because(reason)));
        }
        self.replace(path, text.map_or(Body::Absent, |text| Body::Text(Document::new(text))))?;
        Ok(EditReport::new(Outcome::Applied))
    }
}
