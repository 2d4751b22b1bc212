//! Text files that users hand us, and places in them.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use crate::edit::Lines;
use crate::error::{Error, Result};
use crate::limits;

/// A manifest, diff or lock file, kept so that messages can quote it.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// Worked out when a line is first asked for, which is after the limits are checked.
    lines: OnceLock<Lines>,
}

impl Source {
    pub fn new(name: impl fmt::Display, text: String) -> Arc<Self> {
        Arc::new(Self { name: name.to_string(), lines: OnceLock::new(), text })
    }

    fn lines(&self) -> &Lines {
        self.lines.get_or_init(|| Lines::of(&self.text))
    }

    /// The line that holds the byte at `offset`.
    pub fn at(self: &Arc<Self>, offset: usize) -> Location {
        self.at_line(self.lines().index(offset) + 1)
    }

    pub fn at_line(self: &Arc<Self>, line: usize) -> Location {
        Location { source: Arc::clone(self), line }
    }

    /// Turns a TOML error into one that points into this file.
    pub fn toml_error(self: &Arc<Self>, error: &toml::de::Error) -> Error {
        let at = self.at(error.span().map_or(0, |span| span.start));
        let error = Error::invalid(error.message().trim_end());
        // Text copied from a web page or a chat looks right, and the parser cannot say why it isn't.
        match at.text().chars().find(|c| "\u{a0}\u{200b}“”‘’".contains(*c)) {
            Some(c) => error.at(at).advise(format!(
                "retype U+{:04X} in this line as a plain space or quote",
                u32::from(c)
            )),
            None => error.at(at),
        }
    }
}

/// A line of a [`Source`].
#[derive(Clone)]
pub struct Location {
    source: Arc<Source>,
    pub line: usize,
}

impl Location {
    pub fn text(&self) -> &str {
        self.source.text[self.source.lines().span(self.line - 1, 1)].trim_end()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.source.name, self.line)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Location {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Location", 2)?;
        fields.serialize_field("file", &self.source.name)?;
        fields.serialize_field("line", &self.line)?;
        fields.end()
    }
}

/// Reads a user's file as text, without its byte order mark. Line ends are left as they are.
pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    let file = fs_err::File::open(path).map_err(Error::invalid)?;
    let bytes = limits::read(&file, file.metadata()?.len(), limit)
        .map_err(Error::invalid)?
        .ok_or_else(|| Error::invalid(limits::exceeded(path.display(), limit)))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            Err(Error::invalid("this file is not UTF-8 text")
                .at(Source::new(path.display(), text.into_owned()).at(offset))
                .advise("save it as UTF-8"))
        }
    }
}

/// Gives text that was saved on Windows the line ends of a clean file.
pub fn unix_lines(text: String) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n") } else { text }
}
