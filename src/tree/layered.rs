//! A tree with some edits made in memory, so that the next can be tried alone.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::{Content, Identity, Tree};
use crate::base::{RelPath, Result};

pub struct LayeredTree<'a> {
    below: &'a dyn Tree,
    /// The files that were read or edited.
    files: RefCell<HashMap<RelPath, Option<Rc<Content>>>>,
}

impl<'a> LayeredTree<'a> {
    pub fn new(below: &'a dyn Tree) -> Self {
        Self { below, files: RefCell::default() }
    }

    /// Lays a file, or the lack of one, over the tree's own.
    pub fn put(&mut self, path: RelPath, bytes: Option<Vec<u8>>) {
        self.files.get_mut().insert(path, bytes.map(|bytes| Rc::new(Content::new(bytes, 0o644))));
    }
}

impl Tree for LayeredTree<'_> {
    fn identity(&self) -> &Identity {
        self.below.identity()
    }

    fn read(&self, path: &RelPath) -> Result<Option<Rc<Content>>> {
        if let Some(known) = self.files.borrow().get(path) {
            return Ok(known.clone());
        }
        let content = self.below.read(path)?;
        self.files.borrow_mut().insert(path.clone(), content.clone());
        Ok(content)
    }

    fn size(&self, path: &RelPath) -> Option<u64> {
        let known = self.files.borrow().get(path).cloned();
        known.map_or_else(|| self.below.size(path), |file| Some(file?.bytes.len() as u64))
    }

    fn has_folder(&self, path: &RelPath) -> bool {
        self.below.has_folder(path)
    }

    fn installed(&self) -> Result<Vec<RelPath>> {
        self.below.installed()
    }

    fn files(&self) -> Result<Vec<RelPath>> {
        self.below.files()
    }
}
