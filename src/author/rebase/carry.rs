//! Works out what a broken edit should do in the new release, and the ways to write that down.

use std::collections::BTreeMap;

use super::follow::{Conflict, FileChanges, MergedFile};
use super::rewrite::Fix;
use crate::author::anchors::{AnchoredEdit, anchorings};
use crate::base::{RelPath, Result};
use crate::diff::{self, FileDiff, FileSide};
use crate::edit::{AnchoredChange, InsertedLines, Pick, Side, Splice, TextOp, import_above};
use crate::patch::{Edit, Op};
use crate::plan::{Draft, Plan};
use crate::tree::{Tree, hash_of};

/// Anchors to offer for one change. A longer one is needed if a shorter fits the old release too.
const MOST_ANCHORS: usize = 24;

/// An edit as it should turn out in the new release.
pub struct Carried {
    /// The file, for an edit of one file.
    pub path: Option<RelPath>,
    /// The text of each file that changes; `None` where it is deleted.
    pub wanted: BTreeMap<RelPath, Option<String>>,
    /// Best first. Not every one need work.
    pub fixes: Vec<Fix>,
}

/// `planned` is what `edit` does in the `old` release.
pub fn carry(
    edit: &Edit,
    planned: &Plan,
    old: &dyn Tree,
    new: &dyn Tree,
) -> Result<Result<Carried, Conflict>> {
    let mut changed = planned.changed();
    match (&edit.op, changed.next()) {
        (_, None) => Ok(Err(Conflict::because("it changes nothing in the old release to go by"))),
        (Op::Text(op), Some((path, draft))) => text_edit(edit, op, path, draft, old, new),
        (_, Some(first)) => whole_files(std::iter::once(first).chain(changed), old, new),
    }
}

fn text_edit(
    edit: &Edit,
    op: &TextOp,
    path: &RelPath,
    draft: &Draft,
    old: &dyn Tree,
    new: &dyn Tree,
) -> Result<Result<Carried, Conflict>> {
    // An import is not carried: it finds its own place in the new file.
    let mut bare = op.clone();
    let import = if let TextOp::Decorate { import, .. } = &mut bare { import.take() } else { None };
    let base = draft.original_document().expect("a text edit changed it");
    let fit = bare.fit(base, &edit.within, &InsertedLines::default()).expect("it was just planned");
    let mut changes = Vec::new();
    for splice in &fit.splices {
        let lines = base.holding(&splice.range);
        let quotes = match op {
            TextOp::Insert { side: Side::After, .. } => 0..lines.end,
            TextOp::Insert { .. } | TextOp::Decorate { .. } => lines.start..usize::MAX,
            TextOp::Replace { .. } | TextOp::Regex { .. } => base.holding(&fit.anchor),
        };
        for part in Splice::between(&base.text()[splice.range.clone()], &splice.text) {
            changes.push(AnchoredChange::new(
                base,
                part.moved(splice.range.start as isize),
                &quotes,
            ));
        }
    }
    let home = edit.file.iter().find(|path| new.has(path)).unwrap_or(path);
    Ok((FileChanges { path, base, changes }).follow(home, old, new)?.map(|mut file| {
        let (fixes, splices) = (text_fixes(op, &file), &mut file.merged.splices);
        let import = import.zip(splices.first());
        let import =
            import.and_then(|(line, first)| import_above(&file.before, first.range.start, &line));
        splices.splice(0..0, import);
        let wanted = (!splices.is_empty()).then(|| (file.path.clone(), Some(file.after())));
        Carried { path: Some(file.path), wanted: wanted.into_iter().collect(), fixes }
    }))
}

fn text_fixes(op: &TextOp, file @ MergedFile { before, merged, .. }: &MergedFile) -> Vec<Fix> {
    let (Some(first), Some(last)) = (merged.splices.first(), merged.splices.last()) else {
        return merged.made.iter().cloned().map(Fix::Guard).collect();
    };
    let (after, below) = (file.after(), before.text().len() - last.range.end);
    let range = first.range.start..last.range.end;
    let whole = Splice { text: after[range.start..after.len() - below].to_owned(), range };
    let is_insertion = |op: &TextOp| matches!(op, TextOp::Insert { .. });
    let mut fixes = vec![Fix::Same];
    match op {
        TextOp::Decorate { .. } => {
            fixes.extend(before.scope_of(&whole.range).map(|name| Fix::Target(name.to_owned())));
        }
        // An edit of every match must not turn into one of just those that the old release had.
        TextOp::Replace { pick: Pick::All | Pick::Count(_), .. }
        | TextOp::Regex { pick: Pick::Count(_), .. } => {}
        _ => {
            let is_alike = |found: &AnchoredEdit| is_insertion(op) || !is_insertion(&found.op);
            let found = anchorings(before, &whole).filter(is_alike).take(MOST_ANCHORS);
            let mut found: Vec<_> = found.collect();
            // The new anchor is also tried on releases that nobody has checked it on.
            found.sort_by_key(|found| {
                (found.within.is_none(), is_insertion(op) != is_insertion(&found.op))
            });
            fixes.extend(found.into_iter().map(Fix::Text));
        }
    }
    fixes
}

/// A diff or a whole-file edit becomes a diff.
fn whole_files<'a>(
    files: impl Iterator<Item = (&'a RelPath, &'a Draft)>,
    old: &dyn Tree,
    new: &dyn Tree,
) -> Result<Result<Carried, Conflict>> {
    let mut texts = BTreeMap::new();
    for (path, draft) in files {
        let later = Draft::new(new.read(path)?);
        let owned = |draft: &Draft| draft.text().map(str::to_owned);
        let (path, sides) = match (draft.original_document(), draft.text()) {
            _ if later.sha256() == draft.sha256() => continue,
            _ if later.sha256() == hash_of(&draft.original) => {
                (path.clone(), [owned(&later), owned(draft)])
            }
            (Some(base), Some(ours)) => {
                let changes = AnchoredChange::between(base, ours);
                match (FileChanges { path, base, changes }).follow(path, old, new)? {
                    Ok(file) => {
                        (file.path.clone(), [file.before.text().into(), file.after()].map(Some))
                    }
                    Err(conflict) => return Ok(Err(conflict)),
                }
            }
            _ => {
                let reason =
                    format!("it adds or deletes {path}, and upstream has changed that file");
                return Ok(Err(Conflict::because(reason)));
            }
        };
        if texts.insert(path.clone(), sides).is_some() {
            return Ok(Err(Conflict::because(format!("two of its files have become {path}"))));
        }
    }
    texts.retain(|_, [before, after]| before != after);
    let diff = diff::write(texts.iter().map(|(path, sides)| {
        let [before, after] = sides.each_ref().map(|text| text.as_deref().map(FileSide::text));
        FileDiff { path: new.name_of(path), before, after }
    }));
    let diff = String::from_utf8_lossy(&diff).into_owned();
    let fixes = vec![if texts.is_empty() { Fix::Needless } else { Fix::Diff(diff) }];
    let wanted = texts.into_iter().map(|(path, [_, after])| (path, after)).collect();
    Ok(Ok(Carried { path: None, wanted, fixes }))
}
