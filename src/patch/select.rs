//! What a PATCH argument means, for every command.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use super::builtin::{self, CompiledIn, builtin_names};
use super::keys::{Reader, SourceFiles};
use super::{DEFAULT_PACKAGE, Edit, Folder, Op, Patch, manifest};
use crate::base::{Case, Error, InputFile, Result, limits, read_diff, read_text, unix_lines};
use crate::diff::{self, DiffOptions, Origin};

impl Patch {
    /// Reads patches as the command line names them: each is a built-in's name, a `.toml`
    /// manifest, a `.patch` or `.diff` file, or a folder of those.
    pub fn load(names: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Self>> {
        Loader::default().load(names)
    }

    /// The built-ins that a bare `apply` takes: `cache-trace`, `precache-gate` and `step-timing`.
    pub fn builtins() -> Result<Vec<Self>> {
        Self::load(builtin::DEFAULT_BUILTINS)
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
    edits: usize,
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
                patches.push(self.counted(manifest::read(&file, &mut CompiledIn)?)?);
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
        let patch = manifest::read(&file, &mut Beside { manifest: path, loader: self })?;
        self.counted(patch)
    }

    /// Each is counted as it is read, so that a flood is refused before it fills the memory.
    fn counted(&mut self, patch: Patch) -> Result<Patch> {
        self.edits += patch.size();
        if self.edits > limits::EDITS { Err(manifest::too_many_edits()) } else { Ok(patch) }
    }

    fn folder(&mut self, folder: &Path) -> Result<Vec<Patch>> {
        let (files, mut patches) = (files_below(folder)?, Vec::new());
        let mut own: Vec<_> = files
            .iter()
            .filter(|path| path.parent() == Some(Path::new("")))
            .filter_map(|path| Some((Kind::of(path)?, path)))
            .collect();
        // Manifests are read first, to learn which diffs are theirs.
        own.sort();
        for (kind, path) in own {
            if kind == Kind::Manifest || !self.is_a_source(&folder.join(path)) {
                patches.push((path, self.file(&folder.join(path), kind)?));
            }
        }
        if patches.is_empty() {
            let message = format!("{} holds no .toml, .patch or .diff file", folder.display());
            return Err(Error::invalid(message));
        }
        patches.sort_by_key(|(path, _)| *path);
        let unread = files
            .iter()
            .filter(|path| path.parent() != Some(Path::new("")) && Kind::of(path).is_some());
        let unread = unread.filter(|path| !self.is_a_source(&folder.join(path)));
        let subfolders: BTreeSet<_> =
            unread.filter_map(|path| Some(folder.join(path.parent()?))).collect();
        let notes = subfolders.iter().map(|path| {
            format!(
                "the patches in the subfolder {} are not taken unless it is named",
                path.display()
            )
        });
        let found_in =
            Some(Arc::new(Folder { name: folder.display().to_string(), notes: notes.collect() }));
        Ok(patches
            .into_iter()
            .map(|(_, patch)| Patch { found_in: found_in.clone(), ..patch })
            .collect())
    }

    fn is_a_source(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| self.sources.contains(&path))
    }

    fn file(&mut self, path: &Path, kind: Kind) -> Result<Patch> {
        if kind == Kind::Manifest {
            let text = self.read(path, limits::MANIFEST, read_text)?;
            return self.manifest(path, text);
        }
        let file = InputFile::new(path.display(), self.read(path, limits::ALL_INPUT, read_diff)?);
        let diff = diff::parse(&file, self.diff_options.clone(), Origin::Argument)?;
        let at = Some(file.at_line(1));
        let name =
            path.file_stem().unwrap_or_default().to_string_lossy().replace(char::is_control, "?");
        let package = self.diff_package.as_deref().unwrap_or(DEFAULT_PACKAGE);
        let edit = Edit { at: at.clone(), ..Edit::new(Vec::new(), Op::Diff(diff)) };
        self.counted(Patch { at, ..Patch::new(&name, package, vec![edit]) })
    }

    fn read(&mut self, path: &Path, limit: usize, reader: Reader) -> Result<String> {
        let text = reader(path, limit)?;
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
    fn read(&mut self, relative: &str, reader: Reader) -> Result<(String, String)> {
        let path = self.manifest.with_file_name(relative);
        self.loader.sources.extend(path.canonicalize());
        Ok((path.display().to_string(), self.loader.read(&path, limits::ALL_INPUT, reader)?))
    }

    fn list(&self, relative: &str) -> Result<Option<Vec<String>>> {
        let folder = self.manifest.with_file_name(relative);
        if !folder.is_dir() {
            return Ok(None);
        }
        let files = visible(WalkDir::new(&folder), &folder).take(limits::EDITS + 1);
        let names = files.map(|path| Ok(path.map_err(Error::invalid)?.display().to_string()));
        let names = names.collect::<Result<Vec<_>>>()?;
        if names.len() > limits::EDITS { Err(manifest::too_many_edits()) } else { Ok(Some(names)) }
    }
}

/// The files of a folder of patches and of its subfolders. Those are only looked at for a note, so
/// the look is shallow, and one that cannot be read is no error.
fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in visible(WalkDir::new(folder).max_depth(3), folder) {
        match path {
            Ok(path) => files.push(path),
            Err(error)
                if error.depth() == 0
                    || (error.depth() == 1 && error.path().and_then(Kind::of).is_some()) =>
            {
                return Err(Error::invalid(error));
            }
            Err(_) => {}
        }
    }
    Ok(files)
}

/// Each file of a walk, relative to `folder`. Editors, macOS and Python leave hidden twins of a file
/// and bytecode, which are left out.
fn visible(walk: WalkDir, folder: &Path) -> impl Iterator<Item = Result<PathBuf, walkdir::Error>> {
    let is_hidden =
        |name: &OsStr| name.as_encoded_bytes().starts_with(b".") || name == "__pycache__";
    let entries = walk
        .follow_links(true)
        .into_iter()
        .filter_entry(move |entry| entry.depth() == 0 || !is_hidden(entry.file_name()));
    // A link that leads nowhere is an error before the filter sees its name.
    let entries = entries.filter(move |entry| match entry {
        Ok(entry) => !entry.file_type().is_dir(),
        Err(error) => {
            error.depth() == 0 || !error.path().and_then(Path::file_name).is_some_and(is_hidden)
        }
    });
    entries.map(move |entry| Ok(entry?.path().strip_prefix(folder).unwrap_or(folder).to_owned()))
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
