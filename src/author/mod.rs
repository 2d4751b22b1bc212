//! Writes patches: from an edited install, and from one release to another.
//!
//! Nothing here is trusted. Each patch is read back and planned like any other before it is
//! handed over.

mod anchors;
mod capture;
mod edits;
mod manuscript;
mod rebase;
mod refresh;
mod tables;

pub use capture::{Capture, Captured};
pub use manuscript::{changes_to, save};
pub use rebase::{
    Conflict, Rebase, RebaseOutcome, Rebased, RebasedEdit, RebasedPatch, Standing, Workdir, copies,
};
pub use refresh::{Refresh, Refreshed};
