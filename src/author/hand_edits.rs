//! The one reader of hand edits, for `capture` and `refresh`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::base::{Error, ErrorKind, Finding, Globs, RelPath, Result, refused};
use crate::diff::File;
use crate::engine::{Environment, Release, Releases};
use crate::plan::{Draft, PatchReport, Plan};
use crate::store::{Installed, Package};
use crate::tree::{Files, Selector, Tree, hash_of, text_of};

/// Where to look for hand edits.
pub struct HandEdits {
    pub environment: Environment,
    /// The original files, if they are not the published ones.
    pub against: Option<PathBuf>,
    pub offline: bool,
    pub exclude: Globs,
}

/// What counts as unedited.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Baseline {
    /// What the installer put there. Other originals are refused.
    Installed,
    /// The files of `--against` if that is given, as for a fork, whatever RECORD says.
    Given,
}

#[derive(Default)]
pub struct Edited {
    /// The files on disk that are not what the applied patches make of the originals.
    pub files: Files,
    /// An error for each file that cannot go into a patch, and a note for each that is left out.
    pub findings: Vec<Finding>,
    /// Where the originals came from, if any were needed.
    pub originals: Option<PathBuf>,
}

struct Reader<'a> {
    package: &'a mut Package,
    installed: Installed,
    /// The files that differ from RECORD.
    differing: BTreeSet<RelPath>,
    releases: Releases<'a>,
    /// Whether the files of `--against` go before RECORD.
    is_given: bool,
}

impl HandEdits {
    /// Afterwards `package` reads as the originals do, also where it was edited by hand.
    pub fn read(&self, package: &mut Package, python: &Path, baseline: Baseline) -> Result<Edited> {
        let (name, mut releases) =
            (package.package().to_owned(), Releases::new(python, self.offline));
        releases.add(&[&name], self.against.clone().map(Release::Path))?;
        let is_given = baseline == Baseline::Given && self.against.is_some();
        let installed = package.installed_files()?;
        let differing =
            installed.has_record().then(|| package.audit()).transpose()?.into_iter().flatten();
        let differing = differing.map(|(path, _)| path).collect();
        let mut reader = Reader { package, installed, differing, releases, is_given };
        let (mut edited, mut paths) = (Edited::default(), reader.suspects()?);
        if !reader.installed.has_record() && self.against.is_none() {
            let message = "this copy has no RECORD, so only patched files were looked at; --against names the originals of the others";
            edited.findings.push(Finding::note("left-out", message));
        }
        paths.retain(|path| !self.exclude.has_file_of(&name, path));
        for path in paths.clone() {
            let finding = match reader.adopt(&path) {
                Ok(true) => continue,
                Ok(false) => Finding::note(
                    "left-out",
                    format!("{name}/{path} looks like a backup, and is left out"),
                ),
                Err(error) if error.kind() != ErrorKind::Refused => return Err(error),
                Err(error) => cannot(&error.message, error.advice),
            };
            edited.findings.push(finding);
            paths.remove(&path);
        }
        edited.originals = reader.releases.trees().first().map(|tree| tree.location().to_owned());

        let applied = package.taken_patches()?;
        let mut plan = Plan::new(package, &Vec::from_iter(&applied))?;
        if !plan.fits() {
            // A patch was applied on top of a hand edit, and needs it.
            let Package { adopted, state, .. } = package;
            adopted.retain(|path, _| !state.files.contains_key(path));
            plan = Plan::new(package, &Vec::from_iter(&applied))?;
        }
        for path in paths
            .into_iter()
            .filter(|path| package.adopted.contains_key(path) || package.states.contains_key(path))
        {
            let file = package.on_disk(&path)?;
            if hash_of(&file) == hash_of(&planned_file(package, &plan, &path)?) {
                continue;
            } else if file.as_ref().is_some_and(|file| file.document().is_none()) {
                edited.findings.push(cannot(&format!("{name}/{path} is not UTF-8 text"), None));
            } else {
                edited.files.insert(path, file);
            }
        }
        Ok(edited)
    }
}

fn cannot(why: &str, advice: Option<String>) -> Finding {
    Finding::error("not-captured", why)
        .advise(advice.unwrap_or("leave it out with --exclude".into()))
}

