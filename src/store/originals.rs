//! The saved originals, which are end to end in one file.

use std::collections::HashMap;
use std::io::{BufReader, Read};
use std::path::PathBuf;

use fs_err::os::unix::fs::FileExt;

use super::sealed;
use super::state::{ORIGINALS_FILE, Original, State};
use crate::base::error::Result;
use crate::base::files::if_exists;
use crate::base::hash::{self, Sha256};
use crate::base::path::RelPath;
use crate::tree::{Content, Install, Tree};

/// Every original is hashed on opening, and none is kept in memory.
#[derive(Default)]
pub struct Originals {
    path: PathBuf,
    /// Where each one starts, of those that match their hashes.
    intact: HashMap<RelPath, u64>,
}

impl Originals {
    pub fn open(install: &Install, state: &State) -> Result<Self> {
        let mut originals =
            Self { path: install.location().join(ORIGINALS_FILE), ..Self::default() };
        let Some(file) = if_exists(fs_err::File::open(&originals.path))? else {
            return Ok(originals);
        };
        let (mut reader, mut start) = (BufReader::with_capacity(hash::BUFFER, file), 0_u64);
        for (path, file) in &state.files {
            let Some(saved) = &file.before else { continue };
            if Sha256::of_reader(reader.by_ref().take(saved.size as u64))? == saved.sha256 {
                originals.intact.insert(path.clone(), start);
            }
            start = start.saturating_add(saved.size as u64);
        }
        Ok(originals)
    }

    pub fn has(&self, path: &RelPath) -> bool {
        self.intact.contains_key(path)
    }

    pub fn read(&self, path: &RelPath, saved: &Original) -> Result<Content> {
        let damaged = || sealed::damaged(&self.path, &format_args!("it has lost {path}"));
        let start = *self.intact.get(path).ok_or_else(damaged)?;
        let mut bytes = vec![0; saved.size];
        fs_err::File::open(&self.path)?.read_exact_at(&mut bytes, start)?;
        let content = Content {
            owner: saved.owner,
            link: saved.link.clone(),
            ..Content::new(bytes, saved.mode)
        };
        if content.sha256 == saved.sha256 { Ok(content) } else { Err(damaged()) }
    }
}
