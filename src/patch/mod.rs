//! Loads patches. A loaded [`Patch`] is self-contained: it holds the text of every source file.

mod builtin;
mod conditions;
mod folder;
mod format;
mod inverse;
mod keys;
mod manifest;
mod save;
mod select;
mod series;
mod stored;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use builtin::{CACHE_KEY, DEFAULT_BUILTINS, builtin_names, is_builtin};
pub use conditions::{Evidence, parse_switch};
pub use folder::files_below;
pub use format::Manifest;
pub use manifest::patch_name;
pub use save::{AsRead, Unsaved, real_path, recover, save};
pub use select::{Kind, Loader, Selection};
pub use series::{Entry, SERIES, is_series, series_line};

use crate::base::{Check, InputFile, Location, RelPath, Result, Sha256, Versions, is_default};
use crate::diff::{Diff, Message, Origin, Section};
use crate::edit::TextOp;
use crate::tree::Tree;

/// The package that a patch is for unless it names another.
pub const DEFAULT_PACKAGE: &str = "vllm";

/// A named list of edits to one package, from a manifest, a diff or the built-in set.
#[derive(Clone, Debug, Default)]
pub struct Patch {
    pub(crate) name: String,
    pub(crate) package: String,
    pub(crate) versions: Option<Versions>,
    pub(crate) requires: Vec<String>,
    pub(crate) conflicts: Vec<String>,
    pub(crate) when_env: Option<String>,
    pub(crate) unless_env: Option<String>,
    pub(crate) optional: bool,
    pub(crate) obsolete_if: Vec<Evidence>,
    pub(crate) edits: Vec<Edit>,
    /// A variable had switched it off when it was named.
    pub(crate) is_off: bool,
    /// The checks whose findings do not fail this patch.
    pub(crate) allow: BTreeSet<Check>,
    /// For a saved patch, the [identities](crate::Finding::identity) of the findings that it was applied with.
    pub(crate) accepted: BTreeSet<String>,
    pub(crate) upstream: Option<String>,
    pub(crate) source: Source,
    /// Its manifest or diff, if that is a file.
    pub(crate) path: Option<PathBuf>,
    pub(crate) description: Option<String>,
    /// For a plain diff, the text above its first file, such as a mail's headers and message.
    pub(crate) prose: String,
    pub(crate) metadata: toml::Table,
    pub(crate) tested: Option<Versions>,
    pub(crate) test: Option<Test>,
    /// The series' lines that name it, innermost first.
    pub(crate) lines: Vec<Entry>,
    pub(crate) at: Option<Location>,
    /// The folder or series that it came from, unless it was named directly.
    pub(crate) found_in: Option<Arc<Folder>>,
}

/// A command that shows that a patch works. Only `test` runs it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Test {
    /// The program and its arguments.
    pub words: Vec<String>,
    /// Where it runs: in the folder of the manifest or the series that names it.
    pub folder: PathBuf,
}

impl Test {
    fn new(words: Vec<String>, at: &Location) -> Result<Self, String> {
        if words.first().is_none_or(String::is_empty) {
            return Err("a test needs a program to run".into());
        }
        Ok(Self { words, folder: at.file().with_file_name("") })
    }
}

/// Whose a patch is, and whether it was asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    #[default]
    User,
    Builtin,
    /// A built-in that was not named, and came with the user's patches.
    Automatic,
}

/// A folder of patches, or a series.
#[derive(Debug)]
pub struct Folder {
    pub name: String,
    /// Notes on files in it that look like patches but are not loaded.
    pub notes: Vec<String>,
}

impl Patch {
    /// A patch for every release, with no conditions or requirements.
    pub(crate) fn new(name: &str, package: &str, edits: Vec<Edit>) -> Self {
        Self { name: name.to_owned(), package: package.to_owned(), edits, ..Self::default() }
    }

    /// The name that it is recorded and rolled back by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether a run may skip it, for example when its package is not installed.
    pub(crate) fn is_dispensable(&self) -> bool {
        self.optional || self.is_off
    }

    /// The releases that it is for, by its manifest or its line in a series.
    pub(crate) fn releases(&self) -> Option<&Versions> {
        self.versions.as_ref().or_else(|| self.as_plain_diff().and(self.edits[0].versions.as_ref()))
    }

    /// A manifest's description, or the subject of a diff.
    pub(crate) fn summary(&self) -> Option<String> {
        self.description.clone().or_else(|| Message::of(&self.prose).subject())
    }

    /// Its diffs' sections, in order.
    pub(crate) fn sections(&self) -> impl Iterator<Item = &Section> {
        self.edits.iter().filter_map(Edit::diff).flat_map(|diff| &diff.sections)
    }

    /// The whole files that it adds, with their texts.
    pub(crate) fn added_files(&self) -> BTreeMap<RelPath, &str> {
        let mut added = BTreeMap::new();
        for edit in &self.edits {
            match (&edit.op, edit.file.first()) {
                (Op::AddFile { text }, Some(path)) => added.extend([(path.clone(), &**text)]),
                (Op::AddFolder(files), _) => {
                    added.extend(files.iter().map(|(path, text)| (edit.place_of(path), &**text)));
                }
                _ => {}
            }
        }
        added
    }

