//! A hunk of a unified diff.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::splice::Splice;
use crate::base::{Location, unix_lines};

/// One `@@` block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hunk {
    /// The stated first line in the old file, and in the new.
    pub start: (usize, usize),
    /// What follows the second `@@`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub heading: String,
    /// Each starts with ` `, `-` or `+`, and ends with a newline unless the file does not.
    pub lines: Vec<String>,
    #[serde(skip)]
    pub at: Option<Location>,
    /// How many blank context lines the parser added at the end, assuming an editor trimmed them.
    #[serde(skip)]
    pub padding: usize,
}

impl Hunk {
    pub fn old_text(&self) -> String {
        side_text(&self.lines, '+')
    }

    pub fn new_text(&self) -> String {
        side_text(&self.lines, '-')
    }

    /// Whether its old side is an empty file.
    pub fn starts_from_nothing(&self) -> bool {
        self.start.0 == 0 && self.old_text().is_empty()
    }

    pub fn has_crlf(&self) -> bool {
        self.lines.iter().any(|line| line.ends_with("\r\n"))
    }

    pub fn with_lf(&self) -> Self {
        Self { lines: self.lines.iter().cloned().map(unix_lines).collect(), ..self.clone() }
    }

    /// This hunk as it would be if the diff had not lost its `\ No newline at end of file` marker.
    pub fn with_missing_marker(&self) -> Option<Self> {
        let mut lines = self.lines.clone();
        let last = lines.iter().rposition(|line| !line.starts_with('+'))?;
        let text = body(&lines[last]).strip_suffix('\n')?.to_owned();
        if lines[last].starts_with(' ') && last + 1 < lines.len() {
            lines.splice(last..=last, [format!("-{text}"), format!("+{text}\n")]);
        } else {
            lines[last].pop();
        }
        Some(Self { lines, ..self.clone() })
    }

    /// The hunk that undoes it.
    pub fn reversed(&self) -> Self {
        let flip = |line: &String| match line.split_at_checked(1) {
            Some(("+", rest)) => format!("-{rest}"),
            Some(("-", rest)) => format!("+{rest}"),
            _ => line.clone(),
        };
        let start = (self.start.1, self.start.0);
        Self { start, lines: self.lines.iter().map(flip).collect(), ..self.clone() }
    }

    /// The splices that undo it, in a text where its result starts at the byte `at`.
    pub fn undoing(&self, at: usize) -> Vec<Splice> {
        self.reversed().splices(0..self.lines.len(), at)
    }

    /// Lines of context before the first change, and after the last.
    pub(super) fn context(&self) -> (usize, usize) {
        let is_context = |line: &&String| line.starts_with(' ');
        let leading = self.lines.iter().take_while(is_context).count();
        (leading, self.lines[leading..].iter().rev().take_while(is_context).count())
    }

    /// The splices for its `kept` lines, in a text where they start at the byte `at`.
    pub(super) fn splices(&self, kept: Range<usize>, mut at: usize) -> Vec<Splice> {
        let mut splices = Vec::new();
        for line in &self.lines[kept] {
            let length = if line.starts_with('+') { 0 } else { body(line).len() };
            if !line.starts_with(' ') {
                let text = if line.starts_with('+') { body(line) } else { "" };
                Splice::append(&mut splices, at..at + length, text);
            }
            at += length;
        }
        splices
    }
}

fn body(line: &str) -> &str {
    line.get(1..).unwrap_or("")
}

/// One side of a hunk: the old text `without` the `+` lines, or the new text without the `-` lines.
pub(super) fn side_text(lines: &[String], without: char) -> String {
    lines.iter().filter(|line| !line.starts_with(without)).map(|line| body(line)).collect()
}
