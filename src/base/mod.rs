//! What every other part stands on. Nothing here knows about patches.

mod error;
mod files;
mod hash;
pub mod limits;
mod lines;
mod location;
pub mod parallel;
mod path;
mod version;

pub(crate) use error::{Case, Result};
pub use error::{Error, ErrorKind};
pub use files::{
    as_diff, as_text, cache_folder, decoded, if_exists, open_input, read_bytes, read_stream,
    read_text, toml_error, write_all, write_whole,
};
pub use hash::{Rehasher, Sha256, git_blob_id};
pub use lines::{Lines, line_end, unix_lines, whole_lines};
pub use location::{InputFile, Location};
pub use path::{Globs, OVERLAY, RESERVED, RelPath, package_name};
pub use version::{Version, Versions};

/// For serde: a field is left out while it has its default.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
