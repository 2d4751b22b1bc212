//! Private overlays: those that `run` and `activate` keep in the user's cache.
//!
//! One is named after what it is made of, and its files never change, since servers may be running
//! from it. If it stops being what its name says, it is retired, and `NAME-2` takes over.

use std::fs::{DirBuilder, DirEntry};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use itertools::Itertools;

use super::folder::refuse_foreign_files;
use super::{CURRENT, EDITED, Overlay, startup};
use crate::base::{Error, OVERLAY, Result, Sha256, cache_folder, if_exists};

/// Empty files in an overlay's own folder.
const PRIVATE: &str = "private";
const RETIRED: &str = "retired";
/// The hex digits of a name.
const NAME: usize = 16;
/// An overlay that no process uses goes by itself once it has not been started for this long, or
/// once this many others have been started since.
const LIFETIME: Duration = Duration::from_secs(14 * 24 * 3600);
const MOST: usize = 8;

/// This user's folder among the temporary files.
pub fn temporary_folder() -> PathBuf {
    std::env::temp_dir().join(format!("vllm-patch-{}", rustix::process::geteuid().as_raw()))
}

/// Where they are kept: in the cache, or for a user who cannot write there, in the temporary folder.
fn parents() -> impl Iterator<Item = PathBuf> {
    cache_folder().map(|cache| cache.join("overlays")).into_iter().chain([temporary_folder()])
}

/// Whoever can write to such a folder chooses the code that runs.
pub fn is_users_alone(folder: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    let found = folder.symlink_metadata();
    found.is_ok_and(|found| found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0)
}

/// Creates a folder that only this user can reach, unless it is there.
pub fn create_own(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder.with_file_name(""))?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    match is_users_alone(folder) {
        true => Ok(()),
        false => Err(std::io::Error::other("it is not this user's alone")),
    }
}

fn overlays_in(parent: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = parent.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| has_private_name(path)).sorted()
}

fn has_private_name(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let key = name.split('-').next().unwrap_or_default();
    key.len() == NAME && key.chars().all(|c| c.is_ascii_hexdigit())
}

fn has_mark(folder: &Path, mark: &str) -> bool {
    folder.join(OVERLAY).join(mark).exists()
}

/// A file that someone has put beside the packages retires it too, since Python would import that.
fn is_retired(folder: &Path) -> bool {
    has_mark(folder, RETIRED) || refuse_foreign_files(folder).is_err()
}

/// The folder for an overlay that is made of what `content` is a hash of.
pub fn private_folder(content: Sha256) -> Result<PathBuf> {
    let key = format!("{:.NAME$}", Sha256::of(format!("{content} {}", startup::revision())));
    let mut causes = Vec::new();
    for parent in parents() {
        let place = || {
            create_own(&parent)?;
            let is_it = |folder: &PathBuf| {
                folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&key))
                    && !is_retired(folder)
            };
            if let Some(folder) = overlays_in(&parent).find(is_it) {
                return Ok(folder);
            }
            rustix::fs::access(&parent, rustix::fs::Access::WRITE_OK)?;
            let names = [key.clone()].into_iter().chain((2..).map(|n| format!("{key}-{n}")));
            let mut folders = names.map(|name| parent.join(name));
            std::io::Result::Ok(folders.find(|one| !is_retired(one)).unwrap_or_default())
        };
        match place() {
            Ok(folder) => return Ok(folder),
            Err(cause) => causes.push(format!("{}: {cause}", parent.display())),
        }
    }
    let error = Error::io(format!("there is no place for an overlay: {}", causes.join("; ")));
    Err(error.advise("name a folder that can be written with --overlay"))
}

impl Overlay {
    /// Whether it is a private one that servers may be running from.
    pub fn is_immutable(&self) -> bool {
        let is_in_cache = has_private_name(&self.folder)
            && parents().any(|parent| self.folder.parent() == Some(&parent));
        self.current != 0 && (is_in_cache || has_mark(&self.folder, PRIVATE))
    }

    /// Notes that a private overlay is about to be started. One in a read-only cache never goes anyway.
    pub fn mark_as_started(&self) {
        if !has_mark(&self.folder, PRIVATE) {
            _ = std::fs::write(self.folder.join(OVERLAY).join(PRIVATE), "");
        }
        _ = std::fs::File::open(&self.folder).and_then(|one| one.set_modified(SystemTime::now()));
    }

    /// Leaves it to the processes that use it. No later run takes it.
    pub fn retire(&self) -> Result<()> {
        Ok(fs_err::write(self.folder.join(OVERLAY).join(RETIRED), "")?)
    }
}

/// A private overlay, as the cache has it.
pub struct Cached {
    pub folder: PathBuf,
    started: SystemTime,
}

impl Cached {
    /// All of this user's, the last started first.
    pub fn all() -> Vec<Self> {
        let parents = Vec::from_iter(parents().filter(|parent| is_users_alone(parent)));
        let folders = parents.iter().flat_map(|parent| overlays_in(parent));
        let all = folders.filter_map(|folder| Some(Self { started: started(&folder)?, folder }));
        all.filter(|one| !one.holds_only_users_files())
            .sorted_by_key(|one| std::cmp::Reverse(one.started))
            .collect()
    }

    /// Those that are to go by themselves, unless they are in use.
    pub fn old() -> Vec<Self> {
        let is_old = |(rank, one): &(usize, Self)| {
            *rank >= MOST
                || one.started.elapsed().is_ok_and(|age| age > LIFETIME)
                || is_retired(&one.folder)
        };
        Self::all().into_iter().enumerate().filter(is_old).map(|(_, one)| one).collect()
    }

    pub fn is_of_an_earlier_version(&self) -> bool {
        self.folder.join(OVERLAY).join(CURRENT).exists()
            && !self.folder.join(startup::STARTUP).exists()
    }

    /// Whether it was removed before, and only people's files are left of it.
    fn holds_only_users_files(&self) -> bool {
        let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
        let is_saved = |entry: DirEntry| entry.file_name().to_string_lossy().starts_with(EDITED);
        entries(&self.folder).next().is_some() && entries(&self.folder.join(OVERLAY)).all(is_saved)
    }

    /// Removes it, unless a process holds it or has started it meanwhile. Returns a note for each
    /// file that was edited by hand, and so is saved.
    pub fn remove(&self) -> Result<Option<Vec<String>>> {
        let mut overlay = Overlay::lock(&self.folder, &[], true)?;
        let is_idle =
            started(&self.folder).is_some_and(|now| now == self.started || overlay.current == 0);
        let Some(_locks) = startup::claim(&self.folder)?.filter(|_| is_idle) else {
            return Ok(None);
        };
        let notes = overlay.empty()?;
        for mark in [PRIVATE, RETIRED] {
            if_exists(fs_err::remove_file(self.folder.join(OVERLAY).join(mark)))?;
        }
        overlay.tidy()?;
        if !self.holds_only_users_files() {
            fs_err::remove_dir(&self.folder)?;
        }
        Ok(Some(notes))
    }
}

fn started(folder: &Path) -> Option<SystemTime> {
    folder.symlink_metadata().ok().filter(|found| found.is_dir())?.modified().ok()
}
