//! The commands that write patches: `capture`, `refresh` and `rebase`.
//!
//! Their results are not trusted. Each patch is loaded again and planned like any other before it
//! is saved.

mod anchors;
mod capture;
mod editor;
mod edits;
mod rebase;
mod refresh;
mod tables;

pub use capture::Capture;
pub use rebase::{Conflict, EditOutcome, PatchOutcome, RebaseJob, Rebased, RebasedPatch, Workdir};
pub use refresh::{Refresh, Refreshed};

use crate::base::Globs;
use crate::engine::Environment;

/// Where `capture` and `refresh` look for hand edits.
pub struct HandEdits {
    pub environment: Environment,
    /// The original files, if they are not the published ones.
    pub against: Option<std::path::PathBuf>,
    pub offline: bool,
    pub exclude: Globs,
}

/// The usual reason why no patch can reproduce a file to the byte.
const LINE_ENDS: &str = "a patched file keeps its own line ends, and an added one gets LF";
