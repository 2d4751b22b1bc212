//! From paths to rows.

mod find_row;
mod lines;
mod log_file;
mod rows;
mod scan;
mod step_line;

pub use self::find_row::Found;
pub use self::log_file::LogFile;
pub use self::rows::{HexId, ProbeIdentity, Row, Step, Trace, Worker};
pub use self::scan::{Scan, Taken};
