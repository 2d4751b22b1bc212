//! Walks a module's tree in the order in which Python evaluates it.

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_pattern, walk_stmt, walk_type_param};
use ruff_python_ast::{self as ast, ExceptHandler, Expr, ExprContext, Pattern, Stmt};
use ruff_text_size::Ranged;

use super::duplicates::Definitions;
use super::reader::Reader;
use super::scopes::{Declared, Excuse, Kind};
use super::{Attempt, Binder, Guard, When, guards};

impl<'a> Visitor<'a> for Reader<'a> {
    fn visit_body(&mut self, body: &'a [Stmt]) {
        let (outer, mut defined) = (self.context, Definitions::default());
        for statement in body {
            self.check_statement(statement);
            let first_scope = self.scopes.all.len();
            self.nested(|this| this.statement(statement));
            match statement {
                Stmt::FunctionDef(ast::StmtFunctionDef { name, decorator_list, .. })
                | Stmt::ClassDef(ast::StmtClassDef { name, decorator_list, .. }) => {
                    self.define_in_block(name, decorator_list, &mut defined)
                }
                // What follows `if too_old: return` is as good as in its `else`.
                Stmt::If(ast::StmtIf { test, body, .. })
                    if guards::leaves(body) && guards::is_probe(test, &self.probes) =>
                {
                    let guard = &mut self.context.guard;
                    (guard.when, guard.probe) =
                        (guard.when.max(When::Probed), Some(test.start().into()));
                }
                _ => {}
            }
            self.note_function(statement, first_scope);
            self.context.is_in_branch |= self.scopes.top().returns;
        }
        self.context = outer;
    }

    fn visit_annotation(&mut self, annotation: &'a Expr) {
        self.nested(|this| {
            this.context.is_in_annotation = true;
            if this.has_future_annotations || this.version.defers_annotations() {
                this.context.guard.when = When::Never;
            }
            this.visit_expr(annotation);
        });
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        self.check_expression(expr);
        self.dynamic.see(expr, self.scopes.current == 0);
        self.find_strings(expr);
        self.nested(|this| this.expression(expr));
    }

    fn visit_pattern(&mut self, pattern: &'a Pattern) {
        walk_pattern(self, pattern);
        if let Pattern::MatchAs(ast::PatternMatchAs { name, .. })
        | Pattern::MatchStar(ast::PatternMatchStar { name, .. })
        | Pattern::MatchMapping(ast::PatternMatchMapping { rest: name, .. }) = pattern
        {
            self.define(name.as_ref());
        }
    }
}

