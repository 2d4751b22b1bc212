//! Unified diffs: what they say, how they are read and written, and which files their paths name.

mod layout;
mod message;
mod names;
mod parse;
mod prose;
mod rewrite;
mod write;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub use layout::{DiffPath, Layout, is_native};
pub use message::Message;
pub use parse::{CUT_SHORT_ADVICE, parse};
pub use rewrite::{Hashes, SavedDiff};
pub use write::{
    ChangeSet, File, FileChange, FileDiff, FileSide, fingerprint, is_same, write, write_as_git,
};

use crate::base::{Location, git_blob_id, is_default};
use crate::edit::Hunk;

/// A unified diff, or a series of them. Its paths are as written: what they mean depends on the
/// tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diff {
    #[serde(flatten)]
    pub options: DiffOptions,
    pub sections: Vec<Section>,
    /// Files that it names without giving their change, as in `Only in …`. They are not saved,
    /// since a diff is only applied if none of them matters.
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
    /// Names an option in a message: as a flag, or as a manifest's key if the diff came from one.
    pub fn option_name(&self, flag: &str, key: &str) -> String {
        if self.origin == Origin::Manifest { format!("`{key}`") } else { flag.to_owned() }
    }

    /// The lines of its `text` that are about no file, up to its last one: what its author wrote.
    pub fn prose(&self, text: &str) -> String {
        let (lines, mut prose, mut start) = (Vec::from_iter(text.lines()), String::new(), 0);
        // These are the tool's words, such as `diff -ru a/x b/x` or `Index: x`.
        let is_noise = |line: &&&str| {
            ["diff ", "Index: ", "====", "Only in "].iter().any(|word| line.starts_with(word))
        };
        for section in &self.sections {
            let above = lines.get(start..section.lines.start).unwrap_or_default();
            prose.extend(above.iter().filter(|line| !is_noise(line)).flat_map(|line| [line, "\n"]));
            start = section.lines.end;
        }
        if prose.trim().is_empty() { String::new() } else { prose }
    }

    /// Whether one diff is plausibly a revision of the other: they share at least half of the
    /// smaller one's context and removed lines, compared by file name.
    pub fn resembles(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|diff| {
            let mut lines = HashSet::new();
            for section in &diff.sections {
                let file = section.name().rsplit('/').next();
                let all = section.hunks.iter().flat_map(|hunk| &hunk.lines);
                let old = all.filter(|line| !line.starts_with('+'));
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
    let header = start.downwards().find(is_hunk)?;
    let mut body = header.downwards().skip(1).take_while(|line| !is_hunk(line));
    body.find(|line| line.text().strip_prefix(sign) == Some(code.trim_end()))
}

/// How to apply a diff.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DiffOptions {
    /// Leading path components to drop; worked out if `None`.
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
    /// From git's `index` line. The hashes only help to place hunks, so they are saved separately,
    /// and the revision does not depend on them.
    #[serde(skip)]
    pub blobs: Option<Blobs>,
    #[serde(skip)]
    pub at: Option<Location>,
    /// Its lines in the diff's file, from 0.
    #[serde(skip)]
    pub lines: std::ops::Range<usize>,
}

/// Prefixes of git's hashes of a file, before and after.
pub type Blobs = [String; 2];

impl Section {
    pub fn name(&self) -> &str {
        self.to.as_deref().or(self.from.as_deref()).unwrap_or_default()
    }

    /// Whether it may add its file. Without git's headers or `/dev/null`, only the hunk tells.
    pub fn may_create(&self) -> bool {
        let from_nothing = matches!(&self.hunks[..], [only] if only.starts_from_nothing());
        self.from.is_none() || (from_nothing && self.to.is_some() && self.blobs.is_none())
    }

    /// Whether these bytes have the hash of its old file, and whether they have that of its new one.
    pub fn matches_blobs(&self, bytes: &[u8]) -> [bool; 2] {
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
    /// Refused, unless it is excluded or outside the package.
    Binary,
    /// A symbolic link or a submodule. Refused likewise.
    Link,
}
