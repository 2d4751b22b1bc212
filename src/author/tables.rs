//! Writes edits as the TOML tables that a person would write.

use toml_edit::{Item, Table, Value, value};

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
