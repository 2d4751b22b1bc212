//! Unified diffs: what they say, how they are read and written, and which files their paths name.

mod layout;
mod names;
mod parse;
mod prose;
mod rewrite;
mod write;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub use layout::{DiffPath, Layout, is_native};
pub use parse::parse;
pub use rewrite::SavedDiff;
pub use write::{FileDiff, FileSide, write};

use crate::base::{Location, git_blob_id, is_default};
use crate::edit::Hunk;

/// A unified diff, or a series of them. Its paths are as written: what they mean depends on the
/// tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diff {
    #[serde(flatten)]
    pub options: DiffOptions,
    pub sections: Vec<Section>,
    /// Files that it names and gives no change for, as in `Only in …`. A diff that was applied had
    /// none that mattered, so they are not saved.
    #[serde(skip)]
    pub mentions: Vec<Section>,
    #[serde(skip)]
    pub origin: Origin,
}

/// How a diff reached the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    Argument,
    StandardInput,
    Manifest,
    #[default]
    SavedState,
}

impl Diff {
    /// An option as the user would give it for this diff: a flag, or a key of its edit.
    pub fn spell(&self, flag: &str, key: &str) -> String {
        if self.origin == Origin::Manifest { format!("`{key}`") } else { flag.to_owned() }
    }

    /// Whether one is plausibly a revision of the other: of the files and the old lines that the
    /// smaller rests on, half are the other's too.
    pub fn resembles(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|diff| {
            let mut lines = HashSet::new();
            for section in &diff.sections {
                let file = section.name().rsplit('/').next();
                let old = section
                    .hunks
                    .iter()
                    .flat_map(|hunk| &hunk.lines)
                    .filter(|l| !l.starts_with('+'));
                let mut old =
                    old.map(|line| line[1..].trim()).filter(|line| !line.is_empty()).peekable();
                let whole_file = old.peek().is_none().then_some("");
                lines.extend(old.chain(whole_file).map(|line| (file, line)));
            }
            lines
        });
        2 * ours.intersection(&theirs).count() >= ours.len().min(theirs.len())
    }
}

/// The line that adds or removes `code`, as `sign` says, in the first hunk from `start` on.
pub fn line_below(start: &Location, sign: char, code: &str) -> Option<Location> {
    let is_hunk = |line: &Location| line.text().starts_with("@@ ");
    let mut body = start
        .downwards()
        .skip_while(|line| !is_hunk(line))
        .skip(1)
        .take_while(|line| !is_hunk(line));
    body.find(|line| line.text().strip_prefix(sign) == Some(code.trim_end()))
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
    /// From git's `index` line. They are evidence and no part of the change, so they are saved
    /// apart, and the revision does not depend on them.
    #[serde(skip)]
    pub blobs: Option<Blobs>,
    #[serde(skip)]
    pub at: Option<Location>,
    /// Its lines in the diff's file, from 0.
    #[serde(skip)]
    pub lines: std::ops::Range<usize>,
}

/// The start of git's hash of a file, before and after.
pub type Blobs = [String; 2];

impl Section {
    pub fn name(&self) -> &str {
        self.to.as_deref().or(self.from.as_deref()).unwrap_or_default()
    }

    /// Whether it may add its file. Without git's headers or `/dev/null`, only the hunk tells.
    pub fn may_create(&self) -> bool {
        let from_nothing =
            matches!(&self.hunks[..], [only] if only.start.0 == 0 && only.old_text().is_empty());
        self.from.is_none() || (from_nothing && self.to.is_some() && self.blobs.is_none())
    }

    /// Whether these bytes are the file that it was made from, and whether they are its result.
    pub fn identifies(&self, bytes: &[u8]) -> [bool; 2] {
        let Some(blobs) = &self.blobs else { return [false; 2] };
        let id = git_blob_id(bytes);
        blobs.each_ref().map(|start| id.starts_with(start))
    }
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
