//! A package as Python's import system would find it, before its patches or after.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::rc::Rc;

use aho_corasick::AhoCorasick;
use itertools::{Itertools, chain};

use crate::base::{RelPath, Result, parallel};
use crate::edit::kept_lines;
use crate::plan::Plan;
use crate::python::{Guard, Module, PythonVersion};
use crate::tree::{Tree, files_with};

/// What a module's name leads to.
#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    File(RelPath),
    Compiled,
    /// A folder with no `__init__.py`.
    Namespace,
    /// Only running the package would tell.
    Unknown,
    Missing,
}

impl Found {
    pub fn is_package(&self) -> bool {
        matches!(self, Self::File(path) if path.name() == "__init__.py") || *self == Self::Namespace
    }
}

/// The members of a module; `None` if it may have any.
pub type Members = Option<Rc<HashSet<String>>>;

type Sources = RefCell<HashMap<RelPath, Option<Rc<Module>>>>;

pub struct Modules<'a> {
    pub tree: &'a dyn Tree,
    pub plan: &'a Plan,
    is_patched: bool,
    pub version: Option<PythonVersion>,
    /// Files with an edit that failed, which may have been the one to define a name.
    failed: HashSet<&'a RelPath>,
    /// The libraries that the installer lists, which a cached release lacks.
    libraries: OnceCell<Vec<RelPath>>,
    found: RefCell<HashMap<String, Found>>,
    /// The files that the plan changes, and the others, which both sides share.
    changed: Sources,
    unchanged: Rc<Sources>,
    members: RefCell<HashMap<String, Members>>,
}

impl<'a> Modules<'a> {
    /// The package without its patches, and with them.
    pub fn before_and_after(
        tree: &'a dyn Tree,
        plan: &'a Plan,
        version: Option<PythonVersion>,
    ) -> [Self; 2] {
        let shared = Rc::default();
        [false, true].map(|is_patched| {
            let (libraries, found, changed, members) = Default::default();
            let (failed, unchanged) = (plan.failed_files(), Rc::clone(&shared));
            Self {
                tree,
                plan,
                is_patched,
                version,
                failed,
                libraries,
                found,
                changed,
                unchanged,
                members,
            }
        })
    }

    /// Parses these files on several threads, before they are needed one by one.
    pub fn read_ahead(files: Vec<(&Self, RelPath)>) -> Result<()> {
        let (mut owners, mut texts) = (Vec::new(), Vec::new());
        for (modules, path) in files
            .into_iter()
            .unique_by(|(modules, path)| (std::ptr::from_ref(*modules), path.clone()))
        {
            if !modules.sources(&path).borrow().contains_key(&path)
                && let Some(text) = modules.with_text(&path, str::to_owned)?
            {
                texts.push((modules.tree.name_of(&path), text, modules.version));
                owners.push((modules, path));
            }
        }
        let read =
            |(file, text, version): &(String, String, _)| Ok(Module::read(text, file, *version));
        for ((modules, path), module) in
            owners.into_iter().zip(parallel::map(&texts, parallel::cores(4), read)?)
        {
            modules.sources(&path).borrow_mut().insert(path, Some(Rc::new(module)));
        }
        Ok(())
    }

    fn sources(&self, path: &RelPath) -> &Sources {
        if self.plan.files.contains_key(path) { &self.changed } else { &self.unchanged }
    }

    /// The full name of the module in a `.py` file. `None` if no import statement can spell it.
    pub fn name_of(&self, path: &RelPath) -> Option<String> {
        let name = self.tree.name_of(path);
        let name = name.strip_suffix(".py")?;
        let name = name.strip_suffix("/__init__").unwrap_or(name);
        name.chars()
            .all(|c| c.is_alphanumeric() || "_/".contains(c))
            .then(|| name.replace('/', "."))
    }

    pub fn has(&self, path: &RelPath) -> bool {
        match self.plan.files.get(path) {
            Some(draft) if self.is_patched => {
                draft.sha256().is_some() || self.failed.contains(path)
            }
            _ => self.tree.has(path),
        }
    }

    /// The files whose paths start with `prefix`.
    pub fn files(&self, prefix: &str) -> Result<Vec<RelPath>> {
        let changed = self.plan.changed().filter(|_| self.is_patched);
        files_with(self.tree, prefix, changed.map(|(path, _)| (path, self.has(path))))
    }

