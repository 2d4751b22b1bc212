//! A package that may be patched: its folder, its saved state and its RECORD.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::drift::FileState;
use super::originals::Originals;
use super::package_lock::PackageLock;
use super::record_rows::Rows;
use super::sealed;
use super::state::{Applied, ORIGINALS_FILE, STATE_FILE, State};
use crate::base::{Error, RESERVED, RelPath, Result, Sha256, Version, refused};
use crate::patch::Patch;
use crate::tree::{Content, Files, Identity, Install, Record, Tree, hash_of};

/// An install with its saved state.
pub struct Package {
    /// With the version that the package is taken for.
    pub(super) identity: Identity,
    pub install: Install,
    /// For a copy in an overlay, the folder that it is a copy of.
    pub(super) beneath: Option<PathBuf>,
    pub state: State,
    /// Given by the user, in place of the version that the package states.
    pub(super) assumed_version: Option<Version>,
    /// What has become of each file that `state` lists.
    pub states: BTreeMap<RelPath, FileState>,
    /// Whether an installer has replaced RECORD, which then no longer lists our state.
    pub reinstalled: bool,
    /// Whether RECORD lists our state, and so has our rows in it.
    pub(super) is_in_record: bool,
    /// The hash that each file of `states` had when that was judged.
    pub(super) seen: HashMap<RelPath, Option<Sha256>>,
    /// The originals of files that were edited by hand. Committing makes each file what the patches
    /// make of these.
    pub adopted: Files,
    pub lock: Option<PackageLock>,
    pub(super) originals: Originals,
    /// Read on first use: a run with nothing to do needs only its end.
    record: OnceCell<Option<Record>>,
    /// Every file that was read, so that all of a run's decisions rest on one view of the disk.
    pub(super) disk: RefCell<HashMap<RelPath, Option<Rc<Content>>>>,
}

impl Package {
    pub fn open(install: Install, assumed_version: Option<Version>) -> Result<Self> {
        let state_path = install.location().join(STATE_FILE);
        let saved =
            if install.has_real_folder(RESERVED)? { sealed::read(&state_path)? } else { None };
        let mut package = Self {
            state: saved.unwrap_or_default(),
            identity: install.identity().clone(),
            install,
            beneath: None,
            assumed_version,
            states: BTreeMap::new(),
            reinstalled: false,
            is_in_record: false,
            seen: HashMap::new(),
            adopted: Files::new(),
            lock: None,
            originals: Originals::default(),
            record: OnceCell::new(),
            disk: RefCell::default(),
        };
        if package.assumed_version.is_none() && !package.was_upgraded() {
            package.assumed_version = package.state.assumed_version.clone();
        }
        package.identity.version =
            package.assumed_version.as_ref().or(package.stated_version()).cloned();
        if !package.has_state() {
            return match package.location().join(ORIGINALS_FILE).exists() {
                true => Err(sealed::damaged(&state_path, &"it is missing")),
                false => Ok(package),
            };
        }
        let state_row = format!("{}/{STATE_FILE},", package.package());
        package.is_in_record = package.install.record_ends_with(&state_row)?
            || package.record()?.is_some_and(|record| record.starting_with(&state_row).is_some());
        // State with no version is from a run that found no dist-info, and so wrote no row.
        package.reinstalled =
            !package.is_in_record && package.state.version.is_some() && package.record()?.is_some();
        package.inspect()?;
        Ok(package)
    }

    /// RECORD, if there is one and it lists this package's files.
    pub fn record(&self) -> Result<Option<&Record>> {
        if self.record.get().is_none() {
            _ = self.record.set(self.install.record()?);
        }
        Ok(self.record.get().and_then(Option::as_ref))
    }

    /// Gives it the path at which Python finds it in an overlay.
    pub fn seen_at(mut self, location: PathBuf, beneath: PathBuf) -> Self {
        (self.identity.location, self.beneath) = (location, Some(beneath));
        self
    }

    /// The file as it is now, patched or not.
    pub fn on_disk(&self, path: &RelPath) -> Result<Option<Rc<Content>>> {
        if let Some(known) = self.disk.borrow().get(path) {
            return Ok(known.clone());
        }
        let content = self.install.read(path)?;
        if self.seen.get(path).is_some_and(|seen| *seen != hash_of(&content)) {
            return Err(changed_meanwhile(&self.location().join(path)));
        }
        self.disk.borrow_mut().insert(path.clone(), content.clone());
        Ok(content)
    }

    pub fn has_state(&self) -> bool {
        !self.state.patches.is_empty() || !self.state.files.is_empty()
    }

    pub fn was_upgraded(&self) -> bool {
        self.has_state() && !self.install.has_version(self.state.version.as_ref())
    }

    /// The package's own version. The recorded spelling stands, however the package was found.
    pub(super) fn stated_version(&self) -> Option<&Version> {
        self.state.version.as_ref().filter(|_| !self.was_upgraded()).or(self.install.version())
    }

    /// The rows of RECORD as the installer left them, ready for those of `paths` to be changed.
    pub(super) fn installers_rows(&self, paths: &[&RelPath]) -> Result<Option<Rows<'_>>> {
        let ours = self.is_in_record.then_some(&self.state.files);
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

    /// The applied patches that were not skipped. Their `requires` on other packages' patches are
    /// dropped, so that this package can be planned alone.
    pub fn taken_patches(&self) -> Result<Vec<Patch>> {
        let taken = self.applied().iter().filter(|applied| applied.is_taken());
        let mut patches = taken.map(Applied::patch).collect::<Result<Vec<_>>>()?;
        let names = HashSet::<String>::from_iter(patches.iter().map(|patch| patch.name.clone()));
        patches.iter_mut().for_each(|patch| patch.requires.retain(|name| names.contains(name)));
        Ok(patches)
    }
}

/// The package that this folder is a copy of, or a link to, if its saved state is another's.
pub fn copied_from(install: &Install) -> Option<String> {
    let state: State = sealed::read(&install.location().join(STATE_FILE)).ok()??;
    Some(state.patches.first()?.patch().ok()?.package).filter(|name| name != install.package())
}

/// The error for a file that someone else has written since this run read it.
pub(super) fn changed_meanwhile(path: &Path) -> Error {
    refused!("{} was changed by someone else during this run", path.display())
        .advise("their change is kept, and nothing else was written; run the command again")
}
