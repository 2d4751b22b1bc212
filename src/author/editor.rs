//! Revises the user's patch files, keeping their comments, layout and line ends.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toml_edit::DocumentMut;

use crate::base::{Error, RelPath, Result, limits, read_bytes, read_text, write_all};
use crate::diff::{self, ChangeSet, FileDiff, FileSide, SavedDiff};
use crate::edit::Document;
use crate::patch::{Edit, Patch, Unsaved};
use crate::plan::section_paths;
use crate::tree::Tree;

/// A manifest that is being revised, and those of its source files that have changed.
#[derive(Clone)]
pub struct ManifestEditor<'a> {
    pub patch: &'a Patch,
    pub path: &'a Path,
    pub manifest: DocumentMut,
    pub sources: Unsaved,
    saved: Document,
    /// The unchanged manifest as `toml_edit` prints it, which may differ from the saved text.
    unchanged: String,
}

impl<'a> ManifestEditor<'a> {
    pub fn open(patch: &'a Patch, path: &'a Path) -> Result<Self> {
        let saved = Document::new(read_text(path, limits::MANIFEST)?);
        let manifest: DocumentMut = saved.text().parse().map_err(Error::invalid)?;
        let (unchanged, sources) = (manifest.to_string(), Unsaved::new());
        Ok(Self { patch, path, manifest, sources, saved, unchanged })
    }

    /// The files that differ from those on disk.
    pub fn unsaved(&self) -> Unsaved {
        let (mut files, text) = (self.sources.clone(), self.manifest.to_string());
        if text != self.unchanged {
            files.insert(self.path.to_owned(), self.saved.raw_with(&text).into_bytes());
        }
        files
    }

    /// Loads the patch as it is now.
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

/// Rewrites the `bytes` of an edit's diff, which fits `tree`, so that it makes the `wanted` changes.
/// Only the sections of `stale` files are replaced.
pub fn rediff(
    bytes: &[u8],
    edit: &Edit,
    tree: &dyn Tree,
    stale: BTreeSet<RelPath>,
    wanted: &ChangeSet,
) -> Result<Vec<u8>> {
    let diff = edit.diff().ok_or_else(|| Error::invalid("this edit is no diff"))?;
    let paths = section_paths(edit, diff, tree)?;
    Ok(SavedDiff { bytes, diff, package: tree.package(), paths }.rewritten(stale, wanted))
}

/// The diff from the user's files on disk to their `unsaved` contents.
pub fn changes_to(unsaved: &Unsaved) -> Result<Vec<u8>> {
    let side = |bytes| Some(FileSide { bytes, executable: false });
    let mut files = Vec::new();
    for (path, new) in unsaved {
        let old = read_bytes(path, limits::ALL_INPUT)?;
        let path = path.display().to_string().trim_start_matches('/').to_owned();
        files.push(FileDiff { path, before: side(old.into()), after: side(new.into()) });
    }
    Ok(diff::write(files))
}

pub fn save(files: &Unsaved) -> Result<()> {
    for folder in files.keys().filter_map(|path| path.parent()) {
        fs_err::create_dir_all(folder)?;
    }
    write_all(files.iter().map(|(path, bytes)| (&**path, &**bytes)))
}
