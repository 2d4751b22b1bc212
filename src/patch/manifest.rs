//! Validates a manifest, and reads the files that it names.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use toml::de::{DeTable, Deserializer};

use super::format::{self, Manifest, Op as Kind, Texts};
use super::keys::{EditTexts, Keys, SourceFiles, unix_text};
use super::{DEFAULT_PACKAGE, Edit, Op, Patch, Test, conditions};
use crate::base::{
    Error, Globs, InputFile, RelPath, Result, as_diff, as_text, invalid, limits, package_name,
    toml_error, unix_lines,
};
use crate::diff::{self, DiffOptions, Origin};
use crate::edit::{Alternative, Pick, Side, TextOp, compile_regex};

pub fn read(file: &Arc<InputFile>, sources: &mut dyn SourceFiles) -> Result<Patch> {
    // Counted before the parse, which takes hundreds of bytes for each table.
    let starts = ["[[edit]]", "[[ edit ]]", "{op", "{ op"];
    if starts.iter().map(|start| file.text().matches(start).count()).sum::<usize>() > limits::EDITS
    {
        return Err(too_many_edits());
    }
    let table = DeTable::parse(file.text()).map_err(|error| toml_error(file, &error))?;
    let top = Keys::of(file, 0, table.get_ref());
    let schema = table.get_ref().get("schema").and_then(|value| value.get_ref().as_integer());
    if let Some(schema) = schema.filter(|schema| schema.as_str() != "1") {
        let message =
            format!("this is a schema {schema} manifest, and this vllm-patch reads schema 1");
        return Err(top.error("schema", message).advise("upgrade vllm-patch"));
    }
    let edits = table.get_ref().get("edit").and_then(|value| value.get_ref().as_array());
    let edit_keys: Vec<_> = (edits.into_iter().flatten())
        .filter_map(|edit| Some(Keys::of(file, edit.span().start, edit.get_ref().as_table()?)))
        .collect();
    let written =
        Manifest::deserialize(Deserializer::from(table)).map_err(|e| toml_error(file, &e))?;
    if written.edit.is_empty() || written.edit.len() != edit_keys.len() {
        return Err(top.error("edit", "a manifest needs one [[edit]] table or more"));
    }
    let edits = written.edit.into_iter().zip(&edit_keys).map(|(e, keys)| edit(e, keys, sources));
    let package = written.package.as_deref().unwrap_or(DEFAULT_PACKAGE);
    let holds = |key, condition: &Option<String>| {
        top.check(key, condition.as_deref().map(conditions::holds).transpose())
    };
    let (when, unless) =
        (holds("when-env", &written.when_env)?, holds("unless-env", &written.unless_env)?);
    Ok(Patch {
        name: top.check("name", patch_name(written.name))?,
        package: top.check("package", package_name(package))?,
        versions: top.optional("versions", written.versions)?,
        tested: top.optional("tested", written.tested)?,
        requires: written.requires.0,
        conflicts: written.conflicts.0,
        is_off: when == Some(false) || unless == Some(true),
        when_env: written.when_env,
        unless_env: written.unless_env,
        metadata: written.metadata.unwrap_or_default(),
        optional: written.optional == Some(true),
        obsolete_if: conditions::evidence("obsolete-if", written.obsolete_if, &top)?,
        allow: BTreeSet::from_iter(top.list("allow", written.allow, |code| code.parse())?),
        upstream: written.upstream,
        test: top.check(
            "test",
            written.test.map(|words| Test::new(words, &top.at("test"))).transpose(),
        )?,
        edits: edits.collect::<Result<_>>()?,
        description: written.description,
        at: Some(top.at(if top.has("versions") { "versions" } else { "name" })),
        ..Patch::default()
    })
}

pub fn too_many_edits() -> Error {
    invalid!("there are more edits than the limit of {}", limits::EDITS)
}

