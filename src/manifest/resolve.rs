//! Checks a written manifest, and takes in the files that it names.

use std::sync::Arc;

use serde::Deserialize;
use toml::de::{DeTable, Deserializer};

use super::format::{self, Manifest, Op as Kind, Texts};
use super::{too_many_edits, unified};
use crate::edit::{Alternative, Pick, Side, TextOp, compile_regex};
use crate::error::{Error, Result};
use crate::limits;
use crate::patch::{DEFAULT_PACKAGE, Diff, DiffOptions, Edit, Op, Patch};
use crate::path::{Globs, RelPath, package_name};
use crate::source::{Location, Source, unix_lines};

/// Gives the name to show and the text of a file, from its path relative to the manifest.
type Read<'a> = dyn FnMut(&str) -> Result<(String, String)> + 'a;

pub fn manifest(source: &Arc<Source>, read: &mut Read) -> Result<Patch> {
    // Counted before the parse, which takes hundreds of bytes for each table.
    if source.text.matches("\n[[edit]]").nth(limits::EDITS).is_some() {
        return Err(too_many_edits());
    }
    let table = DeTable::parse(&source.text).map_err(|error| source.toml_error(&error))?;
    let top = Keys::of(source, 0, table.get_ref());
    let schema = table.get_ref().get("schema").and_then(|value| value.get_ref().as_integer());
    if let Some(schema) = schema.filter(|schema| schema.as_str() != "1") {
        let message =
            format!("this is a schema {schema} manifest, and this vllm-patch reads schema 1");
        return Err(top.blame("schema", message).advise("upgrade vllm-patch"));
    }
    let edits = table.get_ref().get("edit").and_then(|value| value.get_ref().as_array());
    let edit_keys: Vec<_> = (edits.into_iter().flatten())
        .filter_map(|edit| Some(Keys::of(source, edit.span().start, edit.get_ref().as_table()?)))
        .collect();
    let written =
        Manifest::deserialize(Deserializer::from(table)).map_err(|e| source.toml_error(&e))?;
    if written.edit.is_empty() || written.edit.len() != edit_keys.len() {
        return Err(top.blame("edit", "a manifest needs one [[edit]] table or more"));
    }
    let edits = written.edit.into_iter().zip(&edit_keys).map(|(e, keys)| edit(e, keys, read));
    Ok(Patch {
        name: top.check("name", patch_name(written.name))?,
        package: top.check(
            "package",
            package_name(written.package.as_deref().unwrap_or(DEFAULT_PACKAGE)),
        )?,
        versions: top.check("versions", written.versions.map(TryInto::try_into).transpose())?,
        tested: top.check("tested", written.tested.map(TryInto::try_into).transpose())?,
        requires: written.requires.0,
        conflicts: written.conflicts.0,
        edits: edits.collect::<Result<_>>()?,
        description: written.description,
        at: Some(top.at(if top.has("versions") { "versions" } else { "name" })),
    })
}

/// A name is given back as an argument, and must not be taken for a path or a flag.
pub fn patch_name(name: String) -> Result<String, String> {
    if name.starts_with(char::is_alphanumeric)
        && !name.contains(|c: char| c == '/' || c.is_control())
    {
        Ok(name)
    } else {
        Err("a name starts with a letter or a digit, and has no `/` or control character".into())
    }
}

/// Where the keys of one table are written.
struct Keys<'a> {
    source: &'a Arc<Source>,
    start: usize,
    keys: Vec<(String, usize)>,
}

impl<'a> Keys<'a> {
    fn of(source: &'a Arc<Source>, start: usize, table: &DeTable) -> Self {
        let keys = table.keys().map(|key| (key.get_ref().to_string(), key.span().start));
        Self { source, start, keys: keys.collect() }
    }

    fn has(&self, key: &str) -> bool {
        self.keys.iter().any(|(name, _)| name == key)
    }

    /// The key's line, or the table's if it lacks the key.
    fn at(&self, key: &str) -> Location {
        self.source.at(self.keys.iter().find(|(name, _)| name == key).map_or(self.start, |k| k.1))
    }

    fn blame(&self, key: &str, message: impl std::fmt::Display) -> Error {
        Error::invalid(message).at(self.at(key))
    }

    fn check<T>(&self, key: &str, result: Result<T, String>) -> Result<T> {
        result.map_err(|message| self.blame(key, message))
    }