    /// Calls `look` with a file's text. `None` if it is not there, is not text, or has an edit that failed.
    pub fn with_text<T>(&self, path: &RelPath, look: impl FnOnce(&str) -> T) -> Result<Option<T>> {
        Ok(match self.plan.files.get(path) {
            _ if self.failed.contains(path) => None,
            Some(draft) if self.is_patched => draft.text().map(look),
            Some(draft) => draft.original_document().map(|file| look(file.text())),
            None => {
                self.tree.read_if_file(path)?.and_then(|file| Some(look(file.document()?.text())))
            }
        })
    }

    /// Whether the patches wrote the lines at these places of a file.
    pub fn are_written<const N: usize>(&self, path: &RelPath, places: [usize; N]) -> [bool; N] {
        let draft = self.plan.files.get(path).filter(|_| self.is_patched);
        let Some((draft, new)) = draft.and_then(|one| Some((one, one.document()?))) else {
            return [false; N];
        };
        let kept = draft.original_document().map_or(Vec::new(), |old| kept_lines(old, new));
        places.map(|at| kept.get(new.index(at)).is_none_or(Option::is_none))
    }

    /// Whether a patch wrote the handler for every error that is around some code, and so meant it
    /// as a guard.
    pub fn wrote_handler(&self, path: &RelPath, guard: &Guard) -> bool {
        guard.catch_all.is_some_and(|places| self.are_written(path, places).contains(&true))
    }

    pub fn parse(&self, path: &RelPath, text: &str) -> Module {
        Module::read(text, &self.tree.name_of(path), self.version)
    }

    pub fn parsed(&self, path: &RelPath) -> Result<Option<Rc<Module>>> {
        cached(self.sources(path), path, || {
            self.with_text(path, |text| Rc::new(self.parse(path, text)))
        })
    }

    /// The same, unless it does not parse: then what it imports and binds is not known.
    pub fn source(&self, path: &RelPath) -> Result<Option<Rc<Module>>> {
        Ok(self.parsed(path)?.filter(|module| module.parse_error.is_none()))
    }

    /// The same, by the module's name.
    fn source_of(&self, module: &str) -> Result<Option<Rc<Module>>> {
        let Found::File(path) = self.find(module)? else { return Ok(None) };
        self.source(&path)
    }

    /// `module` must be this package or one below it.
    pub fn find(&self, module: &str) -> Result<Found> {
        cached(&self.found, module, || self.look_for(module))
    }

    fn look_for(&self, module: &str) -> Result<Found> {
        let Some((parent, own)) = module.rsplit_once('.') else {
            return Ok(self.file("__init__.py").map_or(Found::Namespace, Found::File));
        };
        let above = self.find(parent)?;
        if above.is_package() {
            let stem = module[self.tree.package().len() + 1..].replace('.', "/");
            let has_stub = || self.file(&format!("{stem}.pyi")).is_some();
            // Builds for other platforms have other libraries, and vLLM's have names like `_rocm_C`.
            let is_extension = own.split('_').any(|part| part == "C");
            if let Some(path) = self.file_of(module) {
                return Ok(Found::File(path));
            } else if is_extension || has_stub() || self.library(&stem)?.is_some() {
                return Ok(Found::Compiled);
            } else if !self.files_and_libraries(&format!("{stem}/"))?.is_empty() {
                return Ok(Found::Namespace);
            }
        }
        let may_add_any = match &above {
            Found::File(path) => self.source(path)?.is_none_or(|source| source.has_any_submodule),
            // Another distribution may have its own part of a namespace.
            Found::Namespace => self.find(self.tree.package())? == Found::Namespace,
            _ => above != Found::Missing,
        };
        Ok(if may_add_any { Found::Unknown } else { Found::Missing })
    }

    /// The file that a module below the package has, if its parents are packages.
    pub fn file_of(&self, module: &str) -> Option<RelPath> {
        let stem = module.get(self.tree.package().len() + 1..)?.replace('.', "/");
        self.file(&format!("{stem}/__init__.py")).or_else(|| self.file(&format!("{stem}.py")))
    }

    /// Whether `parent.name` is sure to be a submodule, and not a member of the same name.
    pub fn is_submodule(&self, parent: &str, name: &str) -> Result<bool> {
        let full = format!("{parent}.{name}");
        let folder = || RelPath::parse(&full[self.tree.package().len() + 1..].replace('.', "/"));
        Ok(self.find(parent)?.is_package()
            && (self.file_of(&full).is_some()
                || folder().is_ok_and(|at| self.tree.has_folder(&at)))
            && self.find(&full)? != Found::Missing
            && self.members(parent)?.is_some_and(|names| !names.contains(name)))
    }

    pub fn file(&self, path: &str) -> Option<RelPath> {
        RelPath::parse(path).ok().filter(|path| self.has(path))
    }

