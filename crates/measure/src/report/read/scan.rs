//! Reads one file, passes on its rows, and counts every line that is not a row.

use std::io::Read;
use std::sync::LazyLock;

use itertools::chain;
use regex::bytes::Regex;
use serde::Serialize;

use super::find_row::{FoundRow, find_row};
use super::lines::Lines;
use super::rows::{BadLine, Row};
use crate::findings;
use common::Result;
use common::table::counted;

/// How many bad rows of a file are named. The rest are counted.
const MAX_NAMED: usize = 10;

/// What a file turned out to hold.
#[derive(Default, Serialize)]
pub struct FileScan {
    pub file: String,
    /// Rows that were used.
    pub rows: u64,
    /// Rows that were already read, from this file or another, and count only once.
    pub repeated_rows: u64,
    pub first_repeated_line: Option<u64>,
    /// Rows that the recorder says it lost.
    pub dropped_rows: u64,
    /// Rows that could not be read.
    pub bad_rows: u64,
    /// The first few bad rows.
    pub problems: Vec<Problem>,
    /// In a server's log, the lines that are the server's own.
    pub other_lines: u64,
    /// The last line's number, if it ends in mid-row, as it may while the server writes.
    pub cut_off_line: Option<u64>,
    /// Why the whole file was skipped.
    pub skipped: Option<String>,
}

/// A line that is not a row.
#[derive(Serialize)]
pub struct Problem {
    line: u64,
    cause: String,
}

/// Whether a row is new to the report.
#[derive(Clone, Copy, PartialEq)]
pub enum Occurrence {
    First,
    Repeat,
}

impl FileScan {
    pub(super) fn skipping(file: String, reason: &str) -> Self {
        Self { file, skipped: Some(reason.to_owned()), ..Self::default() }
    }

    /// Reads `text` to its end, and gives each row to `take`.
    pub(super) fn read(
        file: String,
        text: impl Read,
        is_compressed: bool,
        mut take: impl FnMut(&FoundRow) -> Result<Occurrence>,
    ) -> Result<Self> {
        let mut scan = Self { file, ..Self::default() };
        let mut lines = Lines::new(text);
        let mut bad_lines = BadLines::default();
        let (mut is_first, mut is_servers_log, mut occurrence) = (true, false, Occurrence::First);
        loop {
            let line = match lines.next() {
                Ok(None) => break,
                Ok(Some(line)) => line,
                // The error is the decompressor's and not the disk's, so the earlier rows are good.
                Err(error) if is_compressed && error.raw_os_error().is_none() => {
                    let cause = format!("the compressed data is cut off or damaged: {error}");
                    bad_lines.push(lines.number + 1, &BadLine::Invalid(cause));
                    break;
                }
                Err(error) => return Err(error.into()),
            };
            // A log that was truncated under its writer starts with NULs, and is still text.
            if std::mem::take(&mut is_first)
                && matches!(line, Ok([1..=255, rest @ ..]) if rest.contains(&0))
            {
                return Ok(Self::skipping(scan.file, "it is not text"));
            }
            let found = line.map(<[u8]>::trim_ascii).and_then(|line| {
                let found = (!line.is_empty()).then(|| find_row(line)).transpose();
                is_servers_log = is_servers_log || shows_servers_log(line, &found);
                found
            });
            match found {
                Ok(None) => {}
                Ok(Some(found)) => {
                    // A `dropped` row has no number, so it is a repeat if the row before it is.
                    if !matches!(found.row, Row::Dropped(_)) {
                        occurrence = take(&found)?;
                    }
                    scan.count(&found.row, occurrence, lines.number);
                    bad_lines.cut_off = None;
                }
                Err(bad_line) => bad_lines.push(lines.number, &bad_line),
            }
        }
        scan.cut_off_line = bad_lines.take_cut_off();
        scan.conclude(bad_lines, is_servers_log || lines.is_from_container);
        Ok(scan)
    }

    fn count(&mut self, row: &Row, occurrence: Occurrence, line: u64) {
        if occurrence == Occurrence::Repeat {
            self.repeated_rows += 1;
            self.first_repeated_line.get_or_insert(line);
            return;
        }
        self.rows += 1;
        if let Row::Dropped(rows) = row {
            self.dropped_rows = self.dropped_rows.saturating_add(*rows);
        }
    }

