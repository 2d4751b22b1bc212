//! Places in the text files that users hand us.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::lines::Lines;

/// A manifest, diff or lock file, kept so that messages can quote it.
pub struct InputFile {
    pub name: String,
    lines: Lines<'static>,
}

impl fmt::Debug for InputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl InputFile {
    pub fn new(name: impl fmt::Display, text: String) -> Arc<Self> {
        Arc::new(Self { name: name.to_string(), lines: Lines::of(text) })
    }

    pub fn text(&self) -> &str {
        self.lines.text()
    }

    /// The line that holds the byte at `offset`.
    pub fn at(self: &Arc<Self>, offset: usize) -> Location {
        self.at_line(self.lines.index(offset) + 1)
    }

    pub fn at_line(self: &Arc<Self>, line: usize) -> Location {
        Location { file: Arc::clone(self), line }
    }
}

/// A line of an [`InputFile`], counted from 1.
#[derive(Clone)]
pub struct Location {
    file: Arc<InputFile>,
    pub line: usize,
}

impl Location {
    pub fn file(&self) -> &Path {
        Path::new(&self.file.name)
    }

    /// This line, and each one after it.
    pub fn downwards(&self) -> impl Iterator<Item = Self> {
        (self.line..=self.file.lines.count()).map(|line| self.file.at_line(line))
    }

    /// This line, and each one before it.
    pub fn upwards(&self) -> impl Iterator<Item = Self> {
        (1..=self.line).rev().map(|line| self.file.at_line(line))
    }

    pub fn text(&self) -> &str {
        self.file.lines.get(self.line - 1).unwrap_or_default().trim_end()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.name, self.line)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Location {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({ "file": self.file.name, "line": self.line }).serialize(serializer)
    }
}
