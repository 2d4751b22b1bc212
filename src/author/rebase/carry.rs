//! Works out what a patch or an edit should do to the new release's files.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::follow::{Conflict, FileMerge, MergeResult};
use crate::base::{RelPath, Result, Sha256};
use crate::diff::{ChangeSet, File, FileChange};
use crate::edit::{LineMerge, Splice};
use crate::tree::{Content, Files, LayeredTree, Tree, hash_of, text_of, with_text};

/// The two releases, each with the patches so far applied.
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
    pub fn of(changes: &ChangeSet) -> Self {
        let files = changes.iter().map(|(path, change)| (path.clone(), change.after.clone()));
        Self { files: files.collect(), ..Self::default() }
    }

    /// How its files differ from those of `tree`.
    pub fn change_set(&self, tree: &dyn Tree) -> Result<ChangeSet> {
        let mut changes = ChangeSet::new();
        for (path, file) in &self.files {
            changes
                .insert(path.clone(), FileChange { before: tree.read(path)?, after: file.clone() });
        }
        changes.retain(|_, change| fingerprint(&change.before) != fingerprint(&change.after));
        Ok(changes)
    }

    /// Adds the result of merging the changes to one file, whose old text is `base`.
    pub fn add(&mut self, result: MergeResult, base: &str, new: &dyn Tree) -> Result<()> {
        for (path, file) in result.files.iter().filter(|(_, file)| !file.merged.splices.is_empty())
        {
            self.files.insert(path.clone(), with_text(&new.read(path)?, &file.after()));
        }
        if let Some((splices, conflict)) = result.unplaced {
            self.mark(&result.path, [base, &Splice::render(base, &splices)], conflict, new)?;
        }
        Ok(())
    }

    /// Records a conflict, and writes our change into the file between markers.
    fn mark(
        &mut self,
        path: &RelPath,
        [base, ours]: [&str; 2],
        conflict: Conflict,
        new: &dyn Tree,
    ) -> Result<()> {
        let theirs = self.read(path, new)?;
        let marked = LineMerge::new(base, ours, text_of(&theirs).text()).marked();
        self.files.insert(path.clone(), with_text(&theirs, &marked));
        self.conflicts.entry(path.clone()).or_insert(conflict);
        Ok(())
    }

    /// The file as it is so far: the carried one, or else the `new` release's.
    pub fn read(&self, path: &RelPath, new: &dyn Tree) -> Result<File> {
        self.files.get(path).cloned().map_or_else(|| new.read(path), Ok)
    }
}

/// A file's hash, and whether it is executable.
pub fn fingerprint(file: &File) -> Option<(Sha256, bool)> {
    file.as_ref().map(|file| (file.sha256, file.is_executable()))
}

/// Whether two change sets leave the same files.
pub fn is_same(changes: &ChangeSet, other: &ChangeSet) -> bool {
    let result = |change: &FileChange| fingerprint(&change.after);
    changes.keys().eq(other.keys()) && changes.values().map(result).eq(other.values().map(result))
}

impl Trees<'_> {
    /// Carries changes of the old release over to the new one.
    pub fn carry(&self, changes: &ChangeSet) -> Result<Carried> {
        let mut carried = Carried::default();
        for (path, change @ FileChange { before, after }) in changes {
            // Code from two files may have moved to one, so each merge sees the earlier results.
            let mut new = LayeredTree::new(&self.new);
            new.files = carried.files.clone();
            let (later, [base, ours]) = (new.read(path)?, change.texts());
            if hash_of(&later) == hash_of(before) || hash_of(&later) == hash_of(after) {
                carried.files.insert(path.clone(), after.clone());
            } else if let (Some(before), Some(after)) = (before, after)
                && [before, after].iter().all(|file| file.document().is_some())
            {
                let (old, quotes) = (&self.old, 0..usize::MAX);
                let merge =
                    FileMerge { path, base: &base, ours: ours.text(), quotes, old, new: &new };
                let result = merge.run(path)?;
                let home = result.path.clone();
                carried.add(result, base.text(), &new)?;
                if before.is_executable() != after.is_executable()
                    && let Some(file) = carried.read(&home, &new)?
                {
                    let file = Content::new(file.bytes.clone(), after.mode);
                    carried.files.insert(home, Some(Rc::new(file)));
                }
            } else {
                let reason = match before {
                    None => format!("it adds {path}, and upstream has added another"),
                    Some(_) => format!("it deletes {path}, and upstream has changed that file"),
                };
                carried.mark(path, [base.text(), ours.text()], Conflict::because(reason), &new)?;
            }
        }
        Ok(carried)
    }
}
