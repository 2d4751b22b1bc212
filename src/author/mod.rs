//! Writes manifests: from an edited install, and from one release to another.
//!
//! Nothing here is trusted. Each manifest is read back and planned like any other before it is
//! handed over.

mod anchors;
mod capture;
mod rebase;
mod tables;

pub use capture::{Capture, Captured};
pub use rebase::{Conflict, Rebase, RebaseOutcome, RebasedEdit};
