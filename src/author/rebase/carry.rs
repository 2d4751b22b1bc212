//! Works out what a patch or an edit should do to the new release's files.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::slice::from_ref;

use super::follow::{Conflict, FileMerge, MergeResult};
use super::verify::{MergedText, Objection, verify};
use crate::base::{Finding, RelPath, Result};
use crate::diff::{ChangeSet, File, FileChange, SectionKind};
use crate::edit::{LineMerge, Splice, find_marker};
use crate::patch::Edit;
use crate::plan::{Outcome, Plan, section_paths};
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
    /// Where a change now runs under other conditions, or in a def of another name.
    pub notes: Vec<String>,
}

impl Carried {
    pub fn of(changes: &ChangeSet) -> Self {
        let files = changes.iter().map(|(path, change)| (path.clone(), change.after.clone()));
        Self { files: files.collect(), ..Self::default() }
    }

    /// How its files differ from those of `tree`.
    pub fn change_set(&self, tree: &dyn Tree) -> Result<ChangeSet> {
        let mut layered = LayeredTree::new(tree);
        layered.files = self.files.clone();
        layered.change_set()
    }

    /// Adds the result of merging the changes to one file, whose old text is `base`.
    pub fn add(&mut self, result: MergeResult, base: &str, new: &dyn Tree) -> Result<()> {
        for (path, file) in result.files.iter().filter(|(_, file)| !file.splices.is_empty()) {
            self.files.insert(path.clone(), with_text(&new.read(path)?, &file.after()));
        }
        self.notes.extend(result.notes.iter().map(|note| format!("{}: {note}", result.path)));
        if let Some((splices, conflict)) = result.unplaced {
            self.mark(&result.path, [base, &Splice::render(base, &splices)], conflict, new)?;
        }
        Ok(())
    }

    /// Records a conflict, and writes our change into the file between markers.
    pub fn mark(
        &mut self,
        path: &RelPath,
        [base, ours]: [&str; 2],
        conflict: Conflict,
        new: &dyn Tree,
    ) -> Result<()> {
        let theirs = self.read(path, new)?;
        let mut marked = LineMerge::new(base, ours, text_of(&theirs).text()).marked();
        if find_marker(&marked, &marked).is_none() {
            // No line is in dispute, and the user must still look before the rebase goes on.
            marked.insert_str(
                0,
                &format!("<<<<<<< {}\n>>>>>>> remove these two lines\n", conflict.reason),
            );
        }
        self.files.insert(path.clone(), with_text(&theirs, &marked));
        self.conflicts.entry(path.clone()).or_insert(conflict);
        Ok(())
    }

    /// The file as it is so far: the carried one, or else the `new` release's.
    pub fn read(&self, path: &RelPath, new: &dyn Tree) -> Result<File> {
        self.files.get(path).cloned().map_or_else(|| new.read(path), Ok)
    }
}

pub fn remarks(notes: &[String]) -> Vec<Finding> {
    notes.iter().map(|note| Finding::note("moved", note)).collect()
}

/// Judges `result` as what a `change` to the old release's `path` should make of the new one's file.
pub fn judge(
    path: &RelPath,
    change: &FileChange,
    theirs: &File,
    result: &File,
) -> Result<Vec<String>, Objection> {
    let ([base, ours], [theirs, result]) = (change.texts(), [theirs, result].map(text_of));
    let file = MergedText { path, theirs: theirs.text(), result: result.text() };
    let notes = verify(path, [base.text(), ours.text()], &[file])?;
    Ok(notes.iter().map(|note| format!("{path}: {note}")).collect())
}

