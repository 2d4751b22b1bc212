//! Between byte offsets and lines.

use std::ops::Range;

/// Where each line of a text starts. Lines are counted from 0.
#[derive(Debug)]
pub struct Lines {
    starts: Vec<usize>,
    len: usize,
}

impl Lines {
    pub fn of(text: &str) -> Self {
        let later = memchr::memchr_iter(b'\n', text.as_bytes()).map(|newline| newline + 1);
        Self { starts: std::iter::once(0).chain(later).collect(), len: text.len() }
    }

    /// The line that holds the byte at `offset`.
    pub fn index(&self, offset: usize) -> usize {
        self.starts.partition_point(|&start| start <= offset) - 1
    }

    /// The bytes of `count` lines from line `first`, as far as the text goes.
    pub fn span(&self, first: usize, count: usize) -> Range<usize> {
        let start = |line: usize| self.starts.get(line).copied().unwrap_or(self.len);
        start(first)..start(first + count)
    }
}

/// The start of the line that holds `offset`.
pub fn line_start(text: &str, offset: usize) -> usize {
    memchr::memrchr(b'\n', &text.as_bytes()[..offset]).map_or(0, |newline| newline + 1)
}

/// The end, newline included, of the line that holds `offset`.
pub fn line_end(text: &str, offset: usize) -> usize {
    memchr::memchr(b'\n', &text.as_bytes()[offset..]).map_or(text.len(), |n| offset + n + 1)
}

/// The whole lines that `range` lies in.
pub fn whole_lines(text: &str, range: &Range<usize>) -> Range<usize> {
    line_start(text, range.start)..line_end(text, range.end.saturating_sub(1).max(range.start))
}
