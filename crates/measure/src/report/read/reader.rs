//! Reads one file's rows, a stretch of time at a time.

use std::io::Read;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::find_row::{FoundRow, find_row};
use super::lines::Lines;
use super::rows::{BadLine, Row};
use super::scan::{BadLines, FileScan, Occurrence};
use common::Result;

pub struct Reader {
    scan: FileScan,
    lines: Lines<Box<dyn Read>>,
    is_compressed: bool,
    bad_lines: BadLines,
    has_started: bool,
    is_servers_log: bool,
    /// That of the latest row.
    occurrence: Occurrence,
    /// A container's first line, if it is no row. It may be the end of one in the file before.
    pub(super) orphan: Option<Vec<u8>>,
}

impl Reader {
    pub(super) fn new(file: String, text: Box<dyn Read>, is_compressed: bool) -> Self {
        Self {
            scan: FileScan { file, ..FileScan::default() },
            lines: Lines::new(text),
            is_compressed,
            bad_lines: BadLines::default(),
            has_started: false,
            is_servers_log: false,
            occurrence: Occurrence::First,
            orphan: None,
        }
    }

    /// For a file that is still being written, whose last line may not be whole yet.
    pub fn following(text: impl Read + 'static) -> Self {
        let mut reader = Self::new(String::new(), Box::new(text), false);
        reader.lines.waits_for_line_end = true;
        reader
    }

    pub(super) fn skipping(file: String, reason: &str) -> Self {
        let empty = Self::new(String::new(), Box::new(std::io::empty()), false);
        Self { scan: FileScan::skipping(file, reason), ..empty }
    }

    /// Gives `end` to the line that the file ends in the middle of, if a container's runtime cut it.
    pub(super) fn continue_with(&mut self, end: Vec<u8>) {
        self.lines.continuation = end;
    }

    /// The rows that the recorder has lost so far, and those that cannot be read.
    pub fn losses(&self) -> [u64; 2] {
        [self.scan.dropped_rows, self.bad_lines.count()]
    }

    /// Gives `take` each row, up to the first that is later than `limit_ns`. Returns that one's
    /// time, or `None` at the file's end.
    pub fn read_until(
        &mut self,
        limit_ns: u64,
        mut take: impl FnMut(FoundRow) -> Result<Occurrence>,
    ) -> Result<Option<u64>> {
        while self.scan.skipped.is_none() {
            let line = match self.lines.next() {
                Ok(None) => break,
                Ok(Some(line)) => line,
                // The error is the decompressor's and not the disk's, so the earlier rows are good.
                Err(error) if self.is_compressed && error.raw_os_error().is_none() => {
                    let cause = format!("the compressed data is cut off or damaged: {error}");
                    self.bad_lines.push(self.lines.number + 1, &BadLine::Invalid(cause));
                    break;
                }
                Err(error) => return Err(error.into()),
            };
            let is_first = !std::mem::replace(&mut self.has_started, true);
            // A log that was truncated under its writer starts with NULs, and is still text.
            if is_first && matches!(line, Ok([1..=255, rest @ ..]) if rest.contains(&0)) {
                self.scan.skipped = Some("it is not text".into());
                break;
            }
            let found = line.and_then(|whole| {
                let line = whole.trim_ascii();
                let found = (!line.is_empty()).then(|| find_row(line)).transpose();
                self.is_servers_log = self.is_servers_log || shows_servers_log(line, &found);
                if is_first && found.is_err() {
                    self.orphan = Some(whole.to_vec());
                }
                found
            });
            match found {
                Ok(None) => {}
                Ok(Some(found)) => {
                    let time_ns = found.row.time_ns();
                    // A `dropped` row has no number, so it is a repeat if the row before it is.
                    let dropped =
                        if let Row::Dropped(rows) = found.row { Some(rows) } else { None };
                    if dropped.is_none() {
                        self.occurrence = take(found)?;
                    }
                    self.scan.count(dropped.unwrap_or(0), self.occurrence, self.lines.number);
                    self.bad_lines.cut_off = None;
                    if time_ns.is_some_and(|time_ns| time_ns > limit_ns) {
                        return Ok(time_ns);
                    }
                }
                Err(bad_line) => self.bad_lines.push(self.lines.number, &bad_line),
            }
        }
        Ok(None)
    }

    /// What the file held, once it has been read.
    pub fn finish(mut self) -> FileScan {
        if self.scan.skipped.is_none() {
            self.scan.cut_off_line = self.bad_lines.take_cut_off();
            self.scan.conclude(self.bad_lines, self.is_servers_log || self.lines.is_from_container);
        }
        self.scan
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
