//! What a PATCH argument means, for every command.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use walkdir::WalkDir;

use super::builtin::{self, CompiledIn, builtin_names};
use super::folder::{files_below, visible};
use super::keys::{Decoder, SourceFiles};
use super::save::{self, AsRead, Unsaved, real_path};
use super::series::{self, Entry, SERIES, is_series};
use super::{DEFAULT_PACKAGE, Edit, Folder, Op, Patch, Source, manifest};
use crate::base::{
    Case, Error, InputFile, Location, Result, Sha256, as_diff, as_text, invalid, limits,
    read_bytes, read_stream, refused, unix_lines,
};
use crate::diff::{self, DiffOptions, Origin};

impl Patch {
    /// Reads patches as the command line names them: each is a built-in's name, a `.toml`
    /// manifest, a `.patch` or `.diff` file, a folder of those, or a `series` file.
    pub fn load(names: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Self>> {
        Loader::default().load(names)
    }

    /// Loads this patch again, as if `unsaved` had been written. It must have come from a file.
    pub(crate) fn reread(&self, unsaved: &Unsaved) -> Result<Self> {
        let diff = self.as_plain_diff().map(|(diff, _)| diff.options.clone());
        let kind = if diff.is_some() { Kind::Diff } else { Kind::Manifest };
        let loader = Loader::new(diff.unwrap_or_default(), Some(self.package.clone()));
        let own = self
            .files()
            .map(real_path)
            .filter_map(|path| Some((path.clone(), unsaved.get(&path)?.clone())));
        let mut loader = loader.with_unsaved(own.collect());
        let mut patch = loader.file(self.path.as_deref().unwrap_or(Path::new("")), kind)?;
        // What a series gives it is not in its file.
        if self.as_plain_diff().is_some() {
            patch.edits[0].versions = self.edits[0].versions.clone();
        }
        let Self { is_off, optional, .. } = *self;
        let (when_env, unless_env) = (self.when_env.clone(), self.unless_env.clone());
        let (allow, lines) = (self.allow.clone(), self.lines.clone());
        Ok(Self { is_off, optional, when_env, unless_env, allow, lines, ..patch })
    }

    /// The built-ins that a bare `apply` takes: `cache-trace`, `precache-gate` and `step-timing`.
    pub fn builtins() -> Result<Vec<Self>> {
        Self::load(builtin::DEFAULT_BUILTINS)
    }

    /// `compile-cache-key`, as it comes by itself.
    pub(crate) fn cache_key() -> &'static Self {
        static KEY: LazyLock<Patch> = LazyLock::new(|| {
            let mut loaded = Patch::load([builtin::CACHE_KEY]).expect("the built-ins are valid");
            Patch { source: Source::Automatic, ..loaded.remove(0) }
        });
        &KEY
    }
}

/// What some PATCH arguments stand for.
pub struct Selection {
    pub patches: Vec<Patch>,
    /// The arguments that are neither built-ins nor paths, and so can only name applied patches.
    pub names: Vec<String>,
    /// Each line of a series, and the path that it names.
    pub listed: Vec<(Location, PathBuf)>,
    pub read: AsRead,
}

/// Reads the patches of one run, within that run's limits.
#[derive(Default)]
pub struct Loader {
    /// For diffs that are named directly, with no manifest to give their options.
    pub diff_options: DiffOptions,
    pub diff_package: Option<String>,
    /// The name of the diff on standard input.
    pub input_name: Option<String>,
    unsaved: Unsaved,
    /// For a command that writes patch files, those that it has read.
    pub read: Option<AsRead>,
    /// The folders that are known to hold no half-written set.
    whole_folders: HashSet<PathBuf>,
    bytes: usize,
    edits: usize,
    /// The source files of manifests, which a folder must not load again as patches of their own.
    sources: HashSet<PathBuf>,
    /// The series that are being read, outermost first.
    nesting: Vec<PathBuf>,
    listed: Vec<(Location, PathBuf)>,
}

