//! The commands that write patches: `capture`, `refresh`, `rebase` and `from-git`.
//!
//! Their results are not trusted. Each patch is loaded again and planned like any other before it
//! is saved.

mod anchors;
mod capture;
mod editor;
mod edits;
mod fold;
mod git;
mod hand_edits;
mod reanchor;
mod rebase;
mod rediff;
mod refresh;
mod restack;
mod shared;
mod switches;
mod tables;

pub use capture::Capture;
pub use editor::shown;
pub use git::{FromGit, Imported, ImportedPatch, to_git};
pub use hand_edits::HandEdits;
pub use rebase::{Conflict, EditOutcome, PatchOutcome, RebaseJob, Rebased, RebasedPatch, Workdir};
pub use refresh::{Refresh, Refreshed};
