//! Finds the other manifests that read one of a patch's files, which must not change for it alone.

use std::path::{Path, PathBuf};

use crate::base::{Result, refused};
use crate::patch::{Kind, Loader, Patch, files_below, real_path};

pub fn refuse_other_readers(patch: &Patch, file: &Path, known: &[Patch]) -> Result<()> {
    let Some(other) = other_reader(patch, file, known) else { return Ok(()) };
    let error = refused!("{} is also a source file of {}", file.display(), other.display());
    Err(error.advise("give each a copy of its own"))
}

/// Another manifest that reads `file`, and is none of the `known` patches. It is looked for below the folder that holds both `patch` and
/// that file, and in the folders beside that one.
pub fn other_reader(patch: &Patch, file: &Path, known: &[Patch]) -> Option<PathBuf> {
    let (own, file) = (real_path(patch.path.as_deref()?), real_path(file));
    let top = own.ancestors().skip(1).find(|folder| file.starts_with(folder))?;
    let name = file.file_name()?.to_string_lossy();
    let folders = file
        .strip_prefix(top)
        .ok()?
        .iter()
        .chain(top.file_name())
        .map(|part| part.to_string_lossy());
    let words = Vec::from_iter(folders.chain([name]));
    let reads_it = |path: &PathBuf| {
        // Most TOML files are no manifests, and most manifests name other files.
        let text = std::fs::read_to_string(path).unwrap_or_default();
        let is_named = words.iter().any(|word| text.contains(&**word));
        let other = is_named.then(|| Loader::default().file(path, Kind::Manifest).ok()).flatten();
        [patch]
            .into_iter()
            .chain(known)
            .flat_map(|one| &one.path)
            .all(|one| real_path(one) != real_path(path))
            && other.is_some_and(|other| other.files().any(|one| real_path(one) == file))
    };
    let all = [Some(top), top.parent()].into_iter().flatten().flat_map(|folder| {
        files_below(folder).unwrap_or_default().into_iter().map(move |path| folder.join(path))
    });
    all.filter(|path| Kind::of(path) == Some(Kind::Manifest)).find(reads_it)
}
