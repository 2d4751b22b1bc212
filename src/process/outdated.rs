//! The processes whose files have changed under them, with the patches that they started with.
//!
//! The command that makes the change writes them down, among the user's temporary files: the package
//! must keep no trace, and the list means nothing on another machine.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Process, ProcessId};
use crate::base::{Error, Result, Sha256, write_whole};
use crate::store::private::{create_own, is_users_alone, temporary_folder};
use crate::store::{Applied, PackageLock};

const FILE: &str = "outdated.json";

/// A patch that is in force.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppliedPatch {
    pub name: String,
    pub revision: Sha256,
}

impl AppliedPatch {
    pub fn among<'a>(applied: impl IntoIterator<Item = &'a Applied>) -> Vec<Self> {
        let taken = applied.into_iter().filter(|patch| patch.is_taken());
        taken.map(|patch| Self { name: patch.name.clone(), revision: patch.revision }).collect()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Outdated {
    pub id: ProcessId,
    /// The folders of the installed packages, and the overlay of them that it used.
    pub installs: Vec<PathBuf>,
    pub overlay: Option<PathBuf>,
    /// `None` if they were changed before, by a command that left no note.
    pub patches: Option<Vec<AppliedPatch>>,
}

pub struct OutdatedList(Vec<Outdated>);

impl OutdatedList {
    pub fn read() -> Self {
        let folder = Some(temporary_folder()).filter(|folder| is_users_alone(folder));
        let text = folder.and_then(|folder| std::fs::read(folder.join(FILE)).ok());
        Self(text.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default())
    }

    /// The first entry of `process`, or of the one that it was forked from.
    pub fn find(&self, process: &Process) -> Option<&Outdated> {
        let own = self.0.iter().find(|entry| entry.id == process.id());
        own.or_else(|| self.find(&self.0.first().and_then(|_| process.forked_from())?))
    }

    /// Adds entries, and drops those of processes that have ended.
    pub fn add(new: Vec<Outdated>) -> Result<()> {
        let folder = temporary_folder();
        create_own(&folder)?;
        let _lock = PackageLock::wait(&folder, true)?;
        let Self(mut all) = Self::read();
        all.retain(|entry| Process::with_pid(entry.id.pid).is_some_and(|one| one.id() == entry.id));
        all.extend(new);
        write_whole(&folder.join(FILE), &serde_json::to_string(&all).map_err(Error::io)?)
    }
}
