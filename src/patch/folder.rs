//! The files in a folder that a user names.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::select::Kind;
use crate::base::{Error, Result};

/// The files in a folder of patches and in its subfolders. Subfolders are only listed for a note,
/// so the walk is shallow, and one that cannot be read is not an error.
pub fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in visible(WalkDir::new(folder).max_depth(3), folder) {
        match path {
            Ok(path) => files.push(path),
            Err(error) => {
                let is_patch = error.depth() == 1 && error.path().and_then(Kind::of).is_some();
                if error.depth() == 0 || is_patch {
                    return Err(Error::invalid(error));
                }
            }
        }
    }
    Ok(files)
}

/// Each file of a walk, relative to `folder`. Hidden files and bytecode are left out, since editors,
/// macOS and Python leave them behind.
pub fn visible(
    walk: WalkDir,
    folder: &Path,
) -> impl Iterator<Item = Result<PathBuf, walkdir::Error>> {
    let is_hidden =
        |name: &OsStr| name.as_encoded_bytes().starts_with(b".") || name == "__pycache__";
    let entries = walk.follow_links(true).into_iter();
    let entries = entries.filter_entry(move |e| e.depth() == 0 || !is_hidden(e.file_name()));
    // A link that leads nowhere is an error before the filter sees its name.
    let entries = entries.filter(move |entry| match entry {
        Ok(entry) => !entry.file_type().is_dir(),
        Err(error) => {
            error.depth() == 0 || !error.path().and_then(Path::file_name).is_some_and(is_hidden)
        }
    });
    entries.map(move |entry| Ok(entry?.path().strip_prefix(folder).unwrap_or(folder).to_owned()))
}
