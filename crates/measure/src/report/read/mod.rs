//! From paths to rows.

mod find_row;
mod lines;
mod log_file;
mod rows;
mod scan;
mod step_line;

pub use self::find_row::FoundRow;
pub use self::log_file::LogFile;
pub use self::rows::{HexId, ProbeIdentity, Row, StepRow, TraceRow, WorkerRow};
pub use self::scan::{FileScan, Occurrence};
