//! For each line of a module, the event of Python's tracer that shows that it ran.

use std::collections::HashSet;

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::visitor::{Visitor, walk_expr};
use ruff_python_ast::{Decorator, ExceptHandler, Expr, Stmt, StmtFunctionDef};
use ruff_text_size::{Ranged, TextSize};
use serde::{Deserialize, Serialize};

use super::{PythonVersion, parse};
use crate::base::Lines;

/// The last names of decorators that hand a def's source to a compiler, so that Python never runs it.
const COMPILERS: &[&str] = &["jit", "njit", "script", "kernel", "prim_func"];

/// How to tell whether a line ran. Lines count from 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub struct Probe {
    pub signal: Signal,
    pub weight: Weight,
    /// The def that it is in, or that it is a part of.
    pub function: Option<Function>,
    /// Whether it starts the `a` of `a if b else c`. Before 3.12, Python reports that with `b`.
    pub is_first_branch: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// Python reaches the line `at`, of a statement or a clause from `first` to `last`.
    Line { at: usize, first: usize, last: usize },
    /// The def is called. Its header and decorators run on import, which proves nothing.
    Call,
    /// A lambda that starts on this line is called. The line itself runs on import.
    Lambda,
}

/// How much it says of a patch that this line ran. A patch is judged by its weightiest lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weight {
    /// An import that runs when its module loads.
    Import,
    /// A line that usually serves other lines, such as a new constant or a class's header.
    Definition,
    Statement,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// Such as `Scheduler.schedule`.
    pub name: String,
    /// The line of its first decorator or of `def`, by which Python knows it.
    pub line: usize,
    /// Whether Triton or the like compiles it.
    pub is_kernel: bool,
}

/// An item for each line of `text`, which is `None` if there is nothing to run. `original` is the
/// module before any patch.
pub fn probes(text: &str, original: &str) -> Vec<Option<Probe>> {
    let (_, known) = read(original, &HashSet::new());
    read(text, &known).0
}

/// The probes, and the names that the module and its classes assign.
fn read(text: &str, known: &HashSet<String>) -> (Vec<Option<Probe>>, HashSet<String>) {
    parse(text, PythonVersion::latest(), |parsed| {
        let lines = Lines::of(text);
        let mut marks = vec![Mark::Silent; lines.count()];
        for token in parsed.tokens().iter().filter(|token| is_code(token.kind())) {
            marks[lines.holding(&token.range().into())].fill(Mark::Open);
        }
        let mut reader = Reader { lines, marks, known, assigned: HashSet::new() };
        reader.block(&parsed.syntax().body, &Place::default());
        reader.visit_body(&parsed.syntax().body);
        // What is still open is `try:`, `else:` or `finally:`, which ran if the line below it did.
        let mut below = None;
        let probes = reader.marks.into_iter().rev().map(|mark| match mark {
            Mark::Silent => None,
            Mark::Open => below.clone(),
            Mark::Probe(probe) => Some(below.insert(probe).clone()),
        });
        (Vec::from_iter(probes).into_iter().rev().collect(), reader.assigned)
    })
}

fn is_code(kind: TokenKind) -> bool {
    use TokenKind::*;
    let is_layout = matches!(kind, Newline | NonLogicalNewline | Comment | Indent | Dedent);
    !is_layout && !matches!(kind, Rpar | Rsqb | Rbrace | Comma | Colon | EndOfFile)
}

#[derive(Clone)]
enum Mark {
    Silent,
    /// It has code, and no statement has claimed it yet.
    Open,
    Probe(Probe),
}

/// Where a statement is.
#[derive(Default)]
struct Place {
    /// The enclosing classes and defs, each with a dot behind it.
    prefix: String,
    function: Option<Function>,
}

impl Place {
    /// One weight inside a def, and another for what runs as the module loads.
    fn weight(&self, in_def: Weight, on_load: Weight) -> Weight {
        if self.function.is_some() { in_def } else { on_load }
    }
}

struct Reader<'a> {
    lines: Lines<'a>,
    marks: Vec<Mark>,
    known: &'a HashSet<String>,
    assigned: HashSet<String>,
}

