//! Walks a module in the order of evaluation, knowing of each part whether and when it runs.

use std::cell::RefCell;

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_pattern, walk_stmt, walk_type_param};
use ruff_python_ast::{self as ast, ExceptHandler, Expr, ExprContext, Identifier, Pattern, Stmt};
use ruff_python_parser::Parsed;
use ruff_python_parser::semantic_errors::SemanticSyntaxChecker;
use ruff_text_size::Ranged;

use super::dynamic::Dynamic;
use super::module::{Attempt, Binder, Caught, Import, Module, When};
use super::scopes::{Declared, Excuse, Kind, Read, Scopes};
use super::{PythonVersion, guards, syntax};

/// What is known of the code in hand from the statements around it.
#[derive(Clone, Default)]
pub struct Context {
    when: When,
    caught: Caught,
    after: Option<Attempt>,
    is_in_script: bool,
    /// It may be passed over when its own scope runs.
    is_in_branch: bool,
    pub is_in_loop: bool,
}

pub struct Reader<'a> {
    pub text: &'a str,
    name: &'a str,
    package: &'a str,
    pub version: PythonVersion,
    pub context: Context,
    pub scopes: Scopes<'a>,
    pub has_future_annotations: bool,
    pub errors: RefCell<Vec<(usize, String)>>,
    pub checker: SemanticSyntaxChecker,
    imports: Vec<Import>,
    dynamic: Dynamic<'a>,
    /// Names that hold the answer to a test of what is installed.
    answers: Vec<&'a str>,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, name: &'a str, package: &'a str, version: PythonVersion) -> Self {
        let (context, errors, checker, imports, dynamic, answers) = Default::default();
        let (scopes, has_future_annotations) = (Scopes::new(), false);
        Self {
            text,
            name,
            package,
            version,
            context,
            scopes,
            has_future_annotations,
            errors,
            checker,
            imports,
            dynamic,
            answers,
        }
    }

    pub fn read(mut self, parsed: &'a Parsed<ast::ModModule>) -> Module {
        self.visit_body(parsed.suite());
        let too_new = parsed.unsupported_syntax_errors().iter();
        let mut compile_errors = self.errors.into_inner();
        compile_errors.extend(too_new.map(|error| (error.start().into(), error.to_string())));
        compile_errors.extend(self.scopes.link_nonlocals());
        compile_errors.extend(syntax::tab_error(self.text, parsed.tokens()));
        compile_errors.sort();
        let names =
            self.scopes.all[0].symbols.iter().filter(|(_, symbol)| symbol.deleted.is_none());
        let names = names.filter_map(|(&name, symbol)| {
            symbol.bound.map(|(_, at, by)| (name.to_owned(), (at, by)))
        });
        let mut module = Module {
            parse_error: parsed
                .errors()
                .first()
                .map(|error| (error.location.start().into(), error.error.to_string())),
            compile_errors,
            imports: self.imports,
            names: names.collect(),
            unbound: self.scopes.unbound(self.text, self.version.minor),
            ..Module::default()
        };
        // `from . import x` in a package is no evidence that the package has an `x`.
        for import in module.imports.iter().filter(|import| import.module == self.name) {
            let own = import
                .member
                .as_ref()
                .filter(|name| module.names.get(*name) == Some(&(import.at, Binder::Import)));
            own.map(|name| module.names.remove(name));
        }
        self.dynamic.finish(&mut module, self.text, self.name, self.package);
        module
    }

    /// Walks some code with a changed context.
    fn under(&mut self, change: impl FnOnce(&mut Context), walk: impl FnOnce(&mut Self)) {
        let outer = self.context.clone();
        change(&mut self.context);
        walk(self);
        self.context = outer;
    }

    /// Walks some code in a scope of its own.
    fn within(&mut self, kind: Kind, name: &'a str, walk: impl FnOnce(&mut Self)) {
        let outer = self.scopes.current;
        self.scopes.enter(kind, name);
        let change = |context: &mut Context| {
            context.is_in_loop = false;
            if matches!(kind, Kind::Function { .. } | Kind::Generator) {
                // A `try` around a def does not guard its calls.
                (context.caught, context.is_in_branch) = Default::default();
                context.when = context.when.max(When::Perhaps);
            }
        };
        self.under(change, walk);
        self.scopes.current = outer;
    }

    /// Narrows the context to the code that runs if `test` has this value.
    fn assume(&mut self, test: &Expr, value: bool) {
        let when = match guards::truth(test) {
            Some(known) if known == value => return,
            Some(_) => When::Never,
            None if guards::is_probe(test, &self.answers) => When::Probed,
            None => When::Perhaps,
        };
        self.context.branch(when);
        self.context.is_in_script |= value && guards::is_main(test);
        self.context.caught.unbound_name |= guards::asks_for_names(test);
    }

    fn if_true(&mut self, test: &'a Expr, walk: impl FnOnce(&mut Self)) {
        self.visit_expr(test);
        self.under(
            |_| {},
            |this| {
                this.assume(test, true);
                walk(this);
            },
        );
        self.assume(test, false);
    }

    /// Walks code that may run many times, or not at all.
    fn repeated(&mut self, walk: impl FnOnce(&mut Self)) {
        let (outer, now) = (self.scopes.top().loop_start, self.scopes.reads.len());
        self.scopes.top().loop_start = outer.or(Some(now));
        self.under(|context| context.branch(When::Perhaps), walk);
        self.scopes.top().loop_start = outer;
    }

    fn loop_body(&mut self, body: &'a [Stmt]) {
        self.under(|context| context.is_in_loop = true, |this| this.visit_body(body));
    }

    fn read_name(&mut self, name: &'a ast::ExprName) {
        let Context { when, is_in_script, caught, .. } = self.context;
        if when != When::Never && !caught.unbound_name {
            let (at, scope) = (name.start().into(), self.scopes.current);
            self.scopes.reads.push(Read { name: &name.id, at, scope, when, is_in_script });
        }
    }

    fn bind(&mut self, name: &'a str, place: impl Ranged, binder: Binder) {
        self.bind_in(self.scopes.current, name, place.start().into(), binder);
    }

    fn bind_in(&mut self, scope: usize, name: &'a str, at: usize, binder: Binder) {
        self.scopes.all[scope].symbols.entry(name).or_default().is_assigned |=
            binder != Binder::Import;
        let (symbol, time) = self.scopes.target(scope, name);
        if self.context.when == When::Never {
            symbol.excuse.get_or_insert(Excuse::TypeChecking);
        } else if self.context.is_in_script && scope == 0 {
            symbol.excuse = Some(Excuse::Script);
        } else {
            let first = symbol.bound.get_or_insert((time, at, binder));
            (first.0, symbol.deleted) = (first.0.min(time), None);
        }
    }

    fn define(&mut self, name: Option<&'a Identifier>) {
        name.into_iter().for_each(|name| self.bind(name, name, Binder::Definition));
    }

    fn declare(&mut self, names: &'a [Identifier], declared: Declared) {
        let scope = self.scopes.current;
        for name in names {
            let is_read = self.scopes.reads.iter().rev().take_while(|read| read.scope >= scope);
            let is_read =
                is_read.filter(|read| read.scope == scope).any(|read| read.name == name.as_str());
            let symbol = self.scopes.top().symbols.entry(name).or_default();
            let is_late = is_read || (symbol.is_assigned && !symbol.is_parameter);
            let is_global = |declared| declared == Declared::Global;
            let is_both = symbol
                .declared
                .replace(declared)
                .is_some_and(|earlier| is_global(earlier) != is_global(declared));
            if is_late || is_both {
                self.refuse(name, format!("`{name}` is used before this statement declares it"));
            }
        }
    }

    fn import(&mut self, module: String, member: Option<&str>, alias: &'a ast::Alias) {
        let Context { when, caught, after, .. } = self.context.clone();
        let (member, at) = (member.map(str::to_owned), alias.start().into());
        self.imports.push(Import { module, member, at, when, caught, after });
        match &alias.asname {
            Some(name) => self.bind(name, name, Binder::Import),
            None if &alias.name == "*" => {}
            None => {
                self.bind(alias.name.split('.').next().unwrap_or_default(), alias, Binder::Import)
            }
        }
    }

    fn absolute(&self, import: &ast::StmtImportFrom) -> String {
        let (below, level) = (import.module.as_deref().unwrap_or_default(), import.level as usize);
        match level.checked_sub(1).map(|up| self.package.rsplitn(level, '.').nth(up)) {
            Some(Some(base)) if below.is_empty() => base.to_owned(),
            Some(Some(base)) => format!("{base}.{below}"),
            _ => ".".repeat(level) + below,
        }
    }

    /// Walks a class, a def or an alias, in the scope of its type parameters if it has any.
    fn generic(&mut self, parameters: Option<&'a ast::TypeParams>, walk: impl FnOnce(&mut Self)) {
        let Some(parameters) = parameters else { return walk(self) };
        self.within(Kind::TypeParameters, "", |this| {
            for parameter in parameters {
                this.define(Some(parameter.name()));
                this.unevaluated(|this| walk_type_param(this, parameter));
            }
            walk(this);
        });
    }

    fn unevaluated(&mut self, walk: impl FnOnce(&mut Self)) {
        self.under(|context| context.when = When::Never, walk);
    }

    fn function(
        &mut self,
        kind: Kind,
        name: &'a str,
        parameters: Option<&'a ast::Parameters>,
        body: impl FnOnce(&mut Self),
    ) {
        parameters.into_iter().for_each(|parameters| self.visit_parameters(parameters));
        self.within(kind, name, |this| {
            for parameter in parameters.into_iter().flatten() {
                this.define(Some(parameter.name()));
                this.scopes.target(this.scopes.current, parameter.name()).0.is_parameter = true;
            }
            body(this);
        });
    }

    fn comprehension(
        &mut self,
        is_lazy: bool,
        generators: &'a [ast::Comprehension],
        items: &[&'a Expr],
    ) {
        generators.iter().take(1).for_each(|first| self.visit_expr(&first.iter));
        let is_async = generators.iter().any(|generator| generator.is_async);
        let kind = if is_lazy { Kind::Generator } else { Kind::Comprehension { is_async } };
        self.repeated(|this| {
            this.within(kind, "", |this| {
                for (index, generator) in generators.iter().enumerate() {
                    (index > 0).then(|| this.visit_expr(&generator.iter));
                    this.visit_expr(&generator.target);
                    generator.ifs.iter().for_each(|test| this.visit_expr(test));
                }
                items.iter().for_each(|item| this.visit_expr(item));
            })
        });
    }

    fn try_statement(&mut self, statement: &'a ast::StmtTry) {
        let first = self.imports.len();
        let guard = |context: &mut Context| {
            (context.caught, context.is_in_branch) =
                (context.caught.with_handlers(&statement.handlers), true);
        };
        self.under(guard, |this| this.visit_body(&statement.body));
        let imports = first..self.imports.len();
        let after = |has_failed: bool| {
            let imports = imports.clone();
            move |context: &mut Context| {
                context.branch(if has_failed && imports.is_empty() {
                    When::Perhaps
                } else {
                    When::AtLoad
                });
                if !imports.is_empty() {
                    context.after = Some(Attempt { imports, has_failed });
                }
            }
        };
        for ExceptHandler::ExceptHandler(handler) in &statement.handlers {
            self.under(after(true), |this| {
                handler.type_.iter().for_each(|types| this.visit_expr(types));
                this.define(handler.name.as_ref());
                this.visit_body(&handler.body);
            });
        }
        self.under(after(false), |this| this.visit_body(&statement.orelse));
        self.visit_body(&statement.finalbody);
    }

    /// Remembers what a plain name is given.
    fn assign(&mut self, target: &'a Expr, value: &'a Expr) {
        let Expr::Name(name) = target else { return };
        if self.scopes.current == 0 {
            self.dynamic
                .tables
                .entry(&name.id)
                .and_modify(|table| *table = None)
                .or_insert(Some(value));
        }
        let is_flag = value.is_boolean_literal_expr()
            && (self.context.when == When::Probed || self.context.after.is_some());
        if is_flag || guards::is_probe(value, &self.answers) {
            self.answers.push(&name.id);
        }
    }
}

