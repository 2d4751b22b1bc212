//! The lock that keeps two runs from changing one package, or one overlay, at once.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::base::{Case, Error, Result, refused};

const MARKER: &str = ".vllm-patch-lock";
/// How long to wait for a marker to go. Unlike a lock, it outlives a run that is killed.
const PATIENCE: Duration = Duration::from_secs(20);

/// While this lives, no other run changes the package.
pub struct PackageLock {
    locked: fs_err::File,
    marker: Option<PathBuf>,
}

impl PackageLock {
    /// The lock is on the folder itself, so it needs no file and no right to write. Where the file
    /// system has no locks, as Lustre and NFS may not, a writer makes a marker folder instead.
    pub fn wait(path: &Path, writes: bool) -> Result<Self> {
        let folder = fs_err::File::open(path)?;
        let islocked = if writes { folder.lock() } else { folder.lock_shared() }.is_ok();
        let (marker, start) = (path.join(MARKER), Instant::now());
        if islocked || !writes {
            return Ok(Self { locked: folder, marker: None });
        }
        loop {
            let marker = match fs_err::create_dir(&marker) {
                Ok(()) => Some(marker),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                    match Error::from(error) {
                        // It can write nothing else either.
                        error if error.case == Case::Denied => None,
                        error => return Err(error),
                    }
                }
                Err(_) if start.elapsed() < PATIENCE => {
                    sleep(Duration::from_millis(50));
                    continue;
                }
                Err(_) => {
                    let why = format!("{} says that another run is at work", marker.display());
                    let error = refused!("this file system has no flock, and {why}");
                    return Err(error.advise("if none is, remove that folder"));
                }
            };
            return Ok(Self { locked: folder, marker });
        }
    }

    /// Whether the folder that is locked is still the one at `path`.
    pub fn is_on(&self, path: &Path) -> bool {
        let identity = |folder: std::fs::Metadata| (folder.dev(), folder.ino());
        self.locked.metadata().map(identity).ok() == path.metadata().map(identity).ok()
    }
}

impl Drop for PackageLock {
    fn drop(&mut self) {
        // If it stays, the next run says so.
        _ = self.marker.as_ref().map(fs_err::remove_dir);
    }
}
