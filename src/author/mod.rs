//! Writes patches: from an edited install, and from one release to another.
//!
//! Nothing here is trusted. Each patch is read back and planned like any other before it is
//! handed over.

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
