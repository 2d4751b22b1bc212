//! How often did the prefix cache hit, why did it miss, and what would help?
//!
//! ```text
//! rows ─► analysis ─► outcomes ─► tally, for each engine and period ─┬─► curve ─► advice
//!                                                                    ├─► timeline
//!                                                                    └─► prefixes
//! ```

mod advice;
mod caveats;
mod changes;
mod curve;
mod explain;
mod export;
mod prefixes;
mod summary;
mod tally;
mod timeline;
mod traces;
mod traffic;

pub use self::curve::Curve;
pub use self::explain::{Explanation, RequestId};
pub use self::export::Export;
pub use self::summary::{CacheSummary, ServerSummary, TraceReport};
pub use self::timeline::Interval;
pub use self::traces::{Selection, Traces};
pub use self::traffic::{HIT_SHARES, Traffic};
