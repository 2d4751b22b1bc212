//! Which lines of the patches ran.
//!
//! `run` writes a [`Header`](format::Header) to the coverage file, the overlay's tracer appends
//! events from every Python process, and `coverage` judges each patch by them.

mod events;
mod format;
mod lcov;
mod start;
mod verdict;

pub use lcov::lcov;
pub use start::start;
pub use verdict::{Coverage, FileCoverage, Gap, LineCoverage, PatchCoverage};
