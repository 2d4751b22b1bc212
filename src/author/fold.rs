//! Revises a manifest so that it produces the hand-edited files. A change to lines that an edit
//! wrote goes into that edit, and any other change becomes a new edit at the end.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use toml_edit::Item;

use crate::author::editor::{ManifestEditor, shown};
use crate::author::edits;
use crate::author::rediff::rediff;
use crate::author::shared::other_reader;
use crate::author::tables::{edit_count, push_edit, revise_edit, set_text};
use crate::base::{Finding, RelPath, Result, limits, read_bytes, whole_lines};
use crate::diff::{ChangeSet, FileChange, Hashes};
use crate::edit::{Document, InsertedLines, Pick, Side, Splice, TextOp};
use crate::patch::{Edit, Op, real_path};
use crate::plan::Plan;
use crate::tree::{Files, LayeredTree, Tree, hash_of, text_of, with_text};

pub const NEW_EDITS: &str = "new-edits";

/// `wanted` are the files for which the manifest, applied to `below`, must give a new result. `edits`
/// are its edits as they are now. Returns the index of the first new edit too.
pub fn into_manifest<'a>(
    mut editor: ManifestEditor<'a>,
    edits: &[Edit],
    below: &dyn Tree,
    wanted: &Files,
) -> Result<(ManifestEditor<'a>, usize)> {
    let (mut tree, mut history) = (LayeredTree::new(below), Vec::new());
    for edit in edits {
        let changes = Plan::of_edits(&tree, std::slice::from_ref(edit))?.change_set();
        history.push((tree.files.clone(), changes.clone()));
        tree.apply(&changes);
    }
    // The edits are revised last first. `rest` is what those before the current one must give.
    let mut rest = wanted.clone();
    for (index, (files, changes)) in history.into_iter().enumerate().rev() {
        let revised = take_own_changes(&edits[index], &changes, &mut rest);
        let differs =
            |path: &&RelPath| hash_of(&changes[*path].after) != hash_of(&revised[*path].after);
        let stale = BTreeSet::from_iter(changes.keys().filter(differs).cloned());
        if stale.is_empty() {
            continue;
        }
        let mut trial = editor.clone();
        tree.files = files;
        if trial.fold(index, &edits[index], &tree, stale, &revised)?
            && let Ok(patch) = trial.read()
            && Plan::of_edits(below, &patch.edits).is_ok_and(|plan| plan.fits())
        {
            let mut changed =
                trial.sources.keys().filter(|path| !editor.sources.contains_key(*path));
            let shared = changed.find_map(|path| {
                Some((shown(path), shown(&other_reader(editor.patch, path, &[])?)))
            });
            let Some((file, other)) = shared else {
                editor = trial;
                continue;
            };
            let message =
                format!("{other} reads {file} too, so that stays, and the change is a new edit");
            editor.notes.push(Finding::note("shared-source", message));
        }
    }
    let first_new = edit_count(&editor.manifest);
    tree.files.clear();
    tree.apply(&Plan::of_edits(below, &editor.read()?.edits)?.change_set());
    for (path, file) in wanted {
        let change = FileChange { before: tree.read(path)?, after: file.clone() };
        if !change.changes_content() {
            continue;
        }
        edits::of(path, &change, below)
            .into_iter()
            .for_each(|edit| push_edit(&mut editor.manifest, edit));
    }
    if edit_count(&editor.manifest) > first_new {
        let note = Finding::note(
            NEW_EDITS,
            "it has new edits at its end, which are made on every release",
        );
        editor.notes.push(note.advise("`check` it on your other releases"));
    }
    Ok((editor, first_new))
}

/// The `changes` of `edit`, plus the hand edits in `rest` that touch its lines. The other hand edits
/// stay in `rest`, restated as changes to the files as they were before `edit`.
fn take_own_changes(edit: &Edit, changes: &ChangeSet, rest: &mut Files) -> ChangeSet {
    let mut revised = changes.clone();
    for (path, change) in &mut revised {
        let Some(wanted) = rest.remove(path) else { continue };
        let (Some(op), Some(_)) = (edit.text_op(), &wanted) else {
            change.after = wanted;
            continue;
        };
        let [old, new] = change.texts();
        let Ok(fit) = op.fit(&old, &edit.within, &InsertedLines::default()) else { continue };
        let Range { start, end } = widened(whole_lines(old.text(), &fit.anchor), &fit.splices);
        let growth = new.text().len() as isize - old.text().len() as isize;
        let end = end.saturating_add_signed(growth);
        let (mut own, mut others) = (Vec::new(), Vec::new());
        for splice in Splice::between(new.text(), text_of(&wanted).text()) {
            let range = &splice.range;
            let is_inserted_within = range.is_empty() && (start..=end).contains(&range.start);
            if is_inserted_within || (range.start < end && start < range.end) {
                own.push(splice);
            } else {
                others.push(if range.start < start { splice } else { splice.moved(-growth) });
            }
        }
        rest.insert(path.clone(), with_text(&change.before, &Splice::render(old.text(), &others)));
        change.after = with_text(&change.after, &Splice::render(new.text(), &own));
    }
    revised
}

/// The smallest range that covers `range` and all of `splices`.
fn widened(range: Range<usize>, splices: &[Splice]) -> Range<usize> {
    splices
        .iter()
        .fold(range, |all, one| all.start.min(one.range.start)..all.end.max(one.range.end))
}

