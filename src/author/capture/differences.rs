//! Which files of an install were edited, and what they would be with no patch applied.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::{Capture, Captured};
use crate::author::change::{self, Change};
use crate::error::{Error, ErrorKind, Result};
use crate::patch::Patch;
use crate::path::RelPath;
use crate::plan::{Draft, Plan};
use crate::store::Package;
use crate::target::{Content, Record, Tree, hash_of};

/// The endings of what `patch`, `sed -i` and editors leave beside a file.
const LITTER: &[&str] = &[".orig", ".rej", ".bak", ".swp", "~"];

/// A file that differs from its original. `None` where there is no file.
pub struct Difference {
    pub path: RelPath,
    pub original: Option<Rc<Content>>,
    pub edited: Option<Rc<Content>>,
}

impl Capture<'_> {
    /// What cannot be captured, or is left out, is told in `captured`.
    pub(super) fn differences(&self, captured: &mut Captured) -> Result<Vec<Difference>> {
        let (package, name) = (self.package, self.package.package());
        let record = package.installers_record()?;
        let listed: HashMap<_, _> = record.iter().flat_map(|all| all.files_of(name)).collect();
        let suspects = self.suspects(record.as_ref())?;
        let mut paths = suspects.clone();
        if !self.by_record {
            paths.extend(package.files()?.into_iter().chain(self.originals.files()?));
        }
        let applied = package.applied().iter().map(|patch| patch.patch());
        let applied: Vec<Patch> = applied.collect::<Result<_>>()?;
        let patched = Plan::new(package, &Vec::from_iter(&applied))?;

        let mut differences = Vec::new();
        for path in paths.into_iter().filter(|path| !self.exclude.has_file_of(name, path)) {
            let is_as_installed = record.is_some() && !suspects.contains(&path);
            let read = || {
                Ok::<_, Error>((self.originals.read(&path)?, unpatched(package, &patched, &path)?))
            };
            let (original, edited) = match read() {
                Err(error) if error.kind() == ErrorKind::Refused => {
                    captured.problems.extend((!is_as_installed).then(|| cannot(&error)));
                    continue;
                }
                both => both?,
            };
            let is_binary = edited.as_ref().is_some_and(|f| str::from_utf8(&f.bytes).is_err());
            if hash_of(&original) == hash_of(&edited) || (is_binary && is_as_installed) {
                continue;
            }
            let vouched = listed.get(&path).map(|hash| hash.trim_end_matches('='));
            if original.is_none() && LITTER.iter().any(|end| path.as_str().ends_with(end)) {
                captured.notes.push(format!("{name}/{path} looks like a backup, and is left out"));
            } else if is_binary {
                captured.problems.push(cannot(&format_args!("{name}/{path} is not UTF-8 text")));
            } else if self.by_record
                && vouched != hash_of(&original).map(|hash| hash.for_record()).as_deref()
            {
                captured.problems.push(format!(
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
        if record.is_none() && self.by_record {
            let error = Error::refused("this copy has no RECORD to tell which wheel it came from");
            return Err(error.advise("name the originals with --against"));
        }
        let changed = record.map(|_| self.package.audit()).transpose()?.unwrap_or_default();
        let touched = self.package.file_reports().into_iter().map(|file| file.path);
        Ok(changed.into_iter().map(|(path, _)| path).chain(touched).collect())
    }
}

fn cannot(why: &dyn std::fmt::Display) -> String {
    format!("{why}, so it cannot be captured; leave it out with --exclude")
}

/// The file on disk, less the work of the applied patches.
fn unpatched(package: &Package, patched: &Plan, path: &RelPath) -> Result<Option<Rc<Content>>> {
    let Some(ours) = patched.files.get(path).filter(|_| package.is_ours(path)) else {
        return package.install.read(path);
    };
    if !package.has_drifted(path) {
        return Ok(ours.original.clone());
    }
    let Some(disk) = package.on_disk(path)? else { return Ok(None) };
    let (before, now) = (Draft::new(ours.original.clone()), Draft::new(Some(disk)));
    let merged = || {
        let ours = ours.text()?;
        let changes = [before.text()?, now.text()?].map(|text| Change::between(ours, text));
        change::apply(ours, changes.concat())
    };
    let text = merged().ok_or_else(|| {
        let name = package.package();
        Error::refused(format!("{name}/{path} was edited in lines that an applied patch wrote"))
    })?;
    Ok(Some(Rc::new(Content::new(text.into_bytes(), 0o644))))
}
