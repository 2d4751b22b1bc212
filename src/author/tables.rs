//! Writes edits as the TOML tables that a person would write.

use toml_edit::{ArrayOfTables, DocumentMut, Item, RawString, Table, Value, value};

use super::anchors::AnchoredEdit;
use crate::base::RelPath;
use crate::edit::{Side, TextOp};

/// An `[[edit]]` table with these keys, in this order.
pub fn table<'a>(keys: impl IntoIterator<Item = (&'a str, &'a str)>) -> Table {
    keys.into_iter().map(|(key, text)| (key, value(text))).collect()
}

pub fn text_edit(file: &RelPath, AnchoredEdit { op, within }: &AnchoredEdit) -> Table {
    let (name, keys) = match op {
        TextOp::Insert { side, anchor, text, .. } => (
            if *side == Side::Before { "insert-before" } else { "insert-after" },
            [("anchor", anchor), ("text", text)],
        ),
        TextOp::Replace { one_of, .. } => {
            ("replace-once", [("old", &one_of[0].old), ("new", &one_of[0].new)])
        }
        TextOp::Regex { .. } | TextOp::Decorate { .. } => unreachable!("anchors are plain text"),
    };
    let keys = within.iter().map(|name| ("within", name)).chain(keys);
    let keys = keys.map(|(key, text)| (key, text.as_str()));
    table([("op", name), ("file", file.as_str())].into_iter().chain(keys))
}

/// Sets the text of a key that `table` already has, and keeps the comment after it.
pub fn set_text(table: &mut Item, key: &str, text: &str) -> Option<()> {
    replace(table.as_table_like_mut()?.get_mut(key)?.as_value_mut()?, text.into());
    Some(())
}

/// Sets a value, and keeps the comment after it.
pub fn replace(old: &mut Value, mut new: Value) {
    *new.decor_mut() = old.decor().clone();
    *old = new;
}

pub fn edit_count(manifest: &DocumentMut) -> usize {
    let edits = &manifest["edit"];
    edits
        .as_array()
        .map_or_else(|| edits.as_array_of_tables().map_or(0, ArrayOfTables::len), |list| list.len())
}

/// Puts what `revise` makes of the edit at `index` in its place: none, one or several. The comments
/// around it stay, whether the edits are `[[edit]]` tables or an inline list.
pub fn revise_edit(
    manifest: &mut DocumentMut,
    index: usize,
    revise: impl FnOnce(Table) -> Option<Vec<Table>>,
) -> Option<()> {
    let text =
        |raw: Option<&RawString>| raw.and_then(RawString::as_str).unwrap_or_default().to_owned();
    let comments = |above: String| if above.contains('#') { above } else { String::new() };
    let mut orphaned = String::new();
    match manifest.get_mut("edit")? {
        Item::ArrayOfTables(tables) => {
            let mut all = Vec::from_iter(std::mem::take(tables));
            let old = all.get(index)?.clone();
            let (decor, mut new) = (old.decor().clone(), revise(old)?);
            match (new.first_mut(), all.get_mut(index + 1)) {
                (Some(first), _) => *first.decor_mut() = decor,
                (None, Some(next)) => {
                    let above = comments(text(decor.prefix())) + &text(next.decor().prefix());
                    next.decor_mut().set_prefix(above);
                }
                (None, None) => orphaned = comments(text(decor.prefix())),
            }
            all.splice(index..=index, new);
            *tables = all.into_iter().collect();
        }
        Item::Value(Value::Array(list)) => {
            let old = list.get(index)?.clone();
            let (above, after) = (text(old.decor().prefix()), text(old.decor().suffix()));
            let new = revise(old.as_inline_table()?.clone().into_table())?;
            list.remove(index);
            // What follows an entry's comma on its line is the start of the next one's prefix.
            let margin = above.rfind('\n').map_or(" ", |start| &above[start..]);
            for (number, table) in new.iter().enumerate() {
                let prefix = if number == 0 { &above } else { margin };
                let suffix = if number + 1 == new.len() { &*after } else { "" };
                let entry =
                    Value::from(table.clone().into_inline_table()).decorated(prefix, suffix);
                list.insert_formatted(index + number, entry);
            }
            let lost = comments(above.trim_end().to_owned() + after.trim_end());
            match list.get_mut(index) {
                _ if !new.is_empty() || lost.is_empty() => {}
                Some(next) => {
                    let below = text(next.decor().prefix());
                    next.decor_mut()
                        .set_prefix(format!("{lost}\n{}", below.trim_start_matches('\n')));
                }
                None => list.set_trailing(format!(
                    "{lost}\n{}",
                    text(Some(list.trailing())).trim_start_matches('\n')
                )),
            }
        }
        _ => return None,
    }
    manifest.set_trailing(orphaned + &text(Some(manifest.trailing())));
    // It is parsed again, so that every table has a position for the next revision.
    *manifest = manifest.to_string().parse().ok()?;
    Some(())
}

/// Adds a bound to the edit's `versions`.
pub fn narrow(edit: &mut Table, bound: &str) {
    match edit.get_mut("versions").and_then(Item::as_value_mut) {
        Some(old) => replace(old, format!("{},{bound}", old.as_str().unwrap_or_default()).into()),
        None => edit["versions"] = value(bound),
    }
}

/// Adds an edit at the end.
pub fn push_edit(manifest: &mut DocumentMut, edit: Table) {
    match &mut manifest["edit"] {
        Item::ArrayOfTables(tables) => tables.push(edit),
        Item::Value(Value::Array(list)) => list.push(edit.into_inline_table()),
        // Its last `[[edit]]` has been taken out.
        none => *none = ArrayOfTables::from_iter([edit]).into(),
    }
}
