//! A release with some of a manifest's edits made, so that the next can be tried alone.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use crate::error::Result;
use crate::patch::{Edit, Patch};
use crate::path::RelPath;
use crate::plan::Plan;
use crate::target::{Content, Tree};
use crate::version::Version;

pub struct Stage<'a> {
    release: &'a dyn Tree,
    /// The files that were read or edited.
    files: RefCell<HashMap<RelPath, Option<Rc<Content>>>>,
}

impl<'a> Stage<'a> {
    pub fn new(release: &'a dyn Tree) -> Self {
        Self { release, files: RefCell::default() }
    }

    /// What these edits would do next.
    pub fn plan(&self, edits: &[Edit]) -> Result<Plan> {
        Plan::new(self, &[&Patch::new("rebase", self.package(), edits.to_vec())])
    }

    pub fn keep(&mut self, plan: &Plan) {
        for (path, draft) in plan.files.iter().filter(|(_, draft)| draft.is_changed()) {
            let content = draft.bytes().map(|bytes| Content::new(bytes.into_owned(), 0o644));
            self.files.get_mut().insert(path.clone(), content.map(Rc::new));
        }
    }
}

impl Tree for Stage<'_> {
    fn package(&self) -> &str {
        self.release.package()
    }

    fn version(&self) -> Option<&Version> {
        self.release.version()
    }

    fn location(&self) -> &Path {
        self.release.location()
    }

    fn read(&self, path: &RelPath) -> Result<Option<Rc<Content>>> {
        if let Some(known) = self.files.borrow().get(path) {
            return Ok(known.clone());
        }
        let content = self.release.read(path)?;
        self.files.borrow_mut().insert(path.clone(), content.clone());
        Ok(content)
    }

    fn files(&self) -> Result<Vec<RelPath>> {
        self.release.files()
    }
}
