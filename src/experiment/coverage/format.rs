//! The coverage file: JSON Lines, with a header and then an event in each row.

use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::{Result, invalid, limits};
use crate::python::Probe;

/// How the file starts, up to the version of its format.
pub const MAGIC: &str = "{\"vllm_patch_coverage\":";
pub const VERSION: u32 = 1;

/// All that `coverage` needs besides the events, so that the file can be read anywhere.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub vllm_patch_coverage: u32,
    pub watched: Vec<Watched>,
    pub patches: Vec<WrittenPatch>,
}

/// A file for the tracer to watch. An event names it by its index.
#[derive(Serialize, Deserialize)]
pub struct Watched {
    /// It has no links in it.
    pub path: PathBuf,
    /// Its size, and its time in nanoseconds.
    pub stamp: (u64, i64),
    pub lines: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct WrittenPatch {
    pub name: String,
    pub files: Vec<WrittenFile>,
}

/// What one patch has made of one file.
#[derive(Serialize, Deserialize)]
pub struct WrittenFile {
    /// Such as `vllm/v1/core/sched/scheduler.py`.
    pub name: String,
    /// Its index in [`Header::watched`], if there are `lines` or `deletions`.
    pub watched: Option<usize>,
    pub lines: Vec<WrittenLine>,
    /// Where it only takes lines out: in the def that starts at this line, or outside any.
    pub deletions: Vec<Option<usize>>,
    /// Why there are no `lines`.
    pub unobservable: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct WrittenLine {
    pub line: usize,
    pub text: String,
    pub probe: Probe,
}

#[derive(Deserialize)]
pub struct Event {
    pub event: EventKind,
    pub pid: u32,
    pub process: String,
    #[serde(default)]
    pub file: usize,
    #[serde(default)]
    pub lines: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    /// A Python has started.
    Start,
    /// It is one from before 3.12.
    StartOld,
    /// The file is loaded, and these lines of it have bytecode.
    Import,
    /// It is loaded, and is no longer the file that the header describes.
    Changed,
    /// The def that starts at this line is called.
    Call,
    /// So is a lambda.
    Lambda,
    Line,
    /// torch.compile has read the def with these lines.
    Compiled,
    /// Triton has.
    Kernel,
    /// Another tracer has taken the place of ours.
    Displaced,
}

/// The next row, with its line end if it is whole. It is empty at the end of the file.
pub fn next_row(file: &mut impl BufRead) -> Result<Vec<u8>> {
    let mut row = Vec::new();
    file.take(limits::SAVED as u64).read_until(b'\n', &mut row)?;
    Ok(row)
}

impl Header {
    pub fn read(file: &mut impl BufRead, path: &Path) -> Result<Self> {
        let (start, shown) = (file.fill_buf()?, path.display());
        if !start.starts_with(MAGIC.as_bytes()) {
            let error = invalid!("{shown} is not a coverage file");
            return Err(error.advise("`run --coverage FILE` writes one"));
        } else if !start.starts_with(format!("{MAGIC}{VERSION},").as_bytes()) {
            let error = invalid!("{shown} has a newer format than this vllm-patch reads");
            return Err(error.advise("upgrade vllm-patch"));
        }
        serde_json::from_slice(&next_row(file)?)
            .map_err(|error| invalid!("the first row of {shown} is damaged: {error}"))
    }
}