impl Reader<'_> {
    fn line(&self, offset: TextSize) -> usize {
        self.lines.index(offset.into()) + 1
    }

    /// Marks the lines from `first` to `last` that no earlier statement has.
    fn mark(&mut self, (first, last): (usize, usize), mark: impl Fn(usize) -> Mark) {
        for (index, old) in self.marks.iter_mut().enumerate().take(last).skip(first - 1) {
            if let Mark::Open = old {
                *old = mark(index + 1);
            }
        }
    }

    fn watch(&mut self, (first, last): (usize, usize), weight: Weight, place: &Place) {
        self.mark((first, last), |at| {
            let (signal, function) = (Signal::Line { at, first, last }, place.function.clone());
            Mark::Probe(Probe { signal, weight, function, is_first_branch: false })
        });
    }

    fn span(&self, node: &impl Ranged) -> (usize, usize) {
        (self.line(node.start()), self.line(node.end().checked_sub(1.into()).unwrap_or_default()))
    }

    /// The lines of `node` above the first of `body`.
    fn header(&self, node: &impl Ranged, body: &[impl Ranged]) -> (usize, usize) {
        let first = self.line(node.start());
        (first, body.first().map_or(first, |body| first.max(self.line(body.start()) - 1)))
    }

    fn clause(&mut self, node: &impl Ranged, body: &[Stmt], place: &Place) {
        let weight = place.weight(Weight::Statement, Weight::Definition);
        self.watch(self.header(node, body), weight, place);
        self.block(body, place);
    }

    fn block(&mut self, body: &[Stmt], place: &Place) {
        body.iter().for_each(|statement| self.statement(statement, place));
    }

    fn statement(&mut self, statement: &Stmt, place: &Place) {
        match statement {
            _ if is_silent(statement) => self.mark(self.span(statement), |_| Mark::Silent),
            Stmt::FunctionDef(def) => self.def(def, place),
            Stmt::ClassDef(class) => {
                self.watch(self.header(class, &class.body), Weight::Definition, place);
                let prefix = format!("{}{}.", place.prefix, class.name);
                self.block(&class.body, &Place { prefix, function: place.function.clone() });
            }
            Stmt::If(branch) => {
                self.clause(branch, &branch.body, place);
                for clause in &branch.elif_else_clauses {
                    match clause.test {
                        Some(_) => self.clause(clause, &clause.body, place),
                        None => self.block(&clause.body, place),
                    }
                }
            }
            Stmt::For(each) => {
                self.clause(each, &each.body, place);
                self.block(&each.orelse, place);
            }
            Stmt::While(repeat) => {
                self.clause(repeat, &repeat.body, place);
                self.block(&repeat.orelse, place);
            }
            Stmt::With(with) => self.clause(with, &with.body, place),
            Stmt::Try(attempt) => {
                self.block(&attempt.body, place);
                for ExceptHandler::ExceptHandler(handler) in &attempt.handlers {
                    self.clause(handler, &handler.body, place);
                }
                self.block(&attempt.orelse, place);
                self.block(&attempt.finalbody, place);
            }
            Stmt::Match(choice) => {
                let weight = place.weight(Weight::Statement, Weight::Definition);
                self.watch(self.header(choice, &choice.cases), weight, place);
                choice.cases.iter().for_each(|case| self.clause(case, &case.body, place));
            }
            Stmt::Import(_) | Stmt::ImportFrom(_) => {
                let weight = place.weight(Weight::Definition, Weight::Import);
                self.watch(self.span(statement), weight, place);
            }
            _ => {
                let name = assigned_name(statement).filter(|_| place.function.is_none());
                let name = name.map(|name| format!("{}{name}", place.prefix));
                let is_new = name.as_ref().is_some_and(|name| !self.known.contains(name));
                self.assigned.extend(name);
                let weight = if is_new { Weight::Definition } else { Weight::Statement };
                self.watch(self.span(statement), weight, place);
            }
        }
    }

    fn def(&mut self, def: &StmtFunctionDef, place: &Place) {
        let start =
            def.decorator_list.first().map_or(def.start(), |first| first.expression.start());
        let is_in_kernel = place.function.as_ref().is_some_and(|outer| outer.is_kernel);
        let function = Some(Function {
            name: format!("{}{}", place.prefix, def.name),
            line: self.line(start),
            is_kernel: is_in_kernel || def.decorator_list.iter().any(is_compiler),
        });
        let probe = Probe {
            signal: Signal::Call,
            weight: Weight::Statement,
            function: function.clone(),
            is_first_branch: false,
        };
        self.mark(self.header(def, &def.body), |_| Mark::Probe(probe.clone()));
        self.block(
            &def.body,
            &Place { prefix: format!("{}{}.", place.prefix, def.name), function },
        );
    }
}

/// Refines the probes of the lines that have a lambda or a conditional expression.
impl Visitor<'_> for Reader<'_> {
    fn visit_expr(&mut self, expression: &Expr) {
        let line = self.line(expression.start());
        let test_line = expression.as_if_expr().map(|choice| self.line(choice.test.start()));
        if let Mark::Probe(probe) = &mut self.marks[line - 1]
            && let Signal::Line { first, .. } = probe.signal
        {
            probe.is_first_branch |= test_line.is_some_and(|test| first < line && line < test);
            if expression.is_lambda_expr() && probe.function.is_none() {
                let function = Function { name: "its lambda".into(), line, is_kernel: false };
                (probe.signal, probe.function) = (Signal::Lambda, Some(function));
                probe.weight = Weight::Statement;
            }
        }
        walk_expr(self, expression);
    }
}

/// Whether Python has nothing to run for it.
fn is_silent(statement: &Stmt) -> bool {
    match statement {
        Stmt::Global(_) | Stmt::Nonlocal(_) => true,
        Stmt::AnnAssign(annotation) => annotation.value.is_none(),
        Stmt::Expr(text) => text.value.is_string_literal_expr(),
        Stmt::If(branch) => {
            branch.elif_else_clauses.is_empty() && last_name(&branch.test) == Some("TYPE_CHECKING")
        }
        _ => false,
    }
}

fn assigned_name(statement: &Stmt) -> Option<&str> {
    let target = match statement {
        Stmt::Assign(assignment) => assignment.targets.first()?,
        Stmt::AnnAssign(assignment) => &assignment.target,
        _ => return None,
    };
    Some(target.as_name_expr()?.id.as_str())
}

fn is_compiler(decorator: &Decorator) -> bool {
    last_name(&decorator.expression)
        .is_some_and(|name| COMPILERS.contains(&name) || name.ends_with("_jit"))
}

/// The `c` of `c`, `a.b.c` or `a.b.c(…)`.
fn last_name(expression: &Expr) -> Option<&str> {
    match expression {
        Expr::Name(name) => Some(name.id.as_str()),
        Expr::Attribute(attribute) => Some(attribute.attr.as_str()),
        Expr::Call(call) => last_name(&call.func),
        _ => None,
    }
}
