//! One pass over one file: rows go on, and everything else is accounted for.

use std::io::{self, BufRead, BufReader, Read};

use memchr::memmem::Finder;
use serde::Serialize;

use super::rows::{Reject, Row};
use crate::base::Result;
use crate::term::console;

/// What stands before a trace row in a server's log.
const TRACE_PREFIX: &str = "[BI100_CACHE_TRACE] ";

/// The longest line. The trace row of a million-token prompt has under 1 MiB.
const MAX_LINE_BYTES: usize = 16 << 20;

/// How many bad rows of a file are named. The rest are counted.
const MAX_NAMED: usize = 10;

/// What a file turned out to hold.
#[derive(Default, Serialize)]
pub struct Scan {
    pub file: String,
    /// Rows that were used.
    pub rows: u64,
    /// Rows that the recorder says it lost.
    pub dropped_rows: u64,
    /// Rows that could not be read.
    pub bad_rows: u64,
    /// The first of them.
    pub problems: Vec<Problem>,
    /// The last line's number, if it ends in mid-row, as it may while the server writes.
    pub cut_off_line: Option<u64>,
    /// Why the whole file was passed over.
    pub skipped: Option<String>,
}

/// A line that is not a row.
#[derive(Serialize)]
pub struct Problem {
    line: u64,
    cause: String,
}

impl Scan {
    /// Reads `text` to its end, and gives each row to `take`.
    pub(super) fn read(
        file: String,
        text: impl Read,
        mut take: impl FnMut(&Row) -> Result<()>,
    ) -> Result<Self> {
        let mut scan = Self { file, ..Self::default() };
        let mut reader = BufReader::with_capacity(64 << 10, text);
        let prefix = Finder::new(TRACE_PREFIX);
        let mut rejects = Rejects::default();
        let mut is_json_lines = false;
        let mut last_line = 0;
        let mut buffer = Vec::new();
        for number in 1.. {
            let is_whole = read_line(&mut reader, &mut buffer)?;
            if buffer.is_empty() {
                break;
            }
            // A log that was truncated under its writer starts with NULs, and is still text.
            if number == 1 && buffer[0] != 0 && buffer.contains(&0) {
                scan.skipped = Some("it is not text; pipe a compressed log to `report -`".into());
                return Ok(scan);
            }
            let line = buffer.trim_ascii();
            if line.is_empty() {
                continue;
            }
            last_line = number;
            let prefixed = prefix.find(line).map(|at| &line[at + TRACE_PREFIX.len()..]);
            let parsed = match prefixed {
                _ if !is_whole => {
                    Err(Reject::Foreign("the line is over the limit of 16 MiB".into()))
                }
                Some(text) => Row::parse_start(text),
                None => Row::parse(line),
            };
            match parsed {
                Ok(row) => {
                    scan.count(&row);
                    take(&row)?;
                    is_json_lines |= prefixed.is_none();
                }
                Err(reject) => rejects.push(number, &reject, prefixed.is_some()),
            }
        }
        scan.cut_off_line = rejects.excuse_cut_off(last_line);
        scan.conclude(rejects, is_json_lines);
        Ok(scan)
    }

    fn count(&mut self, row: &Row) {
        self.rows += 1;
        if let Row::Dropped(rows) = row {
            self.dropped_rows = self.dropped_rows.saturating_add(*rows);
        }
    }

    fn conclude(&mut self, rejects: Rejects, is_json_lines: bool) {
        let Rejects { mut ours, foreign, .. } = rejects;
        if is_json_lines {
            ours.count += foreign.count;
            ours.first.extend(foreign.first);
            ours.first.sort_by_key(|problem| problem.line);
            ours.first.truncate(MAX_NAMED);
        } else if self.rows == 0 && ours.count == 0 {
            self.skipped = Some(match foreign.first.first() {
                Some(Problem { line, cause }) => format!("it has no rows (line {line}: {cause})"),
                None => "it has no rows".to_owned(),
            });
        }
        (self.bad_rows, self.problems) = (ours.count, ours.first);
    }

    /// What the reader of a report must know about this file's rows.
    pub fn warnings(&self) -> Vec<String> {
        let Self { file, bad_rows, problems, dropped_rows, .. } = self;
        let named =
            problems.iter().map(|Problem { line, cause }| format!("{file}:{line}: {cause}"));
        let unnamed = bad_rows - problems.len() as u64;
        named
            .chain((unnamed > 0).then(|| format!("{file}: and {unnamed} more bad rows")))
            .chain((*dropped_rows > 0).then(|| {
                format!(
                    "{file}: the server dropped {dropped_rows} rows, so its figures are partial"
                )
            }))
            .collect()
    }

    /// The first thing that was wrong with the file, if anything was.
    pub fn first_complaint(&self) -> Option<String> {
        let skipped = self.skipped.as_ref().map(|reason| format!("{}: {reason}", self.file));
        skipped.or_else(|| self.warnings().into_iter().next())
    }

    /// Tells the user about everything in the file that was not a row.
    pub fn announce(&self) {
        self.warnings().iter().for_each(console::warning);
        if let Some(line) = self.cut_off_line {
            console::note(format_args!(
                "{}:{line}: skipped the last line, which is cut off",
                self.file
            ));
        }
        if let Some(reason) = &self.skipped {
            console::note(format_args!("skipped {}: {reason}", self.file));
        }
    }
}

/// Reads one line, or nothing at the end. Returns false if it was too long, and so was cut.
fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    reader.take(MAX_LINE_BYTES as u64).read_until(b'\n', line)?;
    let is_whole = line.len() < MAX_LINE_BYTES || line.ends_with(b"\n");
    if !is_whole {
        reader.skip_until(b'\n')?;
    }
    Ok(is_whole)
}

/// The lines that were not rows.
///
/// Whether a foreign line is a fault depends on the file, since a server's log is mostly such
/// lines. That is known only at the end, so they are held apart until then.
#[derive(Default)]
struct Rejects {
    ours: Problems,
    foreign: Problems,
    /// The newest line that stopped short, and whether it is among ours.
    cut_off: Option<(u64, bool)>,
}

/// Problems, of which only the first few are kept.
#[derive(Default)]
struct Problems {
    count: u64,
    first: Vec<Problem>,
}

impl Rejects {
    fn push(&mut self, line: u64, reject: &Reject, is_prefixed: bool) {
        let is_ours = is_prefixed || matches!(reject, Reject::Invalid(_));
        if matches!(reject, Reject::CutOff) {
            self.cut_off = Some((line, is_ours));
        }
        let problems = self.problems(is_ours);
        problems.count += 1;
        if problems.first.len() < MAX_NAMED {
            problems.first.push(Problem { line, cause: reject.to_string() });
        }
    }

    /// Takes back the file's last line if it stopped short, and then returns its number.
    fn excuse_cut_off(&mut self, last_line: u64) -> Option<u64> {
        let (line, is_ours) = self.cut_off.filter(|&(line, _)| line == last_line)?;
        let problems = self.problems(is_ours);
        problems.count -= 1;
        problems.first.retain(|problem| problem.line != line);
        Some(line)
    }

    fn problems(&mut self, is_ours: bool) -> &mut Problems {
        if is_ours { &mut self.ours } else { &mut self.foreign }
    }
}