/// These may leave the context and the scope changed, since their callers restore both.
impl<'a> Reader<'a> {
    fn statement(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::FunctionDef(def) => {
                let is_in_module =
                    self.scopes.current == 0 && self.context.guard.when != When::Never;
                if is_in_module && &def.name == "__getattr__" {
                    self.dynamic.getattr = Some(def);
                }
                if is_in_module && ["__getattr__", "__setattr__"].contains(&def.name.as_str()) {
                    self.dynamic.hooks.push(def.range);
                }
                def.decorator_list.iter().for_each(|decorator| self.visit_decorator(decorator));
                self.type_parameters(def.type_params.as_deref());
                def.returns.iter().for_each(|returns| self.visit_annotation(returns));
                self.enter_function(def.is_async, &def.name, Some(&def.parameters));
                self.visit_body(&def.body);
            }
            Stmt::ClassDef(class) => {
                class.decorator_list.iter().for_each(|decorator| self.visit_decorator(decorator));
                self.type_parameters(class.type_params.as_deref());
                class.arguments.iter().for_each(|bases| self.visit_arguments(bases));
                self.enter(Kind::Class, &class.name);
                self.visit_body(&class.body);
            }
            Stmt::TypeAlias(alias) => {
                self.visit_expr(&alias.name);
                self.type_parameters(alias.type_params.as_deref());
                self.unevaluated(|this| this.visit_expr(&alias.value));
            }
            Stmt::Import(ast::StmtImport { names, .. }) => {
                names.iter().for_each(|alias| self.import(alias.name.to_string(), None, alias));
            }
            Stmt::ImportFrom(from @ ast::StmtImportFrom { names, .. }) => {
                names.iter().for_each(|one| self.import(self.absolute(from), Some(&one.name), one));
            }
            Stmt::Global(global) => self.declare(&global.names, Declared::Global),
            Stmt::Nonlocal(one) => self.declare(&one.names, Declared::Nonlocal(one.start().into())),
            Stmt::Assign(assign) => {
                walk_stmt(self, statement);
                assign.targets.iter().for_each(|target| self.assign(target, &assign.value));
            }
            Stmt::AugAssign(assign) if let Expr::Name(name) = &*assign.target => {
                self.read_name(name);
                self.visit_expr(&assign.value);
                self.dynamic.tables.insert(&name.id, None);
                // Only in a class can it be the name's first binding.
                match self.scopes.top().kind {
                    Kind::Class => self.visit_expr(&assign.target),
                    _ => _ = self.scopes.target(&name.id),
                }
            }
            Stmt::AnnAssign(ast::StmtAnnAssign { target, annotation, value, .. }) => {
                value.iter().for_each(|value| self.visit_expr(value));
                if let (Expr::Name(name), None) = (&**target, value) {
                    self.scopes.target(&name.id).0.excuse.get_or_insert(Excuse::Annotation);
                } else {
                    self.visit_expr(target);
                }
                value.iter().for_each(|value| self.assign(target, value));
                match self.scopes.top().kind {
                    Kind::Function { .. } => self.unevaluated(|this| this.visit_expr(annotation)),
                    _ => self.visit_annotation(annotation),
                }
            }
            Stmt::If(branch) => {
                self.context.is_in_if = true;
                self.if_true(&branch.test, |this| this.visit_body(&branch.body));
                for clause in &branch.elif_else_clauses {
                    match &clause.test {
                        Some(test) => self.if_true(test, |this| this.visit_body(&clause.body)),
                        None => self.visit_body(&clause.body),
                    }
                }
            }
            Stmt::For(ast::StmtFor { iter, target, body, orelse, .. }) => {
                self.visit_expr(iter);
                self.repeated(|this| this.loop_statement(target, body, orelse));
            }
            Stmt::While(ast::StmtWhile { test, body, orelse, .. }) => {
                self.repeated(|this| this.loop_statement(test, body, orelse));
            }
            Stmt::Return(_) => {
                walk_stmt(self, statement);
                self.scopes.top().returns = true;
            }
            Stmt::Try(statement) => self.try_statement(statement),
            Stmt::With(with) => {
                self.context.guard.add_suppress(with);
                walk_stmt(self, statement);
            }
            Stmt::Match(_) => {
                self.context.branch(When::Perhaps);
                walk_stmt(self, statement);
            }
            _ => walk_stmt(self, statement),
        }
    }

    fn expression(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Name(name) if name.ctx.is_store() => {
                self.bind(&name.id, name, Binder::Definition)
            }
            Expr::Name(name) => {
                self.read_name(name);
                if name.ctx == ExprContext::Del {
                    self.delete(&name.id);
                }
            }
            Expr::Named(walrus) if let Expr::Name(name) = &*walrus.target => {
                self.visit_expr(&walrus.value);
                self.scopes.leave_comprehensions();
                self.bind(&name.id, name, Binder::Definition);
            }
            Expr::If(choice) => {
                self.if_true(&choice.test, |this| this.visit_expr(&choice.body));
                self.visit_expr(&choice.orelse);
            }
            Expr::BoolOp(chain) => {
                for value in &chain.values {
                    self.visit_expr(value);
                    self.assume(value, chain.op == ast::BoolOp::And);
                }
            }
            Expr::Lambda(lambda) => {
                self.enter_function(false, "", lambda.parameters.as_deref());
                self.visit_expr(&lambda.body);
            }
            Expr::ListComp(list) => self.comprehension(false, &list.generators, &list.elt, None),
            Expr::SetComp(set) => self.comprehension(false, &set.generators, &set.elt, None),
            Expr::Generator(lazy) => self.comprehension(true, &lazy.generators, &lazy.elt, None),
            Expr::DictComp(ast::ExprDictComp { generators, key, value, .. }) => {
                self.comprehension(false, generators, value, key.as_deref());
            }
            Expr::Attribute(attribute) => {
                self.note_guard(expr);
                self.visit_expr(&attribute.value);
                self.read_attribute(expr, &attribute.value);
            }
            Expr::Call(call) => {
                self.note_guard(expr);
                walk_expr(self, expr);
                self.call(call);
                self.calls.see(call, self.context.guard);
            }
            Expr::Yield(_) | Expr::YieldFrom(_) => {
                self.scopes.top().yields = true;
                walk_expr(self, expr);
            }
            Expr::BinOp(union) if union.op == ast::Operator::BitOr => {
                let sides = [&*union.left, &*union.right];
                let is_plain =
                    |side: &&Expr| side.is_string_literal_expr() || side.is_none_literal_expr();
                let Guard { when, caught, .. } = self.context.guard;
                if sides.iter().all(is_plain) && when < When::Probed && !caught.wrong_call {
                    self.bad_unions.push(expr.start().into());
                }
                walk_expr(self, expr);
            }
            Expr::Dict(dict) => {
                self.find_duplicate_keys(dict);
                walk_expr(self, expr);
            }
            _ => walk_expr(self, expr),
        }
    }

    /// Remembers a def of the module whose body runs as soon as it is called.
    fn note_function(&mut self, statement: &'a Stmt, scope: usize) {
        if let (Stmt::FunctionDef(def), 0, false) =
            (statement, self.scopes.current, self.context.is_in_branch)
            && def.decorator_list.is_empty()
            && self.scopes.all[scope].kind == (Kind::Function { is_async: false })
            && self.scopes.all[scope].name == def.name.as_str()
        {
            self.functions.insert(&def.name, scope);
        }
    }

    fn unevaluated(&mut self, walk: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.context.guard.when, When::Never);
        walk(self);
        self.context.guard.when = outer;
    }

    /// Walks the code that runs if `test` is true, and then assumes that it is false.
    fn if_true(&mut self, test: &'a Expr, walk: impl FnOnce(&mut Self)) {
        self.visit_expr(test);
        let outer = self.context;
        self.assume(test, true);
        walk(self);
        self.context = outer;
        self.assume(test, false);
    }

    /// Walks code that may run many times, or not at all.
    fn repeated(&mut self, walk: impl FnOnce(&mut Self)) {
        let (outer, now) = (self.scopes.top().loop_start, self.scopes.reads.len());
        self.scopes.top().loop_start = outer.or(Some(now));
        self.context.branch(When::Perhaps);
        self.nested(walk);
        self.scopes.top().loop_start = outer;
    }

    fn loop_statement(&mut self, head: &'a Expr, body: &'a [Stmt], orelse: &'a [Stmt]) {
        self.visit_expr(head);
        let outer = std::mem::replace(&mut self.context.is_in_loop, true);
        self.visit_body(body);
        self.context.is_in_loop = outer;
        self.visit_body(orelse);
    }

    /// Opens the scope of `[T]` in `def f[T]()`, if there are such parameters.
    fn type_parameters(&mut self, parameters: Option<&'a ast::TypeParams>) {
        let Some(parameters) = parameters else { return };
        self.enter(Kind::TypeParameters, "");
        for parameter in parameters {
            self.define(parameter.name());
            self.unevaluated(|this| walk_type_param(this, parameter));
        }
    }

    fn enter_function(&mut self, is_async: bool, name: &'a str, all: Option<&'a ast::Parameters>) {
        all.into_iter().for_each(|parameters| self.visit_parameters(parameters));
        self.enter(Kind::Function { is_async }, name);
        for parameter in all.into_iter().flatten() {
            self.define(parameter.name());
            self.scopes.target(parameter.name()).0.is_parameter = true;
        }
    }

    fn comprehension(
        &mut self,
        is_lazy: bool,
        clauses: &'a [ast::Comprehension],
        item: &'a Expr,
        key: Option<&'a Expr>,
    ) {
        clauses.iter().take(1).for_each(|first| self.visit_expr(&first.iter));
        let is_async = clauses.iter().any(|clause| clause.is_async);
        self.repeated(|this| {
            this.enter(
                if is_lazy { Kind::Generator } else { Kind::Comprehension { is_async } },
                "",
            );
            for (index, clause) in clauses.iter().enumerate() {
                (index > 0).then(|| this.visit_expr(&clause.iter));
                this.visit_expr(&clause.target);
                clause.ifs.iter().for_each(|test| this.visit_expr(test));
            }
            key.into_iter().chain([item]).for_each(|part| this.visit_expr(part));
        });
    }

    fn try_statement(&mut self, statement: &'a ast::StmtTry) {
        let (outer, start) = (self.context, self.imports.len());
        self.context.guard.add_handlers(statement);
        self.context.is_in_branch = true;
        self.visit_body(&statement.body);
        let end = self.imports.len();
        let clause = |has_failed: bool| {
            let mut context = outer;
            context.branch(if has_failed && start == end { When::Perhaps } else { When::AtLoad });
            let attempt = (start < end).then_some(Attempt { start, end, has_failed });
            context.guard.after = attempt.or(outer.guard.after);
            context
        };
        for ExceptHandler::ExceptHandler(handler) in &statement.handlers {
            self.context = clause(true);
            handler.type_.iter().for_each(|types| self.visit_expr(types));
            let is_only_binding = |this: &mut Self, name| {
                let (symbol, time) = this.scopes.target(name);
                time > 0 && (symbol.bound.is_none() || symbol.deleted.is_some())
            };
            let own = handler.name.as_ref().filter(|&name| is_only_binding(self, name));
            self.define(handler.name.as_ref());
            self.visit_body(&handler.body);
            // Python deletes the name as the clause ends.
            if let Some(name) = own {
                let now = self.scopes.reads.len();
                self.scopes.target(name).0.deleted = Some(now);
            }
        }
        self.context = clause(false);
        self.visit_body(&statement.orelse);
        self.context = outer;
        self.visit_body(&statement.finalbody);
    }
}