/// The file as the `plan` leaves it.
pub fn planned_file(tree: &dyn Tree, plan: &Plan, path: &RelPath) -> Result<File> {
    plan.files.get(path).map(Draft::content).map_or_else(|| tree.read(path), Ok)
}

/// Why `plan` does not give the `edited` file, if it doesn't.
pub fn difference(
    plan: &Plan,
    tree: &dyn Tree,
    path: &RelPath,
    edited: &File,
) -> Result<Option<String>> {
    let planned = planned_file(tree, plan, path)?;
    let is_there =
        |patch: &&PatchReport| patch.edits.iter().any(|edit| edit.file.as_ref() == Some(path));
    let others =
        plan.patches.iter().filter(is_there).map(|patch| format!("`{}`", patch.name)).join(" and ");
    Ok(match plan.patches.iter().find(|patch| patch.outcome.is_failure()) {
        Some(failed) => {
            Some(format!("`{}` would not fit: {}", failed.name, failed.failures().join("; ")))
        }
        None if hash_of(&planned) == hash_of(edited) => None,
        None if text_of(&planned).text() == text_of(edited).text() => {
            Some("a patched file keeps its own line ends, and an added one gets LF".into())
        }
        None => Some(format!("{others} would add their lines at one place, in another order")),
    })
}

impl Reader<'_> {
    /// The files that may have been edited.
    fn suspects(&self) -> Result<BTreeSet<RelPath>> {
        let mut paths =
            BTreeSet::from_iter(self.package.states.keys().chain(&self.differing).cloned());
        if let Some(originals) = self.releases.trees().first() {
            let is_open =
                |path: &RelPath| self.is_given || self.installed.vouches_for(path, &None).is_none();
            paths.extend(
                originals.files()?.into_iter().chain(self.package.files()?).filter(is_open),
            );
        }
        // Cached releases and slim images lack the libraries, and a local build adds its own.
        let record = self.package.installers_record()?;
        let listed = record.iter().flat_map(|record| record.libraries(self.package.package()));
        let listed = BTreeSet::from_iter(listed);
        paths.retain(|path| match listed.contains(path) {
            true => self.package.install.has(path) && !self.is_given,
            false => path.extension() != Some("so"),
        });
        Ok(paths)
    }

    /// Gives the package the original of a file that was edited. `false` if the file is only a backup.
    fn adopt(&mut self, path: &RelPath) -> Result<bool> {
        let now = match self.package.read(path) {
            // A large library or the like, of which only RECORD can tell.
            Err(error) if error.is_about_one_file() && !self.differing.contains(path) => {
                return Ok(true);
            }
            now => now?,
        };
        let (vouched, is_patched) =
            (self.installed.vouches_for(path, &now), self.package.states.contains_key(path));
        let is_binary = now.as_ref().is_some_and(|file| file.document().is_none());
        let has_originals = !self.releases.trees().is_empty();
        if (vouched == Some(true) && (!self.is_given || is_binary))
            || (vouched.is_none() && !has_originals)
        {
            return Ok(true);
        }
        let original = match self.original(path) {
            // Its saved original will do, though that has an older hand edit.
            Err(_) if is_patched => return Ok(true),
            original => original?,
        };
        if original.is_none() && path.is_backup() && !is_patched {
            return Ok(false);
        } else if hash_of(&original) != hash_of(&now) {
            self.package.adopt(path, &original)?;
        }
        Ok(true)
    }

    fn original(&mut self, path: &RelPath) -> Result<File> {
        let (name, shown) = (self.package.package(), self.package.name_of(path));
        if self.installed.lacks(path) && !self.is_given {
            return Ok(None);
        } else if self.releases.trees().is_empty() {
            let unknown = || {
                Error::invalid(format!(
                    "{shown} is edited, and this copy states no version to fetch its original by"
                ))
            };
            let version = self
                .package
                .version()
                .ok_or_else(|| unknown().advise("name the originals with --against"))?;
            self.releases.add(&[name], [Release::Published(Selector::Exact(version.public()))])?;
        }
        let originals = self.releases.trees()[0];
        let original = originals.read(path)?;
        if !self.is_given && self.installed.vouches_for(path, &original) == Some(false) {
            let error = refused!(
                "{shown} is edited, and by RECORD it did not come from {}",
                originals.location().display()
            );
            return Err(error.advise("name the wheel or folder that it came from with --against"));
        }
        Ok(original)
    }
}