    /// Like [`files`](Self::files), with the libraries that a cached release leaves out.
    fn files_and_libraries(&self, prefix: &str) -> Result<Vec<RelPath>> {
        let libraries =
            self.libraries.get_or_init(|| self.tree.installed(".so").unwrap_or_default());
        let is_wanted = |path: &&RelPath| {
            path.as_str().starts_with(prefix) && !self.plan.files.contains_key(path)
        };
        Ok(chain(self.files(prefix)?, libraries.iter().filter(is_wanted).cloned()).collect())
    }

    /// The compiled module that has this path without its extension, as in `stem.abi3.so`.
    pub fn library(&self, stem: &str) -> Result<Option<RelPath>> {
        let is_library = |path: &RelPath| {
            matches!(path.extension(), Some("so" | "pyc"))
                && !path.as_str()[stem.len()..].contains('/')
        };
        Ok(self.files_and_libraries(&format!("{stem}."))?.into_iter().find(is_library))
    }

    /// Those that it binds itself or gets by `import *`, and not its submodules.
    pub fn members(&self, module: &str) -> Result<Members> {
        cached(&self.members, module, || {
            // This is what a cycle of `import *` comes back to.
            self.members.borrow_mut().insert(module.to_owned(), None);
            Ok(self.gather(module)?.map(Rc::new))
        })
    }

    fn gather(&self, module: &str) -> Result<Option<HashSet<String>>> {
        let source = match self.find(module)? {
            Found::Namespace | Found::Missing => return Ok(Some(HashSet::new())),
            Found::File(path) => self.source(&path)?,
            Found::Compiled | Found::Unknown => None,
        };
        let Some(source) = source.filter(|source| !source.has_any_name) else { return Ok(None) };
        let own = source.names.keys().cloned();
        Ok(self.starred(&source)?.map(|starred| chain(starred, own).collect()))
    }

    /// The names in a module's `__all__`, each of which `import *` needs it to have.
    pub fn listed(&self, module: &str) -> Result<Vec<String>> {
        Ok(self.source_of(module)?.and_then(|source| source.all.clone()).unwrap_or_default())
    }

    /// The names that a module gets by `import *`; `None` if they may be any.
    pub fn starred(&self, source: &Module) -> Result<Option<HashSet<String>>> {
        let mut names = HashSet::new();
        for star in source.stars() {
            let is_own = star.module.split('.').next() == Some(self.tree.package());
            if !is_own || self.find(&star.module)? == Found::Missing {
                return Ok(None);
            }
            let Some(theirs) = self.members(&star.module)? else { return Ok(None) };
            let source = self.source_of(&star.module)?.unwrap_or_default();
            let has_list = theirs.contains("__all__");
            let all = theirs.iter().map(String::as_str).chain(source.submodules(&star.module));
            let public = all.filter(|name| has_list || !name.starts_with('_')).map(str::to_owned);
            names.extend(source.all.clone().unwrap_or_else(|| public.collect()));
        }
        Ok(Some(names))
    }

    /// Calls `look` with each `.py` file that has one of `words` in it. It reads the whole package.
    pub fn search(
        &self,
        words: &AhoCorasick,
        mut look: impl FnMut(&RelPath, &str, &Module) -> Result<()>,
    ) -> Result<()> {
        let mut found = Vec::new();
        for path in self.files("")?.into_iter().filter(RelPath::is_python) {
            let text =
                self.with_text(&path, |text| words.is_match(text).then(|| text.to_owned()))?;
            found.extend(text.flatten().map(|text| (self.tree.name_of(&path), path, text)));
        }
        let version = self.version;
        for batch in found.chunks(256) {
            let read =
                |(file, _, text): &(String, _, String)| Ok(Module::read(text, file, version));
            for ((_, path, text), source) in
                batch.iter().zip(parallel::map(batch, parallel::cores(4), read)?)
            {
                look(path, text, &source)?;
            }
        }
        Ok(())
    }
}

/// The value that `cache` has for `key`. `make` works it out the first time, and may use the cache.
fn cached<K: ToOwned<Owned: Eq + Hash> + Eq + Hash + ?Sized, V: Clone>(
    cache: &RefCell<HashMap<K::Owned, V>>,
    key: &K,
    make: impl FnOnce() -> Result<V>,
) -> Result<V> {
    if let Some(known) = cache.borrow().get(key) {
        return Ok(known.clone());
    }
    make().inspect(|new| _ = cache.borrow_mut().insert(key.to_owned(), new.clone()))
}
