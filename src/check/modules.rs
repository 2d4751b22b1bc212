//! A package as Python's import system would find it, before its patches or after.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use crate::base::{Error, RelPath, Result, parallel};
use crate::plan::Plan;
use crate::python::{Module, PythonVersion, When};
use crate::tree::Tree;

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

/// The members of a module; `None` if it may have any.
pub type Members = Option<Rc<HashSet<String>>>;

pub struct Modules<'a> {
    pub tree: &'a dyn Tree,
    plan: &'a Plan,
    is_patched: bool,
    version: PythonVersion,
    /// Files with an edit that failed, which may have been the one to define a name.
    failed: HashSet<&'a RelPath>,
    /// Those of the tree, which both sides share, and those of this side.
    unpatched_files: Rc<OnceCell<BTreeSet<RelPath>>>,
    files: OnceCell<BTreeSet<RelPath>>,
    /// The libraries that the installer lists, which a cached release lacks.
    libraries: OnceCell<Vec<RelPath>>,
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
        let shared = Rc::default();
        [false, true].map(|is_patched| {
            let (files, libraries, sources, members) = Default::default();
            let (failed, unpatched_files) = (plan.failed_files(), Rc::clone(&shared));
            Self {
                tree,
                plan,
                is_patched,
                version,
                failed,
                unpatched_files,
                files,
                libraries,
                sources,
                members,
            }
        })
    }

    /// Parses both sides of every changed file ahead of need, on several threads.
    pub fn read_changed(sides: &[Self; 2]) -> Result<()> {
        let changed = sides[0]
            .plan
            .changed()
            .filter(|(path, _)| path.is_python() && !sides[0].failed.contains(path));
        let texts = changed.flat_map(|(path, draft)| {
            let both = [draft.original_document(), draft.document()].into_iter().enumerate();
            both.filter_map(move |(side, file)| {
                Some((side, path, sides[side].names_of(path), file?.text()))
            })
        });
        let (texts, version) = (Vec::from_iter(texts), sides[0].version);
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

    /// Every file. It lists the whole package, which the usual run has no need to.
    pub fn files(&self) -> Result<&BTreeSet<RelPath>> {
        if self.unpatched_files.get().is_none() {
            _ = self.unpatched_files.set(self.tree.files()?.into_iter().collect());
        }
        let unpatched = self.unpatched_files.get_or_init(BTreeSet::new);
        let patched = || {
            let mut files = unpatched.clone();
            for (path, _) in self.plan.changed() {
                _ = if self.has(path) { files.insert(path.clone()) } else { files.remove(path) };
            }
            files
        };
        Ok(if self.is_patched { self.files.get_or_init(patched) } else { unpatched })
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
        [
            self.name_of(path).unwrap_or_default(),
            file[..file.len() - path.name().len() - 1].to_owned(),
        ]
    }

    pub fn parse(&self, path: &RelPath, text: &str) -> Module {
        let [name, package] = self.names_of(path);
        Module::read(text, &name, &package, self.version)
    }

    pub fn parsed(&self, path: &RelPath) -> Result<Option<Rc<Module>>> {
        if let Some(known) = self.sources.borrow().get(path) {
            return Ok(known.clone());
        }
        let source = self.with_text(path, |text| Rc::new(self.parse(path, text)))?;
        self.sources.borrow_mut().insert(path.clone(), source.clone());
        Ok(source)
    }

    /// The same, unless it does not parse: then what it imports and binds is not known.
    pub fn source(&self, path: &RelPath) -> Result<Option<Rc<Module>>> {
        Ok(self.parsed(path)?.filter(|module| module.parse_error.is_none()))
    }

    /// `module` must be this package or one below it.
    pub fn find(&self, module: &str) -> Result<Found> {
        let Some((parent, own)) = module.rsplit_once('.') else {
            return Ok(self.file("__init__.py").map_or(Found::Namespace, Found::File));
        };
        let (above, stem) =
            (self.find(parent)?, module[self.tree.package().len() + 1..].replace('.', "/"));
        let is_package = match &above {
            Found::File(path) => path.name() == "__init__.py",
            Found::Namespace => true,
            Found::Compiled | Found::Unknown => return Ok(Found::Unknown),
            Found::Missing => return Ok(Found::Missing),
        };
        let file = || {
            self.file(&format!("{stem}/__init__.py")).or_else(|| self.file(&format!("{stem}.py")))
        };
        if let Some(path) = is_package.then(file).flatten() {
            return Ok(Found::File(path));
        }
        let may_add_any = match &above {
            Found::File(path) => self.source(path)?.is_none_or(|source| source.has_any_submodule),
            // Another distribution may have its own part of a namespace.
            _ => self.find(self.tree.package())? == Found::Namespace,
        };
        // Builds for other platforms have other libraries, and vLLM's have names like `_rocm_C`.
        Ok(
            if is_package
                && (self.library(&stem)?.is_some()
                    || own.split('_').any(|part| part == "C")
                    || self.file(&format!("{stem}.pyi")).is_some())
            {
                Found::Compiled
            } else if is_package && !self.files_below(&stem)?.is_empty() {
                Found::Namespace
            } else if may_add_any {
                Found::Unknown
            } else {
                Found::Missing
            },
        )
    }

    pub fn file(&self, path: &str) -> Option<RelPath> {
        RelPath::parse(path).ok().filter(|path| self.has(path))
    }

    pub fn files_below(&self, folder: &str) -> Result<Vec<&RelPath>> {
        let start = format!("{folder}/");
        let is_below = |path: &&RelPath| path.as_str().starts_with(&start);
        let may_exist = RelPath::parse(folder).is_ok_and(|folder| self.tree.has_folder(&folder))
            || self.plan.files.keys().chain(self.libraries()?).any(|path| is_below(&path));
        Ok(match may_exist {
            true => self.files()?.iter().chain(self.libraries()?).filter(is_below).collect(),
            false => Vec::new(),
        })
    }

    fn libraries(&self) -> Result<&[RelPath]> {
        if self.libraries.get().is_none() {
            _ = self.libraries.set(
                self.tree
                    .installed()?
                    .into_iter()
                    .filter(|at| at.extension() == Some("so"))
                    .collect(),
            );
        }
        Ok(self.libraries.get_or_init(Vec::new))
    }

    /// The compiled module that has this path without its extension, as in `stem.abi3.so`.
    pub fn library(&self, stem: &str) -> Result<Option<RelPath>> {
        let (folder, start) =
            (stem.rsplit_once('/').map_or(".", |(folder, _)| folder), format!("{stem}."));
        let is_library = |path: &&RelPath| {
            matches!(path.extension(), Some("so" | "pyc"))
                && path.as_str().strip_prefix(&start).is_some_and(|end| !end.contains('/'))
        };
        let entries = self.tree.location().join(folder).read_dir().into_iter().flatten().flatten();
        let beside = Vec::from_iter(entries.filter_map(|entry| {
            RelPath::parse(&format!("{folder}/{}", entry.file_name().to_str()?)).ok()
        }));
        // A wheel has no folders to look into.
        let listed = (!self.tree.location().is_dir()).then(|| self.files()).transpose()?;
        let all = beside.iter().chain(listed.into_iter().flatten()).chain(self.libraries()?);
        Ok(all
            .filter(is_library)
            .find(|path| !self.plan.files.contains_key(path) || self.has(path))
            .cloned())
    }

    /// Those that it binds itself or gets by `import *`, and not its submodules.
    pub fn members(&self, module: &str) -> Result<Members> {
        if let Some(known) = self.members.borrow().get(module) {
            return Ok(known.clone());
        }
        // This is what a cycle of `import *` comes back to.
        self.members.borrow_mut().insert(module.to_owned(), None);
        let members = self.gather(module)?.map(Rc::new);
        self.members.borrow_mut().insert(module.to_owned(), members.clone());
        Ok(members)
    }

    fn gather(&self, module: &str) -> Result<Option<HashSet<String>>> {
        let source = match self.find(module)? {
            Found::Namespace | Found::Missing => return Ok(Some(HashSet::new())),
            Found::File(path) => self.source(&path)?,
            Found::Compiled | Found::Unknown => None,
        };
        let Some(source) = source.filter(|source| !source.has_any_name) else { return Ok(None) };
        Ok(self
            .starred(&source)?
            .map(|starred| starred.into_iter().chain(source.names.keys().cloned()).collect()))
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
        for path in self.files()?.iter().filter(|path| path.is_python()) {
            self.with_text(
                path,
                |text| if searcher.is_match(text) { look(path, text) } else { Ok(()) },
            )?
            .transpose()?;
        }
        Ok(())
    }
}
