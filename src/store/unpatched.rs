//! A [`Package`] as a [`Tree`]: it reads as it would with no patch applied.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::package::Package;
use crate::base::{RelPath, Result};
use crate::tree::{Content, Identity, Tree};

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

    fn installed(&self) -> Result<Vec<RelPath>> {
        let rows = self.record()?.into_iter().flat_map(|all| all.files_of(self.package()));
        Ok(rows.map(|(path, _)| path).collect())
    }

    fn files(&self) -> Result<Vec<RelPath>> {
        let mut files: BTreeSet<_> =
            self.install.files()?.into_iter().filter(|path| !self.is_ours(path)).collect();
        let saved =
            self.state.files.keys().filter(|path| self.is_ours(path) && self.originals.has(path));
        files.extend(saved.cloned());
        files.extend(self.adopted.keys().cloned());
        Ok(files
            .into_iter()
            .filter(|path| self.adopted.get(path).is_none_or(Option::is_some))
            .collect())
    }
}
