//! Types and helpers that every layer uses. Nothing here knows about patches.

mod check;
mod files;
pub mod limits;
pub mod parallel;
mod path;
mod version;

pub use check::Check;
pub use common::*;
pub use files::{as_diff, cache_folder, required_cache_folder, toml_error, write_whole};
pub use path::{Globs, OVERLAY, RESERVED, RelPath, package_name};
pub use version::{Version, Versions};

/// For serde: a field is left out while it has its default.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
