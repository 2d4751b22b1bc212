//! What every other part stands on. Nothing here knows about patches.

pub mod error;
pub mod files;
pub mod hash;
pub mod limits;
pub mod lines;
pub mod location;
pub mod parallel;
pub mod path;
pub mod version;

/// For serde: a field is left out while it has its default.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
