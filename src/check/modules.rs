//! A package as Python's import system would find it, before its patches or after.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::rc::Rc;

use itertools::chain;

use crate::base::{Error, RelPath, Result, parallel};
use crate::plan::Plan;
use crate::python::{Module, PythonVersion, When};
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

pub struct Modules<'a> {
    pub tree: &'a dyn Tree,
    plan: &'a Plan,
    is_patched: bool,
    version: PythonVersion,
    /// Files with an edit that failed, which may have been the one to define a name.
    failed: HashSet<&'a RelPath>,
    /// The libraries that the installer lists, which a cached release lacks.
    libraries: OnceCell<Vec<RelPath>>,
    found: RefCell<HashMap<String, Found>>,
    sources: RefCell<HashMap<RelPath, Option<Rc<Module>>>>,
    members: RefCell<HashMap<String, Members>>,
}

impl<'a> Modules<'a> {
    /// The package without its patches, and with them.
    pub fn before_and_after(
        tree: &'a dyn Tree,
        plan: &'a Plan,
        version: PythonVersion,
    ) -> [Self; 2] {
        [false, true].map(|is_patched| {
            let (failed, (libraries, found, sources, members)) =
                (plan.failed_files(), Default::default());
            Self { tree, plan, is_patched, version, failed, libraries, found, sources, members }
        })
    }

    /// Parses both sides of every changed file ahead of need, on several threads.
    pub fn read_changed(sides: &[Self; 2]) -> Result<()> {
        let Self { plan, failed, version, .. } = &sides[0];
        let changed = plan.changed().filter(|(path, _)| path.is_python() && !failed.contains(path));
        let texts = changed.flat_map(|(path, draft)| {
            let both = [draft.original_document(), draft.document()].into_iter().enumerate();
            both.filter_map(move |(side, file)| {
                Some((side, path, sides[side].names_of(path), file?.text()))
            })
        });
        let (texts, version) = (Vec::from_iter(texts), *version);
        let modules = parallel::map(&texts, parallel::cores(4), |(.., [name, package], text)| {
            Ok(Module::read(text, name, package, version))
        })?;
        for ((side, path, ..), module) in texts.iter().zip(modules) {
            sides[*side].sources.borrow_mut().insert((*path).clone(), Some(Rc::new(module)));
        }
        Ok(())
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

    /// The module's own name, and that of the package where its relative imports start.
    fn names_of(&self, path: &RelPath) -> [String; 2] {
        let file = self.tree.name_of(path).replace('/', ".");
        let package = file[..file.len() - path.name().len() - 1].to_owned();
        [self.name_of(path).unwrap_or_default(), package]
    }

    pub fn parse(&self, path: &RelPath, text: &str) -> Module {
        let [name, package] = self.names_of(path);
        Module::read(text, &name, &package, self.version)
    }

    pub fn parsed(&self, path: &RelPath) -> Result<Option<Rc<Module>>> {
        cached(&self.sources, path, || self.with_text(path, |text| Rc::new(self.parse(path, text))))
    }

    /// The same, unless it does not parse: then what it imports and binds is not known.
    pub fn source(&self, path: &RelPath) -> Result<Option<Rc<Module>>> {
        Ok(self.parsed(path)?.filter(|module| module.parse_error.is_none()))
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
            let file = |end: &str| self.file(&format!("{stem}{end}"));
            // Builds for other platforms have other libraries, and vLLM's have names like `_rocm_C`.
            let is_extension = own.split('_').any(|part| part == "C");
            if let Some(path) = file("/__init__.py").or_else(|| file(".py")) {
                return Ok(Found::File(path));
            } else if is_extension || file(".pyi").is_some() || self.library(&stem)?.is_some() {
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

    /// The names that a module gets by `import *`; `None` if they may be any.
    pub fn starred(&self, source: &Module) -> Result<Option<HashSet<String>>> {
        let mut names = HashSet::new();
        let stars = source.imports.iter().filter(|import| import.member.as_deref() == Some("*"));
        for star in stars.filter(|import| import.when != When::Never) {
            if star.module.split('.').next() != Some(self.tree.package()) {
                return Ok(None);
            }
            let Some(theirs) = self.members(&star.module)? else { return Ok(None) };
            let listed = match self.find(&star.module)? {
                Found::File(path) => self.source(&path)?.and_then(|source| source.all.clone()),
                _ => None,
            };
            let has_list = theirs.contains("__all__");
            let public = theirs.iter().filter(|name| has_list || !name.starts_with('_')).cloned();
            names.extend(listed.unwrap_or_else(|| public.collect()));
        }
        Ok(Some(names))
    }

    /// Calls `look` with each `.py` file that has one of `words` in it. It reads the whole package.
    pub fn search(
        &self,
        words: &[&str],
        mut look: impl FnMut(&RelPath, &str) -> Result<()>,
    ) -> Result<()> {
        if words.is_empty() {
            return Ok(());
        }
        let searcher = aho_corasick::AhoCorasick::new(words).map_err(Error::refused)?;
        for path in self.files("")?.iter().filter(|path| path.is_python()) {
            let look = |text: &str| searcher.is_match(text).then(|| look(path, text));
            self.with_text(path, look)?.flatten().transpose()?;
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
