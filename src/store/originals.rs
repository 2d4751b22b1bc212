//! The saved originals, which are end to end in one file.

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use fs_err::os::unix::fs::FileExt;

use super::sealed;
use super::state::{ORIGINALS_FILE, Original, State};
use crate::base::{RelPath, Result, Sha256, if_exists, parallel};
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
        let saved =
            state.files.iter().filter_map(|(path, file)| Some((path, file.before.as_ref()?)));
        let saved = Vec::from_iter(saved.scan(0_u64, |end, (path, saved)| {
            Some((path, saved, std::mem::replace(end, end.saturating_add(saved.size as u64))))
        }));
        let intact = parallel::map(&saved, parallel::cores(4), |&(path, saved, start)| {
            let Some(mut file) = if_exists(fs_err::File::open(&originals.path))? else {
                return Ok(None);
            };
            file.seek(SeekFrom::Start(start))?;
            Ok((Sha256::of_reader(file.take(saved.size as u64))? == saved.sha256)
                .then(|| (path.clone(), start)))
        })?;
        originals.intact.extend(intact.into_iter().flatten());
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
