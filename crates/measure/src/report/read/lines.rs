//! A log's lines as the server printed them, without what a container runtime put around them.

use std::io::{self, BufRead, BufReader, Read};
use std::mem;

use memchr::memmem;
use serde::Deserialize;

use super::rows::BadLine;

/// The longest line. The trace row of a million-token prompt has under 1 MiB.
const MAX_LINE_BYTES: usize = 16 << 20;

pub struct Lines<R> {
    reader: BufReader<R>,
    /// The number of the last line that was read from the file.
    pub number: u64,
    /// Whether any line was wrapped by a container runtime.
    pub is_from_container: bool,
    /// Whether a last line with no end is held back, as more of it may come.
    pub waits_for_line_end: bool,
    /// The rest of a line of standard output that the file ends in, from the file that follows it.
    pub continuation: Vec<u8>,
    is_waiting: bool,
    line: Vec<u8>,
    /// The start of a long line, for standard output and standard error. A runtime stores a line
    /// in pieces of 16 KiB, and the other stream's may come between them.
    unfinished: [Vec<u8>; 2],
}

/// A line of Docker's `json-file` driver, or of a CRI runtime's file under `/var/log/pods`.
struct ContainerLine {
    text: Vec<u8>,
    is_stderr: bool,
    ends_line: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(text: R) -> Self {
        let reader = BufReader::with_capacity(64 << 10, text);
        let (line, unfinished, continuation) = Default::default();
        let (is_from_container, waits_for_line_end, is_waiting) = Default::default();
        Self {
            reader,
            number: 0,
            is_from_container,
            waits_for_line_end,
            continuation,
            is_waiting,
            line,
            unfinished,
        }
    }

    /// The next line, or why it cannot hold a row. `None` at the end.
    pub fn next(&mut self) -> io::Result<Option<Result<&[u8], BadLine>>> {
        loop {
            if !mem::take(&mut self.is_waiting) {
                self.line.clear();
            }
            let room = MAX_LINE_BYTES - self.line.len();
            (&mut self.reader).take(room as u64).read_until(b'\n', &mut self.line)?;
            if self.waits_for_line_end
                && !self.line.ends_with(b"\n")
                && self.line.len() < MAX_LINE_BYTES
            {
                self.is_waiting = true;
                return Ok(None);
            } else if self.line.is_empty() {
                if !self.unfinished[0].is_empty() {
                    self.unfinished[0].append(&mut self.continuation);
                }
                let Some(last) = self.unfinished.iter_mut().find(|start| !start.is_empty()) else {
                    return Ok(None);
                };
                self.line = mem::take(last);
                return Ok(Some(Ok(&self.line)));
            }
            self.number += 1;
            if self.line.len() == MAX_LINE_BYTES && !self.line.ends_with(b"\n") {
                self.reader.skip_until(b'\n')?;
                return Ok(Some(Err(too_long())));
            }
            let piece = match ContainerLine::of(&self.line) {
                None => return Ok(Some(Ok(&self.line))),
                Some(Err(bad_line)) => return Ok(Some(Err(bad_line))),
                Some(Ok(piece)) => piece,
            };
            self.is_from_container = true;
            let start = &mut self.unfinished[usize::from(piece.is_stderr)];
            if start.len() <= MAX_LINE_BYTES {
                start.extend(piece.text);
            }
            if piece.ends_line {
                self.line = mem::take(start);
                let fits = self.line.len() <= MAX_LINE_BYTES;
                return Ok(Some(if fits { Ok(&self.line) } else { Err(too_long()) }));
            }
        }
    }
}

fn too_long() -> BadLine {
    BadLine::Foreign("the line is over the limit of 16 MiB".to_owned())
}

impl ContainerLine {
    fn of(line: &[u8]) -> Option<Result<Self, BadLine>> {
        if line.starts_with(br#"{"version""#) {
            None
        } else if line.starts_with(b"{") && memmem::find(line, br#""log":"#).is_some() {
            let holds_row = || memmem::find(line, br#"\"version\":"#).is_some();
            let piece = Self::of_docker(line);
            Some(piece.map_err(|bad| if holds_row() { bad.into_ours() } else { bad }))
        } else {
            Self::of_cri(line).map(Ok)
        }
    }

    fn of_docker(line: &[u8]) -> Result<Self, BadLine> {
        #[derive(Deserialize)]
        struct Entry {
            log: String,
            stream: Option<String>,
        }

        let Entry { log, stream } = serde_json::from_slice(line.trim_ascii())?;
        let is_stderr = stream.as_deref() == Some("stderr");
        Ok(Self { ends_line: log.ends_with('\n'), text: log.into_bytes(), is_stderr })
    }

    /// `TIME stdout F text`, with `P` for a piece that is not the last.
    fn of_cri(line: &[u8]) -> Option<Self> {
        line.first().filter(|first| first.is_ascii_digit())?;
        let mut fields = line.splitn(4, |&byte| byte == b' ').skip(1);
        let (stream @ (b"stdout" | b"stderr"), tag @ (b"F" | b"P"), text) =
            (fields.next()?, fields.next()?, fields.next()?)
        else {
            return None;
        };
        let text = text.strip_suffix(b"\r\n").or(text.strip_suffix(b"\n")).unwrap_or(text);
        Some(Self { text: text.to_vec(), is_stderr: stream == b"stderr", ends_line: tag == b"F" })
    }
}
