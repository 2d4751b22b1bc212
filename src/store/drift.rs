//! What the bytes on disk say has become of a package since it was patched.

use std::collections::HashMap;
use std::fmt;

use serde::Serialize;

use super::originals::Originals;
use super::package::Package;
use super::state::{Applied, STATE_FILE};
use crate::base::{RelPath, Result, parallel};
use crate::tree::{Install, Tree};

/// What the bytes of a file say has become of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileState {
    /// As we left it.
    Patched,
    /// As it was before: reinstalled, or put back by hand.
    Original,
    /// An installer put another version or build there.
    Replaced,
    Edited,
    Missing,
}

/// Its name in JSON.
impl fmt::Display for FileState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Package {
    pub(super) fn inspect(&mut self) -> Result<()> {
        let upgraded = self.was_upgraded();
        // A RECORD that an installer has written since vouches for the files that it put there.
        let record = if self.is_in_record { None } else { self.record()? };
        let installed: HashMap<_, _> =
            record.iter().flat_map(|all| all.files_of(self.package())).collect();
        let (install, state) = (&self.install, &self.state);
        let hash = |path| Install::hash_path(&install.inside(path)?);
        let (hashes, originals) = parallel::join(
            || state.files.keys().map(hash).collect::<Result<Vec<_>>>(),
            || Originals::open(install, state),
        );
        let (hashes, originals) = (hashes?, originals?);
        let states = self.state.files.iter().zip(&hashes).map(|((path, file), &found)| {
            let listed = installed.get(path).copied();
            let vouched =
                record.is_some() && listed == found.map(|hash| hash.for_record()).as_deref();
            let state = match found {
                _ if found == file.after && !vouched && (found.is_some() || !upgraded) => {
                    FileState::Patched
                }
                Some(_) if found == file.before.as_ref().map(|before| before.sha256) => {
                    FileState::Original
                }
                _ if upgraded || vouched => FileState::Replaced,
                None => FileState::Missing,
                Some(hash) if install.is_listed_by_a_sharer(path, hash) => FileState::Replaced,
                Some(_) => FileState::Edited,
            };
            (path.clone(), state)
        });
        self.states = states.collect();
        self.seen = state.files.keys().cloned().zip(hashes).collect();
        self.originals = originals;
        Ok(())
    }

    /// Whether planning the recorded patches again is sure to change nothing.
    pub fn is_settled(&self) -> bool {
        let mut decisive = self.applied().iter().flat_map(Applied::files);
        !self.was_upgraded()
            && !self.reinstalled
            && self.states.values().all(|state| *state == FileState::Patched)
            && self.lost_originals().next().is_none()
            && self.lost_companions().next().is_none()
            && self.assumed_version == self.state.assumed_version
            && decisive.all(|path| self.state.files.contains_key(path))
    }

    /// Files whose saved originals are needed, and do not match their hashes.
    pub fn lost_originals(&self) -> impl Iterator<Item = &RelPath> {
        let saved = self.state.files.iter().filter(|(_, file)| file.before.is_some());
        saved.map(|(path, _)| path).filter(|path| self.is_ours(path) && !self.originals.has(path))
    }

    /// Packages beside this one that had patches, and have no saved state any more.
    pub fn lost_companions(&self) -> impl Iterator<Item = &String> {
        let is_lost = |name: &&String| {
            self.other_package(name).is_some_and(|at| !at.join(STATE_FILE).exists())
        };
        self.state.companions.iter().filter(is_lost)
    }

    /// Patched files that someone has edited.
    pub fn edited(&self) -> impl Iterator<Item = &RelPath> {
        self.states.iter().filter(|(_, state)| **state == FileState::Edited).map(|(path, _)| path)
    }

    /// Whether the file on disk comes from our work, so that the saved original stands in for it.
    pub fn is_ours(&self, path: &RelPath) -> bool {
        self.states
            .get(path)
            .is_some_and(|state| !matches!(state, FileState::Original | FileState::Replaced))
    }

    /// Whether we changed this file, and it is no longer as we left it.
    pub fn has_drifted(&self, path: &RelPath) -> bool {
        self.states.get(path).is_some_and(|state| *state != FileState::Patched)
    }
}
