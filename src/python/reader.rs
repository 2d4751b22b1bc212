//! What is known while a module is walked: the open scopes, and whether the code in hand runs.

use std::cell::RefCell;

use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{self as ast, Expr, Identifier};
use ruff_python_parser::Parsed;
use ruff_python_parser::semantic_errors::SemanticSyntaxChecker;
use ruff_text_size::Ranged;

use super::dynamic::Dynamic;
use super::module::{Attempt, Binder, Caught, Import, Module, When};
use super::scopes::{Declared, Excuse, Kind, Read, Scopes};
use super::{PythonVersion, guards, syntax};

/// What the statements around some code say about it.
#[derive(Clone, Copy, Default)]
pub struct Context {
    pub when: When,
    pub caught: Caught,
    pub after: Option<Attempt>,
    pub is_in_script: bool,
    /// It may be skipped when its own scope runs.
    pub is_in_branch: bool,
    pub is_in_loop: bool,
}

impl Context {
    pub fn branch(&mut self, when: When) {
        (self.when, self.is_in_branch) = (self.when.max(when), true);
    }
}

#[derive(Default)]
pub struct Reader<'a> {
    pub text: &'a str,
    /// The module's full name, and the package where its relative imports start.
    pub name: &'a str,
    pub package: &'a str,
    pub version: PythonVersion,
    pub context: Context,
    pub scopes: Scopes<'a>,
    pub has_future_annotations: bool,
    pub errors: RefCell<Vec<(usize, String)>>,
    pub checker: SemanticSyntaxChecker,
    pub imports: Vec<Import>,
    pub dynamic: Dynamic<'a>,
    /// Names that hold the result of a test of what is installed.
    pub probes: Vec<&'a str>,
}

impl<'a> Reader<'a> {
    pub fn read(mut self, parsed: &'a Parsed<ast::ModModule>) -> Module {
        self.visit_body(parsed.suite());
        let too_new = parsed.unsupported_syntax_errors().iter();
        let mut compile_errors = self.errors.into_inner();
        compile_errors.extend(too_new.map(|error| (error.start().into(), error.to_string())));
        compile_errors.extend(self.scopes.link_nonlocals());
        compile_errors.extend(syntax::tab_error(self.text, parsed.tokens()));
        compile_errors.sort();
        let first = parsed.errors().first();
        let parse_error = first.map(|one| (one.location.start().into(), one.error.to_string()));
        let unbound = self.scopes.unbound(self.text, self.version.minor);
        let mut names = self.scopes.module_names();
        // `from . import x` in a package is no evidence that the package has an `x`.
        for import in self.imports.iter().filter(|import| import.module == self.name) {
            names.retain(|_, binding| *binding != (import.at, Binder::Import));
        }
        let imports = self.imports;
        let mut module =
            Module { parse_error, compile_errors, imports, names, unbound, ..Module::default() };
        self.dynamic.finish(&mut module, self.text, self.name, self.package);
        module
    }

    /// Walks some code, and then restores the context and the scope.
    pub fn nested(&mut self, walk: impl FnOnce(&mut Self)) {
        let outer = (self.context, self.scopes.current);
        walk(self);
        (self.context, self.scopes.current) = outer;
    }

    /// Opens a scope, which lasts until the end of [`nested`](Self::nested).
    pub fn enter(&mut self, kind: Kind, name: &'a str) {
        self.scopes.enter(kind, name);
        self.context.is_in_loop = false;
        if matches!(kind, Kind::Function { .. } | Kind::Generator) {
            // A `try` around a def does not guard its calls.
            (self.context.caught, self.context.is_in_branch) = Default::default();
            self.context.when = self.context.when.max(When::Perhaps);
        }
    }

    /// Narrows the context to the code that runs if `test` has this value.
    pub fn assume(&mut self, test: &Expr, value: bool) {
        self.context.branch(match guards::truth(test) {
            Some(known) if known == value => return,
            Some(_) => When::Never,
            None if guards::is_probe(test, &self.probes) => When::Probed,
            None => When::Perhaps,
        });
        self.context.is_in_script |= value && guards::is_main(test);
        self.context.caught.unbound_name |= guards::asks_for_names(test);
    }

