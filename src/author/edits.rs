//! Writes the edits that turn a file into its edited version. Each edit must also be recognised as
//! already present in that edited version.

use toml_edit::{Table, value};

use super::anchors::{AnchoredEdit, anchorings};
use super::tables::{table, text_edit};
use crate::base::{RelPath, git_blob_id};
use crate::diff::FileChange;
use crate::edit::{Document, InsertedLines, Splice, TextOp};
use crate::plan::Draft;
use crate::python::first_word;
use crate::tree::Tree;

/// The most anchors to try for a change that no guard can prove, such as a deletion at a file's end.
const MAX_ANCHORS: usize = 12;
/// The most anchors to look at.
const MAX_TRIED: usize = 200;
/// The most lines on each side of a change that its guard quotes.
const MAX_QUOTED: usize = 12;

pub fn of(path: &RelPath, change: &FileChange, install: &dyn Tree) -> Vec<Table> {
    let FileChange { before: original, after: edited } = change;
    let [old, new] = [original, edited].map(|file| Draft::new(file.clone()));
    let (file, text) = (("file", path.as_str()), ("text", new.text().unwrap_or_default()));
    let Some(original) = original else { return vec![table([("op", "add-file"), file, text])] };
    let sha256 = original.sha256.to_string();
    let sha256 = ("sha256", sha256.as_str());
    match (old.document(), new.document()) {
        (_, None) if install.was_installed(path) => {
            vec![table([("op", "delete-file"), file, sha256])]
        }
        // With no RECORD to show that the file was there, only a diff counts its absence as applied.
        (_, None) => {
            let (name, id) = (install.name_of(path), git_blob_id(&original.bytes));
            let diff = format!(
                "diff --git a/{name} b/{name}\ndeleted file mode 100644\nindex {id}..0000000\n"
            );
            vec![table([("op", "diff"), file, ("text", &diff)])]
        }
        (old, Some(new)) => old
            .and_then(|old| anchored(path, old, new))
            .unwrap_or_else(|| vec![table([("op", "replace-file"), file, sha256, text])]),
    }
}

/// `None` if a change has nothing to anchor to, as in an empty file.
fn anchored(path: &RelPath, old: &Document, new: &Document) -> Option<Vec<Table>> {
    let (mut document, mut growth, mut edits) = (old.clone(), 0, Vec::new());
    for splice in Splice::between(old.text(), new.text()) {
        // Each edit sees the text as the earlier ones left it.
        let splice = splice.moved(growth);
        let with_proof = |edit: AnchoredEdit| {
            let mut table = text_edit(path, &edit);
            let again = edit.op.fit(new, edit.within.as_slice(), &InsertedLines::of([&edit.op]));
            if !again.is_ok_and(|fit| fit.splices.is_empty()) {
                table["already-contains"] =
                    value(guard(&document, new, &splice, edit.within.as_slice())?);
            }
            Some(table)
        };
        let first = |is_wanted: &dyn Fn(&AnchoredEdit) -> bool| {
            anchorings(&document, &splice)
                .take(MAX_TRIED)
                .filter(is_wanted)
                .take(MAX_ANCHORS)
                .find_map(with_proof)
        };
        let needs_both = path.is_python() && is_inserted_code(&document, &splice);
        let pinned = needs_both.then(|| first(&|edit| quotes_both_sides(edit, &splice))).flatten();
        edits.push(pinned.or_else(|| first(&|_| true))?);
        growth += splice.growth();
        document.splice(&[&splice]);
    }
    (!edits.is_empty()).then_some(edits)
}

/// Whether a splice only adds statements to a def. Made twice, those would run twice.
fn is_inserted_code(document: &Document, splice: &Splice) -> bool {
    let mut words = splice
        .text
        .lines()
        .map(|line| first_word(line.trim_start()))
        .filter(|word| !word.is_empty());
    let is_code = words
        .next()
        .is_some_and(|word| !["import", "from", "def", "async", "class"].contains(&word));
    splice.range.is_empty() && is_code && document.scope_of(&splice.range).is_some()
}

/// Whether the anchor of an insertion has code above it and below it. It then stops fitting once
/// upstream adds anything there, as it does when it takes the insertion and goes on from it.
fn quotes_both_sides(edit: &AnchoredEdit, splice: &Splice) -> bool {
    let TextOp::Replace { one_of, .. } = &edit.op else { return false };
    let sides = one_of[0].new.split_once(&splice.text);
    sides.is_some_and(|(above, below)| !above.trim().is_empty() && !below.trim().is_empty())
}

/// A text for `already-contains`: the result of `splice` in the `edited` file, with enough lines
/// around it not to occur `before`. There is always some context, since the result alone could
/// occur in another release by chance.
fn guard<'a>(
    before: &Document,
    edited: &'a Document,
    splice: &Splice,
    within: &[String],
) -> Option<&'a str> {
    let bytes = splice.range.start..splice.range.start + splice.text.len();
    let regions = edited.regions(within).ok()?;
    let region = regions.iter().find(|part| part.start <= bytes.start && bytes.end <= part.end)?;
    let (own, region) = (edited.holding(&bytes), edited.holding(region));
    // A blank line or a bracket alone says nothing of the place.
    let has_word = |line: &usize| edited.slice(&(*line..line + 1)).contains(char::is_alphanumeric);
    let above = (region.start..own.start).rev().find(has_word).unwrap_or(region.start);
    let below = (own.end..region.end).find(has_word).unwrap_or(region.end);
    let mut quotes = (0..MAX_QUOTED).map(|more| {
        let start = above.saturating_sub(more).max(region.start);
        edited.slice(&(start..(below + 1 + more).min(region.end)))
    });
    quotes.find(|quote| quote.trim() != splice.text.trim() && !before.has_guard(quote, within))
}
