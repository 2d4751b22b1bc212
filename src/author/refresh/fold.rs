//! Changes a manifest so that it gives other files. A change to what an edit wrote goes into that
//! edit, and any other becomes a new edit at the end.

use std::ops::Range;
use std::path::{Path, PathBuf};

use toml_edit::{Item, TableLike};

use crate::author::editor::{ManifestEditor, rediff};
use crate::author::edits;
use crate::author::tables::replace;
use crate::base::{RelPath, Result, limits, read_bytes, whole_lines};
use crate::edit::{Document, InsertedLines, Pick, Splice, TextOp};
use crate::patch::{Edit, Op};
use crate::plan::{Plan, Step};
use crate::tree::{Files, LayeredTree, Tree, hash_of, text_of, with_text};

/// `wanted` are the files that are to differ from what the manifest makes of `below` now.
pub fn into_manifest<'a>(
    mut script: ManifestEditor<'a>,
    below: &dyn Tree,
    wanted: &Files,
) -> Result<ManifestEditor<'a>> {
    let (edits, mut tree, mut steps) = (&script.patch.edits, LayeredTree::new(below), Vec::new());
    for edit in edits {
        let step = Plan::of_edits(&tree, std::slice::from_ref(edit))?.step();
        steps.push((tree.files.clone(), step.clone()));
        tree.take(&step);
    }
    // What the edits that are still to be looked at should give.
    let mut rest = wanted.clone();
    for (index, (files, step)) in steps.into_iter().enumerate().rev() {
        let revised = share_out(&edits[index], &step, &mut rest);
        let stale = Vec::from_iter(
            step.keys().filter(|path| hash_of(&step[*path][1]) != hash_of(&revised[*path][1])),
        );
        if stale.is_empty() {
            continue;
        }
        let mut trial = script.clone();
        tree.files = files;
        let is_folded = trial.fold(index, &edits[index], &tree, &stale, &revised)?.is_some();
        if is_folded
            && trial.read().is_ok_and(|patch| {
                Plan::of_edits(below, &patch.edits).is_ok_and(|plan| plan.fits())
            })
        {
            script = trial;
        }
    }
    tree.files.clear();
    tree.take(&Plan::of_edits(below, &script.read()?.edits)?.step());
    for (path, file) in wanted {
        let sides = [tree.read(path)?, file.clone()];
        for table in (hash_of(&sides[0]) != hash_of(file))
            .then(|| edits::of(path, &sides, below))
            .into_iter()
            .flatten()
        {
            match &mut script.manifest["edit"] {
                Item::ArrayOfTables(tables) => tables.push(table),
                list => list
                    .as_array_mut()
                    .into_iter()
                    .for_each(|list| list.push(table.clone().into_inline_table())),
            }
        }
    }
    Ok(script)
}

/// The step of `edit` with those of the changes in `rest` that are its own. The others are left in
/// `rest`, as changes to the files before it.
fn share_out(edit: &Edit, step: &Step, rest: &mut Files) -> Step {
    let mut revised = step.clone();
    for (path, [before, after]) in &mut revised {
        let Some(wanted) = rest.remove(path) else { continue };
        let (Op::Text(op), Some(_)) = (&edit.op, &wanted) else {
            *after = wanted;
            continue;
        };
        let [old, new] = [&*before, &*after].map(text_of);
        let Ok(fit) = op.fit(&old, &edit.within, &InsertedLines::default()) else { continue };
        let anchor = whole_lines(old.text(), &fit.anchor);
        let start =
            fit.splices.iter().map(|splice| splice.range.start).fold(anchor.start, usize::min);
        let end = fit.splices.iter().map(|splice| splice.range.end).fold(anchor.end, usize::max);
        let growth = new.text().len() as isize - old.text().len() as isize;
        let end = end.saturating_add_signed(growth);
        let is_own = |Splice { range, .. }: &Splice| {
            if range.is_empty() {
                (start..=end).contains(&range.start)
            } else {
                range.start < end && start < range.end
            }
        };
        let (own, others): (Vec<_>, Vec<_>) =
            Splice::between(new.text(), text_of(&wanted).text()).into_iter().partition(is_own);
        let others = Vec::from_iter(
            others
                .into_iter()
                .map(|one| if one.range.start < start { one } else { one.moved(-growth) }),
        );
        rest.insert(path.clone(), with_text(before, &Splice::render(old.text(), &others)));
        *after = with_text(after, &Splice::render(new.text(), &own));
    }
    revised
}

