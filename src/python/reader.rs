//! What is known while a module is walked: the open scopes, and whether the code in hand runs.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use ruff_python_ast::helpers::any_over_expr;
use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{self as ast, Expr, Identifier};
use ruff_python_parser::Parsed;
use ruff_python_parser::semantic_errors::SemanticSyntaxChecker;
use ruff_text_size::{Ranged, TextSize};
use rustc_hash::{FxHashMap, FxHashSet};

use super::dynamic::Dynamic;

use super::expectations::Calls;
use super::scopes::{Alias, Declared, Excuse, Kind, Read, Scopes};
use super::{
    Binder, Caught, Duplicate, Form, Guard, Import, Module, PythonVersion, When, guards, syntax,
};

/// What the statements around some code say about it.
#[derive(Clone, Copy, Default)]
pub struct Context {
    pub guard: Guard,
    pub is_in_script: bool,
    /// It may be skipped when its own scope runs.
    pub is_in_branch: bool,
    /// It is in an `if` of its own scope.
    pub is_in_if: bool,
    pub is_in_loop: bool,
    pub is_in_annotation: bool,
}

impl Context {
    pub fn branch(&mut self, when: When) {
        (self.guard.when, self.is_in_branch) = (self.guard.when.max(when), true);
    }

    pub fn import(
        &self,
        module: String,
        member: Option<&str>,
        form: Form,
        place: impl Ranged,
    ) -> Import {
        let (member, at) = (member.map(str::to_owned), place.start().into());
        Import { module, member, form, at, guard: self.guard, needed_at: None }
    }
}

#[derive(Default)]
pub struct Reader<'a> {
    pub text: &'a str,
    /// The module's full name, and the package where its relative imports start.
    pub name: &'a str,
    pub package: &'a str,
    /// The version of Python that will run it, if that is known, and the one that it is read as.
    pub target: Option<PythonVersion>,
    pub version: PythonVersion,
    pub context: Context,
    pub scopes: Scopes<'a>,
    pub has_future_annotations: bool,
    pub errors: RefCell<Vec<(usize, String)>>,
    pub checker: SemanticSyntaxChecker,
    pub imports: Vec<Import>,
    pub references: Vec<Import>,
    pub duplicates: Vec<Duplicate>,
    pub has_getattr: OnceCell<bool>,
    pub seen_strings: FxHashSet<TextSize>,
    pub guarded: Vec<(Range<usize>, Guard)>,
    /// Each chain of attributes such as `a.b.c`, with the index of the read of its first name.
    pub attributes: Vec<(usize, &'a Expr, Context)>,
    /// For each of `imports`, the full name that it binds to a plain one.
    pub aliases: Vec<String>,
    pub dynamic: Dynamic<'a>,
    pub calls: Calls<'a>,
    pub bad_unions: Vec<usize>,
    /// Names that hold the result of a test of what is installed.
    pub probes: Vec<&'a str>,
    pub type_checking: Vec<&'a str>,
    /// The scope of each of the module's plain functions that is defined so far.
    pub functions: FxHashMap<&'a str, usize>,
}

