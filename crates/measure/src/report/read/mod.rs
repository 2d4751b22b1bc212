//! From paths to rows.

mod find_row;
mod lines;
mod log_file;
mod merge;
mod mooncake;
mod reader;
mod rows;
mod scan;
mod step_line;
mod trace_row;

pub use self::find_row::FoundRow;
pub use self::log_file::LogFile;
pub use self::merge::{in_order, raise_file_limit, read_all};
pub use self::mooncake::MooncakeRow;
pub use self::reader::Reader;
pub use self::rows::{HexId, ProbeIdentity, Row, StepRow, WorkerRow};
pub use self::scan::{FileScan, Occurrence};
pub use self::trace_row::{EngineInfo, TraceRow};
