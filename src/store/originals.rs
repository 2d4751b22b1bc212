//! The saved originals, which are end to end in one file.

use std::collections::HashMap;
use std::io::{Read, Seek};
use std::path::PathBuf;

use fs_err::os::unix::fs::FileExt;

use super::sealed;
use super::state::{ORIGINALS_FILE, Original, State};
use crate::base::{RelPath, Result, Sha256, if_exists};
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
        let Some(mut file) = if_exists(fs_err::File::open(&originals.path))? else {
            return Ok(originals);
        };
        for (path, saved) in &state.files {
            let Some(saved) = &saved.before else { continue };
            let start = file.stream_position()?;
            if Sha256::of_reader(file.by_ref().take(saved.size as u64))? == saved.sha256 {
                originals.intact.insert(path.clone(), start);
            }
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
        let (owner, link) = (saved.owner, saved.link.clone());
        let content = Content { owner, link, ..Content::new(bytes, saved.mode) };
        if content.sha256 == saved.sha256 { Ok(content) } else { Err(damaged()) }
    }
}
