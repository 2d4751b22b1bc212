//! Resolves each name that is read, by Python's rules of scope.

use std::collections::HashMap;

use ruff_python_stdlib::builtins::is_python_builtin;
use rustc_hash::FxHashMap;

use super::When;
use super::module::{Binder, Unbound};
use crate::base::Lines;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    Module,
    Class,
    /// A def or a lambda.
    Function {
        is_async: bool,
    },
    Comprehension {
        is_async: bool,
    },
    Generator,
    /// The scope of `[T]` in `def f[T]()`.
    TypeParameters,
}

#[derive(Default)]
pub struct Scope<'a> {
    pub kind: Kind,
    pub name: &'a str,
    parent: Option<usize>,
    pub symbols: FxHashMap<&'a str, Symbol>,
    /// The time at which the outermost open loop began. What a loop binds may serve its next turn.
    pub loop_start: Option<usize>,
    /// Whether it has had a `return` so far, and a `yield`.
    pub returns: bool,
    pub yields: bool,
    /// For a function of the module, the time at which loading the module first calls it.
    pub called: Option<usize>,
}

/// A name in one scope. Times count the reads that come before.
#[derive(Clone, Copy, Default)]
pub struct Symbol {
    pub declared: Option<Declared>,
    pub is_parameter: bool,
    /// This very scope binds it, and not only by an import.
    pub is_assigned: bool,
    /// The time and the place of its first binding.
    pub bound: Option<(usize, usize, Binder)>,
    /// The time of a `del` that always runs, and that no binding follows.
    pub deleted: Option<usize>,
    /// How it is bound, apart from `bound`.
    pub excuse: Option<Excuse>,
    pub alias: Alias,
    /// How many statements bind it, and whether the last is under an `if`.
    pub bindings: u32,
    pub is_conditional: bool,
}

/// Whether a name is only ever bound by imports of one thing.
#[derive(Clone, Copy, Default)]
pub enum Alias {
    #[default]
    None,
    /// With the reader's index of that thing's full name.
    Of(usize),
    Other,
}

/// The symbol that a read resolves to.
pub struct Lookup {
    pub symbol: Symbol,
    has_value: bool,
    is_global: bool,
    /// The read happens while the symbol's scope runs, and not in a def that is called later.
    is_at_once: bool,
    /// When it happens in that case.
    time: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Declared {
    Global,
    /// With the place of the statement.
    Nonlocal(usize),
}

/// A binding that gives no value to a module that is imported.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Excuse {
    Annotation,
    TypeChecking,
    Script,
}

#[derive(Clone, Copy)]
pub struct Read<'a> {
    pub name: &'a str,
    pub at: usize,
    pub scope: usize,
    pub when: When,
    /// It is under `if __name__ == "__main__"`.
    pub is_in_script: bool,
    pub is_in_branch: bool,
    /// It may be for another version, or its error may be swallowed.
    pub may_pass: bool,
}

/// Every scope of a module, of which the first is its own, and every read in the order of evaluation.
pub struct Scopes<'a> {
    pub all: Vec<Scope<'a>>,
    pub current: usize,
    pub reads: Vec<Read<'a>>,
    /// The names that the code expects may be unbound, as under `except NameError`.
    pub tested: Vec<&'a str>,
}

impl Default for Scopes<'_> {
    fn default() -> Self {
        Self { all: vec![Scope::default()], current: 0, reads: Vec::new(), tested: Vec::new() }
    }
}