impl Context {
    fn branch(&mut self, when: When) {
        (self.when, self.is_in_branch) = (self.when.max(when), true);
    }
}

impl<'a> Visitor<'a> for Reader<'a> {
    fn visit_body(&mut self, body: &'a [Stmt]) {
        self.under(
            |_| {},
            |this| {
                for statement in body {
                    this.visit_stmt(statement);
                    // What follows `if too_old: return` is as good as in its `else`.
                    if let Stmt::If(branch) = statement
                        && guards::leaves(&branch.body)
                        && guards::is_probe(&branch.test, &this.answers)
                    {
                        this.context.when = this.context.when.max(When::Probed);
                    }
                }
            },
        );
    }

    fn visit_stmt(&mut self, statement: &'a Stmt) {
        self.check_statement(statement);
        match statement {
            Stmt::FunctionDef(def) => {
                if self.scopes.current == 0
                    && &def.name == "__getattr__"
                    && self.context.when != When::Never
                {
                    self.dynamic.getattr = Some(def);
                }
                def.decorator_list.iter().for_each(|decorator| self.visit_decorator(decorator));
                self.generic(def.type_params.as_deref(), |this| {
                    def.returns.iter().for_each(|returns| this.visit_annotation(returns));
                    let kind = Kind::Function { is_async: def.is_async };
                    this.function(kind, &def.name, Some(&def.parameters), |this| {
                        this.visit_body(&def.body)
                    });
                });
                self.define(Some(&def.name));
            }
            Stmt::ClassDef(class) => {
                class.decorator_list.iter().for_each(|decorator| self.visit_decorator(decorator));
                self.generic(class.type_params.as_deref(), |this| {
                    class.arguments.iter().for_each(|bases| this.visit_arguments(bases));
                    this.within(Kind::Class, &class.name, |this| this.visit_body(&class.body));
                });
                self.define(Some(&class.name));
            }
            Stmt::TypeAlias(alias) => {
                self.visit_expr(&alias.name);
                self.generic(alias.type_params.as_deref(), |this| {
                    this.unevaluated(|this| this.visit_expr(&alias.value))
                });
            }
            Stmt::Import(import) => import
                .names
                .iter()
                .for_each(|alias| self.import(alias.name.to_string(), None, alias)),
            Stmt::ImportFrom(import) => {
                for alias in &import.names {
                    let module = self.absolute(import);
                    self.has_future_annotations |=
                        module == "__future__" && &alias.name == "annotations";
                    self.import(module, Some(&alias.name), alias);
                }
            }
            Stmt::Global(global) => self.declare(&global.names, Declared::Global),
            Stmt::Nonlocal(nonlocal) => {
                self.declare(&nonlocal.names, Declared::Nonlocal(nonlocal.start().into()))
            }
            Stmt::Assign(assign) => {
                walk_stmt(self, statement);
                assign.targets.iter().for_each(|target| self.assign(target, &assign.value));
            }
            Stmt::AugAssign(ast::StmtAugAssign { target, value, .. })
                if let Expr::Name(name) = &**target =>
            {
                self.read_name(name);
                self.visit_expr(value);
                self.dynamic.tables.insert(&name.id, None);
                // Only in a class can it be the name's first binding.
                match self.scopes.top().kind {
                    Kind::Class => self.visit_expr(target),
                    _ => _ = self.scopes.target(self.scopes.current, &name.id),
                }
            }
            Stmt::AnnAssign(ast::StmtAnnAssign { target, annotation, value, .. }) => {
                value.iter().for_each(|value| self.visit_expr(value));
                match (&**target, value) {
                    (Expr::Name(name), None) => {
                        self.scopes
                            .target(self.scopes.current, &name.id)
                            .0
                            .excuse
                            .get_or_insert(Excuse::Annotation);
                    }
                    _ => self.visit_expr(target),
                }
                value.iter().for_each(|value| self.assign(target, value));
                match self.scopes.top().kind {
                    Kind::Function { .. } => self.unevaluated(|this| this.visit_expr(annotation)),
                    _ => self.visit_annotation(annotation),
                }
            }
            Stmt::If(branch) => self.under(
                |_| {},
                |this| {
                    this.if_true(&branch.test, |this| this.visit_body(&branch.body));
                    for clause in &branch.elif_else_clauses {
                        match &clause.test {
                            Some(test) => this.if_true(test, |this| this.visit_body(&clause.body)),
                            None => this.visit_body(&clause.body),
                        }
                    }
                },
            ),
            Stmt::For(ast::StmtFor { iter, target, body, orelse, .. }) => {
                self.visit_expr(iter);
                self.repeated(|this| {
                    this.visit_expr(target);
                    this.loop_body(body);
                    this.visit_body(orelse);
                });
            }
            Stmt::While(ast::StmtWhile { test, body, orelse, .. }) => self.repeated(|this| {
                this.visit_expr(test);
                this.loop_body(body);
                this.visit_body(orelse);
            }),
            Stmt::Try(statement) => self.try_statement(statement),
            Stmt::With(with) => self.under(
                |context| context.caught = context.caught.with_items(&with.items),
                |this| walk_stmt(this, statement),
            ),
            Stmt::Match(_) => self
                .under(|context| context.branch(When::Perhaps), |this| walk_stmt(this, statement)),
            _ => walk_stmt(self, statement),
        }
    }

    fn visit_annotation(&mut self, annotation: &'a Expr) {
        if self.has_future_annotations || self.version.defers_annotations() {
            self.unevaluated(|this| this.visit_expr(annotation));
        } else {
            self.visit_expr(annotation);
        }
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        self.check_expression(expr);
        self.dynamic.see(expr, self.scopes.current == 0);
        match expr {
            Expr::Name(name) if name.ctx == ExprContext::Store => {
                self.bind(&name.id, name, Binder::Definition)
            }
            Expr::Name(name) => {
                self.read_name(name);
                if name.ctx == ExprContext::Del {
                    let (symbol, time) = self.scopes.target(self.scopes.current, &name.id);
                    // A time of 0 is that of a global, which a def deletes whenever it is called.
                    symbol.deleted =
                        symbol.deleted.or((!self.context.is_in_branch && time > 0).then_some(time));
                }
            }
            Expr::Named(ast::ExprNamed { target, value, .. })
                if let Expr::Name(name) = &**target =>
            {
                self.visit_expr(value);
                let is_own = |kind| !matches!(kind, Kind::Comprehension { .. } | Kind::Generator);
                let owner =
                    self.scopes.outwards(self.scopes.current).find(|(_, scope)| is_own(scope.kind));
                self.bind_in(
                    owner.map_or(0, |(index, _)| index),
                    &name.id,
                    name.start().into(),
                    Binder::Definition,
                );
            }
            Expr::If(choice) => self.under(
                |_| {},
                |this| {
                    this.if_true(&choice.test, |this| this.visit_expr(&choice.body));
                    this.visit_expr(&choice.orelse);
                },
            ),
            Expr::BoolOp(chain) => self.under(
                |_| {},
                |this| {
                    for value in &chain.values {
                        this.visit_expr(value);
                        this.assume(value, chain.op == ast::BoolOp::And);
                    }
                },
            ),
            Expr::Lambda(lambda) => {
                let kind = Kind::Function { is_async: false };
                self.function(kind, "", lambda.parameters.as_deref(), |this| {
                    this.visit_expr(&lambda.body)
                });
            }
            Expr::ListComp(ast::ExprListComp { elt, generators, .. })
            | Expr::SetComp(ast::ExprSetComp { elt, generators, .. }) => {
                self.comprehension(false, generators, &[elt])
            }
            Expr::Generator(generator) => {
                self.comprehension(true, &generator.generators, &[&generator.elt])
            }
            Expr::DictComp(dict) => self.comprehension(
                false,
                &dict.generators,
                &Vec::from_iter(dict.key.as_deref().into_iter().chain([&*dict.value])),
            ),
            _ => walk_expr(self, expr),
        }
    }

    fn visit_pattern(&mut self, pattern: &'a Pattern) {
        walk_pattern(self, pattern);
        match pattern {
            Pattern::MatchAs(ast::PatternMatchAs { name, .. })
            | Pattern::MatchStar(ast::PatternMatchStar { name, .. })
            | Pattern::MatchMapping(ast::PatternMatchMapping { rest: name, .. }) => {
                self.define(name.as_ref())
            }
            _ => {}
        }
    }
}