impl Trees<'_> {
    /// What `edit` does to the old release. If that has a part of a diff already, the change starts
    /// from the files without that part, since the new release may lack it.
    pub fn change_in_old(&self, edit: &Edit) -> Result<ChangeSet> {
        let plan = Plan::of_edits(&self.old, from_ref(edit))?;
        let mut changes = if plan.fits() { plan.change_set() } else { ChangeSet::new() };
        let is_present =
            plan.patches[0].edits.iter().any(|one| one.outcome == Outcome::AlreadyPresent);
        if is_present && edit.diff().is_some() && plan.fits() {
            let mut patched = LayeredTree::new(&self.old);
            patched.apply(&changes);
            let undone = Plan::of_edits(&patched, &edit.inverses())?;
            let failed = undone.failed_files();
            for (path, FileChange { before, after }) in undone.change_set() {
                changes.extend(
                    (!failed.contains(&path))
                        .then_some((path, FileChange { before: after, after: before })),
                );
            }
        }
        Ok(changes)
    }

    /// Carries the `changes` that `edit` makes to the old release over to the new one, on which it
    /// gives `plan` as it is.
    pub fn carry(&self, edit: &Edit, changes: &ChangeSet, plan: &Plan) -> Result<Carried> {
        let (mut carried, renames, failed) =
            (Carried::default(), self.renames(edit, changes)?, plan.failed_files());
        let fitted = |path: &RelPath| {
            plan.files
                .get(path)
                .filter(|_| !failed.contains(path) && plan.patches[0].reason.is_none())
        };
        for (path, change) in
            changes.iter().filter(|(path, _)| !renames.values().any(|from| from == *path))
        {
            let source = renames.get(path).unwrap_or(path);
            let change =
                FileChange { before: changes[source].before.clone(), after: change.after.clone() };
            // Code from two files may have moved to one, so each merge sees the earlier results.
            let mut new = LayeredTree::new(&self.new);
            new.files = carried.files.clone();
            if source != path && !new.has(path) {
                // The rename comes first, and then it is a change like any other.
                carried.files.extend([(path.clone(), new.read(source)?), (source.clone(), None)]);
                new.files = carried.files.clone();
            } else if source != path && new.has(source) {
                let reason = format!("it renames {source} to {path}, and upstream has both");
                carried.mark(
                    path,
                    ["", text_of(&change.after).text()],
                    Conflict::because(reason),
                    &new,
                )?;
                continue;
            }
            let is_touched = source == path && new.files.contains_key(path);
            let fitted = fitted(path).filter(|_| !is_touched).map(|draft| draft.content());
            self.carry_file(path, &change, fitted, &new, &mut carried)?;
        }
        for path in failed.into_iter().filter(|path| !changes.contains_key(path)) {
            let reason = format!(
                "its change to {path} does not fit, and the old release does not show what it is"
            );
            carried.mark(path, ["", ""], Conflict::because(reason), &self.new)?;
        }
        for (path, change) in
            plan.change_set().into_iter().filter(|(path, _)| !changes.contains_key(path))
        {
            carried.files.entry(path).or_insert(change.after);
        }
        Ok(carried)
    }

    /// The old name of each file that `edit` renames.
    fn renames(&self, edit: &Edit, changes: &ChangeSet) -> Result<BTreeMap<RelPath, RelPath>> {
        let (Some(diff), mut renames) = (edit.diff(), BTreeMap::new()) else {
            return Ok(BTreeMap::new());
        };
        for (section, paths) in diff.sections.iter().zip(section_paths(edit, diff, &self.old)?) {
            if let (SectionKind::Rename, [from, to]) = (section.kind, &paths[..]) {
                let first = renames.remove(from).unwrap_or(from.clone());
                renames.insert(to.clone(), first);
            }
        }
        let is_gone =
            |path: &RelPath| changes.get(path).is_some_and(|change| change.after.is_none());
        renames.retain(|to, from| {
            is_gone(from) && changes.get(to).is_some_and(|change| change.before.is_none())
        });
        Ok(renames)
    }

    /// `fitted` is the file as the patch leaves it, if it fits there as it is.
    fn carry_file(
        &self,
        path: &RelPath,
        change @ FileChange { before, after }: &FileChange,
        fitted: Option<File>,
        new: &dyn Tree,
        carried: &mut Carried,
    ) -> Result<()> {
        let (later, [base, ours]) = (new.read(path)?, change.texts());
        // A file to delete that is not there may only have moved.
        let is_done = hash_of(&later) == hash_of(after) && (after.is_some() || fitted.is_some());
        if is_done || hash_of(&later) == hash_of(before) {
            carried.files.insert(path.clone(), after.clone());
        } else if let (Some(before), Some(after)) = (before, after)
            && [before, after].iter().all(|file| file.document().is_some())
        {
            if let Some(fitted) = fitted
                && let Ok(notes) = judge(path, change, &later, &fitted)
            {
                carried.files.insert(path.clone(), fitted);
                carried.notes.extend(notes);
                return Ok(());
            }
            let (old, quotes) = (&self.old, 0..usize::MAX);
            let result =
                FileMerge { path, base: &base, ours: ours.text(), quotes, old, new }.run(path)?;
            let home = result.path.clone();
            carried.add(result, base.text(), new)?;
            if before.is_executable() != after.is_executable()
                && let Some(file) = carried.read(&home, new)?
            {
                let file = Content::new(file.bytes.clone(), after.mode);
                carried.files.insert(home, Some(Rc::new(file)));
            }
        } else {
            let reason = match (before, later) {
                (None, _) => format!("it adds {path}, and upstream has added another"),
                (_, None) => format!("it deletes {path}, which upstream has deleted or moved"),
                _ => format!("it deletes {path}, and upstream has changed that file"),
            };
            carried.mark(path, [base.text(), ours.text()], Conflict::because(reason), new)?;
        }
        Ok(())
    }
}
