//! An install with its saved state, and what the bytes on disk say about that state.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use super::originals::Originals;
use super::record_rows::Rows;
use super::sealed;
use super::state::{Applied, ORIGINALS_FILE, STATE_FILE, State, Touched};
use crate::error::Result;
use crate::hash::Sha256;
use crate::path::{RESERVED, RelPath};
use crate::report::{FileReport, FileState};
use crate::target::{Content, Install, Record, Tree};
use crate::version::Version;

/// A package that may be patched. As a [`Tree`] it reads as it would with no patch applied.
pub struct Package {
    pub install: Install,
    pub(super) state: State,
    /// Given by the user, in place of the version that the package states.
    pub(super) assumed_version: Option<Version>,
    conditions: BTreeMap<RelPath, FileState>,
    /// Whether an installer has replaced RECORD, which then no longer lists our state.
    reinstalled: bool,
    originals: Originals,
    /// Read on first use: a run with nothing to do needs only its end.
    record: OnceCell<Option<Record>>,
    /// Every file that was read, so that all of a run's decisions rest on one view of the disk.
    disk: RefCell<HashMap<RelPath, Option<Rc<Content>>>>,
}

impl Package {
    pub fn open(install: Install, assumed_version: Option<Version>) -> Result<Self> {
        let state_path = install.root().join(STATE_FILE);
        let saved = if install.has_folder(RESERVED)? { sealed::read(&state_path)? } else { None };
        let mut package = Self {
            state: saved.unwrap_or_default(),
            install,
            assumed_version,
            conditions: BTreeMap::new(),
            reinstalled: false,
            originals: Originals::default(),
            record: OnceCell::new(),
            disk: RefCell::default(),
        };
        if package.state.files.is_empty() {
            if package.install.root().join(ORIGINALS_FILE).exists() {
                return Err(sealed::damaged(&state_path, &"it is missing"));
            }
            return Ok(package);
        }
        if package.assumed_version.is_none() && !package.was_upgraded() {
            package.assumed_version = package.state.assumed_version.clone();
        }
        package.originals = Originals::open(&package.install, &package.state)?;
        let state_row = format!("{}/{STATE_FILE},", package.package());
        package.reinstalled = !package.install.record_ends_with(&state_row)?
            && package.record()?.is_some_and(|record| record.starting_with(&state_row).is_none());
        package.conditions = package.inspect()?;
        Ok(package)
    }

    /// RECORD, if there is one and it lists this package's files.
    pub fn record(&self) -> Result<Option<&Record>> {
        if self.record.get().is_none() {
            _ = self.record.set(self.install.record()?);
        }
        Ok(self.record.get().and_then(Option::as_ref))
    }

    fn inspect(&self) -> Result<BTreeMap<RelPath, FileState>> {
        let (upgraded, reinstalled) = (self.was_upgraded(), self.reinstalled);
        // A RECORD that an installer has written since vouches for the files that it put there.
        let record = if reinstalled { self.record()? } else { None };
        let installed: HashMap<_, _> =
            record.iter().flat_map(|all| all.files_of(self.package())).collect();
        let condition = |path: &RelPath, file: &Touched| -> Result<FileState> {
            let found = Install::hash_path(&self.install.inside(path)?)?;
            let listed = installed.get(path).copied();
            let vouched = reinstalled && listed == found.map(|hash| hash.for_record()).as_deref();
            Ok(match found {
                _ if found == file.after && !vouched && (found.is_some() || !upgraded) => {
                    FileState::Patched
                }
                Some(_) if found == file.before.as_ref().map(|before| before.sha256) => {
                    FileState::Original
                }
                _ if upgraded || vouched => FileState::Replaced,
                None => FileState::Missing,
                Some(_) => FileState::Edited,
            })
        };
        self.state
            .files
            .iter()
            .map(|(path, file)| Ok((path.clone(), condition(path, file)?)))
            .collect()
    }

    /// The file as it is now, patched or not.
    pub fn on_disk(&self, path: &RelPath) -> Result<Option<Rc<Content>>> {
        if let Some(known) = self.disk.borrow().get(path) {
            return Ok(known.clone());
        }
        let content = self.install.read(path)?;
        self.disk.borrow_mut().insert(path.clone(), content.clone());
        Ok(content)
    }

    pub fn has_state(&self) -> bool {
        !self.state.files.is_empty()
    }

    fn was_upgraded(&self) -> bool {
        self.has_state() && self.state.version.as_ref() != self.install.version()
    }

