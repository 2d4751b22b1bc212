//! What a PATCH argument means, for every command.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::builtin::{self, CompiledIn, builtin_names};
use super::keys::SourceFiles;
use super::{DEFAULT_PACKAGE, Edit, Op, Patch, manifest};
use crate::base::{Case, Error, InputFile, Result, limits, read_text, unix_lines};
use crate::diff::{self, Diff, DiffOptions};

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

/// What some PATCH arguments stand for.
pub struct Selection {
    pub patches: Vec<Patch>,
    /// The arguments that are no built-in and no path, and so can only name an applied patch.
    pub names: Vec<String>,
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

    /// An argument is a built-in's name, else a folder, else a file by its extension, else a name.
    pub fn select(
        mut self,
        arguments: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Selection> {
        let (mut patches, mut names) = (Vec::new(), Vec::new());
        for argument in arguments {
            let (path, text) = (argument.as_ref(), argument.as_ref().to_string_lossy());
            if let Some(file) = builtin::manifest(path) {
                patches.push(manifest::read(&file, &mut CompiledIn)?);
            } else if path.is_dir() {
                patches.extend(self.folder(path)?);
            } else if let Some(kind) = Kind::of(path) {
                patches.push(self.file(path, kind)?);
            } else if text.contains('/') {
                return Err(not_a_patch(&text));
            } else {
                names.push(text.into_owned());
            }
        }
        if patches.iter().map(Patch::size).sum::<usize>() > limits::EDITS {
            return Err(manifest::too_many_edits());
        }
        Ok(Selection { patches: without_repeats(patches)?, names })
    }

    /// Like [`select`](Self::select), for a command that needs each patch itself.
    pub fn load(self, arguments: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Patch>> {
        let Selection { patches, names } = self.select(arguments)?;
        names.first().map_or(Ok(patches), |name| Err(not_a_patch(name)))
    }

    /// Reads a manifest's text, whose source files are relative to `path`.
    pub fn manifest(&mut self, path: &Path, text: String) -> Result<Patch> {
        let file = InputFile::new(path.display(), unix_lines(text));
        manifest::read(&file, &mut Beside { manifest: path, loader: self })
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
                patches.push((self.file(&path, kind)?, path));
            }
        }
        if patches.is_empty() {
            let message = format!("{} holds no .toml, .patch or .diff file", folder.display());
            return Err(Error::invalid(message));
        }
        patches.sort_by(|a, b| a.1.cmp(&b.1));
        Ok(patches.into_iter().map(|(patch, _)| patch).collect())
    }

    fn file(&mut self, path: &Path, kind: Kind) -> Result<Patch> {
        if kind == Kind::Manifest {
            let text = self.read(path, limits::MANIFEST)?;
            return self.manifest(path, text);
        }
        let file = InputFile::new(path.display(), self.read(path, limits::ALL_INPUT)?);
        let diff = Diff { options: self.diff_options.clone(), sections: diff::parse(&file)? };
        let at = Some(file.at_line(1));
        let name =
            path.file_stem().unwrap_or_default().to_string_lossy().replace(char::is_control, "?");
        let package = self.diff_package.as_deref().unwrap_or(DEFAULT_PACKAGE);
        let edit = Edit { at: at.clone(), ..Edit::new(Vec::new(), Op::Diff(diff)) };
        Ok(Patch { at, ..Patch::new(&name, package, vec![edit]) })
    }

    fn read(&mut self, path: &Path, limit: usize) -> Result<String> {
        let text = read_text(path, limit)?;
        self.bytes += text.len();
        limits::check(self.bytes, limits::ALL_INPUT, Case::Invalid, "the sum of the patches")?;
        Ok(text)
    }
}

/// The source files of a manifest that is on disk.
struct Beside<'a> {
    manifest: &'a Path,
    loader: &'a mut Loader,
}

impl SourceFiles for Beside<'_> {
    fn read(&mut self, relative: &str) -> Result<(String, String)> {
        let path = self.manifest.with_file_name(relative);
        self.loader.sources.extend(path.canonicalize());
        Ok((path.display().to_string(), self.loader.read(&path, limits::ALL_INPUT)?))
    }

    fn list(&self, relative: &str) -> Result<Option<Vec<String>>> {
        let folder = self.manifest.with_file_name(relative);
        if !folder.is_dir() {
            return Ok(None);
        }
        let is_wanted = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().as_encoded_bytes();
            !name.starts_with(b".") && name != b"__pycache__"
        };
        let mut names = Vec::new();
        let walk = walkdir::WalkDir::new(&folder).min_depth(1).follow_links(true);
        for entry in walk.into_iter().filter_entry(is_wanted) {
            let entry = entry.map_err(Error::invalid)?;
            let below =
                entry.path().strip_prefix(&folder).ok().filter(|_| !entry.file_type().is_dir());
            names.extend(below.map(|path| path.display().to_string()));
            if names.len() > limits::EDITS {
                return Err(manifest::too_many_edits());
            }
        }
        Ok(Some(names))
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

fn not_a_patch(argument: &str) -> Error {
    Error::invalid(format!("`{argument}` is not a patch")).advise(format!(
        "name a .toml, .patch or .diff file, a folder of them, or a built-in: {}",
        builtin_names().collect::<Vec<_>>().join(", ")
    ))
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
