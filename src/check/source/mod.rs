//! What a module's source says it imports and offers, read without an interpreter.

mod blocks;
mod lazy;
mod statements;

use std::collections::HashMap;
use std::ops::Range;

/// When an import runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum When {
    /// Whenever its module loads.
    #[default]
    AtLoad,
    /// In a def or a branch.
    Perhaps,
    /// Its author has allowed for a failure.
    Guarded,
    /// Only a type checker reads it.
    Never,
}

/// One module, or one member of one, that a statement imports.
#[derive(Clone, Debug)]
pub struct Import {
    /// The full name. It starts with a dot if a relative import leaves the package.
    pub module: String,
    /// `None` for the module itself, and `*` for all its members.
    pub member: Option<String>,
    /// The offset of the last of those in the source.
    pub at: usize,
    pub when: When,
    /// In an `except`, the imports of its `try`, as indices.
    pub fallback_for: Option<Range<usize>>,
}

/// A name at the top level of a module.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    pub at: usize,
    pub is_imported: bool,
}

/// One `.py` file.
#[derive(Debug, Default)]
pub struct Source {
    pub imports: Vec<Import>,
    /// The names that it may have once it is loaded, its `__getattr__`'s included.
    pub names: HashMap<String, Binding>,
    /// What `import *` takes, if `__all__` spells that out.
    pub all: Option<Vec<String>>,
    /// The offset of the name of a `__getattr__` that gives nothing but `names`.
    pub closed_getattr: Option<usize>,
    /// It computes names, so it may have any.
    pub has_any_name: bool,
    /// It changes where imports look, so any module may be below it.
    pub has_any_submodule: bool,
}

impl Source {
    /// `name` is the module's full name, and `package` is where its relative imports start.
    pub fn read(text: &str, name: &str, package: &str) -> Self {
        blocks::Reader::new(text, name, package).read()
    }

    fn bind(&mut self, name: &str, at: usize, is_imported: bool) {
        self.names.entry(name.to_owned()).or_insert(Binding { at, is_imported });
    }
}

#[cfg(test)]
mod tests;
