//! Which folders may hold an overlay.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::CURRENT;
use crate::base::{
    Error, OVERLAY, RESERVED, Result, Sha256, cache_folder, if_exists, invalid, refused,
};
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

/// A place for the overlay with this key that only this user can reach: in the cache, or for a user
/// who cannot write there, among the temporary files.
pub fn private_folder(key: Sha256) -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let temporary = std::env::temp_dir().join(format!("vllm-patch-{user}"));
    let mut causes = Vec::new();
    for parent in cache_folder().map(|cache| cache.join("overlays")).into_iter().chain([temporary])
    {
        let made = std::fs::create_dir_all(parent.with_file_name(""))
            .and_then(|()| DirBuilder::new().recursive(true).mode(0o700).create(&parent))
            .and_then(|()| parent.symlink_metadata());
        let folder = parent.join(format!("{key:.16}"));
        let cause = match made {
            // Whoever can write there chooses the code that runs.
            Ok(found) if !found.is_dir() || found.uid() != user || found.mode() & 0o022 != 0 => {
                "it is not this user's alone".into()
            }
            Ok(_) => match rustix::fs::access(&parent, rustix::fs::Access::WRITE_OK) {
                Err(error) if !folder.exists() => error.to_string(),
                _ => return Ok(folder),
            },
            Err(error) => error.to_string(),
        };
        causes.push(format!("{}: {cause}", parent.display()));
    }
    let error = Error::io(format!("there is no place for an overlay: {}", causes.join("; ")));
    Err(error.advise("name a folder that can be written with --overlay"))
}
