//! Works out what a broken edit should do in the new release, and the ways to write that down.

use std::collections::BTreeMap;

use super::follow::{Conflict, Landing, Source};
use super::merge::Text;
use super::rewrite::Fix;
use super::stage::Stage;
use crate::author::anchors::{Anchored, anchorings};
use crate::author::change::{self, Change};
use crate::edit::{Neighbours, Pick, Side, TextOp};
use crate::error::Result;
use crate::patch::{Edit, Op};
use crate::path::RelPath;
use crate::plan::{Draft, Plan};
use crate::target::Tree;
use crate::unified;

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
    old: &Stage,
    new: &Stage,
) -> Result<Result<Carried, Conflict>> {
    let mut changed = planned.files.iter().filter(|(_, draft)| draft.is_changed());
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
    old: &Stage,
    new: &Stage,
) -> Result<Result<Carried, Conflict>> {
    let original = Draft::new(draft.original.clone());
    let text = Text::new(original.text().unwrap_or_default());
    let fit = op.fit(text.text, &edit.within, &Neighbours::default()).expect("it was just planned");
    let mut changes = Vec::new();
    for splice in &fit.splices {
        let lines = text.lines_of(&splice.range);
        let quotes = match op {
            TextOp::Insert { side: Side::After, .. } => 0..lines.end,
            TextOp::Insert { .. } | TextOp::Decorate { .. } => lines.start..usize::MAX,
            TextOp::Replace { .. } | TextOp::Regex { .. } => text.lines_of(&fit.anchor),
        };
        let parts = Change::between(&text.text[splice.range.clone()], &splice.text);
        changes
            .extend(parts.iter().map(|part| text.hold(part.moved(lines.start as isize), &quotes)));
    }
    let home = edit.file.iter().find(|path| new.has(path)).unwrap_or(path);
    Ok((Source { path, text, changes }).follow(home, old, new)?.map(|landing| {
        let fixes = text_fixes(op, &landing);
        let Landing { path, before, after, .. } = landing;
        let wanted = (before != after).then(|| (path.clone(), Some(after)));
        Carried { path: Some(path), wanted: wanted.into_iter().collect(), fixes }
    }))
}

fn text_fixes(op: &TextOp, landing: &Landing) -> Vec<Fix> {
    let Some(change) = Change::spanning(&landing.before, &landing.after, &landing.changes) else {
        return landing.made.iter().cloned().map(Fix::Guard).collect();
    };
    let is_insertion = |op: &TextOp| matches!(op, TextOp::Insert { .. });
    let mut fixes = vec![Fix::Same];
    match op {
        TextOp::Decorate { .. } => {
            let header = change.lines.start..change.lines.start + 1;
            fixes.extend(Text::new(&landing.before).scope_of(&header).map(Fix::Target));
        }
        // An edit of every match must not turn into one of just those that the old release had.
        TextOp::Replace { pick: Pick::All | Pick::Count(_), .. }
        | TextOp::Regex { pick: Pick::Count(_), .. } => {}
        _ => {
            let is_alike = |found: &Anchored| is_insertion(op) || !is_insertion(&found.op);
            let found = anchorings(&landing.before, &change).filter(is_alike).take(MOST_ANCHORS);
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
    old: &Stage,
    new: &Stage,
) -> Result<Result<Carried, Conflict>> {
    let mut texts = BTreeMap::new();
    for (path, draft) in files {
        let (base, later) = (Draft::new(draft.original.clone()), Draft::new(new.read(path)?));
        let owned = |draft: &Draft| draft.text().map(str::to_owned);
        let (path, sides) = match (base.text(), draft.text()) {
            _ if later.sha256() == draft.sha256() => continue,
            _ if later.sha256() == base.sha256() => (path.clone(), [owned(&later), owned(draft)]),
            (Some(base), Some(ours)) => {
                let text = Text::new(base);
                let held = |change| text.hold(change, &(0..usize::MAX));
                let changes = Change::between(base, ours).into_iter().map(held).collect();
                match (Source { path, text, changes }).follow(path, old, new)? {
                    Ok(Landing { path, before, after, .. }) => (path, [Some(before), Some(after)]),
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
    let changes = texts.iter().map(|(path, sides)| {
        let [before, after] = sides.each_ref().map(|text| text.as_deref().map(unified::Side::text));
        unified::Change { path: format!("{}/{path}", new.package()), before, after }
    });
    let diff = String::from_utf8_lossy(&unified::write(&Vec::from_iter(changes))).into_owned();
    let fixes = vec![if texts.is_empty() { Fix::Needless } else { Fix::Diff(diff) }];
    let wanted = texts.into_iter().map(|(path, [_, after])| (path, after)).collect();
    Ok(Ok(Carried { path: None, wanted, fixes }))
}

impl Change {
    /// One change from the first of `changes` to the last, which make `before` into `after`.
    fn spanning(before: &str, after: &str, changes: &[Self]) -> Option<Self> {
        let start = changes.iter().map(|change| change.lines.start).min()?;
        let end = changes.iter().map(|change| change.lines.end).max()?;
        let (below, after) = (change::lines(before).len() - end, change::lines(after));
        Some(Self {
            lines: start..end,
            new: after.get(start..after.len().checked_sub(below)?)?.concat(),
        })
    }
}
