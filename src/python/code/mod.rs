//! A file as code, for comparing it with another by value. Comments and docstrings are left out.
//!
//! Each class and def is a [`Body`] of its own, in which blocks are flattened to a list. So a
//! statement keeps its identity when someone puts an `if` around it.

mod expression;

use std::collections::HashMap;

pub use expression::{Node, Shape};
use expression::{NodeReader, hash};
use ruff_python_ast::visitor::source_order::SourceOrderVisitor;
use ruff_python_ast::{self as ast, Expr, NodeKind, Stmt};
use ruff_text_size::{Ranged, TextSize};

use super::{PythonVersion, parse};

/// The module's own body first, and then that of each class and def.
pub struct Code(pub Vec<Body>);

/// The statements of a module, a class or a def, less those of the classes and defs in it.
pub struct Body {
    /// Such as `Scheduler.schedule`. It is empty for the module.
    pub name: String,
    /// How many earlier ones have that name, as the overloads of a def do.
    pub namesakes: usize,
    /// Its decorators and signature.
    pub header: Node,
    pub statements: Vec<Statement>,
}

/// A simple statement, one name of an import, or the first line of a block.
#[derive(Clone)]
pub struct Statement {
    pub code: Node,
    pub role: Role,
    /// The index of the block that it is in. An `elif`, `else` or `except` is in the clause before it.
    pub parent: Option<usize>,
    /// The word for the name that it imports, defines or assigns to.
    pub binds: Option<u64>,
    /// Its first line, for messages.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It calls, assigns or deletes something.
    Action,
    /// `return`, `raise`, `break` or `continue`.
    Exit,
    /// `pass` and the like.
    Filler,
    Block,
    /// A block that goes on from the one before it.
    Clause,
    /// With the hash of the name that it binds.
    Import(u64),
    /// Its code is only its name. This is a hash of all that it holds.
    Def(u64),
}

impl Code {
    /// `None` if it is not valid Python.
    pub fn of(text: &str) -> Option<Self> {
        parse(text, PythonVersion::latest(), |parsed| {
            let nodes = NodeReader::new(text, parsed.tokens());
            let mut reader = Reader { text, nodes, bodies: Vec::new(), seen: HashMap::new() };
            parsed.errors().is_empty().then(|| {
                reader.body(String::new(), Node::word(()), &parsed.syntax().body);
                Self(reader.bodies)
            })
        })
    }

    /// Any text, with each line that is not blank as a statement, in the block that indents it.
    pub fn of_lines(text: &str) -> Self {
        let (mut statements, mut open) = (Vec::<Statement>::new(), Vec::<(usize, usize)>::new());
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let (code, text) = (Node::text(Shape::Line, line, line), line.trim().to_owned());
            let role = if code.children.len() > 1 { Role::Action } else { Role::Filler };
            let indent = line.len() - line.trim_start().len();
            // A comment, or a line for C's preprocessor, says nothing by its indentation.
            let is_aside = text.starts_with('#');
            open.retain(|&(outer, _)| outer < indent || is_aside);
            let parent = open.last().map(|&(_, block)| block);
            open.extend((!is_aside).then_some((indent, statements.len())));
            statements.push(Statement { code, role, parent, binds: None, text });
        }
        Self(vec![Body { name: String::new(), namesakes: 0, header: Node::word(()), statements }])
    }

    pub fn find(&self, like: &Body) -> Option<&Body> {
        self.0.iter().find(|body| (&body.name, body.namesakes) == (&like.name, like.namesakes))
    }
}

impl Body {
    /// Whether the two are the same code, whatever the classes and defs in them hold.
    pub fn is_like(&self, other: &Self) -> bool {
        let outline = |one: &Statement| (one.code.value, one.parent);
        self.header == other.header
            && self.statements.iter().map(outline).eq(other.statements.iter().map(outline))
    }
}

struct Reader<'a> {
    text: &'a str,
    nodes: NodeReader<'a>,
    bodies: Vec<Body>,
    seen: HashMap<String, usize>,
}

/// Where statements go: the index of a body, and that of a block in it.
type Place = (usize, Option<usize>);

