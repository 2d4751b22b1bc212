//! What an `if`, a `try` or a `with` says about the code under it.

use ruff_python_ast::helpers::{Truthiness, any_over_expr};
use ruff_python_ast::statement_visitor::{StatementVisitor, walk_stmt};
use ruff_python_ast::{BoolOp, CmpOp, ExceptHandler, Expr, Stmt, StmtTry, StmtWith, UnaryOp};
use ruff_text_size::Ranged;

use super::{Caught, Guard, PythonVersion};

/// A `try` with more statements than this, apart from imports, is not there for their sake.
const SHORT_BODY: usize = 3;
const NAME_ERRORS: &[&str] = &["NameError", "UnboundLocalError"];

/// The `c` of `c`, of `a.b.c`, and of a call to either.
pub fn last_name(expr: &Expr) -> &str {
    match expr {
        Expr::Name(name) => &name.id,
        Expr::Attribute(attribute) => &attribute.attr,
        Expr::Call(call) => last_name(&call.func),
        _ => "",
    }
}

/// The value of a test when the code runs, if its text decides that. `falsy` are the other names
/// that `TYPE_CHECKING` was imported under.
pub fn truth(test: &Expr, falsy: &[&str]) -> Option<bool> {
    match test {
        Expr::UnaryOp(not) if not.op == UnaryOp::Not => {
            truth(&not.operand, falsy).map(|value| !value)
        }
        Expr::BoolOp(both) => {
            let (decisive, values) = (
                both.op == BoolOp::Or,
                Vec::from_iter(both.values.iter().map(|one| truth(one, falsy))),
            );
            if values.contains(&Some(decisive)) {
                Some(decisive)
            } else {
                (!values.contains(&None)).then_some(!decisive)
            }
        }
        Expr::BooleanLiteral(_) | Expr::NumberLiteral(_) => {
            Truthiness::from_expr(test, |_| false).into_bool()
        }
        _ => (last_name(test) == "TYPE_CHECKING" || falsy.contains(&last_name(test)))
            .then_some(false),
    }
}

/// The value of a test such as `sys.version_info >= (3, 12)` on this version of Python.
pub fn version_truth(test: &Expr, version: PythonVersion) -> Option<bool> {
    let compare = test.as_compare_expr().filter(|one| last_name(&one.left) == "version_info")?;
    let number = |expr: &Expr| expr.as_number_literal_expr()?.value.as_int()?.as_u8();
    let ([op], [Expr::Tuple(bound)]) = (&*compare.ops, &*compare.comparators) else { return None };
    let [major, minor] = &bound.elts[..] else { return None };
    // The real tuple is longer, and so is greater than one with the same two numbers.
    let is_greater = (version.major, version.minor) >= (number(major)?, number(minor)?);
    match op {
        CmpOp::Gt | CmpOp::GtE => Some(is_greater),
        CmpOp::Lt | CmpOp::LtE => Some(!is_greater),
        _ => None,
    }
}

/// Whether this is `__name__ == "__main__"`.
pub fn is_main(test: &Expr) -> bool {
    let is_literal =
        |expr: &Expr| expr.as_string_literal_expr().is_some_and(|text| text.value == *"__main__");
    test.as_compare_expr().is_some_and(|compare| *compare.ops == [CmpOp::Eq])
        && any_over_expr(test, |expr| last_name(expr) == "__name__")
        && any_over_expr(test, is_literal)
}

/// Whether a test asks what is installed. `answers` are the names that hold the result of one.
pub fn is_probe(test: &Expr, answers: &[&str]) -> bool {
    any_over_expr(test, |expr| {
        let name = last_name(expr);
        let owner = expr.as_attribute_expr().map_or("", |attribute| last_name(&attribute.value));
        ["hasattr", "find_spec", "has_module"].contains(&name.trim_start_matches('_'))
            || matches!((owner, name), ("sys", "platform") | ("os", "name"))
            || answers.contains(&name)
            || names_a_version(expr)
    })
}

/// Whether it seems to be the version of some software, as `self.weight_version` does not.
fn names_a_version(expr: &Expr) -> bool {
    let name = last_name(expr);
    let has = |words: &[&str]| {
        name.split('_').any(|word| words.iter().any(|one| word.eq_ignore_ascii_case(one)))
    };
    let is_of_self = expr.as_attribute_expr().is_some_and(|one| last_name(&one.value) == "self");
    has(&["version"]) && (!is_of_self || has(&["vllm", "torch"]))
}