/// Checks a patch's name. Users pass it as an argument, so it must not look like a path or a flag.
pub fn patch_name(name: String) -> Result<String, String> {
    let is_forbidden = |c: char| c == '/' || c.is_control();
    if name.starts_with(char::is_alphanumeric) && !name.contains(is_forbidden) {
        Ok(name)
    } else {
        Err("a name starts with a letter or a digit, and has no `/` or control character".into())
    }
}

fn alternative(keys: &Keys, key: &str, written: format::Alternative) -> Result<Alternative> {
    let format::Alternative { old, new, within } = written;
    if old.is_empty() || old == new {
        let fault = if old.is_empty() { "`old` is empty" } else { "`old` and `new` are the same" };
        return Err(keys.error(key, fault));
    }
    let within = within.0.into_iter().map(|name| keys.check(key, scope_name(name)));
    Ok(Alternative { old, new, within: within.collect::<Result<_>>()? })
}

fn edit(mut written: format::Edit, keys: &Keys, files: &mut dyn SourceFiles) -> Result<Edit> {
    let (allowed, mut texts) = (written.op.keys(), EditTexts { keys, files, read: Vec::new() });
    let is_allowed = |key: &str| allowed.contains(&key) || Kind::COMMON_KEYS.contains(&key);
    if let Some(key) = keys.names().find(|key| !is_allowed(key)) {
        let error = keys.error(key, format!("`{key}` has no meaning for this `op`"));
        return Err(error.advise(format!("it takes {}", allowed.join(", "))));
    }
    if written.op != Kind::Diff {
        keys.require("file")?;
    }
    let folder = match &written.source {
        Some(source) if written.op == Kind::AddFile => folder(source, &mut texts)?,
        _ => None,
    };
    if folder.is_some() {
        if written.file.0.len() > 1 {
            return Err(keys.error("file", "a folder is added in one place, not in a list of them"));
        }
        written.file.0.iter_mut().for_each(|path| path.truncate(path.trim_end_matches('/').len()));
    }
    // An edit with no file adds the folder's files to the package's own folder.
    let is_at_root = folder.is_some() && written.file.0 == ["."];
    let take = std::mem::take::<Texts>;
    Ok(Edit {
        id: written.id.take(),
        file: if is_at_root {
            Vec::new()
        } else {
            keys.list("file", take(&mut written.file), RelPath::try_from)?
        },
        within: keys.list("within", take(&mut written.within), scope_name)?,
        versions: keys.optional("versions", written.versions.take())?,
        only_if: conditions::evidence("only-if", written.only_if.take(), keys)?,
        optional: written.required == Some(false),
        already_contains: keys.list("already-contains", take(&mut written.already_contains), Ok)?,
        must_contain: keys.list("must-contain", take(&mut written.must_contain), Ok)?,
        op: folder.map_or_else(|| op(written, &mut texts), Ok)?,
        at: Some(keys.at(allowed[0])),
        sources: texts.read,
    })
}

/// The edit that adds `source`, if that is a folder.
fn folder(source: &str, texts: &mut EditTexts) -> Result<Option<Op>> {
    let keys = texts.keys;
    let names = texts.files.list(source).map_err(|error| error.at(keys.at("source")))?;
    let Some(names) = names else { return Ok(None) };
    let of_one_file = ["text", "text-file", "already-contains", "must-contain"];
    if let Some(key) = of_one_file.into_iter().find(|key| keys.has(key)) {
        return Err(keys.error(key, format!("`{key}` has no meaning where `source` is a folder")));
    } else if names.is_empty() {
        return Err(keys.error("source", format!("{source} holds no file")));
    }
    let files = names.iter().map(|name| {
        let file =
            texts.file("source", &format!("{}/{name}", source.trim_end_matches('/')), as_text)?;
        Ok((keys.check("source", RelPath::parse(name))?, unix_text(&file)))
    });
    Ok(Some(Op::AddFolder(files.collect::<Result<_>>()?)))
}

