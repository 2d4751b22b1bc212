//! A package as Python's import system would find it, before its patches or after.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::source::{Source, When};
use crate::base::{Error, RelPath, Result};
use crate::plan::Plan;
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
    /// Files with an edit that failed, which may have been the one to define a name.
    unfair: HashSet<&'a RelPath>,
    /// Those of the tree, which both sides share, and those of this side.
    unpatched_files: Rc<OnceCell<BTreeSet<RelPath>>>,
    files: OnceCell<BTreeSet<RelPath>>,
    sources: RefCell<HashMap<RelPath, Option<Rc<Source>>>>,
    members: RefCell<HashMap<String, Members>>,
}

impl<'a> Modules<'a> {
    /// The package without its patches, and with them.
    pub fn before_and_after(tree: &'a dyn Tree, plan: &'a Plan) -> [Self; 2] {
        let shared = Rc::default();
        [false, true].map(|is_patched| {
            let (files, sources, members) = Default::default();
            let (unfair, unpatched_files) = (plan.failed_files(), Rc::clone(&shared));
            Self { tree, plan, is_patched, unfair, unpatched_files, files, sources, members }
        })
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
                draft.sha256().is_some() || self.unfair.contains(path)
            }
            _ => self.tree.has(path),
        }
    }

    /// Every file, and every library that the installer lists, since a cached release lacks those.
    pub fn files(&self) -> Result<&BTreeSet<RelPath>> {
        if self.unpatched_files.get().is_none() {
            let mut files = self.tree.files()?;
            files.extend(
                self.tree.installed()?.into_iter().filter(|at| at.extension() == Some("so")),
            );
            _ = self.unpatched_files.set(files.into_iter().collect());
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

    /// Calls `look` with a file's text. `None` if it is not there, is not text, or is no fair test.
    pub fn with_text<T>(&self, path: &RelPath, look: impl FnOnce(&str) -> T) -> Result<Option<T>> {
        Ok(match self.plan.files.get(path) {
            _ if self.unfair.contains(path) => None,
            Some(draft) if self.is_patched => draft.text().map(look),
            Some(draft) => draft.original_document().map(|file| look(file.text())),
            None => {
                self.tree.read_if_file(path)?.and_then(|file| Some(look(file.document()?.text())))
            }
        })
    }

    pub fn parse(&self, path: &RelPath, text: &str) -> Source {
        let file = self.tree.name_of(path).replace('/', ".");
        let package = &file[..file.len() - path.name().len() - 1];
        Source::read(text, &self.name_of(path).unwrap_or_default(), package)
    }

    pub fn source(&self, path: &RelPath) -> Result<Option<Rc<Source>>> {
        if let Some(known) = self.sources.borrow().get(path) {
            return Ok(known.clone());
        }
        let source = self.with_text(path, |text| Rc::new(self.parse(path, text)))?;
        self.sources.borrow_mut().insert(path.clone(), source.clone());
        Ok(source)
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
            } else if is_package && self.starting_with(&format!("{stem}/"))?.next().is_some() {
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

    pub fn starting_with(&self, start: &str) -> Result<impl Iterator<Item = &RelPath>> {
        let (files, first) = (self.files()?, RelPath::parse(start.trim_end_matches('/')));
        let later = first.into_iter().flat_map(|first| files.range(first..));
        let alike =
            later.take_while(move |path| path.as_str().starts_with(start.trim_end_matches('/')));
        Ok(alike.filter(move |path| path.as_str().starts_with(start)))
    }

    /// The compiled module at this path without its extension, as in `stem.abi3.so`.
    pub fn library(&self, stem: &str) -> Result<Option<RelPath>> {
        let start = format!("{stem}.");
        let is_library = |path: &&RelPath| {
            matches!(path.extension(), Some("so" | "pyc"))
                && !path.as_str()[start.len()..].contains('/')
        };
        Ok(self.starting_with(&start)?.find(is_library).cloned())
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
        let mut names = HashSet::from_iter(source.names.keys().cloned());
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
