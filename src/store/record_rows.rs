//! Our changes to RECORD, made so that they can be taken back to the byte.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::state::{ORIGINALS_FILE, PatchedFile, STATE_FILE, SavedRow};
use crate::base::{RelPath, Sha256};
use crate::tree::{Record, Row};

/// The lines of a RECORD, each with its carriage return if it has one. If the text ends with a
/// newline, the last is empty.
pub struct Rows<'a> {
    package: &'a str,
    lines: Vec<Option<Cow<'a, str>>>,
    /// The line of each file of the package, by its path there.
    index: HashMap<String, usize>,
    /// `"\r"` if rows end with CRLF, as pip's do.
    carriage_return: &'static str,
    added: Vec<String>,
}

impl<'a> Rows<'a> {
    /// The rows as the installer left them: with `ours` taken back. Only `wanted` paths can then
    /// be changed.
    pub fn original(
        record: &'a Record,
        package: &'a str,
        ours: Option<&BTreeMap<RelPath, PatchedFile>>,
        wanted: &[&RelPath],
    ) -> Self {
        let crlf = record.text().split('\n').next().is_some_and(|first| first.ends_with('\r'));
        let lines = record.text().split('\n').map(|line| Some(line.into())).collect();
        let carriage_return = if crlf { "\r" } else { "" };
        let mut rows =
            Self { package, lines, index: HashMap::new(), carriage_return, added: Vec::new() };
        if let Some(ours) = ours {
            rows.take_back(ours);
        }
        rows.locate(wanted.iter().map(|path| path.as_str()));
        rows
    }

    fn take_back(&mut self, ours: &BTreeMap<RelPath, PatchedFile>) {
        let saved = ours.iter().map(|(path, file)| (path.as_str(), file.record.as_ref()));
        let saved: Vec<_> = saved.chain([(STATE_FILE, None), (ORIGINALS_FILE, None)]).collect();
        self.locate(saved.iter().map(|(path, _)| *path));
        for (path, row) in &saved {
            self.put(path, row.map(|row| row.text.clone()));
        }
        self.lines.retain(Option::is_some);
        let removed = saved.iter().filter_map(|&(_, row)| Some((row?.line?, &row?.text)));
        for (line, text) in removed.sorted() {
            let row = format!("{text}{}", self.carriage_return);
            self.lines.insert(line.min(self.lines.len()), Some(row.into()));
        }
    }

    fn locate<'p>(&mut self, paths: impl Iterator<Item = &'p str>) {
        let paths: HashSet<_> = paths.collect();
        let inside = |(line, text): (usize, &Option<Cow<str>>)| {
            let row = Row::parse(text.as_ref()?)?;
            let path = row.path.strip_prefix(self.package)?.strip_prefix('/')?;
            paths.contains(path).then(|| (path.to_owned(), line))
        };
        self.index = self.lines.iter().enumerate().filter_map(inside).collect();
    }

    /// Replaces or removes the row of `path`, if it has one, and returns the row that was there.
    fn put(&mut self, path: &str, text: Option<String>) -> Option<SavedRow> {
        let line = *self.index.get(path)?;
        let old = self.lines[line].take()?;
        let (old, end) = old.split_at(old.trim_end_matches('\r').len());
        let saved = SavedRow { text: old.to_owned(), line: text.is_none().then_some(line) };
        self.lines[line] = text.map(|text| (text + end).into());
        Some(saved)
    }

    /// Lists a file with this hash and size, or not at all. Returns the installer's row for it.
    pub fn set(&mut self, path: &str, file: Option<(Sha256, usize)>) -> Option<SavedRow> {
        let text =
            file.map(|(sha256, size)| Row::line(&format!("{}/{path}", self.package), sha256, size));
        if !self.index.contains_key(path) {
            self.added.extend(text.map(|text| text + self.carriage_return));
            return None;
        }
        self.put(path, text)
    }

    pub fn into_text(self) -> String {
        let mut lines: Vec<&str> = self.lines.iter().flatten().map(|line| &**line).collect();
        let end = lines.pop_if(|last| last.is_empty());
        lines.extend(self.added.iter().map(String::as_str).chain(end));
        lines.join("\n")
    }
}
