//! What can be known of a module from its source.

use std::collections::HashMap;

use super::reader::Reader;
use super::{PythonVersion, parse};

/// One `.py` file. Places in it are byte offsets.
#[derive(Debug, Default)]
pub struct Module {
    /// The first error that makes it no Python at all. The other fields may then be incomplete.
    pub parse_error: Option<(usize, String)>,
    /// What else this version of Python would refuse to compile.
    pub compile_errors: Vec<(usize, String)>,
    pub imports: Vec<Import>,
    /// The names that it may have once it is imported, and where each is first bound.
    pub names: HashMap<String, (usize, Binder)>,
    pub unbound: Vec<Unbound>,
    /// What `import *` takes, if `__all__` spells that out.
    pub all: Option<Vec<String>>,
    /// The place of the name of a `__getattr__` that gives nothing but `names`.
    pub closed_getattr: Option<usize>,
    /// It writes to its own namespace, so it may have any name.
    pub writes_names: bool,
    /// It does so, or has a `__getattr__` that may give any name.
    pub has_any_name: bool,
    /// It changes where imports look, so any module may be below it.
    pub has_any_submodule: bool,
}

impl Module {
    /// `name` is the module's full name, and `package` is where its relative imports start.
    pub fn read(text: &str, name: &str, package: &str, version: PythonVersion) -> Self {
        parse(text, version, |parsed| {
            Reader { text, name, package, version, ..Reader::default() }.read(parsed)
        })
    }
}

/// What gives a module a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binder {
    Definition,
    Import,
    Getattr,
}

/// When some code runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum When {
    /// Whenever its module loads.
    #[default]
    AtLoad,
    /// In a def or a branch.
    Perhaps,
    /// Only if a test of what is installed says so, as of a version.
    Probed,
    /// Only a type checker reads it.
    Never,
}

/// The errors that the handlers around some code catch, and do not raise again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Caught {
    pub missing_module: bool,
    pub missing_member: bool,
    pub unbound_name: bool,
}

/// One module, or one member of one, that a statement imports.
#[derive(Clone, Debug)]
pub struct Import {
    /// The full name. It starts with a dot if a relative import leaves the package.
    pub module: String,
    /// `None` for the module itself, and `*` for all its members.
    pub member: Option<String>,
    pub at: usize,
    pub when: When,
    pub caught: Caught,
    pub after: Option<Attempt>,
}

/// The imports of the `try` that an `except` or an `else` follows.
#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    /// Their range in [`Module::imports`].
    pub start: usize,
    pub end: usize,
    /// Whether the clause is an `except`.
    pub has_failed: bool,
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
