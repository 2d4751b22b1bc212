//! What the patcher and the measuring tools both need: the error, findings, users' files, the
//! console, tables and JSON output.

pub mod console;
mod error;
mod finding;
pub mod flag;
mod hash;
mod input;
pub mod interrupt;
pub mod limit;
mod lines;
mod location;
mod output;
pub mod table;

pub use error::{Case, Error, ErrorKind, Result};
pub use finding::{EditName, Finding, Severity};
pub use hash::{Rehasher, Sha256, git_blob_id};
pub use input::{as_text, decoded, if_exists, open_input, read_bytes, read_stream, read_text};
pub use lines::{Lines, line_end, unix_lines, whole_lines};
pub use location::{InputFile, Location};
pub use output::Output;