impl ManifestEditor<'_> {
    /// Revises the edit at `index` to make the `wanted` changes, which differ from its present ones
    /// in the `stale` files. Returns whether that was possible.
    pub(super) fn fold(
        &mut self,
        index: usize,
        edit: &Edit,
        tree: &dyn Tree,
        stale: BTreeSet<RelPath>,
        wanted: &ChangeSet,
    ) -> Result<bool> {
        let has_alternatives =
            matches!(&edit.op, Op::Text(TextOp::Replace { one_of, .. }) if one_of.len() > 1);
        if !wanted.values().any(FileChange::changes_content) {
            if has_alternatives {
                self.retire(index, tree);
                return Ok(true);
            }
            return Ok(revise_edit(&mut self.manifest, index, |_| Some(Vec::new())).is_some());
        }
        let none = FileChange { before: None, after: None };
        let first = stale.first().and_then(|path| wanted.get(path)).unwrap_or(&none);
        let ([old, new], hashes) = (first.texts(), Hashes::AsBefore);
        match &edit.op {
            Op::AddFile { .. } | Op::ReplaceFile { .. } if first.after.is_some() => {
                self.set(index, "text", new.text())
            }
            Op::AddFolder(files) => {
                let folder = self.file_for(index, "text").unwrap_or_default();
                for (name, path) in files.keys().map(|name| (name, edit.place_of(name))) {
                    if stale.contains(&path) && wanted[&path].after.is_some() {
                        self.set_source(&folder.join(name), text_of(&wanted[&path].after).text())?;
                    }
                }
                Ok(true)
            }
            Op::Diff(_) if let Some(file) = self.file_for(index, "text") => {
                let (bytes, notes) = rediff(
                    &read_bytes(&file, limits::ALL_INPUT)?,
                    edit,
                    tree,
                    (stale, hashes),
                    wanted,
                )?;
                self.notes.extend(notes);
                self.sources.insert(real_path(&file), bytes);
                Ok(true)
            }
            Op::Diff(_) => {
                let inline = self.manifest["edit"][index].get("text").and_then(Item::as_str);
                let (bytes, _) = rediff(
                    inline.unwrap_or_default().as_bytes(),
                    edit,
                    tree,
                    (stale, hashes),
                    wanted,
                )?;
                self.set(index, "text", &String::from_utf8_lossy(&bytes))
            }
            Op::Text(op) => self.fold_text(index, op, &edit.within, &old, new.text()),
            _ => Ok(false),
        }
    }

    /// Revises an insertion or a replacement so that it turns `old` into `new`.
    fn fold_text(
        &mut self,
        index: usize,
        op: &TextOp,
        within: &[String],
        old: &Document,
        new: &str,
    ) -> Result<bool> {
        let Ok(fit) = op.fit(old, within, &InsertedLines::default()) else { return Ok(false) };
        let (old, anchor) = (old.text(), fit.anchor);
        let lines = whole_lines(old, &anchor);
        // The text that `new` has in place of this part of `old`, if everything else is the same.
        let instead = |part: &Range<usize>| {
            new.strip_prefix(&old[..part.start])?.strip_suffix(&old[part.end..])
        };
        match op {
            TextOp::Insert { pick: Pick::Once | Pick::Occurrence(_), side, text, .. } => {
                let around = if text.ends_with('\n') { lines } else { anchor };
                let at = if *side == Side::Before { around.start } else { around.end };
                let inserted =
                    instead(&(at..at)).filter(|new| new.ends_with('\n') == text.ends_with('\n'));
                inserted.map_or(Ok(false), |text| self.set(index, "text", text))
            }
            TextOp::Replace { pick: Pick::Once | Pick::Occurrence(_), one_of } => {
                let which = one_of.iter().position(|one| one.old == old[anchor.clone()]);
                let parts = [anchor, widened(lines, &Splice::between(old, new))];
                let texts =
                    parts.iter().find_map(|part| Some((&old[part.clone()], instead(part)?)));
                let (Some(which), Some((old, new))) = (which, texts) else { return Ok(false) };
                let changed_old = (old != one_of[which].old).then_some(("old", old));
                self.set_alternative(index, which, changed_old.into_iter().chain([("new", new)]))?;
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    /// Sets texts of a replacement, or of one of its alternatives.
    pub(super) fn set_alternative<'t>(
        &mut self,
        index: usize,
        which: usize,
        texts: impl IntoIterator<Item = (&'t str, &'t str)>,
    ) -> Result<()> {
        for (key, text) in texts {
            let edit = self.manifest["edit"][index].as_table_like_mut();
            if let Some(list) = edit.and_then(|edit| edit.get_mut("one-of")) {
                set_text(&mut list[which], key, text);
            } else {
                self.set(index, key, text)?;
            }
        }
        Ok(())
    }

    /// The file or folder that holds the text of `key`, unless the text is inline.
    fn file_for(&self, index: usize, key: &str) -> Option<PathBuf> {
        let edit = &self.manifest["edit"][index];
        let name = edit.get(format!("{key}-file")).or(edit.get("source"))?;
        Some(self.path.with_file_name(name.as_str()?))
    }

    /// Sets the text of `key`, inline or in its source file. Returns whether the edit has that key.
    pub(super) fn set(&mut self, index: usize, key: &str, text: &str) -> Result<bool> {
        match self.file_for(index, key) {
            Some(file) => self.set_source(&file, text).map(|()| true),
            None => Ok(set_text(&mut self.manifest["edit"][index], key, text).is_some()),
        }
    }
}
