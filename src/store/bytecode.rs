//! Cached bytecode, which Python may prefer to a source file that has changed.

use std::collections::{BTreeMap, HashSet};

use crate::base::{Error, RelPath, Result, if_exists};
use crate::tree::Install;

/// The `.pyc` files of `sources`, for every interpreter and optimisation level.
pub fn of<'a>(
    install: &Install,
    sources: impl Iterator<Item = &'a RelPath>,
) -> Result<Vec<RelPath>> {
    let mut stems = BTreeMap::<_, HashSet<_>>::new();
    for source in sources {
        if let Some(stem) = source.name().strip_suffix(".py") {
            let cache = source.sibling("__pycache__").map_err(Error::refused)?;
            stems.entry(cache).or_default().insert(stem);
        }
    }
    let mut found = Vec::new();
    for (cache, stems) in stems {
        let folder = install.inside(&cache)?;
        if !install.has_real_folder(cache.as_str())? {
            continue;
        }
        for entry in if_exists(fs_err::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            // An overlay's link may have outlived the install's bytecode.
            if name.ends_with(".pyc")
                && name.split_once('.').is_some_and(|(stem, _)| stems.contains(stem))
                && entry.path().exists()
            {
                found.extend(RelPath::parse(&format!("{cache}/{name}")));
            }
        }
    }
    found.sort();
    Ok(found)
}
