//! Which files the user's paths stand for, and what each is called in the report.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{self, Path, PathBuf};

use walkdir::WalkDir;

use super::Reader;
use common::{Error, Result, console, decoded, invalid, open_input};

const STDIN: &str = "-";

#[derive(Clone)]
pub struct LogFile {
    pub index: usize,
    /// The path as the user would type it.
    pub path: PathBuf,
    /// The path without the folders that all the files share.
    pub label: String,
    /// The same for the files of one folder.
    pub folder: usize,
    /// The same for those that the user named by one folder, with its subfolders, or in one.
    pub run: usize,
}

impl LogFile {
    /// Expands folders, in name order and without hidden entries. A file named twice counts once.
    pub fn find(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        let mut runs = HashMap::new();
        for path in paths {
            let before = found.len();
            if path.is_dir() {
                walk(path, &mut found)?;
            } else if path.as_os_str() == STDIN || path.try_exists().unwrap_or(true) {
                found.push(path.clone());
            } else {
                return Err(invalid!("{} does not exist", path.display()));
            }
            let run = if path.is_dir() { path::absolute(path)? } else { folder_of(path) };
            for path in &found[before..] {
                runs.entry(path.clone()).or_insert_with(|| run.clone());
            }
        }
        let mut seen = HashSet::new();
        found.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));

        let mut folders = found.first().into_iter().flat_map(|path| path.ancestors().skip(1));
        let shared = folders.find(|folder| found.iter().all(|path| path.starts_with(folder)));
        let mut numbers = HashMap::new();
        let mut number = |folder: PathBuf| {
            let next = numbers.len();
            *numbers.entry(folder).or_insert(next)
        };
        let log_file = |(index, path): (usize, &PathBuf)| {
            let short = shared.and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(path);
            let label =
                if path.as_os_str() == STDIN { "stdin".into() } else { short.to_string_lossy() };
            let (folder, run) = (number(folder_of(path)), number(runs[path].clone()));
            Self { index, path: path.clone(), label: console::printable(&label), folder, run }
        };
        Ok(found.iter().enumerate().map(log_file).collect())
    }

    /// A pipe can be read only once.
    pub(super) fn can_peek(&self) -> bool {
        self.path.as_os_str() != STDIN && self.path.is_file()
    }

    /// Opens the first `bytes` of its text.
    pub(super) fn open(&self, bytes: u64) -> Result<Reader> {
        let name = self.path.display().to_string();
        let stored: Box<dyn Read> = if self.path.as_os_str() == STDIN {
            Box::new(io::stdin().lock())
        } else {
            Box::new(open_input(&self.path)?)
        };
        let mut stored = BufReader::new(stored);
        let opened = match stored.fill_buf()? {
            // pzstd starts with a frame to be skipped, which niffler does not know for zstd.
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let text: Box<dyn Read> = Box::new(zstd::Decoder::with_buffer(stored)?);
                Ok((text, niffler::Format::Zstd))
            }
            _ => niffler::get_reader(Box::new(stored)),
        };
        match opened {
            Ok((text, format)) => Ok(Reader::new(
                name,
                Box::new(decoded(text.take(bytes))),
                format != niffler::Format::No,
            )),
            Err(niffler::Error::FileTooShort) => Ok(Reader::skipping(name, "it has no rows")),
            Err(niffler::Error::FeatureDisabled) => {
                let reason = "its compression is neither gzip nor zstd; unpack it into `report -`";
                Ok(Reader::skipping(name, reason))
            }
            Err(niffler::Error::IOError(error)) => Err(error.into()),
        }
    }
}

fn folder_of(file: &Path) -> PathBuf {
    let path = path::absolute(file).unwrap_or_default();
    path.parent().unwrap_or(&path).to_owned()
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