impl Loader {
    pub fn new(diff_options: DiffOptions, diff_package: Option<String>) -> Self {
        Self { diff_options, diff_package, ..Self::default() }
    }

    /// For a command that may write what it reads. It first ends a write that was killed.
    pub fn for_writing(self) -> Self {
        Self { read: Some(AsRead::new()), ..self }
    }

    /// It reads as if these files had been written. They are given by their real paths.
    pub fn with_unsaved(self, unsaved: Unsaved) -> Self {
        Self { unsaved, ..self }
    }

    /// An argument is `-`, a built-in's name, a folder, a file by its name, or else a patch's name.
    pub fn select(
        mut self,
        arguments: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Selection> {
        let (mut patches, mut names) = (Vec::new(), Vec::new());
        for argument in arguments {
            let (path, text) = (argument.as_ref(), argument.as_ref().to_string_lossy());
            if text == "-" {
                patches.push(self.standard_input()?);
            } else if let Some(found) = self.named(path, path)? {
                patches.extend(found);
            } else if text.contains('/') {
                return Err(not_a_patch(&text));
            } else {
                names.push(text.into_owned());
            }
        }
        if self.input_name.is_some() {
            let error = Error::invalid("--name is for a diff on standard input");
            return Err(error.advise("give `-` as a PATCH"));
        }
        Ok(Selection {
            patches: without_repeats(patches)?,
            names,
            listed: self.listed,
            read: self.read.unwrap_or_default(),
        })
    }

    /// Loads the built-in `name`, or else what is at `path`. `None` if it is not a kind of patch.
    fn named(&mut self, name: &Path, path: &Path) -> Result<Option<Vec<Patch>>> {
        Ok(Some(if let Some(file) = builtin::manifest(name) {
            let patch = manifest::read(&file, &mut CompiledIn)?;
            vec![self.counted(Patch { source: Source::Builtin, ..patch })?]
        } else if path.join(SERIES).symlink_metadata().is_ok_and(|series| !series.is_dir()) {
            self.series(&path.join(SERIES))?
        } else if path.is_dir() {
            self.folder(path)?
        } else if is_series(path) {
            self.series(path)?
        } else if let Some(kind) = Kind::of(path) {
            vec![self.file(path, kind)?]
        } else {
            return Ok(None);
        }))
    }

    fn standard_input(&mut self) -> Result<Patch> {
        let name = self.input_name.take().ok_or_else(|| {
            Error::invalid("a diff on standard input needs a name, and can be read once")
                .advise("give it with --name")
        })?;
        let shown = Path::new("<standard input>");
        let bytes = read_stream(std::io::stdin(), 0, shown, limits::ALL_INPUT)?;
        let file = InputFile::new(shown.display(), self.count_bytes(as_diff(shown, bytes)?)?);
        self.diff(&name, &file, Origin::StandardInput)
    }

    fn series(&mut self, path: &Path) -> Result<Vec<Patch>> {
        let file = InputFile::new(path.display(), self.read(path, limits::MANIFEST, as_text)?);
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if self.nesting.contains(&real) {
            return Err(invalid!("{} names itself", path.display()));
        } else if self.nesting.len() == limits::SERIES_DEPTH {
            let message = "series are nested deeper than the limit of";
            return Err(invalid!("{message} {}", limits::SERIES_DEPTH));
        }
        self.nesting.push(real);
        let (defaults, package) = (self.diff_options.clone(), self.diff_package.clone());
        let mut patches = Vec::new();
        for entry in series::read(&file, &defaults)? {
            let (Entry { name, options, at, .. }, own) = (&entry, path.with_file_name(&entry.name));
            self.diff_options = options.clone().unwrap_or_else(|| defaults.clone());
            self.diff_package = entry.package.clone().or(package.clone());
            // To quilt, a file is a diff whatever it is called.
            let found = self.named(name.as_ref(), &own).transpose();
            let found = found.unwrap_or_else(|| Ok(vec![self.file(&own, Kind::Diff)?]));
            let found = found.map_err(|error| error.at(at.clone()))?;
            let is_diff = |patch: &Patch| patch.as_plain_diff().is_some();
            let is_for_all = entry.versions.is_none() || found.iter().all(is_diff);
            if options.is_some() && !(found.iter().any(is_diff) && is_for_all) {
                let error = invalid!("these options are for a diff, and `{name}` is none");
                return Err(error.at(at.clone()).advise("a manifest gives them in its own edits"));
            }
            // The line itself counts, or an empty series could be named without limit.
            self.count_edits(1)?;
            self.listed.push((at.clone(), own));
            for patch in found {
                patches.push(entry.give_to(patch)?);
            }
        }
        (self.diff_options, self.diff_package) = (defaults, package);
        self.nesting.pop();
        Ok(found_in(path, Patch::folder_notes(&patches), patches))
    }

    /// Like [`select`](Self::select), for a command that needs each patch itself.
    pub fn load(self, arguments: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Patch>> {
        let Selection { patches, names, .. } = self.select(arguments)?;
        names.first().map_or(Ok(patches), |name| Err(not_a_patch(name)))
    }

    /// Reads a manifest's text, whose source files are relative to `path`.
    fn manifest(&mut self, path: &Path, text: String) -> Result<Patch> {
        let file = InputFile::new(path.display(), unix_lines(text));
        let patch = manifest::read(&file, &mut OnDisk { manifest: path, loader: self })?;
        self.counted(Patch { path: Some(path.to_owned()), ..patch })
    }

    /// Counts each patch as it is read, so that too many are refused before they fill the memory.
    fn counted(&mut self, patch: Patch) -> Result<Patch> {
        self.count_edits(patch.size()).map(|()| patch)
    }

    fn count_edits(&mut self, edits: usize) -> Result<()> {
        self.edits += edits;
        if self.edits > limits::EDITS { Err(manifest::too_many_edits()) } else { Ok(()) }
    }

    fn folder(&mut self, folder: &Path) -> Result<Vec<Patch>> {
        let is_top_level = |path: &PathBuf| path.parent() == Some(Path::new(""));
        let (top, nested): (Vec<_>, _) = files_below(folder)?.into_iter().partition(is_top_level);
        // Manifests are read first, to learn which diffs are their sources.
        let own = BTreeSet::from_iter(top.iter().filter_map(|path| Some((Kind::of(path)?, path))));
        let mut patches = BTreeMap::new();
        for (kind, path) in own {
            if kind == Kind::Manifest || !self.is_a_source(&folder.join(path)) {
                patches.insert(path, self.file(&folder.join(path), kind)?);
            }
        }
        let name = folder.display();
        if patches.is_empty() {
            return Err(invalid!("{name} holds no .toml, .patch or .diff file"));
        }
        let nested = nested.iter().map(|path| folder.join(path));
        let unread = nested.filter(|path| Kind::of(path).is_some() && !self.is_a_source(path));
        let subfolders = BTreeSet::from_iter(unread.map(|path| path.parent().map(Path::to_owned)));
        let mut notes = Vec::new();
        for path in subfolders.iter().flatten().map(|path| path.display()) {
            notes.push(format!(
                "the patches in the subfolder {path} are not taken unless it is named"
            ));
        }
        if let Some(set) = top.iter().find(|path| is_series(path)) {
            let advice = format!("for a set such as {}, name that file", set.display());
            notes.push(format!("{name} has no `series`, so all its patches are taken; {advice}"));
        }
        Ok(found_in(folder, notes, patches.into_values().collect()))
    }

    fn is_a_source(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| self.sources.contains(&path))
    }

    pub fn file(&mut self, path: &Path, kind: Kind) -> Result<Patch> {
        if kind == Kind::Manifest {
            let text = self.read(path, limits::MANIFEST, as_text)?;
            return self.manifest(path, text);
        }
        let file = InputFile::new(path.display(), self.read(path, limits::ALL_INPUT, as_diff)?);
        let name = if Kind::of(path).is_some() { path.file_stem() } else { path.file_name() };
        let name = name.unwrap_or_default().to_string_lossy().replace(char::is_control, "?");
        Ok(Patch { path: Some(path.to_owned()), ..self.diff(&name, &file, Origin::Argument)? })
    }

    fn diff(&mut self, name: &str, file: &Arc<InputFile>, origin: Origin) -> Result<Patch> {
        let (diff, at) =
            (diff::parse(file, self.diff_options.clone(), origin)?, Some(file.at_line(1)));
        let package = self.diff_package.as_deref().unwrap_or(DEFAULT_PACKAGE);
        let prose = diff.prose(file.text());
        let edit = Edit { at: at.clone(), ..Edit::new(Vec::new(), Op::Diff(diff)) };
        self.counted(Patch { at, prose, ..Patch::new(name, package, vec![edit]) })
    }

    fn read(&mut self, path: &Path, limit: usize, decode: Decoder) -> Result<String> {
        let real = real_path(path);
        let folder = save::folder_of(&real);
        if self.whole_folders.insert(folder.clone()) {
            if self.read.is_some() {
                save::recover(&folder)?;
            } else if save::is_interrupted(&folder) {
                let error = refused!("the patches in {} are only half written", folder.display());
                return Err(error.advise("run the `rebase` or `refresh` that was stopped again"));
            }
        }
        let bytes = self.unsaved.get(&real).cloned().map_or_else(|| read_bytes(path, limit), Ok)?;
        if let Some(read) = &mut self.read {
            read.entry(real).or_insert(Sha256::of(&bytes));
        }
        self.count_bytes(decode(path, bytes)?)
    }

    fn count_bytes(&mut self, text: String) -> Result<String> {
        self.bytes += text.len();
        limits::check(self.bytes, limits::ALL_INPUT, Case::Invalid, "the sum of the patches")?;
        Ok(text)
    }
}

/// Marks `patches` as coming from the folder or series at `path`.
fn found_in(path: &Path, notes: Vec<String>, patches: Vec<Patch>) -> Vec<Patch> {
    let found_in = Some(Arc::new(Folder { name: path.display().to_string(), notes }));
    patches.into_iter().map(|patch| Patch { found_in: found_in.clone(), ..patch }).collect()
}

/// The source files of a manifest that is on disk.
struct OnDisk<'a> {
    manifest: &'a Path,
    loader: &'a mut Loader,
}

