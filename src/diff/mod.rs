//! Unified diffs: what they say, how they are read and written, and which files their paths name.

mod layout;
mod parse;
mod write;

use serde::{Deserialize, Serialize};

pub use layout::{DiffPath, Layout, is_native};
pub use parse::parse;
pub use write::{FileDiff, FileSide, write};

use crate::base::{Location, is_default};
use crate::edit::Hunk;

/// A unified diff, or a series of them. Its paths are as written: what they mean depends on the
/// tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diff {
    #[serde(flatten)]
    pub options: DiffOptions,
    pub sections: Vec<Section>,
}

/// How to take a diff.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DiffOptions {
    /// Leading path components to drop; worked out if `None`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strip: Option<usize>,
    /// Context lines at each end of a hunk that may be ignored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fuzz: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
}

/// The part of a diff that is about one file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Section {
    /// `None` if the file is created.
    pub from: Option<String>,
    /// `None` if the file is deleted.
    pub to: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: SectionKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executable: Option<bool>,
    pub hunks: Vec<Hunk>,
    #[serde(skip)]
    pub at: Option<Location>,
}

/// What a section does besides its hunks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SectionKind {
    #[default]
    Text,
    Rename,
    Copy,
    /// Refused, unless it is left out.
    Binary,
    /// A symbolic link or a submodule. Refused, unless it is left out.
    Link,
}
