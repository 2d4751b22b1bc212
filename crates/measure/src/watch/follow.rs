//! Reads what is appended to logs, through their rotation.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Seek;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::monitor::Monitor;
use crate::report::read::{Reader, in_order, raise_file_limit};
use crate::{findings, interrupt};
use common::{Result, invalid};

/// A file that starts with other bytes than it did has been truncated, and written again.
const HEAD_BYTES: usize = 256;

/// Files that are only an older one's copy.
const COMPRESSED: [&str; 5] = ["gz", "zst", "xz", "bz2", "tmp"];

struct Log {
    /// The name that it was written under.
    name: String,
    /// It shares its position with the reader's.
    file: File,
    head: Vec<u8>,
    reader: Reader,
    time_ns: u64,
    /// The reader's losses that are counted already.
    losses: [u64; 2],
}

pub struct Follower {
    paths: Vec<PathBuf>,
    /// By device and inode, so that a file is read on after it is renamed or deleted.
    logs: HashMap<(u64, u64), Log>,
    /// The paths that a warning has been given for.
    unreadable: HashSet<PathBuf>,
}

impl Follower {
    pub fn new(paths: &[PathBuf]) -> Result<Self> {
        raise_file_limit();
        for path in paths {
            if path.as_os_str() == "-" || (path.exists() && !path.is_file() && !path.is_dir()) {
                return Err(invalid!(
                    "watch follows files and folders, and {} is neither",
                    path.display()
                ));
            } else if !path.exists() {
                findings::note("waiting", format_args!("waiting for {}", path.display()));
            }
        }
        Ok(Self { paths: paths.to_vec(), logs: HashMap::new(), unreadable: HashSet::new() })
    }

    /// Gives `monitor` the rows that are new, in order of time.
    pub fn poll(&mut self, monitor: &mut Monitor) -> Result<()> {
        interrupt::check()?;
        let mut present = HashSet::new();
        let mut paths = Vec::from_iter(self.paths.iter().flat_map(|path| files(path)));
        // A rotation's copy comes before its original, while that is known as it was.
        paths.sort_by_cached_key(|path| Path::new(&written_as(path)) == path);
        for path in paths {
            match self.look_at(&path) {
                Ok(id) => _ = present.insert(id),
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Err(error) if self.unreadable.insert(path.clone()) => {
                    findings::warning(
                        "unreadable",
                        format_args!("cannot read {}: {error}", path.display()),
                    );
                }
                Err(_) => {}
            }
        }
        let mut logs = Vec::from_iter(self.logs.values_mut());
        let starts = Vec::from_iter(logs.iter().map(|log| log.time_ns));
        in_order(starts, |index, limit_ns| {
            let Log { name, reader, time_ns, losses, .. } = &mut logs[index];
            let reached_ns = reader.read_until(limit_ns, |found| {
                interrupt::check()?;
                Ok(monitor.add(name, found))
            })?;
            let before = *losses;
            *losses = [0, 1].map(|kind| before[kind].max(reader.losses()[kind]));
            monitor.count_losses(name, [0, 1].map(|kind| losses[kind] - before[kind]));
            *time_ns = reached_ns.unwrap_or(*time_ns);
            Ok(reached_ns)
        })?;
        self.logs.retain(|id, _| present.contains(id));
        monitor.count_files(self.logs.len());
        Ok(())
    }

    /// Starts to follow the file if it is new, or starts again if it was truncated.
    fn look_at(&mut self, path: &Path) -> std::io::Result<(u64, u64)> {
        let id_of = |found: &std::fs::Metadata| (found.dev(), found.ino());
        let id = id_of(&path.metadata()?);
        if let Some(log) = self.logs.get_mut(&id) {
            let now = head(&log.file)?;
            if now.starts_with(&log.head)
                && log.file.stream_position()? <= log.file.metadata()?.len()
            {
                log.head = now;
                return Ok(id);
            }
        }
        let file = File::open(path)?;
        let (id, head, reader) =
            (id_of(&file.metadata()?), head(&file)?, Reader::following(file.try_clone()?));
        let name = written_as(path);
        let is_original =
            |log: &&Log| log.name == name && !log.head.is_empty() && head.starts_with(&log.head);
        let losses = self.logs.values().find(is_original).map_or([0; 2], |log| log.losses);
        self.logs.insert(id, Log { name, file, head, reader, time_ns: 0, losses });
        Ok(id)
    }
}

fn head(file: &File) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; HEAD_BYTES];
    let count = file.read_at(&mut bytes, 0)?;
    bytes.truncate(count);
    Ok(bytes)
}

/// The files in a folder, or a file and those that it was rotated to.
fn files(path: &Path) -> Vec<PathBuf> {
    let is_visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let (folder, depth) = match path.parent().filter(|_| !path.is_dir()) {
        Some(folder) => (Path::new(".").join(folder), 1),
        None => (path.to_owned(), usize::MAX),
    };
    let entries =
        WalkDir::new(folder).max_depth(depth).into_iter().filter_entry(is_visible).flatten();
    let all = entries.map(|entry| match depth {
        1 => path.with_file_name(entry.file_name()),
        _ => entry.into_path(),
    });
    let is_wanted =
        |file: &PathBuf| depth > 1 || file == path || Path::new(&written_as(file)) == path;
    let is_plain = |file: &PathBuf| {
        file.extension().is_none_or(|own| COMPRESSED.iter().all(|one| own != *one))
    };
    all.filter(|file| is_wanted(file) && is_plain(file) && file.is_file()).collect()
}

/// A path without the number or the date that a rotation has put behind it.
fn written_as(path: &Path) -> String {
    let name = path.to_string_lossy();
    let is_suffix = |&(at, _): &(usize, &str)| {
        let rest = &name[at + 1..];
        name[..at].contains('.')
            && rest.starts_with(char::is_numeric)
            && rest.chars().all(|c| c.is_numeric() || c == '-')
    };
    let end = name.match_indices(['.', '-']).find(is_suffix).map_or(name.len(), |(at, _)| at);
    name[..end].to_owned()
}