impl<'a> Scopes<'a> {
    pub fn top(&mut self) -> &mut Scope<'a> {
        &mut self.all[self.current]
    }

    /// `name` is empty for a scope that is no class or def.
    pub fn enter(&mut self, kind: Kind, name: &'a str) {
        let name = if name.is_empty() { self.top().name } else { name };
        self.all.push(Scope { kind, name, parent: Some(self.current), ..Scope::default() });
        self.current = self.all.len() - 1;
    }

    /// This scope and those around it, innermost first.
    pub fn outwards(&self, scope: usize) -> impl Iterator<Item = (usize, &Scope<'a>)> {
        std::iter::successors(Some(scope), |&one| self.all[one].parent)
            .map(|one| (one, &self.all[one]))
    }

    /// Moves out to the scope in which `:=` binds its name.
    pub fn leave_comprehensions(&mut self) {
        while matches!(self.top().kind, Kind::Comprehension { .. } | Kind::Generator) {
            self.current = self.top().parent.unwrap_or(0);
        }
    }

    /// The symbol that a binding of `name` here is for, and the time from which that counts.
    pub fn target(&mut self, name: &'a str) -> (&mut Symbol, usize) {
        let time = self.top().loop_start.unwrap_or(self.reads.len());
        let is_global =
            self.top().symbols.entry(name).or_default().declared == Some(Declared::Global);
        let (scope, time) = if is_global { (0, 0) } else { (self.current, time) };
        (self.all[scope].symbols.entry(name).or_default(), time)
    }

    /// The names that the module ends up with, and where each is first bound.
    pub fn module_names(&self) -> HashMap<String, (usize, Binder)> {
        let kept = self.all[0].symbols.iter().filter(|(_, symbol)| symbol.deleted.is_none());
        kept.filter_map(|(&name, one)| one.bound.map(|(_, at, by)| (name.into(), (at, by))))
            .collect()
    }

    /// Links each `nonlocal` to its def, and returns those that have none.
    pub fn link_nonlocals(&mut self) -> Vec<(usize, String)> {
        let (mut links, mut errors) = (Vec::new(), Vec::new());
        for (index, scope) in self.all.iter().enumerate() {
            for (&name, symbol) in &scope.symbols {
                let Some(Declared::Nonlocal(at)) = symbol.declared else { continue };
                let owner = self.outwards(index).skip(1).find(|(_, outer)| {
                    !matches!(outer.kind, Kind::Module | Kind::Class)
                        && outer.symbols.get(name).is_some_and(|own| own.declared.is_none())
                });
                match owner {
                    Some((owner, _)) => links.push((owner, name, at)),
                    None if name == "__class__" => {}
                    None => errors.push((at, format!("no binding for nonlocal `{name}` found"))),
                }
            }
        }
        for (owner, name, at) in links {
            let symbol = self.all[owner].symbols.entry(name).or_default();
            (symbol.bound, symbol.deleted) = (Some((0, at, Binder::Definition)), None);
        }
        errors
    }

    /// The reads that find no value. `minor` is that of Python's version.
    pub fn unbound(&self, text: &str, minor: u8) -> Vec<Unbound> {
        let lines = Lines::of(text);
        let judge = |(time, read): (usize, &Read)| {
            let Lookup { symbol, is_global, is_at_once, time, has_value } = self.lookup(time)?;
            // As where a branch of a def imports `os` again, and the code after it relies on the module's.
            let hides_global = !is_global
                && is_at_once
                && symbol.is_conditional
                && symbol.bindings == 1
                && !read.is_in_branch
                && matches!(symbol.alias, Alias::Of(_))
                && self.all[0].symbols.get(read.name).is_some_and(|one| one.bound.is_some())
                && self.all[read.scope].kind != Kind::Class;
            if has_value && !hides_global {
                return None;
            }
            let minor = if read.when == When::Probed { u8::MAX } else { minor };
            // The interpreter provides names like `__file__` and `__qualname__`.
            let is_given = read.name.starts_with("__") && read.name.ends_with("__");
            if is_global && (is_given || is_python_builtin(read.name, minor, false)) {
                return None;
            }
            let reason = match (symbol.bound, symbol.excuse) {
                (Some((_, at, _)), _) if has_value => format!(
                    "has no value unless the import at line {} has run",
                    lines.index(at) + 1
                ),
                (Some((bound, at, _)), _) if bound > time => {
                    format!("is used before line {} defines it", lines.index(at) + 1)
                }
                (Some(_), _) => {
                    "is used after `del` or the end of its `except` has deleted it".into()
                }
                (None, Some(Excuse::TypeChecking)) => "is defined only for type checkers".into(),
                (None, Some(Excuse::Script)) => {
                    "is defined only when the file is run as a script".into()
                }
                (None, _)
                    if self.all[0].symbols.contains_key(read.name)
                        && read.name.starts_with("__") =>
                {
                    "is not defined, since Python renames it inside a class".into()
                }
                (None, _) if is_global => "is not defined".into(),
                (None, _) => "is local to its function, and has no value there".into(),
            };
            // A def may run only in the script, or after another module has set the name.
            let may_be_set =
                is_global && matches!(symbol.excuse, Some(Excuse::Annotation | Excuse::Script));
            let may_pass = has_value || read.may_pass || self.tested.contains(&read.name);
            let (name, scope) = (read.name.to_owned(), self.all[read.scope].name.to_owned());
            let (Read { at, when, .. }, is_certain) =
                (*read, (is_at_once || !may_be_set) && !may_pass);
            Some(Unbound { name, at, scope, reason, is_global, is_certain, when })
        };
        self.reads.iter().enumerate().filter_map(judge).collect()
    }

    /// Whether `scope` runs as part of `outer`, with no def between the two.
    pub fn runs_with(&self, scope: usize, outer: usize) -> bool {
        let mut between = self.outwards(scope).take_while(|(index, _)| *index != outer);
        between.all(|(_, one)| !matches!(one.kind, Kind::Function { .. }))
    }

    /// Resolves the read that has this index. `None` for a `nonlocal`, which may have any value.
    pub fn lookup(&self, time: usize) -> Option<Lookup> {
        let (read, mut time) = (&self.reads[time], time);
        let (mut is_at_once, mut is_global, mut sees_class) = (true, false, true);
        let is_private = read.name.starts_with("__") && !read.name.ends_with("__");
        for (_, scope) in self.outwards(read.scope) {
            let is_visible = scope.kind == Kind::Module
                || (!is_global && (sees_class || scope.kind != Kind::Class));
            match scope.symbols.get(read.name).filter(|_| is_visible) {
                Some(Symbol { declared: Some(Declared::Nonlocal(_)), .. }) => return None,
                Some(Symbol { declared: Some(Declared::Global), .. })
                    if scope.kind != Kind::Module =>
                {
                    is_global = true
                }
                Some(&symbol) => {
                    let has_value = symbol.bound.is_some_and(|(bound, ..)| {
                        !is_at_once
                            || (bound <= time && symbol.deleted.is_none_or(|end| time < end))
                    });
                    let has_value =
                        has_value || (read.is_in_script && symbol.excuse == Some(Excuse::Script));
                    if has_value || scope.kind != Kind::Class {
                        let is_global = scope.kind == Kind::Module;
                        return Some(Lookup { symbol, has_value, is_global, is_at_once, time });
                    }
                    is_global = true;
                }
                None if read.name == "__class__" => return None,
                None => {}
            }
            // Within a class `A`, Python reads `__x` as `_A__x`, and so misses an outer `__x`.
            if is_private && scope.kind == Kind::Class && !is_global {
                let mangled = format!("_{}{}", scope.name.trim_start_matches('_'), read.name);
                let has_value = self.all[0].symbols.contains_key(&*mangled);
                return Some(Lookup {
                    symbol: Symbol::default(),
                    has_value,
                    is_global: true,
                    is_at_once,
                    time,
                });
            }
            match scope.called.filter(|_| !scope.yields && !read.is_in_branch) {
                Some(called) => time = called,
                None => {
                    is_at_once &= !matches!(scope.kind, Kind::Function { .. } | Kind::Generator)
                }
            }
            sees_class &= scope.kind == Kind::TypeParameters;
        }
        Some(Lookup {
            symbol: Symbol::default(),
            has_value: false,
            is_global: true,
            is_at_once,
            time,
        })
    }
}
