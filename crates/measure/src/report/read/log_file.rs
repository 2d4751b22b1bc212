//! Which files the user's paths stand for, and what each is called in the report.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{self, Path, PathBuf};

use walkdir::WalkDir;

use super::{FileScan, FoundRow, Occurrence, Row};
use common::{Error, Result, console, decoded, invalid, open_input};

const STDIN: &str = "-";

/// How far into a file its first step is looked for.
const PEEK_BYTES: u64 = 256 << 10;

#[derive(Clone)]
pub struct LogFile {
    pub index: usize,
    /// The path as the user would type it.
    pub path: PathBuf,
    /// The path without the folders that all the files share.
    pub label: String,
}

impl LogFile {
    /// Expands folders, in name order and without hidden entries. A file named twice counts once.
    pub fn find(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for path in paths {
            if path.is_dir() {
                walk(path, &mut found)?;
            } else if path.as_os_str() == STDIN || path.try_exists().unwrap_or(true) {
                found.push(path.clone());
            } else {
                return Err(invalid!("{} does not exist", path.display()));
            }
        }
        let mut seen = HashSet::new();
        found.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));

        let mut folders = found.first().into_iter().flat_map(|path| path.ancestors().skip(1));
        let shared = folders.find(|folder| found.iter().all(|path| path.starts_with(folder)));
        let log_file = |(index, path): (usize, &PathBuf)| {
            let short = shared.and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(path);
            let label =
                if path.as_os_str() == STDIN { "stdin".into() } else { short.to_string_lossy() };
            Self { index, path: path.clone(), label: console::printable(&label) }
        };
        Ok(found.iter().enumerate().map(log_file).collect())
    }

    /// The folder that it is in, as an absolute path.
    pub fn folder(&self) -> PathBuf {
        let path = path::absolute(&self.path).unwrap_or_default();
        path.parent().unwrap_or(&path).to_owned()
    }

    /// When its first engine step began. The parts of a rotated log are read in this order.
    pub fn first_step_ns(&self) -> Option<u64> {
        let mut first = None;
        let note_first = |found: &FoundRow| {
            if let Row::Step(step) = &found.row {
                first = first.or(step.t_unix_ns);
            }
            Ok(Occurrence::First)
        };
        // A pipe can be read only once.
        if self.path.as_os_str() != STDIN && self.path.is_file() {
            self.scan(PEEK_BYTES, note_first).ok()?;
        }
        first
    }

    /// Passes the rows in the file's first `bytes` to `take`, and says what else was there.
    pub fn scan(
        &self,
        bytes: u64,
        take: impl FnMut(&FoundRow) -> Result<Occurrence>,
    ) -> Result<FileScan> {
        let name = self.path.display().to_string();
        let stored: Box<dyn Read> = if self.path.as_os_str() == STDIN {
            Box::new(io::stdin().lock())
        } else {
            Box::new(open_input(&self.path)?)
        };
        match niffler::get_reader(stored) {
            Ok((text, format)) => {
                FileScan::read(name, decoded(text.take(bytes)), format != niffler::Format::No, take)
            }
            Err(niffler::Error::FileTooShort) => Ok(FileScan::skipping(name, "it has no rows")),
            Err(niffler::Error::FeatureDisabled) => {
                let reason = "its compression is neither gzip nor zstd; unpack it into `report -`";
                Ok(FileScan::skipping(name, reason))
            }
            Err(niffler::Error::IOError(error)) => Err(error.into()),
        }
    }
}

fn walk(folder: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    let visible = entries.filter_entry(|entry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    });
    for entry in visible {
        let path = entry.map_err(Error::io)?.into_path();
        // Follows a link to a file, and leaves out pipes and sockets, which would block.
        if path.is_file() {
            found.push(path);
        }
    }
    Ok(())
}
