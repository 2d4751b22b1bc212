//! A place where one module needs another: a statement, an attribute, or a name in a string.

use ruff_python_stdlib::sys::is_known_standard_library;

/// One module, or one member of one, that some code needs.
#[derive(Clone, Debug)]
pub struct Import {
    /// The full name. It starts with a dot if a relative import leaves the package.
    pub module: String,
    /// `None` for the module itself, and `*` for all its members.
    pub member: Option<String>,
    pub form: Form,
    pub at: usize,
    pub guard: Guard,
    /// For a guarded statement, a place after its guard where loading the module reads its name.
    pub needed_at: Option<usize>,
}

impl Import {
    /// Whether it is of a module that every Python from 3.10 to 3.14 has, and of no member of it.
    pub fn is_of_standard_library(&self) -> bool {
        let is_in = |minor| is_known_standard_library(minor, &self.module);
        self.member.is_none() && is_in(10) && is_in(14)
    }
}

/// How an [`Import`] is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Statement,
    /// As in `envs.VLLM_PORT`. The module is what the first name was imported as, and so may turn
    /// out to be a class. The member has the attributes, with dots between them.
    Attribute,
    /// The same as the target of an assignment, which gives the module that member.
    Assignment,
    /// A string that is passed to a function which imports it at once, such as `import_module`.
    Call,
    /// One that is passed to a function which imports it later, such as `register_connector`.
    Registration,
    /// A string that looks like the path of a class. `table` is the place of the dict that has it.
    ClassPath {
        table: Option<usize>,
    },
    /// An entry such as `("llama", "Llama")`. It names a class only if others in its dict do.
    Entry {
        table: usize,
    },
}

impl Form {
    pub fn table(self) -> Option<usize> {
        match self {
            Self::ClassPath { table } => table,
            Self::Entry { table } => Some(table),
            _ => None,
        }
    }
}

/// When some code runs, and what happens if it raises.
#[derive(Clone, Copy, Debug, Default)]
pub struct Guard {
    pub when: When,
    /// It is in a def, or under `if __name__ == "__main__"`, so loading its module does not run it.
    pub is_deferred: bool,
    /// The index of its scope, which tells the imports of one def from another's.
    pub scope: usize,
    /// The place of the test that makes it [`When::Probed`].
    pub probe: Option<usize>,
    /// Each call of its def that this module makes is guarded.
    pub may_be_guarded: bool,
    pub caught: Caught,
    /// The end of the innermost block whose errors are caught.
    pub caught_until: usize,
    /// The places of a `try` with a long body, and of its handler for every error. Such a handler
    /// is there for failures of all that work, and is not counted in `caught`.
    pub catch_all: Option<[usize; 2]>,
    pub after: Option<Attempt>,
}

/// When some code runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum When {
    /// Whenever its module loads.
    #[default]
    AtLoad,
    /// In a def or a branch.
    Perhaps,
    /// Only if a test of what is installed says so, such as one of a version.
    Probed,
    /// Only a type checker reads it.
    Never,
}

/// The errors that the handlers around some code catch, and do not raise again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Caught {
    pub missing_module: bool,
    pub missing_member: bool,
    pub missing_attribute: bool,
    pub wrong_call: bool,
    pub unbound_name: bool,
}

/// The imports of the `try` that an `except` or an `else` follows.
#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    /// Their range in [`Module::imports`](super::Module::imports).
    pub start: usize,
    pub end: usize,
    /// Whether the clause is an `except`.
    pub has_failed: bool,
}
