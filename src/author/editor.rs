//! Revises the user's patch files, keeping their comments, layout and line ends.

use std::path::Path;

use toml_edit::DocumentMut;

use crate::base::{Error, Finding, Result, limits, read_bytes, read_text};
use crate::diff::{self, FileDiff, FileSide};
use crate::edit::Document;
use crate::patch::{Patch, Unsaved, real_path};

/// A manifest that is being revised, and those of its source files that have changed.
#[derive(Clone)]
pub struct ManifestEditor<'a> {
    pub patch: &'a Patch,
    pub path: &'a Path,
    pub manifest: DocumentMut,
    pub sources: Unsaved,
    pub notes: Vec<Finding>,
    saved: Document,
    /// The unchanged manifest as `toml_edit` prints it, which may differ from the saved text.
    unchanged: String,
}

impl<'a> ManifestEditor<'a> {
    pub fn open(patch: &'a Patch, path: &'a Path) -> Result<Self> {
        let saved = Document::new(read_text(path, limits::MANIFEST)?);
        let manifest: DocumentMut = saved.text().parse().map_err(Error::invalid)?;
        let (unchanged, sources) = (manifest.to_string(), Unsaved::new());
        Ok(Self { patch, path, manifest, sources, notes: Vec::new(), saved, unchanged })
    }

    /// The files that differ from those on disk.
    pub fn unsaved(&self) -> Unsaved {
        let (mut files, text) = (self.sources.clone(), self.manifest.to_string());
        if text != self.unchanged {
            files.insert(real_path(self.path), self.saved.raw_with(&text).into_bytes());
        }
        files
    }

    /// Loads the patch as it is now.
    pub fn read(&self) -> Result<Patch> {
        self.patch.reread(&self.unsaved())
    }

    /// Gives a source file this text.
    pub fn set_source(&mut self, path: &Path, text: &str) -> Result<()> {
        let saved = Document::new(read_text(path, limits::ALL_INPUT)?);
        self.sources.insert(real_path(path), saved.raw_with(text).into_bytes());
        Ok(())
    }
}

/// The diff from the user's files on disk to their `unsaved` contents.
pub fn changes_to(unsaved: &Unsaved) -> Result<Vec<u8>> {
    let side = |bytes| Some(FileSide { bytes, executable: false });
    let mut files = Vec::new();
    for (path, new) in unsaved {
        let old = path.exists().then(|| read_bytes(path, limits::ALL_INPUT)).transpose()?;
        let path = shown(path).trim_start_matches('/').to_owned();
        files.push(FileDiff {
            path,
            before: old.and_then(|old| side(old.into())),
            after: side(new.into()),
        });
    }
    Ok(diff::write(files))
}

/// A real path as the user would write it: from the current folder, if it is below that.
pub fn shown(path: &Path) -> String {
    path.strip_prefix(real_path(Path::new(""))).unwrap_or(path).display().to_string()
}