impl Reader<'_> {
    /// Returns a hash of all that it holds, its docstring too.
    fn body(&mut self, name: String, header: Node, statements: &[Stmt]) -> u64 {
        let (index, count) = (self.bodies.len(), self.seen.entry(name.clone()).or_default());
        self.bodies.push(Body { name, namesakes: *count, header, statements: Vec::new() });
        *count += 1;
        self.block((index, None), statements);
        let docstring = statements
            .first()
            .and_then(|first| first.as_expr_stmt()?.value.as_string_literal_expr());
        let docstring =
            docstring.map(|text| Vec::from_iter(text.value.to_str().split_whitespace()));
        let Body { header, statements, .. } = &self.bodies[index];
        let inner =
            |one: &Statement| if let Role::Def(all) = one.role { all } else { one.code.value };
        hash((
            header.value,
            docstring,
            Vec::from_iter(statements.iter().map(|one| (inner(one), one.parent))),
        ))
    }

    fn block(&mut self, place: Place, statements: &[Stmt]) {
        statements.iter().for_each(|statement| self.statement(place, statement));
    }

    /// Returns the place of the statements inside it.
    fn push(&mut self, (body, parent): Place, role: Role, code: Node, at: TextSize) -> Place {
        let text = self.text[at.into()..].lines().next().unwrap_or_default().trim().to_owned();
        let statements = &mut self.bodies[body].statements;
        let binds = if let Role::Import(name) = role { Some(name) } else { None };
        statements.push(Statement { code, role, parent, binds, text });
        (body, Some(statements.len() - 1))
    }

    /// Notes the name that the statement which was just added binds.
    fn bind(&mut self, (body, _): Place, name: &str) {
        self.bodies[body]
            .statements
            .last_mut()
            .into_iter()
            .for_each(|last| last.binds = Some(hash(name)));
    }

    /// Adds a block, or a clause of one. `parts` are the code of its first line.
    fn open<'e>(
        &mut self,
        place: Place,
        (keyword, at): (&str, TextSize),
        parts: impl IntoIterator<Item = &'e Expr>,
        body: &[Stmt],
    ) -> Place {
        let parts =
            self.nodes.read(|nodes| parts.into_iter().for_each(|part| nodes.visit_expr(part)));
        self.open_with(place, (keyword, at), parts, body)
    }

    fn open_with(
        &mut self,
        place: Place,
        (keyword, at): (&str, TextSize),
        mut parts: Vec<Node>,
        body: &[Stmt],
    ) -> Place {
        let is_clause = ["elif", "else", "except", "except*", "finally", "case"].contains(&keyword);
        let role = if is_clause { Role::Clause } else { Role::Block };
        // To the statements in it, an `if` that has become an `elif` is the same block.
        parts.insert(0, Node::word(if keyword == "elif" { "if" } else { keyword }));
        parts.extend(is_clause.then(|| Node { shape: Shape::Operator, ..Node::word("clause") }));
        let inside = self.push(place, role, Node::of(Shape::Ordered(NodeKind::StmtIf), parts), at);
        self.block(inside, body);
        inside
    }

    /// Adds an `else` or a `finally`, if there is one.
    fn last_clause(&mut self, place: Place, keyword: &str, body: &[Stmt]) -> Place {
        let Some(first) = body.first() else { return place };
        let inside = self.open(place, (keyword, first.start()), [], body);
        self.bodies[place.0].statements[inside.1.unwrap_or_default()].text = format!("{keyword}:");
        inside
    }

    fn statement(&mut self, place: Place, statement: &Stmt) {
        let at = statement.start();
        match statement {
            Stmt::FunctionDef(def) => {
                let rest = self.nodes.read(|nodes| {
                    def.type_params.iter().for_each(|one| nodes.visit_type_params(one));
                    nodes.visit_parameters(&def.parameters);
                    def.returns.iter().for_each(|one| nodes.visit_expr(one));
                });
                let keyword = if def.is_async { "async def" } else { "def" };
                self.def(place, keyword, &def.name, &def.decorator_list, rest, &def.body);
            }
            Stmt::ClassDef(class) => {
                let rest = self.nodes.read(|nodes| {
                    class.type_params.iter().for_each(|one| nodes.visit_type_params(one));
                    class.arguments.iter().for_each(|one| nodes.visit_arguments(one));
                });
                self.def(place, "class", &class.name, &class.decorator_list, rest, &class.body);
            }
            Stmt::If(ast::StmtIf { test, body, elif_else_clauses, .. }) => {
                let mut last = self.open(place, ("if", at), [&**test], body);
                for clause in elif_else_clauses {
                    let keyword = if clause.test.is_some() { "elif" } else { "else" };
                    last = self.open(last, (keyword, clause.start()), &clause.test, &clause.body);
                }
            }
            Stmt::While(ast::StmtWhile { test, body, orelse, .. }) => {
                let inside = self.open(place, ("while", at), [&**test], body);
                self.last_clause(inside, "else", orelse);
            }
            Stmt::For(ast::StmtFor { is_async, target, iter, body, orelse, .. }) => {
                let keyword = if *is_async { "async for" } else { "for" };
                let inside = self.open(place, (keyword, at), [&**target, iter], body);
                self.last_clause(inside, "else", orelse);
            }
            Stmt::With(ast::StmtWith { is_async, items, body, .. }) => {
                let parts = self
                    .nodes
                    .read(|nodes| items.iter().for_each(|item| nodes.visit_with_item(item)));
                self.open_with(
                    place,
                    (if *is_async { "async with" } else { "with" }, at),
                    parts,
                    body,
                );
            }
            Stmt::Try(ast::StmtTry { body, handlers, orelse, finalbody, is_star, .. }) => {
                let mut last = self.open(place, ("try", at), [], body);
                for ast::ExceptHandler::ExceptHandler(handler) in handlers {
                    let mut parts = self
                        .nodes
                        .read(|nodes| handler.type_.iter().for_each(|one| nodes.visit_expr(one)));
                    parts.extend(handler.name.iter().map(|name| Node::word(name.as_str())));
                    let keyword = if *is_star { "except*" } else { "except" };
                    last = self.open_with(last, (keyword, handler.start()), parts, &handler.body);
                }
                last = self.last_clause(last, "else", orelse);
                self.last_clause(last, "finally", finalbody);
            }
            Stmt::Match(ast::StmtMatch { subject, cases, .. }) => {
                let mut last = self.open(place, ("match", at), [&**subject], &[]);
                for case in cases {
                    let parts = self.nodes.read(|nodes| {
                        nodes.visit_pattern(&case.pattern);
                        case.guard.iter().for_each(|guard| nodes.visit_expr(guard));
                    });
                    last = self.open_with(last, ("case", case.start()), parts, &case.body);
                }
            }
            Stmt::Import(import) => self.import(place, at, (None, 0), &import.names),
            Stmt::ImportFrom(ast::StmtImportFrom { module, level, names, .. }) => {
                self.import(
                    place,
                    at,
                    (Some(module.as_deref().unwrap_or_default()), *level),
                    names,
                );
            }
            Stmt::Expr(docstring) if docstring.value.is_string_literal_expr() => {}
            _ => {
                let role = match statement {
                    Stmt::Return(_) | Stmt::Raise(_) | Stmt::Break(_) | Stmt::Continue(_) => {
                        Role::Exit
                    }
                    Stmt::Pass(_) | Stmt::Global(_) | Stmt::Nonlocal(_) => Role::Filler,
                    _ => Role::Action,
                };
                for code in self.nodes.read(|nodes| nodes.visit_stmt(statement)) {
                    self.push(place, role, code, at);
                }
                let target = match statement {
                    Stmt::Assign(assign) => assign.targets.first(),
                    Stmt::AnnAssign(assign) => Some(&*assign.target),
                    _ => None,
                };
                if let Some(Expr::Name(name)) = target {
                    self.bind(place, &name.id);
                }
            }
        }
    }

    fn import(
        &mut self,
        place: Place,
        at: TextSize,
        from: (Option<&str>, u32),
        names: &[ast::Alias],
    ) {
        for ast::Alias { name, asname, .. } in names {
            let (name, bound) = (name.as_str(), asname.as_ref().unwrap_or(name).as_str());
            let binds = if name == "*" { hash(from) } else { hash(bound) };
            self.push(place, Role::Import(binds), Node::word((from, name, bound)), at);
        }
    }

    fn def(
        &mut self,
        place: Place,
        keyword: &str,
        name: &ast::Identifier,
        decorators: &[ast::Decorator],
        signature: Vec<Node>,
        body: &[Stmt],
    ) {
        let decorators =
            self.nodes.read(|nodes| decorators.iter().for_each(|one| nodes.visit_decorator(one)));
        let ordered = |children| Node::of(Shape::Ordered(NodeKind::StmtFunctionDef), children);
        let header = vec![
            ordered(decorators),
            Node::word(keyword),
            Node::word(name.as_str()),
            ordered(signature),
        ];
        let full = match &*self.bodies[place.0].name {
            "" => name.to_string(),
            outer => format!("{outer}.{name}"),
        };
        let all = self.body(full, ordered(header), body);
        self.push(place, Role::Def(all), Node::word(("def", name.as_str())), name.start());
        self.bind(place, name);
    }
}
