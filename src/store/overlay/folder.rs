//! Which folders may hold an overlay.

use std::path::{Path, PathBuf};

use super::CURRENT;
use crate::base::{OVERLAY, RESERVED, Result, if_exists, invalid, refused};
use crate::tree::{Install, Tree};

/// Where the link to a package leads.
pub fn way_to(package: &str) -> PathBuf {
    Path::new(OVERLAY).join(CURRENT).join(package)
}

/// Checks that an overlay may go in the folder, and returns its absolute path.
pub fn prepare(folder: &Path, sources: &[Install], create: bool) -> Result<PathBuf> {
    let folder = PathBuf::from_iter(std::path::absolute(folder)?.components());
    let refuse = |why: &str| Err(invalid!("{} {why}", folder.display()));
    let nearest = folder.ancestors().find_map(|path| path.canonicalize().ok()).unwrap_or_default();
    if std::env::join_paths([&folder]).is_err() {
        return refuse("has a `:`, so it cannot go on PYTHONPATH");
    } else if !nearest.is_dir() {
        return refuse("is not a folder");
    } else if sources.iter().any(|source| nearest.starts_with(source.location())) {
        return refuse("is inside the install, which an overlay only reads");
    } else if create && !folder.exists() {
        fs_err::create_dir_all(&folder)?;
    }
    Ok(folder)
}

/// Refuses a folder with other files in it, since Python would import those too.
pub fn refuse_foreign_files(folder: &Path) -> Result<()> {
    for entry in if_exists(fs_err::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        // A volume's root has `lost+found`.
        let is_ours = match entry.path().read_link() {
            Ok(target) => target == way_to(&name),
            Err(_) => name.starts_with(RESERVED) && name != RESERVED || name == "lost+found",
        };
        if !is_ours {
            let error =
                refused!("{} holds `{name}`, which is no part of an overlay", folder.display());
            return Err(error.advise("give --overlay a new or empty folder"));
        }
    }
    Ok(())
}
