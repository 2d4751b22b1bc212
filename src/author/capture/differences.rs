//! Finds the edited files of an install, as they would be with no patch applied.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::{Captured, Comparison};
use crate::base::{Error, Finding, RelPath, Result};
use crate::diff::{ChangeSet, File, FileChange};
use crate::edit::{AnchoredChange, Merge, Similarity, Splice};
use crate::plan::Plan;
use crate::store::Package;
use crate::tree::{Content, Record, Tree, hash_of};

impl Comparison<'_> {
    /// The files that differ from their originals. Any that cannot be captured, or that is left
    /// out, gets a finding in `captured`.
    pub(super) fn differences(&self, captured: &mut Captured) -> Result<ChangeSet> {
        let (package, name) = (self.package, self.package.package());
        let record = package.installers_record()?;
        let listed: HashMap<_, _> = record.iter().flat_map(|all| all.files_of(name)).collect();
        let suspects = self.suspects(record.as_ref())?;
        let mut paths = suspects.clone();
        if self.capture.edits.against.is_some() {
            paths.extend(package.files()?.into_iter().chain(self.originals.files()?));
        }
        let applied = package.taken_patches()?;
        let patched = Plan::new(package, &Vec::from_iter(&applied))?;

        let mut differences = ChangeSet::new();
        for path in
            paths.into_iter().filter(|path| !self.capture.edits.exclude.has_file_of(name, path))
        {
            let is_as_installed = record.is_some() && !suspects.contains(&path);
            let read = || Ok((self.originals.read(&path)?, unpatched(package, &patched, &path)?));
            let (original, edited) = match read() {
                Ok((original, Some(edited))) => (original, edited),
                Ok((_, None)) => {
                    let why = "was edited in lines that an applied patch wrote";
                    captured.refuse(format_args!("{name}/{path} {why}"));
                    continue;
                }
                Err(error) if Error::is_about_one_file(&error) => {
                    if !is_as_installed {
                        captured.refuse(error);
                    }
                    continue;
                }
                Err(error) => return Err(error),
            };
            let is_binary = edited.as_ref().is_some_and(|f| str::from_utf8(&f.bytes).is_err());
            if hash_of(&original) == hash_of(&edited) || (is_binary && is_as_installed) {
                continue;
            }
            let recorded = listed.get(&path).map(|hash| hash.trim_end_matches('='));
            if original.is_none() && path.is_backup() {
                let message = format!("{name}/{path} looks like a backup, and is left out");
                captured.findings.push(Finding::note("left-out", message));
            } else if is_binary {
                captured.refuse(format_args!("{name}/{path} is not UTF-8 text"));
            } else if self.capture.edits.against.is_none()
                && recorded != hash_of(&original).map(|hash| hash.for_record()).as_deref()
            {
                captured.fail(format!(
                    "by RECORD, {name}/{path} was not installed from the published wheel; name the wheel or folder that it came from with --against"
                ));
            } else {
                differences.insert(path, FileChange { before: original, after: edited });
            }
        }
        Ok(differences)
    }

    /// The files that may not be as the installer left them.
    fn suspects(&self, record: Option<&Record>) -> Result<BTreeSet<RelPath>> {
        if record.is_none() && self.capture.edits.against.is_none() {
            let error = Error::refused("this copy has no RECORD to tell which wheel it came from");
            return Err(error.advise("name the originals with --against"));
        }
        let changed = record.map(|_| self.package.audit()).transpose()?.unwrap_or_default();
        let changed = changed.into_iter().map(|(path, _)| path);
        Ok(changed.chain(self.package.states.keys().cloned()).collect())
    }
}

/// The file on disk with the applied patches undone. `None` if a hand edit overlaps their lines.
fn unpatched(package: &Package, patched: &Plan, path: &RelPath) -> Result<Option<File>> {
    let Some(ours) = patched.files.get(path).filter(|_| package.is_ours(path)) else {
        return package.install.read(path).map(Some);
    };
    if !package.has_drifted(path) {
        return Ok(Some(ours.original.clone()));
    }
    let Some(disk) = package.on_disk(path)? else { return Ok(Some(None)) };
    let merged = || {
        let (base, later) = (ours.document()?, &disk.document()?);
        let undoing = AnchoredChange::between(base, ours.original_document()?.text());
        let merged = Merge { base, later, similarity: Similarity::Edited }.carry(&undoing).ok()?;
        Some(Splice::render(later.text(), &merged.splices))
    };
    Ok(merged().map(|text| Some(Rc::new(Content::new(text.into_bytes(), 0o644)))))
}
