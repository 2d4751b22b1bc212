//! The edits that make one file. In the file that they came from, each is seen to be present.

use toml_edit::{Table, value};

use super::anchors::{AnchoredEdit, anchorings};
use super::tables::{table, text_edit};
use crate::base::{RelPath, git_blob_id};
use crate::edit::{Document, InsertedLines, Splice};
use crate::plan::{Draft, Sides};
use crate::tree::Tree;

/// Anchors to try for a change that no guard can show, such as a deletion at the end of a file.
const MOST_ANCHORS: usize = 12;
/// The most lines on each side of a change that its guard quotes.
const MOST_QUOTED: usize = 12;

pub fn of(path: &RelPath, [original, edited]: &Sides, install: &dyn Tree) -> Vec<Table> {
    let [old, new] = [original, edited].map(|file| Draft::new(file.clone()));
    let (file, text) = (("file", path.as_str()), ("text", new.text().unwrap_or_default()));
    let Some(original) = original else { return vec![table([("op", "add-file"), file, text])] };
    let sha256 = original.sha256.to_string();
    let sha256 = ("sha256", sha256.as_str());
    match (old.document(), new.document()) {
        (_, None) if install.was_installed(path) => {
            vec![table([("op", "delete-file"), file, sha256])]
        }
        // With no RECORD to show that the file was there, only a diff takes its absence for done.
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
        edits.push(anchorings(&document, &splice).take(MOST_ANCHORS).find_map(with_proof)?);
        growth += splice.growth();
        document.splice(&[&splice]);
    }
    Some(edits).filter(|edits| !edits.is_empty())
}

/// The result of `splice` in the `edited` file, with enough lines around it to tell it from the text
/// `before`. A bare result may stand in another release for any reason, so there is always context.
fn guard<'a>(
    before: &Document,
    edited: &'a Document,
    splice: &Splice,
    within: &[String],
) -> Option<&'a str> {
    let bytes = splice.range.start..splice.range.start + splice.text.len();
    let region = edited
        .regions(within)
        .ok()?
        .into_iter()
        .find(|part| part.start <= bytes.start && bytes.end <= part.end)?;
    let (own, region) = (edited.holding(&bytes), edited.holding(&region));
    let mut quotes = (1..=MOST_QUOTED).map(|more| {
        edited.slice(
            &(own.start.saturating_sub(more).max(region.start)..(own.end + more).min(region.end)),
        )
    });
    quotes.find(|quote| quote.trim() != splice.text.trim() && !before.holds(quote, within))
}