    /// The diff and its file's folder, if the patch is a bare diff file with no manifest.
    pub(crate) fn as_plain_diff(&self) -> Option<(&Diff, PathBuf)> {
        let diff = self.edits.first()?.diff().filter(|diff| diff.origin == Origin::Argument)?;
        let folder = self.at.as_ref()?.file().parent()?.components();
        Some((diff, folder.filter(|part| *part != Component::CurDir).collect()))
    }

    /// The user's files that it was read from.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        let sources = self.edits.iter().flat_map(|edit| &edit.sources);
        let sources = sources.map(|source| Path::new(&source.name));
        let all = self.path.as_deref().map(|own| std::iter::once(own).chain(sources));
        all.into_iter().flatten()
    }

    /// The notes of the folders that `patches` came from.
    pub(crate) fn folder_notes<'a>(patches: impl IntoIterator<Item = &'a Self>) -> Vec<String> {
        let folders = patches.into_iter().filter_map(|patch| patch.found_in.as_ref());
        let notes: BTreeSet<_> = folders.flat_map(|folder| &folder.notes).collect();
        notes.into_iter().cloned().collect()
    }

    /// The number of edits, with each hunk of a diff and each file of a folder counted as one.
    pub(crate) fn size(&self) -> usize {
        let size = |edit: &Edit| match &edit.op {
            Op::Diff(diff) => diff.sections.iter().map(|s| s.hunks.len().max(1)).sum(),
            Op::AddFolder(files) => files.len(),
            _ => 1,
        };
        self.edits.iter().map(size).sum()
    }
}

/// One `[[edit]]`. It is part of a [stored](stored) patch.
#[serde_with::apply(
    Option => #[serde(skip_serializing_if = "Option::is_none")],
    Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")],
)]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub id: Option<String>,
    /// The first that exists is edited. For a diff, it is also where the guards look.
    pub file: Vec<RelPath>,
    pub within: Vec<String>,
    pub versions: Option<Versions>,
    pub only_if: Vec<Evidence>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    pub already_contains: Vec<String>,
    pub must_contain: Vec<String>,
    pub op: Op,
    #[serde(skip)]
    pub at: Option<Location>,
    /// The files that its texts came from.
    #[serde(skip)]
    pub sources: Vec<Arc<InputFile>>,
}

impl Edit {
    /// Finds the line of the manifest or of a source file that put `code` at `line` of `file`.
    pub fn source_line(&self, file: &RelPath, line: usize, code: &str) -> Option<Location> {
        let code = code.trim();
        if code.is_empty() {
            return None;
        }
        // Among a folder's files, the one whose path ends most like `file` is preferred.
        let shared = |source: &&Arc<InputFile>| {
            let parts = source.name.rsplit('/').zip(file.as_str().rsplit('/'));
            parts.take_while(|(a, b)| a == b).count()
        };
        let copies =
            self.sources.iter().filter(|source| source.at_line(line).text().trim() == code);
        if let Some(source) = copies.max_by_key(shared) {
            return Some(source.at_line(line));
        }
        let starts_edit = |line: &Location| line.text().replace(' ', "").starts_with("[[edit]]");
        let header = self.at.as_ref()?.upwards().find(starts_edit);
        let below = header.iter().flat_map(|header| header.downwards().skip(1));
        let own = below.take_while(|line| !starts_edit(line));
        let tops = Vec::from_iter(self.sources.iter().map(|source| source.at_line(1)));
        let mut lines = own.chain(tops.iter().flat_map(Location::downwards));
        lines.find(|line| {
            line.text().contains(code) || line.text().replace("\\\"", "\"").contains(code)
        })
    }

    /// Where it puts a file of the folder that it adds.
    pub fn place_of(&self, path: &RelPath) -> RelPath {
        self.file.first().map_or_else(|| path.clone(), |folder| folder.join(path))
    }

    pub fn diff(&self) -> Option<&Diff> {
        if let Op::Diff(diff) = &self.op { Some(diff) } else { None }
    }

    pub fn text_op(&self) -> Option<&TextOp> {
        if let Op::Text(op) = &self.op { Some(op) } else { None }
    }

    /// Whether its `only-if`, if it has one, holds for `tree`.
    pub fn is_for(&self, tree: &dyn Tree) -> Result<bool> {
        Ok(self.only_if.is_empty() || Evidence::find(&self.only_if, tree)?.is_some())
    }

    pub fn has_guards(&self) -> bool {
        !self.already_contains.is_empty() || !self.must_contain.is_empty()
    }

    /// An edit that is required and has no guards.
    pub fn new(file: Vec<RelPath>, op: Op) -> Self {
        Self {
            id: None,
            file,
            within: Vec::new(),
            versions: None,
            only_if: Vec::new(),
            optional: false,
            already_contains: Vec::new(),
            must_contain: Vec::new(),
            op,
            at: None,
            sources: Vec::new(),
        }
    }
}

/// What an edit does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Op {
    Text(TextOp),
    AddFile {
        text: String,
    },
    /// Each file's path below the edit's `file`, and its text.
    AddFolder(BTreeMap<RelPath, String>),
    ReplaceFile {
        sha256: Vec<Sha256>,
        text: String,
    },
    DeleteFile {
        sha256: Vec<Sha256>,
    },
    Diff(Diff),
}
