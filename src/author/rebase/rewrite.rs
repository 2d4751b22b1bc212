//! Revises one edit in a manifest's TOML, and keeps the comments and layout around it.

use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, Value, value};

use crate::author::anchors::AnchoredEdit;
use crate::author::tables::{narrow, replace, revise_edit, table, text_edit};
use crate::base::RelPath;
use crate::edit::TextOp;

/// What an edit needs in order to fit the new release.
pub enum Fix {
    /// Only the file's new path.
    Same,
    /// Upstream has merged the edit, as this text shows.
    Guard(String),
    /// Upstream has merged the edit, and there is no text to show it by.
    Needless,
    /// The def to decorate has this name.
    Target(String),
    Text(AnchoredEdit),
    Diff(String),
}

/// Where the fix goes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub enum Position {
    /// At the end of the edit's lists, where it changes nothing for the releases that fit today.
    Last,
    /// At their start, if the existing entries also match something in the new release.
    First,
    /// In a second edit, with `versions` to choose between the two. If no version bound can tell
    /// the releases apart, it replaces the old edit.
    Separate,
    /// The same, without an `already-contains` that holds in the new release by chance.
    Unguarded,
}

/// One fix for one edit.
pub struct Rewrite<'a> {
    pub fix: &'a Fix,
    pub position: Position,
    pub file: Option<&'a RelPath>,
    /// Version bounds that admit only the old release, and only the new one.
    pub bounds: Option<&'a [String; 2]>,
}

impl Rewrite<'_> {
    /// The manifest with edit `index` rewritten, or `None` if the fix cannot go in that place.
    pub fn of(&self, manifest: &DocumentMut, index: usize) -> Option<DocumentMut> {
        let mut manifest = manifest.clone();
        revise_edit(&mut manifest, index, |mut edit| {
            if self.position < Position::Separate {
                return self.extend(&mut edit).map(|()| vec![edit]);
            }
            let second = self.separate_edit(&edit);
            let first = self.bounds.map(|[old, _]| narrow(&mut edit, old)).map(|()| edit);
            Some(first.into_iter().chain(second).collect())
        })?;
        Some(manifest)
    }

    fn extend(&self, edit: &mut Table) -> Option<()> {
        if let Some(file) = self.file {
            self.list(edit, "file", file.as_str());
        }
        match self.fix {
            Fix::Same => {}
            Fix::Guard(text) => self.list(edit, "already-contains", text),
            Fix::Target(name) => self.list(edit, "target", name),
            Fix::Text(AnchoredEdit { op: TextOp::Replace { one_of, .. }, within }) => {
                let own = edit.get("within").and_then(Item::as_str);
                let within = within.as_deref().filter(|&name| Some(name) != own);
                let texts = [("old", &*one_of[0].old), ("new", &one_of[0].new)];
                let keys = within.map(|name| ("within", name)).into_iter().chain(texts);
                self.alternative(edit, table(keys))?;
            }
            Fix::Text(_) | Fix::Diff(_) | Fix::Needless => return None,
        }
        Some(())
    }

    /// Adds `text` to a key that is a string or a list of them.
    fn list(&self, edit: &mut Table, key: &str, text: &str) {
        let Some(old) = edit.get_mut(key).and_then(Item::as_value_mut) else {
            edit[key] = value(text);
            return;
        };
        let single = || Array::from_iter([old.clone().decorated("", "")]);
        let mut list = old.as_array().cloned().unwrap_or_else(single);
        if !list.iter().any(|entry| entry.as_str() == Some(text)) {
            self.push(&mut list, text.into());
            replace(old, list.into());
        }
    }

    /// Adds an entry to a list, indented like the last one.
    fn push(&self, list: &mut Array, entry: Value) {
        let prefix = list.iter().last().and_then(|last| last.decor().prefix()?.as_str());
        let own_line = prefix.and_then(|prefix| Some(prefix[prefix.rfind('\n')?..].to_owned()));
        let index = if self.position == Position::First { 0 } else { list.len() };
        let Some(mut prefix) = own_line else {
            list.insert(index, entry);
            return list.fmt();
        };
        if self.position == Position::Last {
            // What follows the last entry on its line, such as a comment, stays on that line.
            let has_comma = list.trailing_comma();
            let mut after = list.trailing().as_str().unwrap_or_default().to_owned();
            if let Some(last) = list.iter_mut().last().filter(|_| !has_comma) {
                after.insert_str(0, last.decor().suffix().and_then(|s| s.as_str()).unwrap_or(""));
                last.decor_mut().set_suffix("");
            }
            let (comment, rest) = after.split_at(after.rfind('\n').unwrap_or(0));
            prefix.insert_str(0, comment);
            list.set_trailing(rest);
        }
        list.insert_formatted(index, entry.decorated(prefix, ""));
    }

    fn alternative(&self, edit: &mut Table, mut new: Table) -> Option<()> {
        let is_inline = edit.contains_key("old") && edit.contains_key("new");
        if is_inline && edit["op"].as_str() == Some("replace-once") {
            replace(edit["op"].as_value_mut()?, "replace-one-of".into());
            let mut first = Table::new();
            for (key, text) in ["old", "new"].iter().filter_map(|key| edit.remove_entry(key)) {
                first.insert_formatted(&key, text);
            }
            edit["one-of"] = ArrayOfTables::from_iter([first]).into();
        }
        match edit.get_mut("one-of")? {
            Item::ArrayOfTables(tables) => {
                let mut all: Vec<_> = std::mem::take(tables).into_iter().collect();
                let index = if self.position == Position::First { 0 } else { all.len() };
                new.set_position(all[index.saturating_sub(1)].position());
                all.insert(index, new);
                *tables = all.into_iter().collect();
            }
            list => self.push(list.as_array_mut()?, new.into_inline_table().into()),
        }
        Some(())
    }

    /// The edit for the new release, unless it needs none.
    fn separate_edit(&self, edit: &Table) -> Option<Table> {
        let mut new = match (self.fix, self.file) {
            (Fix::Needless | Fix::Guard(_), _) => return None,
            (Fix::Text(anchored), Some(file)) => text_edit(file, anchored),
            (Fix::Diff(diff), _) => table([("op", "diff"), ("text", diff.as_str())]),
            _ => edit.iter().map(|(key, item)| (key, without_comments(item))).collect(),
        };
        if let Some(file) = self.file {
            new["file"] = value(file.as_str());
        }
        if let Fix::Target(name) = self.fix {
            new["target"] = value(name);
            new.remove("within");
        }
        for key in ["id", "versions", "only-if", "required", "already-contains", "must-contain"] {
            new.extend(edit.get(key).map(|item| (key, without_comments(item))));
        }
        if self.position == Position::Unguarded {
            new.remove("already-contains")?;
        }
        self.bounds.into_iter().for_each(|[_, bound]| narrow(&mut new, bound));
        let is_short = |key: &str| ["op", "id", "versions"].contains(&key);
        new.sort_values_by(|a, _, b, _| is_short(b).cmp(&is_short(a)));
        Some(new)
    }
}

fn without_comments(item: &Item) -> Item {
    item.clone().into_value().map_or_else(|item| item, |copy| value(copy.decorated(" ", "")))
}
