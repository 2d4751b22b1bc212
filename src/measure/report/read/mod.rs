//! From paths to rows.

mod layout;
mod rows;
mod scan;
mod source;

pub use self::rows::{ProbeIdentity, Row, Session, Step, Trace, Worker};
pub use self::scan::Scan;
pub use self::source::Source;
