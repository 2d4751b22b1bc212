//! The user's own files while they are revised. They keep their comments, layout and line ends.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toml_edit::DocumentMut;

use crate::base::{Error, RelPath, Result, limits, read_bytes, read_text, write_all};
use crate::diff::{self, FileDiff, FileSide, SavedDiff};
use crate::edit::Document;
use crate::patch::{Edit, Patch, Unsaved};
use crate::plan::{Step, section_paths};
use crate::tree::Tree;

/// A manifest, and the source files of it that have changed.
#[derive(Clone)]
pub struct ManifestEditor<'a> {
    pub patch: &'a Patch,
    pub path: &'a Path,
    pub manifest: DocumentMut,
    pub sources: Unsaved,
    saved: Document,
    /// What the TOML library makes of it when nothing has changed.
    tidied: String,
}

impl<'a> ManifestEditor<'a> {
    pub fn open(patch: &'a Patch, path: &'a Path) -> Result<Self> {
        let saved = Document::new(read_text(path, limits::MANIFEST)?);
        let manifest: DocumentMut = saved.text().parse().map_err(Error::invalid)?;
        Ok(Self {
            patch,
            path,
            tidied: manifest.to_string(),
            manifest,
            sources: Unsaved::new(),
            saved,
        })
    }

    /// The files that differ from the user's.
    pub fn unsaved(&self) -> Unsaved {
        let text = Some(self.manifest.to_string()).filter(|text| *text != self.tidied);
        let own = text.map(|text| (self.path.to_owned(), self.saved.raw_with(&text).into_bytes()));
        self.sources.clone().into_iter().chain(own).collect()
    }

    /// The patch that it gives now.
    pub fn read(&self) -> Result<Patch> {
        self.patch.reread(&self.unsaved())
    }

    /// Gives a source file this text.
    pub fn set_source(&mut self, path: PathBuf, text: &str) -> Result<()> {
        let saved = Document::new(read_text(&path, limits::ALL_INPUT)?);
        self.sources.insert(path, saved.raw_with(text).into_bytes());
        Ok(())
    }
}

/// The `bytes` of an edit's diff, which fits `tree`, so changed that it makes `step`. Only the
/// sections of `stale` files are written anew.
pub fn rediff(
    bytes: &[u8],
    edit: &Edit,
    tree: &dyn Tree,
    stale: BTreeSet<RelPath>,
    step: &Step,
) -> Result<Vec<u8>> {
    let diff = edit.diff().ok_or_else(|| Error::invalid("this edit is no diff"))?;
    let paths = section_paths(edit, diff, tree)?;
    Ok(SavedDiff { bytes, diff, package: tree.package(), paths }.rewritten(stale, step))
}

/// What writing these would do to the user's files, as a diff.
pub fn changes_to(unsaved: &Unsaved) -> Result<Vec<u8>> {
    let saved = unsaved
        .keys()
        .map(|path| read_bytes(path, limits::ALL_INPUT))
        .collect::<Result<Vec<_>>>()?;
    Ok(diff::write(unsaved.iter().zip(&saved).map(|((path, new), old)| {
        let [before, after] =
            [old, new].map(|bytes| Some(FileSide { bytes: bytes.into(), executable: false }));
        FileDiff {
            path: path.display().to_string().trim_start_matches('/').to_owned(),
            before,
            after,
        }
    })))
}

pub fn save(files: &Unsaved) -> Result<()> {
    for folder in files.keys().filter_map(|path| path.parent()) {
        fs_err::create_dir_all(folder)?;
    }
    write_all(files.iter().map(|(path, bytes)| (&**path, &**bytes)))
}