    /// The rows of RECORD as the installer left them, ready for those of `paths` to be changed.
    pub(super) fn installers_rows(&self, paths: &[&RelPath]) -> Result<Option<Rows<'_>>> {
        let ours = Some(&self.state.files).filter(|_| self.has_state() && !self.reinstalled);
        Ok(self.record()?.map(|record| Rows::original(record, self.package(), ours, paths)))
    }

    /// RECORD as the installer left it.
    pub fn installers_record(&self) -> Result<Option<Record>> {
        Ok(self.installers_rows(&[])?.map(|rows| Record::new(rows.into_text())))
    }

    /// The recorded patches. Those of another version are not carried over to this one.
    pub fn applied(&self) -> &[Applied] {
        if self.was_upgraded() { &[] } else { &self.state.patches }
    }

    /// Whether planning the recorded patches again is sure to change nothing.
    pub fn is_settled(&self) -> bool {
        self.drift().is_empty()
            && self.damage().is_empty()
            && self.assumed_version == self.state.assumed_version
            && self
                .applied()
                .iter()
                .flat_map(Applied::files)
                .all(|path| self.state.files.contains_key(path))
    }

    /// What has happened to the package since it was patched.
    pub fn drift(&self) -> Vec<String> {
        let name = self.package();
        let show =
            |version: Option<&Version>| version.map_or("no version".into(), Version::to_string);
        if self.was_upgraded() {
            let patches: Vec<_> =
                self.state.patches.iter().map(|patch| patch.name.as_str()).collect();
            let (from, to) = (show(self.state.version.as_ref()), show(self.install.version()));
            return vec![format!(
                "{name} was upgraded or downgraded from {from} to {to}, which undid {}",
                patches.join(", ")
            )];
        }
        let reinstalled =
            self.reinstalled.then(|| format!("{name} was reinstalled after it was patched"));
        let files = self.conditions.iter().filter_map(|(path, condition)| {
            let what = match condition {
                FileState::Patched => return None,
                FileState::Original => "is the original again: it was reinstalled or put back",
                FileState::Replaced => "was replaced by an installer",
                FileState::Edited => "was edited after it was patched",
                FileState::Missing => "was deleted after it was patched",
            };
            Some(format!("{name}/{path} {what}"))
        });
        reinstalled.into_iter().chain(files).collect()
    }

    /// Saved originals that are needed and do not match their hashes.
    pub fn damage(&self) -> Vec<String> {
        let is_lost = |path: &&RelPath| {
            self.is_ours(path)
                && self.state.files[*path].before.is_some()
                && !self.originals.has(path)
        };
        let name = self.package();
        let describe = |path| {
            format!(
                "the saved original of {name}/{path} is damaged, and will not be restored; reinstall the package"
            )
        };
        self.conditions.keys().filter(is_lost).map(describe).collect()
    }

    /// Patched files that someone has edited.
    pub fn edited(&self) -> impl Iterator<Item = &RelPath> {
        self.conditions
            .iter()
            .filter(|(_, state)| **state == FileState::Edited)
            .map(|(path, _)| path)
    }

    /// Whether the file on disk comes from our work, so that the saved original stands in for it.
    pub fn is_ours(&self, path: &RelPath) -> bool {
        self.conditions
            .get(path)
            .is_some_and(|state| !matches!(state, FileState::Original | FileState::Replaced))
    }

    /// Whether we changed this file, and it is no longer as we left it.
    pub fn has_drifted(&self, path: &RelPath) -> bool {
        self.conditions.get(path).is_some_and(|state| *state != FileState::Patched)
    }

    /// Whether an earlier run gave this file this hash, which it still has.
    pub fn is_patched_to(&self, path: &RelPath, sha256: Sha256) -> bool {
        !self.has_drifted(path)
            && self.state.files.get(path).is_some_and(|file| file.after == Some(sha256))
    }

    pub fn file_reports(&self) -> Vec<FileReport> {
        let report = |(path, file): (&RelPath, &Touched)| FileReport {
            path: path.clone(),
            state: self.conditions.get(path).copied(),
            before: file.before.as_ref().map(|before| before.sha256),
            after: file.after,
        };
        self.state.files.iter().map(report).collect()
    }
}

impl Tree for Package {
    fn package(&self) -> &str {
        self.install.package()
    }

    fn version(&self) -> Option<&Version> {
        self.assumed_version.as_ref().or(self.install.version())
    }

    fn location(&self) -> &Path {
        self.install.root()
    }

    fn read(&self, path: &RelPath) -> Result<Option<Rc<Content>>> {
        if self.is_ours(path) {
            let saved = self.state.files[path].before.as_ref();
            return saved.map(|saved| self.originals.read(path, saved).map(Rc::new)).transpose();
        }
        // Files are not kept from here: a search for a moved file reads all of them.
        let known = self.disk.borrow().get(path).cloned();
        known.map_or_else(|| self.install.read(path), Ok)
    }

    fn files(&self) -> Result<Vec<RelPath>> {
        let mut files: BTreeSet<_> =
            self.install.files()?.into_iter().filter(|path| !self.is_ours(path)).collect();
        let saved =
            self.state.files.keys().filter(|path| self.is_ours(path) && self.originals.has(path));
        files.extend(saved.cloned());
        Ok(files.into_iter().collect())
    }
}
