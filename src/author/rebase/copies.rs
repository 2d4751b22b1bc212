//! Lays out the copies of the user's files that `rebase --output` writes.

use std::path::{Component, Path, PathBuf};

use super::Rebased;
use crate::base::{Error, Result, invalid, limits, read_bytes};
use crate::patch::{Selection, Unsaved, real_path};

/// Adds to `copies` the files that one argument `selected`, under their paths in `folder`. They
/// keep their relative positions, so that a series or a manifest still finds its files.
pub fn add_copies(
    selected: &Selection,
    rebased: &Rebased,
    folder: &Path,
    copies: &mut Unsaved,
) -> Result<()> {
    let series = selected.listed.iter().map(|(at, _)| at.file());
    let mut files = Vec::from_iter(
        selected.patches.iter().flat_map(|patch| patch.files()).chain(series).map(PathBuf::from),
    );
    // A diff's copy for the new release stands beside it.
    for new in rebased.unsaved.keys().filter(|path| !path.exists()) {
        let beside = files.iter().find(|path| real_path(path).parent() == new.parent());
        files.extend(beside.zip(new.file_name()).map(|(path, name)| path.with_file_name(name)));
    }
    let places = files.iter().map(|path| normalized(path)).collect::<Result<Vec<_>>>()?;
    let holds_all = |top: &&Path| places.iter().all(|place| place.starts_with(top));
    let Some(top) = places.first().and_then(|first| first.ancestors().skip(1).find(holds_all))
    else {
        return Ok(());
    };
    for (at, _) in &selected.listed {
        if at.text().trim_start_matches([' ', '"', '\'']).starts_with('/') {
            let message = "a copy of this series would still name the original of this patch";
            let error = Error::invalid(message).at(at.clone());
            return Err(error.advise("write its path from the series' folder, or use --write"));
        }
    }
    let originals = Vec::from_iter(files.iter().flat_map(|path| path.canonicalize()));
    let dropped = Vec::from_iter(rebased.dropped().map(|(path, _)| real_path(path)));
    for (path, place) in
        files.iter().zip(&places).filter(|(path, _)| !dropped.contains(&real_path(path)))
    {
        let copy = folder.join(place.strip_prefix(top).unwrap_or(place));
        let revised = rebased.unsaved.get(&real_path(path)).cloned();
        let bytes = revised.map_or_else(|| read_bytes(path, limits::ALL_INPUT), Ok)?;
        if copy.canonicalize().is_ok_and(|real| originals.contains(&real)) {
            return Err(invalid!("{} is one of the originals", copy.display())
                .advise("give another --output, or --write"));
        } else if copies.insert(copy.clone(), bytes.clone()).is_some_and(|other| other != bytes) {
            return Err(invalid!("two files would both be {}", copy.display())
                .advise("name them in one series"));
        }
    }
    Ok(())
}

/// The absolute path, with no `..` in it. Links are not followed.
fn normalized(path: &Path) -> Result<PathBuf> {
    let mut result = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        match part {
            Component::ParentDir => _ = result.pop(),
            part => result.push(part),
        }
    }
    Ok(result)
}
