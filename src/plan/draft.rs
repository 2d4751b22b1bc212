//! A file while it is being planned: its text so far, and which edit wrote which part.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use super::history::{EditId, History};
use crate::base::{Rehasher, Sha256};
use crate::edit::{Document, Splice};
use crate::tree::{Content, hash_of};

/// A file as the edits so far have left it.
#[derive(Clone)]
pub struct Draft {
    pub original: Option<Rc<Content>>,
    original_document: OnceCell<Option<Document>>,
    /// Set if a diff changed the mode.
    pub executable: Option<bool>,
    body: Body,
    sha256: Option<Sha256>,
    hasher: Rehasher,
    pub(super) history: History,
}

/// What a file holds.
#[derive(Clone)]
pub enum Body {
    Absent,
    Text(Document),
    Binary(Rc<Content>),
}

impl Draft {
    pub fn new(original: Option<Rc<Content>>) -> Self {
        let body = original.as_ref().map_or(Body::Absent, |content| {
            content.document().map_or_else(|| Body::Binary(Rc::clone(content)), Body::Text)
        });
        Self {
            sha256: hash_of(&original),
            original,
            original_document: OnceCell::new(),
            executable: None,
            body,
            hasher: Rehasher::default(),
            history: History::default(),
        }
    }

    /// The file before any edit. `None` if it is not text, or was not there.
    pub fn original_document(&self) -> Option<&Document> {
        self.original_document.get_or_init(|| self.original.as_ref()?.document()).as_ref()
    }

    /// `None` if there is to be no file.
    pub fn sha256(&self) -> Option<Sha256> {
        self.sha256
    }

    pub fn exists(&self) -> bool {
        self.sha256.is_some()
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

    pub fn content(&self) -> Option<Rc<Content>> {
        let mode = if self.is_executable() { 0o755 } else { 0o644 };
        Some(Rc::new(Content::new(self.bytes()?.into_owned(), mode)))
    }

    /// `None` if it is not text, or not there.
    pub fn document(&self) -> Option<&Document> {
        if let Body::Text(document) = &self.body { Some(document) } else { None }
    }

    /// With `\n` line ends.
    pub fn text(&self) -> Option<&str> {
        Some(self.document()?.text())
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

    /// Applies sorted, disjoint splices.
    pub(super) fn splice(&mut self, splices: &[(Splice, EditId)]) {
        let (Body::Text(document), [(first, _), ..]) = (&mut self.body, splices) else { return };
        document.splice(&splices.iter().map(|(splice, _)| splice).collect::<Vec<_>>());
        self.sha256 = Some(self.hasher.hash(document.raw().as_bytes(), first.range.start));
        self.history.push(splices.iter().map(|(one, by)| (one.range.clone(), one.text.len(), *by)));
    }

    pub(super) fn replace(&mut self, body: Body, author: EditId) {
        let old = 0..self.text().map_or(0, str::len);
        (self.body, self.hasher) = (body, Rehasher::default());
        self.sha256 = self.bytes().map(Sha256::of);
        self.history.push([(old, self.text().map_or(0, str::len), author)]);
    }

    /// The edit that wrote a line, counted from 1. Python reports many errors a little below their
    /// cause, so this falls back to the closest edit above, and then to the file's last edit.
    pub(super) fn author_of_line(&self, line: usize) -> Option<EditId> {
        let lines = self.document()?;
        let above =
            |reach| self.history.authors_of(lines.span(&(line.saturating_sub(reach)..line))).next();
        (0..20).find_map(|power| above(1 << power)).or_else(|| self.history.authors().next())
    }

    /// The edit that changed a line of the original, or else the file's last edit.
    pub(super) fn rewriter_of_line(&self, line: usize) -> Option<EditId> {
        let bytes = self.original_document().map_or(0..0, |lines| lines.span(&(line - 1..line)));
        self.history.rewriters_of(bytes).next().or_else(|| self.history.authors().next())
    }
}
