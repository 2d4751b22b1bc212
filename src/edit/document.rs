//! A text file to edit. Matching sees `\n` line ends, and the result keeps the file's own.

use std::borrow::Cow;
use std::ops::{Deref, Range};
use std::sync::OnceLock;

use super::splice::{Miss, Splice};
use crate::base::Lines;
use crate::python::Outline;

/// The [`Lines`] of a file, which of them end in CRLF, and its classes and defs.
#[derive(Clone, Debug)]
pub struct Document {
    lines: Lines<'static>,
    /// One flag for each newline; empty if none is a CRLF.
    crlf: Vec<bool>,
    outline: OnceLock<Outline>,
}

impl Deref for Document {
    type Target = Lines<'static>;

    fn deref(&self) -> &Self::Target {
        &self.lines
    }
}

impl Document {
    pub fn new(raw: impl Into<String>) -> Self {
        let (mut text, mut crlf) = (raw.into(), Vec::new());
        if text.contains('\r') {
            crlf = text.match_indices('\n').map(|(at, _)| text[..at].ends_with('\r')).collect();
            text = text.replace("\r\n", "\n");
        }
        Self { crlf, ..Self::exact(text) }
    }

    /// A document that treats a carriage return as ordinary text.
    pub fn exact(text: impl Into<String>) -> Self {
        Self { lines: Lines::of(text.into()), crlf: Vec::new(), outline: OnceLock::new() }
    }

    pub fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| Outline::of(self.text()))
    }

    /// The byte offset at which a line starts.
    pub fn start_of(&self, line: usize) -> usize {
        self.span(&(line..line)).start
    }

    /// Whether a class or def has this full name.
    pub fn defines(&self, name: &str) -> bool {
        self.outline().named(name).next().is_some()
    }

    /// The full name of the innermost class or def around these bytes.
    pub fn scope_of(&self, bytes: &Range<usize>) -> Option<&str> {
        self.outline().around(bytes).next().map(|scope| scope.name.as_str())
    }

    /// The parts of the text that `within` names; all of it if there are no names.
    pub fn regions(&self, within: &[String]) -> Result<Vec<Range<usize>>, Miss> {
        if within.is_empty() {
            return Ok(std::iter::once(0..self.text().len()).collect());
        }
        let mut regions: Vec<_> =
            self.outline().find(within).iter().map(|scope| scope.range.clone()).collect();
        regions.dedup_by(|inner, outer| inner.start < outer.end);
        if regions.is_empty() { Err(Miss::NoScope(within.to_vec())) } else { Ok(regions) }
    }

    /// Whether the scopes `within` contain `guard`. A guard that ends in a digit does not match the
    /// start of a longer number.
    pub fn has_guard(&self, guard: &str, within: &[String]) -> bool {
        let (text, is_digit) = (self.text(), |c: char| c.is_ascii_digit());
        let cuts_a_number = |end: usize| {
            guard.ends_with(is_digit)
                && text[end..].trim_start_matches(['.', '_']).starts_with(is_digit)
        };
        self.regions(within).into_iter().flatten().any(|part| {
            let mut matches = text[part.clone()].match_indices(guard);
            matches.any(|(at, _)| !cuts_a_number(part.start + at + guard.len()))
        })
    }

    /// The text with the file's own line ends.
    pub fn raw(&self) -> Cow<'_, str> {
        if self.crlf.is_empty() {
            return Cow::Borrowed(self.text());
        }
        let mut raw = String::with_capacity(self.text().len() + self.crlf.len());
        for (index, line) in self.text().split('\n').enumerate() {
            raw.push_str(line);
            raw.push_str(self.crlf.get(index).map_or("", |&crlf| if crlf { "\r\n" } else { "\n" }));
        }
        Cow::Owned(raw)
    }

    /// `text` with this file's line ends.
    pub fn raw_with(&self, text: &str) -> String {
        if self.crlf.is_empty() {
            return text.to_owned();
        }
        let mut edited = self.clone();
        edited.splice(&Vec::from_iter(&Splice::between(self.text(), text)));
        edited.raw().into_owned()
    }

    /// Applies sorted, disjoint splices. New lines get the line end of the line that they land on.
    pub fn splice(&mut self, splices: &[&Splice]) {
        if !self.crlf.is_empty() {
            self.crlf = self.line_ends_after(splices);
        }
        let (Some(first), Some(last)) = (splices.first(), splices.last()) else { return };
        match splices {
            [only] => self.lines.text_mut().replace_range(only.range.clone(), &only.text),
            _ => self.lines = Lines::of(Splice::render(self.text(), splices.iter().copied())),
        }
        if let Some(outline) = self.outline.take() {
            let replaced = first.range.start..last.range.end;
            let length =
                replaced.len().saturating_add_signed(splices.iter().map(|one| one.growth()).sum());
            self.outline = outline.after(self.text(), &replaced, length).into();
        }
    }

    fn line_ends_after(&self, splices: &[&Splice]) -> Vec<bool> {
        let newlines = |text: &str| text.matches('\n').count();
        let mut ends = Vec::with_capacity(self.crlf.len());
        let (mut done, mut line) = (0, 0);
        for splice in splices {
            let kept = newlines(&self.text()[done..splice.range.start]);
            ends.extend(&self.crlf[line..line + kept]);
            line += kept;
            let crlf = self.crlf[line.min(self.crlf.len() - 1)];
            ends.extend(std::iter::repeat_n(crlf, newlines(&splice.text)));
            line += newlines(&self.text()[splice.range.clone()]);
            done = splice.range.end;
        }
        ends.extend(&self.crlf[line..]);
        ends
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_keeps_its_own_end() {
        let mut document = Document::new("a\r\nb\nc\r\nd");
        assert_eq!(document.text(), "a\nb\nc\nd");
        let splices = Splice::of_lines("a\nb\nc\nd", [(0..1, "x\ny"), (2..3, "z"), (6..7, "d\ne")]);
        document.splice(&splices.iter().collect::<Vec<_>>());
        assert_eq!(document.raw(), "x\r\ny\r\nz\nc\r\nd\r\ne");
    }
}
