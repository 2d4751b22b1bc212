//! A tree with some edits made in memory, so that the next can be tried alone.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::{Content, Identity, Tree};
use crate::base::{RelPath, Result};

/// Files by their paths; `None` where there is to be none.
pub type Files = BTreeMap<RelPath, Option<Rc<Content>>>;

pub struct LayeredTree<'a> {
    below: &'a dyn Tree,
    /// These lie over the tree's own.
    pub files: Files,
    /// A search for moved code reads every file, time and again.
    read: RefCell<HashMap<RelPath, Option<Rc<Content>>>>,
}

impl<'a> LayeredTree<'a> {
    pub fn new(below: &'a dyn Tree) -> Self {
        Self { below, files: Files::new(), read: RefCell::default() }
    }
}

impl Tree for LayeredTree<'_> {
    fn identity(&self) -> &Identity {
        self.below.identity()
    }

    fn read(&self, path: &RelPath) -> Result<Option<Rc<Content>>> {
        if let Some(known) = self.files.get(path).or(self.read.borrow().get(path)) {
            return Ok(known.clone());
        }
        let content = self.below.read(path)?;
        self.read.borrow_mut().insert(path.clone(), content.clone());
        Ok(content)
    }

    fn size(&self, path: &RelPath) -> Option<u64> {
        let known = self.files.get(path);
        known.map_or_else(|| self.below.size(path), |file| Some(file.as_ref()?.bytes.len() as u64))
    }

    fn has_folder(&self, path: &RelPath) -> bool {
        self.below.has_folder(path)
    }

    fn installed(&self) -> Result<Vec<RelPath>> {
        self.below.installed()
    }

    fn files(&self) -> Result<Vec<RelPath>> {
        let all =
            BTreeSet::from_iter(self.below.files()?.into_iter().chain(self.files.keys().cloned()));
        Ok(all
            .into_iter()
            .filter(|path| self.files.get(path).is_none_or(Option::is_some))
            .collect())
    }
}