    fn conclude(&mut self, BadLines { mut ours, foreign, .. }: BadLines, is_servers_log: bool) {
        let has_rows = self.rows + self.repeated_rows > 0;
        if has_rows && !is_servers_log {
            ours.count += foreign.count;
            ours.first.extend(foreign.first);
            ours.first.sort_by_key(|problem| problem.line);
            ours.first.truncate(MAX_NAMED);
        } else if has_rows || ours.count > 0 {
            self.other_lines = foreign.count;
        } else {
            self.skipped = Some(match foreign.first.first() {
                Some(Problem { line, cause }) => format!("it has no rows (line {line}: {cause})"),
                None => "it has no rows".to_owned(),
            });
        }
        (self.bad_rows, self.problems) = (ours.count, ours.first);
    }

    /// What makes this file's figures partial.
    pub fn warnings(&self) -> Vec<String> {
        let Self { file, bad_rows, problems, dropped_rows, .. } = self;
        let named = |Problem { line, cause }: &Problem| format!("{file}:{line}: {cause}");
        let mut warnings = Vec::from_iter(problems.iter().map(named));
        if let unnamed @ 1.. = bad_rows - problems.len() as u64 {
            warnings.push(format!("{file}: and {unnamed} more bad rows"));
        }
        if let rows @ 1.. = dropped_rows {
            warnings.push(format!(
                "{file}: the server dropped {rows} rows, so its figures are partial"
            ));
        }
        warnings
    }

    /// What else in the file was left out.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let file = &self.file;
        let repeated = self.first_repeated_line.map(|line| {
            let rows = counted(self.repeated_rows, "repeated row");
            format!("{file}: skipped {rows}, the first on line {line}")
        });
        let cut_off = |line| format!("{file}:{line}: skipped the last line, which is cut off");
        let skipped = self.skipped.as_ref().map(|reason| format!("skipped {file}: {reason}"));
        chain!(repeated, self.cut_off_line.map(cut_off), skipped)
    }

    /// The first thing that was wrong with the file, if anything was.
    pub fn first_problem(&self) -> Option<String> {
        let skipped = self.skipped.as_ref().map(|reason| format!("{}: {reason}", self.file));
        skipped.or_else(|| self.warnings().into_iter().next())
    }

    /// Tells the user about every row of the file that was left out.
    pub fn announce(&self) {
        self.warnings().iter().for_each(|line| findings::warning("partial-log", line));
        self.notes().for_each(|line| findings::note("left-out", line));
    }
}

/// Whether the line shows that this is a server's log: a row after a prefix, or a vLLM log message.
fn shows_servers_log(line: &[u8], found: &Result<Option<FoundRow>, BadLine>) -> bool {
    static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)(INFO|WARNING)\S* \S*\d\d-\d\d \d\d:\d\d:\d\d").expect("it is valid")
    });
    match found {
        Ok(found) => found.as_ref().is_some_and(|found| found.text.len() < line.len()),
        Err(_) => MESSAGE.is_match(line),
    }
}

/// The lines that were not rows.
///
/// A foreign line is a bad row in a file of rows, but normal in a server's log. The kind of file is
/// known only at its end, so such lines are kept apart until then.
#[derive(Default)]
struct BadLines {
    ours: Problems,
    foreign: Problems,
    /// If the latest line was cut off: its number, and whether it was counted in `ours`.
    cut_off: Option<(u64, bool)>,
}

/// Problems, of which only the first few are kept.
#[derive(Default)]
struct Problems {
    count: u64,
    first: Vec<Problem>,
}

impl BadLines {
    fn push(&mut self, line: u64, bad_line: &BadLine) {
        let is_ours = matches!(bad_line, BadLine::Invalid(_) | BadLine::CutOff { is_ours: true });
        self.cut_off = matches!(bad_line, BadLine::CutOff { .. }).then_some((line, is_ours));
        let problems = self.problems(is_ours);
        problems.count += 1;
        if problems.first.len() < MAX_NAMED {
            problems.first.push(Problem { line, cause: bad_line.to_string() });
        }
    }

    /// If the file's last line was cut off, stops counting it as bad and returns its number.
    fn take_cut_off(&mut self) -> Option<u64> {
        let (line, is_ours) = self.cut_off?;
        let problems = self.problems(is_ours);
        problems.count -= 1;
        problems.first.retain(|problem| problem.line != line);
        Some(line)
    }

    fn problems(&mut self, is_ours: bool) -> &mut Problems {
        if is_ours { &mut self.ours } else { &mut self.foreign }
    }
}
