//! Works out what a patch or an edit should make of the new release's files.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::follow::{Conflict, FileChanges, Followed};
use crate::base::{RelPath, Result};
use crate::edit::{Document, LineMerge, Splice};
use crate::plan::{Sides, Step};
use crate::tree::{Content, Files, LayeredTree, Tree, hash_of, text_of, with_text};

/// The two releases, each with the patches so far.
pub struct Trees<'a> {
    pub old: LayeredTree<'a>,
    pub new: LayeredTree<'a>,
}

/// The new release's files as they should be. One with a conflict has diff3 markers.
#[derive(Default)]
pub struct Carried {
    pub files: Files,
    pub conflicts: BTreeMap<RelPath, Conflict>,
}

impl Carried {
    pub fn of(step: &Step) -> Self {
        Self {
            files: step.iter().map(|(path, [_, after])| (path.clone(), after.clone())).collect(),
            ..Self::default()
        }
    }

    /// What it changes in `tree`.
    pub fn step(&self, tree: &dyn Tree) -> Result<Step> {
        let mut step = Step::new();
        for (path, file) in &self.files {
            step.insert(path.clone(), [tree.read(path)?, file.clone()]);
        }
        step.retain(|_, [before, after]| summary(before) != summary(after));
        Ok(step)
    }

    /// Adds what became of the changes to `base`, the old text of one file.
    pub fn add(
        &mut self,
        Followed { home, files, left }: Followed,
        base: &Document,
        new: &dyn Tree,
    ) -> Result<()> {
        for (path, file) in files.into_iter().filter(|(_, file)| !file.merged.splices.is_empty()) {
            self.files.insert(path.clone(), with_text(&new.read(&path)?, &file.after()));
        }
        if let Some((splices, conflict)) = left {
            self.mark(&home, base.text(), &Splice::render(base.text(), &splices), conflict, new)?;
        }
        Ok(())
    }

    fn mark(
        &mut self,
        path: &RelPath,
        base: &str,
        ours: &str,
        conflict: Conflict,
        new: &dyn Tree,
    ) -> Result<()> {
        let theirs = self.files.get(path).cloned().map_or_else(|| new.read(path), Ok)?;
        let marked = LineMerge::new(base, ours, text_of(&theirs).text()).marked([
            "the patch",
            "the old release",
            "the new release",
        ]);
        self.files.insert(path.clone(), with_text(&theirs, &marked));
        self.conflicts.entry(path.clone()).or_insert(conflict);
        Ok(())
    }
}

pub fn summary(file: &Option<Rc<Content>>) -> Option<(crate::base::Sha256, bool)> {
    file.as_ref().map(|file| (file.sha256, file.is_executable()))
}

/// Whether two steps leave the same files.
pub fn is_same(step: &Step, other: &Step) -> bool {
    let result = |(path, [_, after]): (&RelPath, &Sides)| (path.clone(), summary(after));
    step.iter().map(result).eq(other.iter().map(result))
}

impl Trees<'_> {
    /// Carries all that `step` does to the old release.
    pub fn carry(&self, step: &Step) -> Result<Carried> {
        let mut carried = Carried::default();
        for (path, [before, after]) in step {
            // Code from two files may have moved to one.
            let mut new = LayeredTree::new(&self.new);
            new.files = carried.files.clone();
            let (later, [base, ours]) = (new.read(path)?, [before, after].map(text_of));
            let is_text = |file: &Option<Rc<Content>>| {
                file.as_ref().is_some_and(|file| file.document().is_some())
            };
            if hash_of(&later) == hash_of(before) || hash_of(&later) == hash_of(after) {
                carried.files.insert(path.clone(), after.clone());
            } else if is_text(before) && is_text(after) {
                let changes = FileChanges {
                    path,
                    base: &base,
                    ours: ours.text(),
                    quotes: 0..usize::MAX,
                    old: &self.old,
                    new: &new,
                };
                let followed = changes.follow(path)?;
                let home = followed.home.clone();
                carried.add(followed, &base, &new)?;
                let [was, mode] = [before, after].map(|file| file.as_ref().map(|file| file.mode));
                let file = carried.files.get(&home).cloned().map_or_else(|| new.read(&home), Ok)?;
                if let Some((file, mode)) = file
                    .zip(mode)
                    .filter(|_| was.map(|was| was & 0o100) != mode.map(|mode| mode & 0o100))
                {
                    carried
                        .files
                        .insert(home, Some(Rc::new(Content::new(file.bytes.clone(), mode))));
                }
            } else {
                let reason = match before {
                    None => format!("it adds {path}, and upstream has added another"),
                    Some(_) => format!("it deletes {path}, and upstream has changed that file"),
                };
                carried.mark(path, base.text(), ours.text(), Conflict::because(reason), &new)?;
            }
        }
        Ok(carried)
    }
}
