//! quilt's `series` file: a patch on each line, with the options for a diff.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::base::{Check, Error, Globs, InputFile, Location, Result};
use crate::diff::DiffOptions;

/// If a folder has a file of this name, naming the folder means that series.
pub const SERIES: &str = "series";

pub struct Entry {
    /// A built-in, or a path from the series' folder.
    pub name: String,
    /// `None` if the line has no options for a diff.
    pub options: Option<DiffOptions>,
    pub allow: BTreeSet<Check>,
    pub at: Location,
}

pub fn is_series(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == SERIES)
        || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(SERIES))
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
        let mut entry =
            Entry { name: name.clone(), options: None, allow: BTreeSet::new(), at: at.clone() };
        read_options(rest, defaults, &mut entry).map_err(|message| {
            blame(message).advise("a line is a path, in quotes if it has a space, and then -pN, --fuzz N, --exclude GLOB or --allow CODE")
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
        if flag == "--allow" {
            for code in value()?.split(',') {
                entry.allow.insert(code.parse()?);
            }
            continue;
        }
        let options = entry.options.get_or_insert_with(|| defaults.clone());
        match flag {
            "-p" => options.strip = Some(number(value()?)?),
            "--fuzz" => options.fuzz = number(value()?)?,
            "--exclude" => options.exclude.push(Globs::check(value()?.to_owned())?),
            "-R" => {
                return Err("a diff is not applied in reverse; make it the other way round".into());
            }
            _ => return Err(format!("`{word}` is no option of a series")),
        }
    }
    Ok(())
}
