//! A patch once it is read: self-contained, with every source file taken in.
//!
//! The serialised form is stored in saved state, and its hash is the revision that lock files
//! pin. A new field must therefore be left out while it has its default.

use serde::{Deserialize, Serialize};

use crate::edit::{Hunk, TextOp};
use crate::hash::Sha256;
use crate::path::RelPath;
use crate::source::Location;
use crate::version::Versions;

/// The package that a patch is for unless it names another.
pub const DEFAULT_PACKAGE: &str = "vllm";

/// A named list of edits to one package, from a manifest, a diff or the built-in set.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Patch {
    pub(crate) name: String,
    pub(crate) package: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) versions: Option<Versions>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) requires: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) conflicts: Vec<String>,
    pub(crate) edits: Vec<Edit>,
    #[serde(skip)]
    pub(crate) description: Option<String>,
    #[serde(skip)]
    pub(crate) tested: Option<Versions>,
    #[serde(skip)]
    pub(crate) at: Option<Location>,
}

impl Patch {
    /// A patch for every release, with no tie to any other.
    pub(crate) fn new(name: &str, package: &str, edits: Vec<Edit>) -> Self {
        Self {
            name: name.to_owned(),
            package: package.to_owned(),
            versions: None,
            requires: Vec::new(),
            conflicts: Vec::new(),
            edits,
            description: None,
            tested: None,
            at: None,
        }
    }

    /// The name that it is recorded and rolled back by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Changes with what the patch does, and not with comments, layout or line ends.
    pub(crate) fn revision(&self) -> Sha256 {
        Sha256::of(serde_json::to_vec(self).expect("a patch has no map keys to fail on"))
    }

    /// Edits, with each hunk of a diff counted as one.
    pub(crate) fn size(&self) -> usize {
        let size = |edit: &Edit| match &edit.op {
            Op::Diff(diff) => diff.sections.iter().map(|s| s.hunks.len().max(1)).sum(),
            _ => 1,
        };
        self.edits.iter().map(size).sum()
    }
}

/// One `[[edit]]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The first that exists is edited. For a diff, where the guards look.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub file: Vec<RelPath>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub within: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub versions: Option<Versions>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub already_contains: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub must_contain: Vec<String>,
    pub op: Op,
    #[serde(skip)]
    pub at: Option<Location>,
}

impl Edit {
    /// An edit that is required and has no guards.
    pub fn new(file: Vec<RelPath>, op: Op) -> Self {
        Self {
            id: None,
            file,
            within: Vec::new(),
            versions: None,
            optional: false,
            already_contains: Vec::new(),
            must_contain: Vec::new(),
            op,
            at: None,
        }
    }
}

/// What an edit does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Op {
    Text(TextOp),
    AddFile { text: String },
    ReplaceFile { sha256: Vec<Sha256>, text: String },
    DeleteFile { sha256: Vec<Sha256> },
    Diff(Diff),
}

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

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
