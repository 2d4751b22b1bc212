//! The keys of a manifest's tables: takes their values in, and blames their lines.

use std::path::Path;
use std::sync::Arc;

use toml::de::DeTable;

use super::format::Texts;
use crate::base::{Error, InputFile, Location, Result, as_text, unix_lines};

/// `as_text` or `as_diff`.
pub type Reader = fn(&Path, Vec<u8>) -> Result<String>;

/// The files that a manifest names, by their paths relative to it.
pub trait SourceFiles {
    /// The name to show, and the text.
    fn read(&mut self, relative: &str, reader: Reader) -> Result<(String, String)>;

    /// If it is a folder, the path of each file below it.
    fn list(&self, relative: &str) -> Result<Option<Vec<String>>>;
}

/// Source files that keep each one that is read, so that messages can quote it.
pub struct Remembered<'a> {
    pub files: &'a mut dyn SourceFiles,
    pub read: Vec<Arc<InputFile>>,
}

impl SourceFiles for Remembered<'_> {
    fn read(&mut self, relative: &str, reader: Reader) -> Result<(String, String)> {
        let (name, text) = self.files.read(relative, reader)?;
        self.read.push(InputFile::new(&name, text.clone()));
        Ok((name, text))
    }

    fn list(&self, relative: &str) -> Result<Option<Vec<String>>> {
        self.files.list(relative)
    }
}

/// Where the keys of one table are written.
pub struct Keys<'a> {
    file: &'a Arc<InputFile>,
    start: usize,
    keys: Vec<(String, usize)>,
}

impl<'a> Keys<'a> {
    pub fn of(file: &'a Arc<InputFile>, start: usize, table: &DeTable) -> Self {
        let keys = table.keys().map(|key| (key.get_ref().to_string(), key.span().start));
        Self { file, start, keys: keys.collect() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|(name, _)| name.as_str())
    }

    pub fn has(&self, key: &str) -> bool {
        self.names().any(|name| name == key)
    }

    /// The key's line, or the table's if it lacks the key.
    pub fn at(&self, key: &str) -> Location {
        self.file.at(self.keys.iter().find(|(name, _)| name == key).map_or(self.start, |k| k.1))
    }

    pub fn blame(&self, key: &str, message: impl std::fmt::Display) -> Error {
        Error::invalid(message).at(self.at(key))
    }

    pub fn check<T>(&self, key: &str, result: Result<T, String>) -> Result<T> {
        result.map_err(|message| self.blame(key, message))
    }

    pub fn need<T>(&self, key: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| self.blame(key, format!("this edit needs `{key}`")))
    }

    pub fn not_empty(&self, key: &str, text: String) -> Result<String> {
        if text.is_empty() { Err(self.blame(key, format!("`{key}` is empty"))) } else { Ok(text) }
    }

    /// A list that may be left out, but not left empty.
    pub fn list<T>(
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

    pub fn needed_list<T>(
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
    pub fn raw_text(
        &self,
        key: &str,
        inline: Option<String>,
        files: &[(&str, &Option<String>)],
        sources: &mut dyn SourceFiles,
        reader: Reader,
    ) -> Result<(String, String)> {
        let mut files = files.iter().filter_map(|(key, path)| Some((*key, path.as_ref()?)));
        match (inline, files.next(), files.next()) {
            (Some(text), None, _) => Ok((format!("{} ({key})", self.at(key)), text)),
            (None, Some((key, path)), None) => {
                sources.read(path, reader).map_err(|error| error.at(self.at(key)))
            }
            (None, None, _) => self.need(key, None),
            (_, Some((other, _)), _) => Err(self.blame(other, format!("`{key}` is given twice"))),
        }
    }

    pub fn text(
        &self,
        key: &str,
        inline: Option<String>,
        file: &Option<String>,
        sources: &mut dyn SourceFiles,
    ) -> Result<String> {
        Ok(unix_lines(
            self.raw_text(key, inline, &[(&format!("{key}-file"), file)], sources, as_text)?.1,
        ))
    }
}
