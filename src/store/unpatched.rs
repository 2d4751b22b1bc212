//! A [`Package`] as a [`Tree`]: it reads as it would with no patch applied.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::package::Package;
use crate::base::{RelPath, Result};
use crate::tree::{Content, Identity, Tree, files_with};

impl Tree for Package {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn beneath(&self) -> Option<&Path> {
        self.beneath.as_deref()
    }

    fn read(&self, path: &RelPath) -> Result<Option<Rc<Content>>> {
        if let Some(original) = self.adopted.get(path) {
            return Ok(original.clone());
        } else if self.is_ours(path) {
            let saved = self.state.files[path].before.as_ref();
            return saved.map(|saved| self.originals.read(path, saved).map(Rc::new)).transpose();
        }
        // Files are not kept from here: a search for a moved file reads all of them.
        let known = self.disk.borrow().get(path).cloned();
        known.map_or_else(|| self.install.read(path), Ok)
    }

    fn size(&self, path: &RelPath) -> Option<u64> {
        if let Some(original) = self.adopted.get(path) {
            return Some(original.as_ref()?.bytes.len() as u64);
        }
        match self.state.files.get(path).filter(|_| self.is_ours(path)) {
            Some(file) => Some(file.before.as_ref()?.size as u64),
            None => self.install.size(path),
        }
    }

    fn has_folder(&self, path: &RelPath) -> bool {
        self.install.has_folder(path)
    }

    fn other_package(&self, name: &str) -> Option<PathBuf> {
        self.install.other_package(name)
    }

    fn installed(&self, end: &str) -> Result<Vec<RelPath>> {
        Ok(self.record()?.map_or(Vec::new(), |record| record.files_ending(self.package(), end)))
    }

    fn files_starting(&self, prefix: &str) -> Result<Vec<RelPath>> {
        let ours = self.state.files.keys().filter(|path| self.is_ours(path));
        let adopted = self.adopted.iter().map(|(path, original)| (path, original.is_some()));
        let originals = ours.map(|path| (path, self.originals.has(path))).chain(adopted);
        files_with(&self.install, prefix, originals)
    }
}
