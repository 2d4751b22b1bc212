//! Everything in an install, by name and size: enough to tell that it has changed.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

use super::{Install, Tree};
use crate::base::{Error, RESERVED, Result, Sha256, parallel};

/// A package's folders and files, with its saved state and without bytecode.
pub struct Listing {
    /// Relative to the package, outermost first. The first is the package's own.
    pub folders: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
    /// Of the install's place, version and RECORD, and of each file's name and size. Times are left
    /// out, since exporting an image changes them.
    pub fingerprint: Sha256,
    /// When a file was last written.
    pub newest: SystemTime,
}

impl Listing {
    pub fn of(install: &Install) -> Result<Self> {
        let (root, mut folders, mut files) = (install.location(), Vec::new(), Vec::new());
        for entry in walk(WalkDir::new(root).follow_links(true).sort_by_file_name()) {
            let entry = entry?;
            let kind = if entry.file_type().is_dir() { &mut folders } else { &mut files };
            kind.extend(entry.path().strip_prefix(root).map(Path::to_owned));
        }
        let facts = parallel::map(&files, parallel::cores(8), |path| {
            let file = fs_err::metadata(root.join(path))?;
            Ok((file.len(), file.modified()?))
        })?;
        let record = install.record()?.map(|record| Sha256::of(record.text()));
        let version = install.version().map(ToString::to_string);
        let mut summary = format!("{} {version:?} {record:?}", root.display()).into_bytes();
        for (path, (size, _)) in files.iter().zip(&facts) {
            summary
                .extend([&size.to_le_bytes(), path.as_os_str().as_encoded_bytes(), b"\0"].concat());
        }
        let newest = facts.iter().map(|(_, time)| *time).max().unwrap_or(SystemTime::UNIX_EPOCH);
        Ok(Self { folders, files, fingerprint: Sha256::of(summary), newest })
    }
}

/// The path of everything below `root`, relative to it. Links are not followed.
pub fn names_below(root: &Path) -> Result<HashSet<PathBuf>> {
    let relative = |entry: DirEntry| entry.path().strip_prefix(root).unwrap_or(root).to_owned();
    walk(WalkDir::new(root)).map(|entry| entry.map(relative)).collect()
}

/// Leaves out bytecode, a run's work in progress, and links that lead nowhere.
fn walk(all: WalkDir) -> impl Iterator<Item = Result<DirEntry>> {
    let is_wanted = |entry: &DirEntry| {
        let name = entry.file_name().as_encoded_bytes();
        name != b"__pycache__"
            && name.strip_prefix(RESERVED.as_bytes()).is_none_or(<[u8]>::is_empty)
    };
    all.into_iter().filter_entry(is_wanted).filter_map(|entry| match entry {
        Err(error) if error.io_error().is_some_and(|io| io.kind() == ErrorKind::NotFound) => None,
        entry => Some(entry.map_err(Error::io)),
    })
}