fn op(written: format::Edit, texts: &mut EditTexts) -> Result<Op> {
    let keys = texts.keys;
    let pick = match (written.occurrence, written.count) {
        (Some(_), Some(_)) => {
            return Err(keys.error("count", "give `count` or `occurrence`, not both"));
        }
        (Some(nth), None) => Pick::Occurrence(nth.get()),
        (None, Some(count)) => Pick::Count(count.get()),
        (None, None) if written.op == Kind::ReplaceAll => Pick::All,
        (None, None) => Pick::Once,
    };
    let files = [("source", &written.source), ("text-file", &written.text_file)];
    let sha256 = || keys.require("sha256")?.list("sha256", written.sha256, TryInto::try_into);
    Ok(match written.op {
        Kind::ReplaceOnce | Kind::ReplaceAll => {
            let old = texts.text("old", written.old, written.old_file)?;
            let new = texts.text("new", written.new, written.new_file)?;
            let only = format::Alternative { old, new, within: Texts::default() };
            Op::Text(TextOp::Replace { one_of: vec![alternative(keys, "old", only)?], pick })
        }
        Kind::ReplaceOneOf => {
            let list = keys.need("one-of", written.one_of.filter(|list| !list.is_empty()))?;
            let one_of = list.into_iter().map(|mut one| {
                (one.old, one.new) = (unix_lines(one.old), unix_lines(one.new));
                alternative(keys, "one-of", one)
            });
            Op::Text(TextOp::Replace { one_of: one_of.collect::<Result<_>>()?, pick })
        }
        Kind::ReplaceRegex => {
            let pattern = keys.not_empty("pattern", keys.need("pattern", written.pattern)?)?;
            let new = texts.text("new", written.new, written.new_file)?;
            let regex = keys.check("pattern", compile_regex(&pattern))?;
            keys.check("new", check_groups(&regex, &new))?;
            Op::Text(TextOp::Regex { pattern, new, pick })
        }
        Kind::InsertBefore | Kind::InsertAfter => Op::Text(TextOp::Insert {
            side: if written.op == Kind::InsertBefore { Side::Before } else { Side::After },
            anchor: keys.not_empty("anchor", keys.need("anchor", written.anchor)?)?,
            text: keys.not_empty("text", texts.text("text", written.text, written.text_file)?)?,
            pick,
        }),
        Kind::Decorate => Op::Text(TextOp::Decorate {
            target: keys.require("target")?.list("target", written.target, scope_name)?,
            decorator: keys
                .check("decorator", decorator(&keys.need("decorator", written.decorator)?))?,
            import: keys.check("import", written.import.as_deref().map(import).transpose())?,
        }),
        Kind::AddFile => {
            Op::AddFile { text: unix_text(&*texts.raw("text", written.text, &files, as_text)?) }
        }
        Kind::ReplaceFile => Op::ReplaceFile {
            sha256: sha256()?,
            text: unix_text(&*texts.raw("source", written.text, &files, as_text)?),
        },
        Kind::DeleteFile => Op::DeleteFile { sha256: sha256()? },
        Kind::Diff => {
            let file = texts.raw("source", written.text, &files, as_diff)?;
            let exclude = keys.list("exclude", written.exclude, Globs::check)?;
            let options =
                DiffOptions { strip: written.strip, fuzz: written.fuzz.unwrap_or(0), exclude };
            Op::Diff(diff::parse(&file, options, Origin::Manifest)?)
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

fn import(written: &str) -> Result<String, String> {
    let line = written.trim();
    if line.contains('\n') || !(line.starts_with("import ") || line.starts_with("from ")) {
        return Err("an import is one line, such as `from vllm.my import hooks`".into());
    }
    Ok(line.to_owned())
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
        let Some(group) = reference.iter().skip(1).flatten().next() else { continue };
        let (written, group) = (&reference[0], group.as_str());
        if written.starts_with('$') && !exists(group) {
            let advice = "write `${1}` for a group and `$$` for `$`";
            return Err(format!("`{written}` is no group of the pattern; {advice}"));
        } else if written.starts_with('\\') && exists(group) && !new.contains('$') {
            let advice = format!("write `${{{group}}}`");
            return Err(format!("`{written}` is Python's way to name a group; {advice}"));
        }
    }
    Ok(())
}