    fn need<T>(&self, key: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| self.blame(key, format!("this edit needs `{key}`")))
    }

    fn not_empty(&self, key: &str, text: String) -> Result<String> {
        if text.is_empty() { Err(self.blame(key, format!("`{key}` is empty"))) } else { Ok(text) }
    }

    /// A list that may be left out, but not left empty.
    fn list<T>(
        &self,
        key: &str,
        texts: Texts,
        parse: impl Fn(String) -> Result<T, String>,
    ) -> Result<Vec<T>> {
        if self.has(key) && texts.0.is_empty() {
            return Err(self.blame(key, format!("`{key}` is empty")));
        }
        texts.0.into_iter().map(|text| self.check(key, parse(self.not_empty(key, text)?))).collect()
    }

    fn needed_list<T>(
        &self,
        key: &str,
        texts: Texts,
        parse: impl Fn(String) -> Result<T, String>,
    ) -> Result<Vec<T>> {
        self.need(key, self.has(key).then_some(()))?;
        self.list(key, texts, parse)
    }

    /// A text that is written in place, or in a file that one of `files` names. It comes with the
    /// name of the place, and with its own line ends.
    fn raw_text(
        &self,
        key: &str,
        inline: Option<String>,
        files: &[(&str, &Option<String>)],
        read: &mut Read,
    ) -> Result<(String, String)> {
        let mut files = files.iter().filter_map(|(key, path)| Some((*key, path.as_ref()?)));
        match (inline, files.next(), files.next()) {
            (Some(text), None, _) => Ok((format!("{} ({key})", self.at(key)), text)),
            (None, Some((key, path)), None) => read(path).map_err(|error| error.at(self.at(key))),
            (None, None, _) => self.need(key, None),
            (_, Some((other, _)), _) => Err(self.blame(other, format!("`{key}` is given twice"))),
        }
    }

    fn text(
        &self,
        key: &str,
        inline: Option<String>,
        file: &Option<String>,
        read: &mut Read,
    ) -> Result<String> {
        Ok(unix_lines(self.raw_text(key, inline, &[(&format!("{key}-file"), file)], read)?.1))
    }

    fn alternative(
        &self,
        key: &str,
        old: String,
        new: String,
        within: Texts,
    ) -> Result<Alternative> {
        if old.is_empty() || old == new {
            let fault =
                if old.is_empty() { "`old` is empty" } else { "`old` and `new` are the same" };
            return Err(self.blame(key, fault));
        }
        let within = within.0.into_iter().map(|name| self.check(key, scope_name(name)));
        Ok(Alternative { old, new, within: within.collect::<Result<_>>()? })
    }
}

fn edit(mut written: format::Edit, keys: &Keys, read: &mut Read) -> Result<Edit> {
    let allowed = written.op.keys();
    let is_allowed = |key: &str| allowed.contains(&key) || Kind::COMMON_KEYS.contains(&key);
    if let Some((key, _)) = keys.keys.iter().find(|(key, _)| !is_allowed(key)) {
        let error = keys.blame(key, format!("`{key}` has no meaning for this `op`"));
        return Err(error.advise(format!("it takes {}", allowed.join(", "))));
    }
    if written.op != Kind::Diff {
        keys.need("file", keys.has("file").then_some(()))?;
    }
    let take = std::mem::take::<Texts>;
    Ok(Edit {
        id: written.id.take(),
        file: keys.list("file", take(&mut written.file), RelPath::try_from)?,
        within: keys.list("within", take(&mut written.within), scope_name)?,
        versions: keys
            .check("versions", written.versions.take().map(TryInto::try_into).transpose())?,
        optional: written.required == Some(false),
        already_contains: keys.list("already-contains", take(&mut written.already_contains), Ok)?,
        must_contain: keys.list("must-contain", take(&mut written.must_contain), Ok)?,
        op: op(written, keys, read)?,
        at: Some(keys.at(allowed[0])),
    })
}

