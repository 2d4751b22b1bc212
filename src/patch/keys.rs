//! Checks the values of a manifest's keys, with errors that point at the key's line.

use std::path::Path;
use std::sync::Arc;

use toml::de::DeTable;

use super::format::Texts;
use crate::base::{Error, InputFile, Location, Result, as_text, unix_lines};

/// Turns a file's bytes into text: `as_text` or `as_diff`.
pub type Decoder = fn(&Path, Vec<u8>) -> Result<String>;

/// The files that a manifest names, by their paths relative to it.
pub trait SourceFiles {
    /// The file's name for messages, and its text.
    fn read(&mut self, relative: &str, decode: Decoder) -> Result<(String, String)>;

    /// If it is a folder, the path of each file below it.
    fn list(&self, relative: &str) -> Result<Option<Vec<String>>>;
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

    pub fn error(&self, key: &str, message: impl std::fmt::Display) -> Error {
        Error::invalid(message).at(self.at(key))
    }

    pub fn check<T>(&self, key: &str, result: Result<T, String>) -> Result<T> {
        result.map_err(|message| self.error(key, message))
    }

    /// Parses a value that may be left out.
    pub fn optional<T: TryFrom<String, Error = String>>(
        &self,
        key: &str,
        text: Option<String>,
    ) -> Result<Option<T>> {
        self.check(key, text.map(T::try_from).transpose())
    }

    pub fn need<T>(&self, key: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| self.error(key, format!("this edit needs `{key}`")))
    }

    pub fn not_empty(&self, key: &str, text: String) -> Result<String> {
        if text.is_empty() { Err(self.error(key, format!("`{key}` is empty"))) } else { Ok(text) }
    }

    /// A list that may be left out, but not left empty.
    pub fn list<T>(
        &self,
        key: &str,
        texts: Texts,
        parse: impl Fn(String) -> Result<T, String>,
    ) -> Result<Vec<T>> {
        if self.has(key) && texts.0.is_empty() {
            return Err(self.error(key, format!("`{key}` is empty")));
        }
        texts.0.into_iter().map(|text| self.check(key, parse(self.not_empty(key, text)?))).collect()
    }

    /// Fails unless the table has this key.
    pub fn require(&self, key: &str) -> Result<&Self> {
        self.need(key, self.has(key).then_some(self))
    }
}

/// Reads the texts of one edit, which are written inline or in source files.
pub struct EditTexts<'a> {
    pub keys: &'a Keys<'a>,
    pub files: &'a mut dyn SourceFiles,
    /// The source files that were read, kept so that messages can quote them.
    pub read: Vec<Arc<InputFile>>,
}

impl EditTexts<'_> {
    /// Reads the source file at `path`, which `key` names.
    pub fn file(&mut self, key: &str, path: &str, decode: Decoder) -> Result<Arc<InputFile>> {
        let (name, text) = self.files.read(path, decode).map_err(|e| e.at(self.keys.at(key)))?;
        let file = InputFile::new(name, text);
        self.read.push(Arc::clone(&file));
        Ok(file)
    }

    /// The text of `key` with its own line ends: either `inline`, or the file that one of the keys
    /// in `files` names.
    pub fn raw(
        &mut self,
        key: &str,
        inline: Option<String>,
        files: &[(&str, &Option<String>)],
        decode: Decoder,
    ) -> Result<Arc<InputFile>> {
        let keys = self.keys;
        let mut files = files.iter().filter_map(|(key, path)| Some((*key, path.as_ref()?)));
        match (inline, files.next(), files.next()) {
            (Some(text), None, _) => Ok(InputFile::new(format!("{} ({key})", keys.at(key)), text)),
            (None, Some((key, path)), None) => self.file(key, path, decode),
            (None, None, _) => keys.need(key, None),
            (_, Some((other, _)), _) => Err(keys.error(other, format!("`{key}` is given twice"))),
        }
    }

    /// The text of `key` or of `key-file`, with `\n` line ends.
    pub fn text(
        &mut self,
        key: &str,
        inline: Option<String>,
        file: Option<String>,
    ) -> Result<String> {
        let file = self.raw(key, inline, &[(&format!("{key}-file"), &file)], as_text)?;
        Ok(unix_text(&file))
    }
}

pub fn unix_text(file: &InputFile) -> String {
    unix_lines(file.text().to_owned())
}