impl SourceFiles for OnDisk<'_> {
    fn read(&mut self, relative: &str, decode: Decoder) -> Result<(String, String)> {
        let path = self.manifest.with_file_name(relative);
        self.loader.sources.extend(path.canonicalize());
        Ok((path.display().to_string(), self.loader.read(&path, limits::ALL_INPUT, decode)?))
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Manifest,
    Diff,
}

impl Kind {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "toml" => Some(Self::Manifest),
            "patch" | "diff" => Some(Self::Diff),
            _ => None,
        }
    }
}

fn not_a_patch(argument: &str) -> Error {
    invalid!("`{argument}` is not a patch").advise(format!(
        "name a .toml, .patch or .diff file, a folder of them, a series, or a built-in: {}",
        builtin_names().collect::<Vec<_>>().join(", ")
    ))
}

/// A patch may be named twice, but two patches may not share a name.
fn without_repeats(patches: Vec<Patch>) -> Result<Vec<Patch>> {
    let mut unique: Vec<Patch> = Vec::new();
    let mut seen = HashMap::new();
    for patch in patches {
        let index = *seen.entry(patch.name.clone()).or_insert(unique.len());
        match unique.get_mut(index) {
            None => unique.push(patch),
            Some(first) if first.revision() == patch.revision() => first.allow.extend(patch.allow),
            Some(first) => {
                let places = [&first.at, &patch.at].into_iter().flatten().map(ToString::to_string);
                let (name, places) = (&patch.name, Vec::from_iter(places).join(" and "));
                return Err(invalid!("two patches are named `{name}`: {places}"));
            }
        }
    }
    Ok(unique)
}
