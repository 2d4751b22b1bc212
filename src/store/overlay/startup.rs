//! An overlay's `sitecustomize`, and the locks by which processes say that they use the overlay.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::CURRENT;
use crate::base::{OVERLAY, Result, Sha256, if_exists, write_whole};

/// It is a package, so that its bytecode is written inside it.
pub const STARTUP: &str = "sitecustomize";
/// Its files. The one that starts the others is written last.
const FILES: [(&str, &str); 2] = [
    ("sitecustomize/tracer.py", include_str!("tracer.py")),
    (HELD_BY_PYTHON, include_str!("sitecustomize.py")),
];
/// Each Python that has the overlay in force holds this file open, with a shared lock.
pub const HELD_BY_PYTHON: &str = "sitecustomize/__init__.py";
/// So do the command that `run` starts and its children, whatever they do with their PYTHONPATH.
const HELD_BY_COMMAND: &str = "sitecustomize/in-use";

pub fn revision() -> Sha256 {
    Sha256::of(FILES.map(|(_, code)| code).concat())
}

pub fn is_current(site: &Path) -> bool {
    FILES
        .iter()
        .all(|(file, code)| std::fs::read(site.join(file)).is_ok_and(|now| now == code.as_bytes()))
}

pub fn install(site: &Path) -> Result<()> {
    let folder = site.join(STARTUP);
    // The install may have one too, which would be linked here as a neighbour.
    if folder.is_symlink() {
        fs_err::remove_file(&folder)?;
    }
    fs_err::create_dir_all(&folder)?;
    if_exists(fs_err::remove_dir_all(folder.join("__pycache__")))?;
    fs_err::write(site.join(HELD_BY_COMMAND), "")?;
    FILES.iter().try_for_each(|(file, code)| write_whole(&site.join(file), code))
}

fn in_overlay(folder: &Path, file: &str) -> PathBuf {
    folder.join(OVERLAY).join(CURRENT).join(file)
}

/// Marks the overlay in `folder` as in use for as long as the file is open. `None` if it is too old
/// to have one.
pub fn hold(folder: &Path) -> Result<Option<File>> {
    let file = if_exists(fs_err::File::open(in_overlay(folder, HELD_BY_COMMAND)))?;
    // Where there are no locks, `claim` fails too.
    _ = file.as_ref().map(fs_err::File::lock_shared);
    // It may have been pruned just now.
    fs_err::metadata(in_overlay(folder, ""))?;
    Ok(file.map(fs_err::File::into_file))
}

/// Locks that show that no process uses the overlay in `folder`. `None` if one does, or may.
pub fn claim(folder: &Path) -> Result<Option<Vec<fs_err::File>>> {
    let mut locks = Vec::new();
    for file in [HELD_BY_PYTHON, HELD_BY_COMMAND] {
        // NFS gives an exclusive lock only on a file that is open for writing.
        let file = fs_err::OpenOptions::new().write(true).open(in_overlay(folder, file));
        locks.extend(if_exists(file)?);
    }
    Ok(locks.iter().all(|file| file.try_lock().is_ok()).then_some(locks))
}
