//! Everything in a package's folder, by name, size and time: enough to tell that it has changed.

use std::fs::{DirEntry, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Install, Tree};
use crate::base::{RESERVED, Result, Sha256, if_exists, parallel};

/// A package's folders and files, with its saved state and without bytecode. Links are followed.
#[derive(Default)]
pub struct Listing {
    /// Relative to the package, outermost first. The first is the package's own.
    pub folders: Vec<PathBuf>,
    /// In the order of their paths.
    pub files: Vec<ListedFile>,
}

pub struct ListedFile {
    pub path: PathBuf,
    pub is_link: bool,
    pub size: u64,
    pub modified: SystemTime,
    /// Its `ctime`, which no program can set back.
    pub changed: SystemTime,
}

impl Listing {
    /// It is empty if there is no such folder.
    pub fn of(root: &Path) -> Result<Self> {
        if !root.exists() {
            return Ok(Self::default());
        }
        let parts = parallel::map(&entries(root)?, parallel::cores(8), |entry| {
            let mut part = Self::default();
            part.add(entry, Path::new("")).map(|()| part)
        })?;
        let mut all = Self { folders: vec![PathBuf::new()], files: Vec::new() };
        for part in parts {
            all.folders.extend(part.folders);
            all.files.extend(part.files);
        }
        Ok(all)
    }

    fn add(&mut self, entry: &DirEntry, folder: &Path) -> Result<()> {
        let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
        // Asking by way of the open folder spares the system the walk along the whole path.
        let found = match kind {
            kind if kind.is_dir() => None,
            kind if kind.is_symlink() => Some(fs_err::metadata(entry.path())),
            _ => Some(entry.metadata()),
        };
        match found.map(if_exists).transpose()? {
            Some(Some(file)) if file.is_file() => self.files.push(ListedFile {
                path,
                is_link: kind.is_symlink(),
                size: file.len(),
                modified: file.modified()?,
                changed: change_time(&file),
            }),
            // A link that leads nowhere, a socket or the like.
            Some(other) if !other.as_ref().is_some_and(Metadata::is_dir) => {}
            _ => {
                self.folders.push(path.clone());
                entries(&entry.path())?.iter().try_for_each(|entry| self.add(entry, &path))?;
            }
        }
        Ok(())
    }

    /// A hash of the install's place, version and RECORD, and of each file's name and size. Times are
    /// left out, since exporting an image changes them.
    pub fn fingerprint(&self, install: &Install) -> Result<Sha256> {
        let record = install.record()?.map(|record| Sha256::of(record.text()));
        let (root, version) = (install.location(), install.version().map(ToString::to_string));
        let mut summary = format!("{} {version:?} {record:?}", root.display()).into_bytes();
        for ListedFile { path, size, .. } in &self.files {
            summary.extend(size.to_le_bytes());
            summary.extend(path.as_os_str().as_encoded_bytes());
            summary.push(0);
        }
        Ok(Sha256::of(summary))
    }

    /// When a file was last written.
    pub fn newest(&self) -> SystemTime {
        self.files.iter().map(|file| file.modified).max().unwrap_or(UNIX_EPOCH)
    }
}

pub fn change_time(file: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32)
}

/// By name, less bytecode and a run's work in progress.
fn entries(folder: &Path) -> Result<Vec<DirEntry>> {
    let all = std::fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    // Only `fs_err` names the folder in its error.
    let mut all = all.map_err(|error| fs_err::read_dir(folder).err().unwrap_or(error))?;
    all.retain(|entry| {
        let name = entry.file_name().into_encoded_bytes();
        name != b"__pycache__"
            && name.strip_prefix(RESERVED.as_bytes()).is_none_or(<[u8]>::is_empty)
    });
    all.sort_by_cached_key(DirEntry::file_name);
    Ok(all)
}
