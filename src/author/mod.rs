//! The commands that write patches: `capture`, `refresh` and `rebase`.
//!
//! Their results are not trusted. Each patch is loaded again and planned like any other before it
//! is saved.

mod anchors;
mod capture;
mod editor;
mod edits;
mod hand_edits;
mod rebase;
mod rediff;
mod refresh;
mod shared;
mod tables;

pub use capture::Capture;
pub use editor::shown;
pub use hand_edits::HandEdits;
pub use rebase::{Conflict, EditOutcome, PatchOutcome, RebaseJob, Rebased, RebasedPatch, Workdir};
pub use refresh::{Refresh, Refreshed};