impl ManifestEditor<'_> {
    /// Makes the edit at `index` give `step`, which differs from its own in the `stale` files.
    /// `None` if it cannot.
    fn fold(
        &mut self,
        index: usize,
        edit: &Edit,
        tree: &dyn Tree,
        stale: &[&RelPath],
        step: &Step,
    ) -> Result<Option<()>> {
        let has_alternatives =
            matches!(&edit.op, Op::Text(TextOp::Replace { one_of, .. }) if one_of.len() > 1);
        if step.values().all(|[before, after]| hash_of(before) == hash_of(after))
            && !has_alternatives
        {
            match &mut self.manifest["edit"] {
                Item::ArrayOfTables(tables) => drop(tables.remove(index)),
                list => drop(list.as_array_mut().map(|list| list.remove(index))),
            }
            return Ok(Some(()));
        }
        let [old, new] = step[stale[0]].each_ref().map(text_of);
        match &edit.op {
            Op::AddFile { .. } | Op::ReplaceFile { .. } if step[stale[0]][1].is_some() => {
                self.set(index, "text", new.text())
            }
            Op::AddFolder(_) => {
                let folder = self.file_for(index, "text").unwrap_or_default();
                for path in stale.iter().filter(|path| step[**path][1].is_some()) {
                    let below = path.as_str()[edit.file[0].as_str().len() + 1..].to_owned();
                    let own = edit
                        .sources
                        .iter()
                        .map(|source| Path::new(&source.name))
                        .find(|own| *own == folder.join(&below));
                    own.map(|own| self.set_source(own.to_owned(), text_of(&step[*path][1]).text()))
                        .transpose()?;
                }
                Ok(Some(()))
            }
            Op::Diff(_) => {
                let (file, stale) =
                    (self.file_for(index, "text"), stale.iter().copied().cloned().collect());
                let inline = self.manifest["edit"][index]
                    .get("text")
                    .and_then(Item::as_str)
                    .unwrap_or_default();
                let bytes = file
                    .as_ref()
                    .map_or(Ok(inline.into()), |file| read_bytes(file, limits::ALL_INPUT))?;
                let bytes = rediff(&bytes, edit, tree, stale, step)?;
                match file {
                    Some(file) => drop(self.sources.insert(file, bytes)),
                    None => return self.set(index, "text", &String::from_utf8_lossy(&bytes)),
                }
                Ok(Some(()))
            }
            Op::Text(op) => self.fold_text(index, op, &edit.within, &old, new.text()),
            _ => Ok(None),
        }
    }

    fn fold_text(
        &mut self,
        index: usize,
        op: &TextOp,
        within: &[String],
        old: &Document,
        new: &str,
    ) -> Result<Option<()>> {
        let Ok(fit) = op.fit(old, within, &InsertedLines::default()) else { return Ok(None) };
        let (old, anchor) = (old.text(), fit.anchor);
        let lines = whole_lines(old, &anchor);
        // What stands in `new` for this part of `old`, if the rest is the same.
        let instead = |part: &Range<usize>| {
            new.strip_prefix(&old[..part.start])?.strip_suffix(&old[part.end..])
        };
        match op {
            TextOp::Insert { pick: Pick::Once | Pick::Occurrence(_), side, text, .. } => {
                let around = if text.ends_with('\n') { lines } else { anchor };
                let at = if *side == crate::edit::Side::Before { around.start } else { around.end };
                let inserted =
                    instead(&(at..at)).filter(|new| new.ends_with('\n') == text.ends_with('\n'));
                inserted.map_or(Ok(None), |text| self.set(index, "text", text))
            }
            TextOp::Replace { pick: Pick::Once | Pick::Occurrence(_), one_of } => {
                let changed = Splice::between(old, new);
                let wide = changed.iter().fold(lines, |all, one| {
                    all.start.min(one.range.start)..all.end.max(one.range.end)
                });
                let Some(which) = one_of.iter().position(|one| one.old == old[anchor.clone()])
                else {
                    return Ok(None);
                };
                let Some((part, text)) = [anchor, wide]
                    .into_iter()
                    .find_map(|part| Some((part.clone(), instead(&part)?)))
                else {
                    return Ok(None);
                };
                let texts = [("old", &old[part]), ("new", text)];
                let texts = texts.into_iter().skip(usize::from(texts[0].1 == one_of[which].old));
                for (key, text) in texts {
                    match self.manifest["edit"][index]
                        .as_table_like_mut()
                        .and_then(|edit| edit.get_mut("one-of"))
                    {
                        Some(list) => {
                            list[which].as_table_like_mut().and_then(|one| set_text(one, key, text))
                        }
                        None => self.set(index, key, text)?,
                    };
                }
                Ok(Some(()))
            }
            _ => Ok(None),
        }
    }

    /// The file or folder that holds the text of `key`, if it is not written in place.
    fn file_for(&self, index: usize, key: &str) -> Option<PathBuf> {
        let edit = &self.manifest["edit"][index];
        let name = edit.get(format!("{key}-file")).or(edit.get("source"))?;
        Some(self.path.with_file_name(name.as_str()?))
    }

    fn set(&mut self, index: usize, key: &str, text: &str) -> Result<Option<()>> {
        match self.file_for(index, key) {
            Some(file) => self.set_source(file, text).map(Some),
            None => Ok(self.manifest["edit"][index]
                .as_table_like_mut()
                .and_then(|edit| set_text(edit, key, text))),
        }
    }
}

fn set_text(table: &mut dyn TableLike, key: &str, text: &str) -> Option<()> {
    replace(table.get_mut(key)?.as_value_mut()?, text.into());
    Some(())
}