fn op(written: format::Edit, keys: &Keys, read: &mut Read) -> Result<Op> {
    let pick = match (written.occurrence, written.count) {
        (Some(_), Some(_)) => {
            return Err(keys.blame("count", "give `count` or `occurrence`, not both"));
        }
        (Some(nth), None) => Pick::Occurrence(nth.get()),
        (None, Some(count)) => Pick::Count(count.get()),
        (None, None) if written.op == Kind::ReplaceAll => Pick::All,
        (None, None) => Pick::Once,
    };
    let files = [("source", &written.source), ("text-file", &written.text_file)];
    Ok(match written.op {
        Kind::ReplaceOnce | Kind::ReplaceAll => {
            let old = keys.text("old", written.old, &written.old_file, read)?;
            let new = keys.text("new", written.new, &written.new_file, read)?;
            let one_of = vec![keys.alternative("old", old, new, Texts::default())?];
            Op::Text(TextOp::Replace { one_of, pick })
        }
        Kind::ReplaceOneOf => {
            let list = keys.need("one-of", written.one_of.filter(|list| !list.is_empty()))?;
            let one_of = list.into_iter().map(|one| {
                keys.alternative("one-of", unix_lines(one.old), unix_lines(one.new), one.within)
            });
            Op::Text(TextOp::Replace { one_of: one_of.collect::<Result<_>>()?, pick })
        }
        Kind::ReplaceRegex => {
            let pattern = keys.not_empty("pattern", keys.need("pattern", written.pattern)?)?;
            let new = keys.text("new", written.new, &written.new_file, read)?;
            let regex = keys.check("pattern", compile_regex(&pattern))?;
            keys.check("new", check_groups(&regex, &new))?;
            Op::Text(TextOp::Regex { pattern, new, pick })
        }
        Kind::InsertBefore | Kind::InsertAfter => Op::Text(TextOp::Insert {
            side: if written.op == Kind::InsertBefore { Side::Before } else { Side::After },
            anchor: keys.not_empty("anchor", keys.need("anchor", written.anchor)?)?,
            text: keys
                .not_empty("text", keys.text("text", written.text, &written.text_file, read)?)?,
            pick,
        }),
        Kind::Decorate => Op::Text(TextOp::Decorate {
            target: keys.needed_list("target", written.target, scope_name)?,
            decorator: keys
                .check("decorator", decorator(&keys.need("decorator", written.decorator)?))?,
        }),
        Kind::AddFile => {
            Op::AddFile { text: unix_lines(keys.raw_text("text", written.text, &files, read)?.1) }
        }
        Kind::ReplaceFile => Op::ReplaceFile {
            sha256: keys.needed_list("sha256", written.sha256, TryInto::try_into)?,
            text: unix_lines(keys.raw_text("source", written.text, &files, read)?.1),
        },
        Kind::DeleteFile => Op::DeleteFile {
            sha256: keys.needed_list("sha256", written.sha256, TryInto::try_into)?,
        },
        Kind::Diff => {
            let (name, text) = keys.raw_text("source", written.text, &files, read)?;
            let exclude = keys.list("exclude", written.exclude, Globs::check)?;
            let options =
                DiffOptions { strip: written.strip, fuzz: written.fuzz.unwrap_or(0), exclude };
            Op::Diff(Diff { options, sections: unified::parse(&Source::new(name, text))? })
        }
    })
}

fn scope_name(name: String) -> Result<String, String> {
    let is_word =
        |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
    if name.split('.').all(is_word) {
        Ok(name)
    } else {
        Err(format!("`{name}` is not the name of a class or def, such as `EngineCore.step`"))
    }
}

fn decorator(written: &str) -> Result<String, String> {
    let line = written.trim().trim_start_matches('@');
    if line.is_empty() || line.contains('\n') {
        return Err("a decorator is one line, such as `@hooks.schedule`".into());
    }
    Ok(format!("@{line}"))
}

/// The regex crate expands a group that does not exist to nothing, and takes Python's `\1` as
/// plain text. Either would pass silently.
fn check_groups(regex: &regex::Regex, new: &str) -> Result<(), String> {
    let references =
        regex::Regex::new(r"\$\$|\$\{([^}]*)\}|\$([0-9A-Za-z_]+)|\\(?:g<([0-9A-Za-z_]+)>|([1-9]))")
            .expect("the pattern is valid");
    let exists = |group: &str| match group.parse::<usize>() {
        Ok(number) => number < regex.captures_len(),
        Err(_) => regex.capture_names().any(|name| name == Some(group)),
    };
    for reference in references.captures_iter(new) {
        let Some(group) = reference.iter().skip(1).flatten().next().map(|m| m.as_str()) else {
            continue;
        };
        let written = &reference[0];
        if written.starts_with('$') && !exists(group) {
            return Err(format!(
                "`{written}` is no group of the pattern; write `${{1}}` for a group and `$$` for `$`"
            ));
        } else if written.starts_with('\\') && exists(group) && !new.contains('$') {
            return Err(format!(
                "`{written}` is Python's way to name a group; write `${{{group}}}`"
            ));
        }
    }
    Ok(())
}
