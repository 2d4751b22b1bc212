//! Which files of an install were edited, and what they would be with no patch applied.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::{Captured, Comparison};
use crate::base::{Error, Finding, RelPath, Result};
use crate::edit::{AnchoredChange, Merge, Similarity, Splice};
use crate::plan::Plan;
use crate::store::Package;
use crate::tree::{Content, Record, Tree, hash_of};

/// `None` where there is no file.
type File = Option<Rc<Content>>;

/// A file that differs from its original.
pub struct Difference {
    pub path: RelPath,
    pub original: File,
    pub edited: File,
}

impl Comparison<'_> {
    /// What cannot be captured, or is left out, is told in `captured`.
    pub(super) fn differences(&self, captured: &mut Captured) -> Result<Vec<Difference>> {
        let (package, name) = (self.package, self.package.package());
        let record = package.installers_record()?;
        let listed: HashMap<_, _> = record.iter().flat_map(|all| all.files_of(name)).collect();
        let suspects = self.suspects(record.as_ref())?;
        let mut paths = suspects.clone();
        if self.capture.against.is_some() {
            paths.extend(package.files()?.into_iter().chain(self.originals.files()?));
        }
        let applied = package.taken_patches()?;
        let patched = Plan::new(package, &Vec::from_iter(&applied))?;

        let mut differences = Vec::new();
        for path in paths.into_iter().filter(|path| !self.capture.exclude.has_file_of(name, path)) {
            let is_as_installed = record.is_some() && !suspects.contains(&path);
            let both = self
                .originals
                .read(&path)
                .and_then(|original| Ok((original, unpatched(package, &patched, &path)?)));
            let (original, edited) = match both {
                Ok((original, Some(edited))) => (original, edited),
                Ok((_, None)) => {
                    captured.fail(cannot(&format_args!(
                        "{name}/{path} was edited in lines that an applied patch wrote"
                    )));
                    continue;
                }
                Err(error) if error.is_about_one_file() => {
                    if !is_as_installed {
                        captured.fail(cannot(&error));
                    }
                    continue;
                }
                Err(error) => return Err(error),
            };
            let is_binary = edited.as_ref().is_some_and(|f| str::from_utf8(&f.bytes).is_err());
            if hash_of(&original) == hash_of(&edited) || (is_binary && is_as_installed) {
                continue;
            }
            let vouched = listed.get(&path).map(|hash| hash.trim_end_matches('='));
            if original.is_none() && path.is_backup() {
                captured.findings.push(Finding::note(
                    "left-out",
                    format!("{name}/{path} looks like a backup, and is left out"),
                ));
            } else if is_binary {
                captured.fail(cannot(&format_args!("{name}/{path} is not UTF-8 text")));
            } else if self.capture.against.is_none()
                && vouched != hash_of(&original).map(|hash| hash.for_record()).as_deref()
            {
                captured.fail(format!(
                    "by RECORD, {name}/{path} was not installed from the published wheel; name the wheel or folder that it came from with --against"
                ));
            } else {
                differences.push(Difference { path, original, edited });
            }
        }
        Ok(differences)
    }

    /// The files that may not be as the installer left them.
    fn suspects(&self, record: Option<&Record>) -> Result<BTreeSet<RelPath>> {
        if record.is_none() && self.capture.against.is_none() {
            let error = Error::refused("this copy has no RECORD to tell which wheel it came from");
            return Err(error.advise("name the originals with --against"));
        }
        let changed = record.map(|_| self.package.audit()).transpose()?.unwrap_or_default();
        Ok(changed
            .into_iter()
            .map(|(path, _)| path)
            .chain(self.package.states.keys().cloned())
            .collect())
    }
}

fn cannot(why: &dyn std::fmt::Display) -> String {
    format!("{why}, so it cannot be captured; leave it out with --exclude")
}

/// The file on disk, less the work of the applied patches. `None` if the two cannot be told apart.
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
