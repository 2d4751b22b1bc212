//! Where the carried copies of the user's files go.

use std::path::{Component, Path, PathBuf};

use crate::base::{Error, Result, limits, read_bytes};
use crate::patch::{Selection, Unsaved};

/// Adds to `copies` the files that one argument `selected`, as they are to be in `folder`. They keep
/// their places beside each other, so that a series and a manifest still find theirs.
pub fn copies(
    selected: &Selection,
    unsaved: &Unsaved,
    dropped: &[&Path],
    folder: &Path,
    copies: &mut Unsaved,
) -> Result<()> {
    let series = selected.listed.iter().map(|(at, _)| at.file());
    let files =
        Vec::from_iter(selected.patches.iter().flat_map(|patch| patch.files()).chain(series));
    let places = files.iter().map(|path| tidy(path)).collect::<Result<Vec<_>>>()?;
    let holds_all = |top: &&Path| places.iter().all(|place| place.starts_with(top));
    let Some(top) = places.first().and_then(|first| first.ancestors().skip(1).find(holds_all))
    else {
        return Ok(());
    };
    if let Some((at, _)) = selected
        .listed
        .iter()
        .find(|(at, _)| at.text().trim_start_matches([' ', '"', '\'']).starts_with('/'))
    {
        let error =
            Error::invalid("a copy of this series would still name the original of this patch");
        return Err(error
            .at(at.clone())
            .advise("write its path from the series' folder, or use --write"));
    }
    for (path, place) in files.iter().zip(&places).filter(|(path, _)| !dropped.contains(path)) {
        let copy = folder.join(place.strip_prefix(top).unwrap_or(place));
        let bytes =
            unsaved.get(*path).cloned().map_or_else(|| read_bytes(path, limits::ALL_INPUT), Ok)?;
        if copy.canonicalize().is_ok_and(|real| {
            files.iter().any(|own| own.canonicalize().is_ok_and(|own| own == real))
        }) {
            return Err(Error::invalid(format!("{} is one of the originals", copy.display()))
                .advise("give another --output, or --write"));
        } else if copies.insert(copy.clone(), bytes.clone()).is_some_and(|other| other != bytes) {
            return Err(Error::invalid(format!("two files would both be {}", copy.display()))
                .advise("name them in one series"));
        }
    }
    Ok(())
}

/// The path from the root, with no `..` in it.
fn tidy(path: &Path) -> Result<PathBuf> {
    let mut tidy = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        match part {
            Component::ParentDir => _ = tidy.pop(),
            part => tidy.push(part),
        }
    }
    Ok(tidy)
}
