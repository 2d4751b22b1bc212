//! Reads manifests and diffs into [`Patch`]es, and blames a line for whatever is wrong.

mod builtin;
mod format;
mod resolve;
mod unified;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

pub use builtin::builtin_names;
pub use format::Manifest;
pub use resolve::patch_name;

use crate::error::{Error, Result};
use crate::limits;
use crate::patch::{DEFAULT_PACKAGE, Diff, DiffOptions, Edit, Op, Patch};
use crate::source::{Source, read_text, unix_lines};

impl Patch {
    /// Reads patches as the command line names them: each is a built-in's name, a `.toml`
    /// manifest, a `.patch` or `.diff` file, or a folder of those.
    pub fn load(names: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Self>> {
        Loader::default().load(names)
    }

    /// The patches that ship with the tool.
    pub fn builtins() -> Result<Vec<Self>> {
        Self::load(builtin_names())
    }
}

/// Reads the patches of one run, within that run's limits.
#[derive(Default)]
pub struct Loader {
    /// For diffs that are named directly, with no manifest to say how to take them.
    diff_options: DiffOptions,
    diff_package: Option<String>,
    bytes: usize,
    /// Files that manifests took in, which a folder must not give again as patches of their own.
    sources: HashSet<PathBuf>,
}

impl Loader {
    pub fn new(diff_options: DiffOptions, diff_package: Option<String>) -> Self {
        Self { diff_options, diff_package, ..Self::default() }
    }

    pub fn load(mut self, names: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Patch>> {
        let mut patches = Vec::new();
        for name in names {
            let path = name.as_ref();
            if let Some(source) = builtin::manifest(path) {
                patches.push(resolve::manifest(&source, &mut builtin::read)?);
            } else if path.is_dir() {
                patches.extend(self.folder(path)?);
            } else {
                patches.push(self.file(path)?);
            }
        }
        if patches.iter().map(Patch::size).sum::<usize>() > limits::EDITS {
            return Err(too_many_edits());
        }
        without_repeats(patches)
    }

    /// Reads a manifest's text, whose source files are relative to `path`.
    pub fn manifest(&mut self, path: &Path, text: String) -> Result<Patch> {
        let source = Source::new(path.display(), unix_lines(text));
        resolve::manifest(&source, &mut |relative| {
            let path = path.with_file_name(relative);
            self.sources.extend(path.canonicalize());
            Ok((path.display().to_string(), self.read(&path, limits::ALL_INPUT)?))
        })
    }

    fn folder(&mut self, folder: &Path) -> Result<Vec<Patch>> {
        let mut paths = Vec::new();
        for entry in fs_err::read_dir(folder).map_err(Error::invalid)? {
            let entry = entry?;
            // Editors and macOS leave hidden twins of a file, with its extension.
            if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                paths.extend(Kind::of(&entry.path()).map(|kind| (kind, entry.path())));
            }
        }
        // Manifests are read first, to learn which diffs are theirs.
        paths.sort();
        let mut patches = Vec::new();
        for (kind, path) in paths {
            if kind == Kind::Manifest
                || !path.canonicalize().is_ok_and(|p| self.sources.contains(&p))
            {
                patches.push((self.file(&path)?, path));
            }
        }
        if patches.is_empty() {
            let message = format!("{} holds no .toml, .patch or .diff file", folder.display());
            return Err(Error::invalid(message));
        }
        patches.sort_by(|a, b| a.1.cmp(&b.1));
        Ok(patches.into_iter().map(|(patch, _)| patch).collect())
    }

    fn file(&mut self, path: &Path) -> Result<Patch> {
        match Kind::of(path) {
            Some(Kind::Manifest) => {
                let text = self.read(path, limits::MANIFEST)?;
                self.manifest(path, text)
            }
            Some(Kind::Diff) => self.diff(path),
            None => {
                Err(Error::invalid(format!("`{}` is not a patch", path.display())).advise(format!(
                    "name a .toml, .patch or .diff file, a folder of them, or a built-in: {}",
                    builtin_names().collect::<Vec<_>>().join(", ")
                )))
            }
        }
    }

    fn diff(&mut self, path: &Path) -> Result<Patch> {
        let source = Source::new(path.display(), self.read(path, limits::ALL_INPUT)?);
        let diff = Diff { options: self.diff_options.clone(), sections: unified::parse(&source)? };
        let at = Some(source.at_line(1));
        let name =
            path.file_stem().unwrap_or_default().to_string_lossy().replace(char::is_control, "?");
        let package = self.diff_package.as_deref().unwrap_or(DEFAULT_PACKAGE);
        let edit = Edit { at: at.clone(), ..Edit::new(Vec::new(), Op::Diff(diff)) };
        Ok(Patch { at, ..Patch::new(&name, package, vec![edit]) })
    }

    fn read(&mut self, path: &Path, limit: usize) -> Result<String> {
        let text = read_text(path, limit)?;
        self.bytes += text.len();
        if self.bytes > limits::ALL_INPUT {
            return Err(Error::invalid(limits::exceeded(
                "the sum of the patches",
                limits::ALL_INPUT,
            )));
        }
        Ok(text)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Manifest,
    Diff,
}

impl Kind {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "toml" => Some(Self::Manifest),
            "patch" | "diff" => Some(Self::Diff),
            _ => None,
        }
    }
}

pub fn is_manifest(path: &Path) -> bool {
    Kind::of(path) == Some(Kind::Manifest)
}

/// Whether `name` can only mean a built-in or a path, and not a patch that is applied.
pub fn is_loadable(name: &Path) -> bool {
    builtin::manifest(name).is_some() || name.is_dir() || Kind::of(name).is_some()
}

fn too_many_edits() -> Error {
    Error::invalid(format!("there are more edits than the limit of {}", limits::EDITS))
}

/// A patch may be named twice, but two patches may not share a name.
fn without_repeats(patches: Vec<Patch>) -> Result<Vec<Patch>> {
    let mut unique: Vec<Patch> = Vec::new();
    let mut seen = HashMap::new();
    for patch in patches {
        let index = *seen.entry(patch.name.clone()).or_insert(unique.len());
        match unique.get(index) {
            None => unique.push(patch),
            Some(first) if first.revision() == patch.revision() => {}
            Some(first) => {
                let places = [&first.at, &patch.at].into_iter().flatten().map(ToString::to_string);
                let places = places.collect::<Vec<_>>().join(" and ");
                return Err(Error::invalid(format!(
                    "two patches are named `{}`: {places}",
                    patch.name
                )));
            }
        }
    }
    Ok(unique)
}
