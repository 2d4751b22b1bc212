//! From paths to rows.

mod log_file;
mod rows;
mod scan;

pub use self::log_file::LogFile;
pub use self::rows::{ProbeIdentity, Row, Session, Step, Trace, Worker};
pub use self::scan::Scan;