/// Whether a test asks which names are bound, as `"name" in globals()` does.
pub fn asks_for_names(test: &Expr) -> bool {
    any_over_expr(test, |expr| {
        expr.is_call_expr() && ["globals", "locals", "vars", "dir"].contains(&last_name(expr))
    })
}

/// Whether a test asks which attributes there are, other than by `hasattr`.
pub fn asks_for_attributes(test: &Expr) -> bool {
    any_over_expr(test, |expr| expr.is_call_expr() && ["getattr", "dir"].contains(&last_name(expr)))
}

/// Whether the code after this block is never reached through it.
pub fn leaves(body: &[Stmt]) -> bool {
    raises(body)
        || matches!(body.last(), Some(Stmt::Return(_) | Stmt::Continue(_) | Stmt::Break(_)))
}

pub fn raises(body: &[Stmt]) -> bool {
    matches!(body.last(), Some(Stmt::Raise(_)))
}

impl Guard {
    /// Adds the handlers of a `try`, for its body. The first that matches an error decides.
    pub fn add_handlers(&mut self, statement: &StmtTry) {
        let handlers = statement.handlers.iter().map(|ExceptHandler::ExceptHandler(one)| one);
        let catcher = |classes: &[&str]| {
            let first = handlers.clone().find(|one| is_among(one.type_.as_deref(), classes));
            first.filter(|handler| !raises(&handler.body))
        };
        let catch_all = catcher(&[]).filter(|_| count_statements(&statement.body) > SHORT_BODY);
        let end = statement.body.last().map_or(0, |last| last.end().into());
        let named = catcher(NAME_ERRORS).and_then(|handler| handler.type_.as_deref());
        self.add(end, named.is_some_and(is_name_error), |classes| {
            catcher(classes).is_some_and(|one| Some(one.range) != catch_all.map(Ranged::range))
        });
        if let Some(handler) = catch_all {
            (self.catch_all, self.caught_until) =
                (Some([statement.start().into(), handler.start().into()]), end);
        }
    }

    /// The same for `with suppress(…)`.
    pub fn add_suppress(&mut self, statement: &StmtWith) {
        let calls = statement.items.iter().filter_map(|item| item.context_expr.as_call_expr());
        let calls = calls.filter(|call| last_name(&call.func) == "suppress");
        let types = calls.flat_map(|call| &call.arguments.args);
        self.add(statement.end().into(), types.clone().any(is_name_error), |classes| {
            types.clone().any(|one| is_among(Some(one), classes))
        });
    }

    /// `names_error` tells whether `NameError` is caught by name.
    fn add(&mut self, end: usize, names_error: bool, catches: impl Fn(&[&str]) -> bool) {
        let caught = Caught {
            missing_module: catches(&["ModuleNotFoundError", "ImportError"]),
            missing_member: catches(&["ImportError"]),
            missing_attribute: catches(&["AttributeError"]),
            wrong_call: catches(&["TypeError"]),
            // A handler for every error was not written with a misspelt name in mind.
            unbound_name: names_error,
        };
        if caught != Caught::default() {
            (self.caught, self.caught_until) = (self.caught.or(caught), end);
        }
    }
}

impl Caught {
    fn or(self, other: Self) -> Self {
        Self {
            missing_module: self.missing_module || other.missing_module,
            missing_member: self.missing_member || other.missing_member,
            missing_attribute: self.missing_attribute || other.missing_attribute,
            wrong_call: self.wrong_call || other.wrong_call,
            unbound_name: self.unbound_name || other.unbound_name,
        }
    }
}

/// Whether a handler's `types` name one of `classes`, or catch every error. A variable may hold
/// any class.
fn is_among(types: Option<&Expr>, classes: &[&str]) -> bool {
    if let Some(Expr::Tuple(tuple)) = types {
        return tuple.iter().any(|one| is_among(Some(one), classes));
    }
    let name = types.map_or("BaseException", last_name);
    let is_class = name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase);
    classes.contains(&name) || ["Exception", "BaseException"].contains(&name) || !is_class
}

fn is_name_error(types: &Expr) -> bool {
    any_over_expr(types, |one| NAME_ERRORS.contains(&last_name(one)))
}

/// The statements in a block at any depth, without imports.
fn count_statements(body: &[Stmt]) -> usize {
    struct Counter(usize);
    impl<'a> StatementVisitor<'a> for Counter {
        fn visit_stmt(&mut self, statement: &'a Stmt) {
            self.0 += usize::from(!matches!(statement, Stmt::Import(_) | Stmt::ImportFrom(_)));
            walk_stmt(self, statement);
        }
    }
    let mut counter = Counter(0);
    counter.visit_body(body);
    counter.0
}
