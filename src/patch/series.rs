//! quilt's `series` file: a patch on each line, with the options for a diff.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::conditions::holds;
use super::{Patch, Test};
use crate::base::{Check, Error, Globs, InputFile, Location, Result, Versions, package_name};
use crate::diff::DiffOptions;

/// If a folder has a file of this name, naming the folder means that series.
pub const SERIES: &str = "series";

/// One line of a series.
#[derive(Clone, Debug)]
pub struct Entry {
    /// A built-in, or a path from the series' folder.
    pub name: String,
    /// The rest of the line, which the other fields are read from.
    pub words: Vec<String>,
    /// `None` if the line has no options for a diff.
    pub options: Option<DiffOptions>,
    pub package: Option<String>,
    pub versions: Option<Versions>,
    pub allow: BTreeSet<Check>,
    pub optional: bool,
    pub when_env: Option<String>,
    pub unless_env: Option<String>,
    pub test: Option<Test>,
    pub at: Location,
}

impl Entry {
    /// Gives a patch that this line names its options.
    pub fn give_to(&self, mut patch: Patch) -> Result<Patch> {
        let blame = |message: String| Error::invalid(message).at(self.at.clone());
        let switches = [
            (&self.when_env, &mut patch.when_env, false),
            (&self.unless_env, &mut patch.unless_env, true),
        ];
        for (given, own, turns_off) in switches {
            let Some(condition) = given else { continue };
            if let Some(own) = own.replace(condition.clone()).filter(|own| own != condition) {
                return Err(blame(format!("`{}` has the switch `{own}` already", patch.name)));
            }
            patch.is_off |= holds(condition).map_err(blame)? == turns_off;
        }
        if let (Some(versions), Some(_)) = (&self.versions, patch.as_plain_diff()) {
            let own = &mut patch.edits[0].versions;
            *own = Some(both(own.as_ref(), &versions.to_string()).map_err(blame)?);
        }
        if self.test.is_some() && std::mem::replace(&mut patch.test, self.test.clone()).is_some() {
            return Err(blame(format!("`{}` has a test already", patch.name)));
        }
        patch.optional |= self.optional;
        patch.allow.extend(&self.allow);
        patch.lines.push(self.clone());
        Ok(patch)
    }
}

/// The releases that are among `known`, and that `bounds` admit.
fn both(known: Option<&Versions>, bounds: &str) -> Result<Versions, String> {
    Versions::try_from(known.map_or(bounds.to_owned(), |known| format!("{known},{bounds}")))
}

pub fn is_series(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == SERIES)
        || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(SERIES))
}

/// The line that names a patch, with these options.
pub fn series_line<'a>(name: &'a str, options: impl IntoIterator<Item = &'a str>) -> String {
    let quoted = |word: &str| shlex::try_quote(word).map_or(word.into(), String::from);
    Vec::from_iter([name].into_iter().chain(options).map(quoted)).join(" ")
}

/// The options on a line are added to `defaults`.
pub fn read(file: &Arc<InputFile>, defaults: &DiffOptions) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for at in file.at_line(1).downwards() {
        let blame = |message: String| Error::invalid(message).at(at.clone());
        if at.text().contains('\r') {
            let error = blame("a line ends in a bare carriage return".into());
            return Err(error.advise("save the series with LF or CRLF line ends"));
        }
        // A `#` inside a word is part of it.
        let words = shlex::split(&at.text().replace(char::is_whitespace, " ").replace('\\', "/"));
        let words = words.ok_or_else(|| blame("a quote in this line is not closed".into()))?;
        let Some((name, rest)) = words.split_first() else { continue };
        let mut entry = Entry {
            name: name.clone(),
            words: rest.to_vec(),
            options: None,
            package: None,
            versions: None,
            allow: BTreeSet::new(),
            optional: false,
            when_env: None,
            unless_env: None,
            test: None,
            at: at.clone(),
        };
        read_options(rest, defaults, &mut entry).map_err(|message| {
            blame(message).advise("a line is a path, in quotes if it has a space, and then -pN, --fuzz, --exclude, --package, --versions, --allow, --optional, --when-env, --unless-env or --test")
        })?;
        entries.push(entry);
    }
    Ok(entries)
}

fn read_options(words: &[String], defaults: &DiffOptions, entry: &mut Entry) -> Result<(), String> {
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (flag, attached) = match word.strip_prefix("-p") {
            Some(level) => ("-p", Some(level).filter(|level| !level.is_empty())),
            None => word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value))),
        };
        let mut value =
            || attached.or_else(|| words.next()).ok_or(format!("`{flag}` needs a value"));
        let number =
            |text: &str| text.parse().map_err(|_| format!("`{flag}` takes a number, not `{text}`"));
        if ["-p", "--fuzz", "--exclude", "--package", "--versions"].contains(&flag) {
            entry.options.get_or_insert_with(|| defaults.clone());
        }
        match (flag, &mut entry.options) {
            ("-p", Some(options)) => options.strip = Some(number(value()?)?),
            ("--fuzz", Some(options)) => options.fuzz = number(value()?)?,
            ("--exclude", Some(options)) => {
                options.exclude.push(Globs::check(value()?.to_owned())?)
            }
            ("--package", _) => entry.package = Some(package_name(value()?)?),
            ("--versions", _) => entry.versions = Some(both(entry.versions.as_ref(), value()?)?),
            ("--allow", _) => {
                for code in value()?.split(',') {
                    entry.allow.insert(code.parse()?);
                }
            }
            ("--optional", _) if attached.is_none() => entry.optional = true,
            ("--when-env", _) if entry.when_env.is_none() => entry.when_env = Some(value()?.into()),
            ("--unless-env", _) if entry.unless_env.is_none() => {
                entry.unless_env = Some(value()?.into())
            }
            ("--test", _) if entry.test.is_none() => {
                // In a series, a backslash is a Windows path's.
                if entry.at.text().split_once("--test").is_some_and(|(_, rest)| rest.contains('\\'))
                {
                    return Err("a test with a backslash needs a script, or a manifest".into());
                }
                let words = shlex::split(value()?).ok_or("a quote in the test is not closed")?;
                let is_operator = |word: &&String| word.chars().all(|c| "&|;<>".contains(c));
                if let Some(word) = words.iter().filter(|word| !word.is_empty()).find(is_operator) {
                    return Err(format!(
                        "no shell runs a test, so `{word}` needs a script, or sh -c"
                    ));
                }
                entry.test = Some(Test::new(words, &entry.at)?);
            }
            ("--when-env" | "--unless-env" | "--test", _) => {
                return Err(format!("`{flag}` is given twice"));
            }
            ("-R", _) => {
                return Err("a diff is not applied in reverse; make it the other way round".into());
            }
            _ => return Err(format!("`{word}` is no option of a series")),
        }
    }
    Ok(())
}
