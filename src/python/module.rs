//! What can be known of a module from its source.

use std::collections::HashMap;
use std::ops::Range;

use super::reader::Reader;
use super::{Duplicate, Guard, Import, PythonVersion, When, parse};

/// One `.py` file. Places in it are byte offsets.
#[derive(Debug, Default)]
pub struct Module {
    /// The first error that makes it no Python at all. The other fields may then be incomplete.
    pub parse_error: Option<(usize, String)>,
    /// What else this version of Python would refuse to compile.
    pub compile_errors: Vec<(usize, String)>,
    /// Its import statements, in order.
    pub imports: Vec<Import>,
    /// The other places where it needs a module: attributes, and names in strings.
    pub references: Vec<Import>,
    pub duplicates: Vec<Duplicate>,
    /// The places where it evaluates `"Name" | None`, which raises `TypeError`.
    pub bad_unions: Vec<usize>,
    /// The attributes and calls whose errors are expected, as under `hasattr`.
    pub guarded: Vec<(Range<usize>, Guard)>,
    /// The names that it may have once it is imported, and where each is first bound.
    pub names: HashMap<String, (usize, Binder)>,
    pub unbound: Vec<Unbound>,
    /// What `import *` takes, if `__all__` spells that out.
    pub all: Option<Vec<String>>,
    /// The place of a `__getattr__` that gives nothing but `names`.
    pub closed_getattr: Option<usize>,
    /// It writes to its own namespace, so it may have any name.
    pub writes_names: bool,
    /// It does so, or has a `__getattr__` that may give any name.
    pub has_any_name: bool,
    /// It changes where imports look, so any module may be below it.
    pub has_any_submodule: bool,
}

impl Module {
    /// `file` is its path from site-packages, such as `vllm/config/__init__.py`.
    /// With no `target` version of Python, the newest one's syntax is accepted.
    pub fn read(text: &str, file: &str, target: Option<PythonVersion>) -> Self {
        let version = target.unwrap_or(PythonVersion::latest());
        let package = &file.rsplit_once('/').map_or("", |(folder, _)| folder).replace('/', ".");
        let name = &file.trim_end_matches(".py").trim_end_matches("/__init__").replace('/', ".");
        parse(text, version, |parsed| {
            Reader { text, name, package, target, version, ..Reader::default() }.read(parsed)
        })
    }

    /// Its `import *` statements that may run.
    pub fn stars(&self) -> impl Iterator<Item = &Import> {
        let stars = self.imports.iter().filter(|import| import.member.as_deref() == Some("*"));
        stars.filter(|import| import.guard.when != When::Never)
    }

    /// The names of the submodules of `package` that its import statements load.
    pub fn submodules(&self, package: &str) -> impl Iterator<Item = &str> {
        let below =
            move |module| str::strip_prefix(module, package)?.strip_prefix('.')?.split('.').next();
        self.imports
            .iter()
            .filter(|one| one.guard.when != When::Never)
            .filter_map(move |one| below(&one.module))
    }

    /// Every place where it needs a module.
    pub fn needs(&self) -> impl Iterator<Item = &Import> {
        self.imports.iter().chain(&self.references)
    }
}

/// What gives a module a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binder {
    Definition,
    Import,
    Getattr,
}

/// A name that has no value where it is read.
#[derive(Debug)]
pub struct Unbound {
    pub name: String,
    pub at: usize,
    /// The innermost class or def around it.
    pub scope: String,
    /// Why, as the end of a sentence about the name.
    pub reason: String,
    /// It is looked for in the module, so `import *` or a write to `globals()` could provide it.
    pub is_global: bool,
    pub is_certain: bool,
    pub when: When,
}
