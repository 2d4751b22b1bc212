//! A text by its lines.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

/// A text, and where each of its lines starts. Lines are counted from 0, and keep their newlines.
#[derive(Clone, Debug)]
pub struct Lines<'a> {
    text: Cow<'a, str>,
    /// Worked out when a line is first asked for.
    starts: OnceLock<Vec<usize>>,
}

impl<'a> Lines<'a> {
    pub fn of(text: impl Into<Cow<'a, str>>) -> Self {
        Self { text: text.into(), starts: OnceLock::new() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn text_mut(&mut self) -> &mut String {
        self.starts.take();
        self.text.to_mut()
    }

    fn starts(&self) -> &[usize] {
        let later = memchr::memchr_iter(b'\n', self.text.as_bytes()).map(|newline| newline + 1);
        self.starts.get_or_init(|| std::iter::once(0).chain(later).collect())
    }

    pub fn count(&self) -> usize {
        self.starts().partition_point(|&start| start < self.text.len())
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.text.split_inclusive('\n')
    }

    pub fn get(&self, line: usize) -> Option<&str> {
        Some(self.slice(&(line..line + 1))).filter(|line| !line.is_empty())
    }

    /// The line that holds the byte at `offset`.
    pub fn index(&self, offset: usize) -> usize {
        self.starts().partition_point(|&start| start <= offset) - 1
    }

    /// The lines that hold these bytes.
    pub fn holding(&self, bytes: &Range<usize>) -> Range<usize> {
        let first = self.index(bytes.start);
        first..if bytes.is_empty() { first } else { self.index(bytes.end - 1) + 1 }
    }

    /// The bytes of these lines, as far as the text goes.
    pub fn span(&self, lines: &Range<usize>) -> Range<usize> {
        let start = |line: usize| self.starts().get(line).copied().unwrap_or(self.text.len());
        start(lines.start)..start(lines.end)
    }

    pub fn slice(&self, lines: &Range<usize>) -> &str {
        &self.text[self.span(lines)]
    }
}

/// The end, newline included, of the line that holds `offset`.
pub fn line_end(text: &str, offset: usize) -> usize {
    memchr::memchr(b'\n', &text.as_bytes()[offset..]).map_or(text.len(), |n| offset + n + 1)
}

/// The whole lines that `range` lies in.
pub fn whole_lines(text: &str, range: &Range<usize>) -> Range<usize> {
    let start = memchr::memrchr(b'\n', &text.as_bytes()[..range.start]).map_or(0, |end| end + 1);
    start..line_end(text, range.end.saturating_sub(1).max(range.start))
}

/// Gives text that was saved on Windows the line ends of a clean file.
pub fn unix_lines(text: String) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n") } else { text }
}
