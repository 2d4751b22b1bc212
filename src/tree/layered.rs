//! A tree with some edits made in memory, so that the next can be tried alone.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::{Content, Identity, Tree};
use crate::base::{RelPath, Result};

/// Files by their paths; `None` where there is to be none.
pub type Files = BTreeMap<RelPath, Option<Rc<Content>>>;

pub struct LayeredTree<'a> {
    pub below: &'a dyn Tree,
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

    fn installed(&self, end: &str) -> Result<Vec<RelPath>> {
        self.below.installed(end)
    }

    fn files_starting(&self, prefix: &str) -> Result<Vec<RelPath>> {
        let changes = self.files.iter().map(|(path, file)| (path, file.is_some()));
        files_with(self.below, prefix, changes)
    }
}

/// The files of `tree` whose paths start with `prefix`, once `changes` have added or removed some.
pub fn files_with<'a>(
    tree: &dyn Tree,
    prefix: &str,
    changes: impl IntoIterator<Item = (&'a RelPath, bool)>,
) -> Result<Vec<RelPath>> {
    let mut files = BTreeSet::from_iter(tree.files_starting(prefix)?);
    for (path, exists) in changes.into_iter().filter(|(path, _)| path.as_str().starts_with(prefix))
    {
        _ = if exists { files.insert(path.clone()) } else { files.remove(path) };
    }
    Ok(Vec::from_iter(files))
}