impl<'a> Reader<'a> {
    pub fn read(mut self, parsed: &'a Parsed<ast::ModModule>) -> Module {
        self.visit_body(parsed.suite());
        let attributes = self.attributes.iter().filter_map(|one| self.attribute_of_import(one));
        self.references.extend(Vec::from_iter(attributes));
        self.apply_expectations();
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
            names.retain(|name, binding| {
                *binding != (import.at, Binder::Import) || import.member.as_ref() != Some(name)
            });
        }
        let Self { imports, references, duplicates, guarded, bad_unions, .. } = self;
        let mut module = Module {
            parse_error,
            compile_errors,
            imports,
            references,
            duplicates,
            guarded,
            bad_unions,
            names,
            unbound,
            ..Module::default()
        };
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
        (self.context.is_in_loop, self.context.is_in_if) = (false, false);
        if matches!(kind, Kind::Function { .. } | Kind::Generator) {
            // A `try` around a def does not guard its calls.
            let Guard { when, after, probe, .. } = self.context.guard;
            self.context.guard = Guard {
                when: when.max(When::Perhaps),
                after,
                probe,
                is_deferred: true,
                scope: self.scopes.current,
                ..Guard::default()
            };
            self.context.is_in_branch = false;
        }
    }

    /// Narrows the context to the code that runs if `test` has this value.
    pub fn assume(&mut self, test: &Expr, value: bool) {
        self.context.branch(match guards::truth(test, &self.type_checking) {
            Some(known) if known == value => return,
            Some(_) => When::Never,
            None if guards::is_main(test) && !value => return,
            None if self.target.and_then(|own| guards::version_truth(test, own)) == Some(value) => {
                return;
            }
            None if guards::is_probe(test, &self.probes) => When::Probed,
            None => When::Perhaps,
        });
        self.context.is_in_script |= value && guards::is_main(test);
        let guard = &mut self.context.guard;
        guard.is_deferred |= self.context.is_in_script;
        if guard.when == When::Probed && guards::is_probe(test, &self.probes) {
            guard.probe = Some(test.start().into());
        }
        guard.caught.unbound_name |= guards::asks_for_names(test);
        guard.caught.missing_attribute |= guards::asks_for_attributes(test);
    }

    pub fn read_name(&mut self, name: &'a ast::ExprName) {
        let Context {
            guard: Guard { when, caught, catch_all, is_deferred, .. }, is_in_script, ..
        } = self.context;
        if caught.unbound_name {
            self.scopes.tested.push(&name.id);
        } else if when != When::Never {
            // Only a handler for every error catches both of these.
            let is_swallowed = (caught.missing_member && caught.wrong_call)
                || (catch_all.is_some() && !is_deferred);
            let (at, scope, may_pass) =
                (name.start().into(), self.scopes.current, is_swallowed || when == When::Probed);
            let (name, is_in_branch) = (&name.id, self.context.is_in_branch);
            self.scopes.reads.push(Read {
                name,
                at,
                scope,
                when,
                is_in_script,
                is_in_branch,
                may_pass,
            });
        }
    }

    /// Notes a call of one of the module's functions, if loading the module makes it.
    pub fn call(&mut self, call: &ast::ExprCall) {
        // A `:=` among the arguments binds its name before the call.
        let binds =
            || call.arguments.args.iter().any(|one| any_over_expr(one, Expr::is_named_expr));
        let time = self.scopes.reads.len().saturating_sub(1);
        let Guard { when, is_deferred, caught, catch_all, .. } = self.context.guard;
        let is_guarded = when >= When::Probed || caught != Caught::default() || catch_all.is_some();
        if let (Expr::Name(name), 0, false) =
            (&*call.func, self.scopes.current, is_deferred || is_guarded)
            && let Some(&scope) = self.functions.get(name.id.as_str()).filter(|_| !binds())
        {
            self.scopes.all[scope].called.get_or_insert(time);
        }
    }

    /// Takes an attribute, after the expression `owner` that it is of has been walked.
    pub fn read_attribute(&mut self, attribute: &'a Expr, owner: &'a Expr) {
        let reads = &self.scopes.reads;
        match (owner, self.attributes.last_mut()) {
            (Expr::Attribute(_), Some((_, chain, _))) if std::ptr::eq(*chain, owner) => {
                *chain = attribute
            }
            (Expr::Name(name), _)
                if name.id != "self"
                    && reads.last().is_some_and(|read| read.at == name.start().to_usize()) =>
            {
                self.attributes.push((reads.len() - 1, attribute, self.context));
            }
            _ => {}
        }
    }

    /// The reference that a chain of attributes makes, if nothing but an import binds its first name.
    fn attribute_of_import(
        &self,
        &(read, chain, context): &(usize, &Expr, Context),
    ) -> Option<Import> {
        let Alias::Of(alias) = self.scopes.lookup(read)?.symbol.alias else { return None };
        let parts =
            std::iter::successors(chain.as_attribute_expr(), |one| one.value.as_attribute_expr());
        let mut path = Vec::from_iter(parts.map(|part| part.attr.as_str()));
        path.reverse();
        let form = if chain.as_attribute_expr()?.ctx.is_store() {
            Form::Assignment
        } else {
            Form::Attribute
        };
        Some(context.import(self.aliases[alias].clone(), Some(&path.join(".")), form, chain))
    }

    /// Notes an attribute or a call whose errors the code expects.
    pub fn note_guard(&mut self, expr: &Expr) {
        let mut guard = self.context.guard;
        // Triton's `kernel[grid](…)` takes options that its def does not show.
        guard.caught.wrong_call |=
            expr.as_call_expr().is_some_and(|call| call.func.is_subscript_expr());
        let Guard { when, caught, catch_all, .. } = guard;
        if when >= When::Probed
            || caught.missing_attribute
            || caught.wrong_call
            || catch_all.is_some()
        {
            self.guarded.push((expr.range().into(), guard));
        }
    }

    pub fn bind(&mut self, name: &'a str, place: impl Ranged, binder: Binder) {
        let is_top_level = self.scopes.current == 0;
        if is_top_level {
            self.functions.remove(name);
        }
        self.scopes.top().symbols.entry(name).or_default().is_assigned |= binder != Binder::Import;
        let (symbol, time) = self.scopes.target(name);
        if self.context.guard.when == When::Never {
            symbol.excuse.get_or_insert(Excuse::TypeChecking);
        } else if self.context.is_in_script && is_top_level {
            symbol.excuse = Some(Excuse::Script);
        } else {
            if binder != Binder::Import {
                symbol.alias = Alias::Other;
            }
            symbol.bindings += 1;
            symbol.is_conditional = self.context.is_in_if;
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
        self.has_future_annotations |= module == "__future__" && member == Some("annotations");
        let top = alias.name.split('.').next().unwrap_or_default();
        let (name, full) = match (member, &alias.asname) {
            (Some(member), name) => (name.as_deref().unwrap_or(top), format!("{module}.{member}")),
            (None, Some(name)) => (name.as_str(), module.clone()),
            (None, None) => (top, top.to_owned()),
        };
        self.imports.push(self.context.import(module, member, Form::Statement, alias));
        self.type_checking.extend((member == Some("TYPE_CHECKING")).then_some(name));
        let index = self.aliases.len();
        self.aliases.push(full);
        if name == "*" {
            return;
        }
        self.bind(name, alias, Binder::Import);
        let symbol = self.scopes.target(name).0;
        symbol.alias = match symbol.alias {
            earlier if self.context.guard.when == When::Never => earlier,
            Alias::Of(earlier) if self.aliases[earlier] == self.aliases[index] => {
                Alias::Of(earlier)
            }
            Alias::None => Alias::Of(index),
            _ => Alias::Other,
        };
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
            && (self.context.guard.when == When::Probed || self.context.guard.after.is_some());
        if is_flag || guards::is_probe(value, &self.probes) {
            self.probes.push(&name.id);
        }
    }
}
