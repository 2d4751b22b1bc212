//! One file while it is planned: its text so far, and who wrote which part.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use crate::edit::{Document, Lines, Splice};
use crate::hash::Sha256;
use crate::target::{Content, hash_of};

/// An edit, as indices into a plan's reports.
#[derive(Clone, Copy, Debug)]
pub struct Author {
    pub patch: usize,
    pub edit: usize,
}

/// A file as the edits so far have left it.
#[derive(Clone)]
pub struct Draft {
    pub original: Option<Rc<Content>>,
    /// Set if a diff changed the mode.
    pub executable: Option<bool>,
    body: Body,
    sha256: Option<Sha256>,
    history: Vec<Rewrite>,
}

/// What a file holds.
#[derive(Clone)]
pub enum Body {
    Absent,
    Text(Document),
    Binary(Rc<Content>),
}

/// At `start`, `from` bytes became `to` bytes.
#[derive(Clone, Copy)]
struct Rewrite {
    start: usize,
    from: usize,
    to: usize,
    author: Author,
}

impl Draft {
    pub fn new(original: Option<Rc<Content>>) -> Self {
        let body = original.as_ref().map_or(Body::Absent, |content| {
            match str::from_utf8(&content.bytes) {
                Ok(text) => Body::Text(Document::new(text.to_owned())),
                Err(_) => Body::Binary(Rc::clone(content)),
            }
        });
        Self { sha256: hash_of(&original), original, executable: None, body, history: Vec::new() }
    }

    /// `None` if there is to be no file.
    pub fn sha256(&self) -> Option<Sha256> {
        self.sha256
    }

    pub fn bytes(&self) -> Option<Cow<'_, [u8]>> {
        match &self.body {
            Body::Absent => None,
            Body::Binary(content) => Some(Cow::Borrowed(&content.bytes)),
            Body::Text(document) => Some(match document.raw() {
                Cow::Borrowed(text) => text.as_bytes().into(),
                Cow::Owned(text) => text.into_bytes().into(),
            }),
        }
    }

    /// With `\n` line ends. `None` if it is not text, or not there.
    pub fn text(&self) -> Option<&str> {
        match &self.body {
            Body::Text(document) => Some(document.text()),
            _ => None,
        }
    }

    pub fn is_executable(&self) -> bool {
        self.executable.unwrap_or(self.original.as_ref().is_some_and(|file| file.is_executable()))
    }

    pub fn is_changed(&self) -> bool {
        let was_executable = self.original.as_ref().is_some_and(|file| file.is_executable());
        self.sha256 != hash_of(&self.original)
            || (self.sha256.is_some() && self.is_executable() != was_executable)
    }

    pub(super) fn body(&self) -> &Body {
        &self.body
    }

    /// Makes splices that are in order and apart.
    pub(super) fn splice(&mut self, splices: &[(Splice, Author)]) {
        let Body::Text(document) = &mut self.body else { return };
        document.splice(&splices.iter().map(|(splice, _)| splice).collect::<Vec<_>>());
        self.sha256 = self.bytes().map(Sha256::of);
        // Last first, so that each offset is right when its turn comes.
        self.history.extend(splices.iter().rev().map(|(splice, author)| Rewrite {
            start: splice.range.start,
            from: splice.range.len(),
            to: splice.text.len(),
            author: *author,
        }));
    }

    pub(super) fn replace(&mut self, body: Body, author: Author) {
        let from = self.text().map_or(0, str::len);
        self.body = body;
        self.sha256 = self.bytes().map(Sha256::of);
        self.history.push(Rewrite { start: 0, from, to: self.text().map_or(0, str::len), author });
    }

    /// Everyone who has changed the file, latest first.
    pub(super) fn authors(&self) -> impl Iterator<Item = Author> {
        self.history.iter().rev().map(|rewrite| rewrite.author)
    }

    /// Who wrote this part of the present text, latest first.
    pub(super) fn authors_of(&self, range: Range<usize>) -> impl Iterator<Item = Author> {
        let undone = |rewrite: &Rewrite| Rewrite { from: rewrite.to, to: rewrite.from, ..*rewrite };
        trace(range, self.history.iter().rev().map(undone))
    }

    /// Who rewrote this part of the original text, earliest first.
    pub(super) fn rewriters_of(&self, range: Range<usize>) -> impl Iterator<Item = Author> {
        trace(range, self.history.iter().copied())
    }

    /// Who wrote a line, counted from 1. Python notices many faults a little after their cause, so
    /// the closest edit above is next to be blamed, and then the last.
    pub(super) fn author_of_line(&self, line: usize) -> Option<Author> {
        let lines = Lines::of(self.text()?);
        let above = |reach: usize| {
            let first = line.saturating_sub(reach);
            self.authors_of(lines.span(first, line - first)).next()
        };
        (0..20).find_map(|power| above(1 << power)).or_else(|| self.authors().next())
    }
}

/// Follows `range` through `rewrites`, and gives the author of each that overlaps it.
fn trace(
    mut range: Range<usize>,
    rewrites: impl Iterator<Item = Rewrite>,
) -> impl Iterator<Item = Author> {
    rewrites.filter_map(move |Rewrite { start, from, to, author }| {
        let end = start + from;
        if range.start >= end {
            range = range.start - from + to..range.end - from + to;
        } else if range.end > start {
            range = range.start.min(start)..range.end.max(end) - from + to;
            return Some(author);
        }
        None
    })
}
