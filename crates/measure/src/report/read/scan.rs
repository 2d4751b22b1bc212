//! What one file held: its rows, and every line that is not a row.

use itertools::chain;
use serde::Serialize;

use super::rows::BadLine;
use crate::findings;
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

    /// `dropped` is the number in a row that tells of lost ones.
    pub(super) fn count(&mut self, dropped: u64, occurrence: Occurrence, line: u64) {
        if occurrence == Occurrence::Repeat {
            self.repeated_rows += 1;
            self.first_repeated_line.get_or_insert(line);
            return;
        }
        self.rows += 1;
        self.dropped_rows = self.dropped_rows.saturating_add(dropped);
    }

    pub(super) fn conclude(
        &mut self,
        BadLines { mut ours, foreign, .. }: BadLines,
        is_servers_log: bool,
    ) {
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

/// The lines that were not rows.
///
/// A foreign line is a bad row in a file of rows, but normal in a server's log. The kind of file is
/// known only at its end, so such lines are kept apart until then.
#[derive(Default)]
pub(super) struct BadLines {
    ours: Problems,
    foreign: Problems,
    /// If the latest line was cut off: its number, and whether it was counted in `ours`.
    pub cut_off: Option<(u64, bool)>,
}

/// Problems, of which only the first few are kept.
#[derive(Default)]
struct Problems {
    count: u64,
    first: Vec<Problem>,
}

impl BadLines {
    /// Those that are marked as rows of ours.
    pub fn count(&self) -> u64 {
        self.ours.count
    }

    pub fn push(&mut self, line: u64, bad_line: &BadLine) {
        let is_ours = matches!(bad_line, BadLine::Invalid(_) | BadLine::CutOff { is_ours: true });
        self.cut_off = matches!(bad_line, BadLine::CutOff { .. }).then_some((line, is_ours));
        let problems = self.problems(is_ours);
        problems.count += 1;
        if problems.first.len() < MAX_NAMED {
            problems.first.push(Problem { line, cause: bad_line.to_string() });
        }
    }

    /// If the file's last line was cut off, stops counting it as bad and returns its number.
    pub fn take_cut_off(&mut self) -> Option<u64> {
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