    pub fn read_name(&mut self, name: &'a ast::ExprName) {
        let Context { when, is_in_script, caught, .. } = self.context;
        if when != When::Never && !caught.unbound_name {
            let (at, scope) = (name.start().into(), self.scopes.current);
            self.scopes.reads.push(Read { name: &name.id, at, scope, when, is_in_script });
        }
    }

    pub fn bind(&mut self, name: &'a str, place: impl Ranged, binder: Binder) {
        let is_top_level = self.scopes.current == 0;
        self.scopes.top().symbols.entry(name).or_default().is_assigned |= binder != Binder::Import;
        let (symbol, time) = self.scopes.target(name);
        if self.context.when == When::Never {
            symbol.excuse.get_or_insert(Excuse::TypeChecking);
        } else if self.context.is_in_script && is_top_level {
            symbol.excuse = Some(Excuse::Script);
        } else {
            let first = symbol.bound.get_or_insert((time, place.start().into(), binder));
            (first.0, symbol.deleted) = (first.0.min(time), None);
        }
    }

    pub fn define(&mut self, name: impl Into<Option<&'a Identifier>>) {
        name.into().into_iter().for_each(|name| self.bind(name, name, Binder::Definition));
    }

    pub fn delete(&mut self, name: &'a str) {
        let (symbol, time) = self.scopes.target(name);
        // A time of 0 is that of a global, which a def deletes whenever it is called.
        symbol.deleted =
            symbol.deleted.or((!self.context.is_in_branch && time > 0).then_some(time));
    }

    /// Handles a `global` or `nonlocal` statement.
    pub fn declare(&mut self, names: &'a [Identifier], declared: Declared) {
        let scope = self.scopes.current;
        for name in names {
            let mut reads = self.scopes.reads.iter().rev().take_while(|read| read.scope >= scope);
            let is_read = reads.any(|read| read.scope == scope && read.name == name.as_str());
            let symbol = self.scopes.top().symbols.entry(name).or_default();
            let is_late = is_read || (symbol.is_assigned && !symbol.is_parameter);
            let is_other =
                |earlier| (earlier == Declared::Global) != (declared == Declared::Global);
            if symbol.declared.replace(declared).is_some_and(is_other) || is_late {
                self.refuse(name, format!("`{name}` is used before this statement declares it"));
            }
        }
    }

    pub fn import(&mut self, module: String, member: Option<&str>, alias: &'a ast::Alias) {
        let Context { when, caught, after, .. } = self.context;
        self.has_future_annotations |= module == "__future__" && member == Some("annotations");
        let (member, at) = (member.map(str::to_owned), alias.start().into());
        self.imports.push(Import { module, member, at, when, caught, after });
        let top = alias.name.split('.').next().unwrap_or_default();
        match &alias.asname {
            Some(name) => self.bind(name, name, Binder::Import),
            None if top == "*" => {}
            None => self.bind(top, alias, Binder::Import),
        }
    }

    /// The full name of the module that a statement imports from.
    pub fn absolute(&self, import: &ast::StmtImportFrom) -> String {
        let (below, level) = (import.module.as_deref().unwrap_or_default(), import.level as usize);
        match level.checked_sub(1).map(|up| self.package.rsplitn(level, '.').nth(up)) {
            Some(Some(base)) if below.is_empty() => base.to_owned(),
            Some(Some(base)) => format!("{base}.{below}"),
            _ => ".".repeat(level) + below,
        }
    }

    /// Remembers the value that a plain name is given.
    pub fn assign(&mut self, target: &'a Expr, value: &'a Expr) {
        let Expr::Name(name) = target else { return };
        if self.scopes.current == 0 {
            let table = self.dynamic.tables.entry(&name.id);
            table.and_modify(|earlier| *earlier = None).or_insert(Some(value));
        }
        let is_flag = value.is_boolean_literal_expr()
            && (self.context.when == When::Probed || self.context.after.is_some());
        if is_flag || guards::is_probe(value, &self.probes) {
            self.probes.push(&name.id);
        }
    }
}
