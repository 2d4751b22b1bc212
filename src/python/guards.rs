//! What an `if`, a `try` or a `with` says about the code under it.

use ruff_python_ast::helpers::{Truthiness, any_over_expr};
use ruff_python_ast::{BoolOp, CmpOp, ExceptHandler, Expr, Stmt, UnaryOp, WithItem};

use super::module::Caught;

/// The `c` of `c`, of `a.b.c`, and of a call to either.
pub fn last_name(expr: &Expr) -> &str {
    match expr {
        Expr::Name(name) => &name.id,
        Expr::Attribute(attribute) => &attribute.attr,
        Expr::Call(call) => last_name(&call.func),
        _ => "",
    }
}

/// The value of a test when the code runs, if its text decides that.
pub fn truth(test: &Expr) -> Option<bool> {
    match test {
        Expr::UnaryOp(not) if not.op == UnaryOp::Not => truth(&not.operand).map(|value| !value),
        Expr::BoolOp(both) => {
            let (decisive, values) =
                (both.op == BoolOp::Or, Vec::from_iter(both.values.iter().map(truth)));
            if values.contains(&Some(decisive)) {
                Some(decisive)
            } else {
                (!values.contains(&None)).then_some(!decisive)
            }
        }
        Expr::BooleanLiteral(_) | Expr::NumberLiteral(_) => {
            Truthiness::from_expr(test, |_| false).into_bool()
        }
        _ => (last_name(test) == "TYPE_CHECKING").then_some(false),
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
        ["hasattr", "find_spec"].contains(&name)
            || answers.contains(&name)
            || name.split('_').any(|word| word.eq_ignore_ascii_case("version"))
    })
}

/// Whether a test asks which names are bound, as `"name" in globals()` does.
pub fn asks_for_names(test: &Expr) -> bool {
    any_over_expr(test, |expr| {
        expr.is_call_expr() && ["globals", "locals", "vars", "dir"].contains(&last_name(expr))
    })
}

/// Whether the code after this block is never reached through it.
pub fn leaves(body: &[Stmt]) -> bool {
    raises(body)
        || matches!(body.last(), Some(Stmt::Return(_) | Stmt::Continue(_) | Stmt::Break(_)))
}

pub fn raises(body: &[Stmt]) -> bool {
    matches!(body.last(), Some(Stmt::Raise(_)))
}

impl Caught {
    /// What is caught once these handlers are added. The first that matches an error decides.
    pub fn with_handlers(self, handlers: &[ExceptHandler]) -> Self {
        self.with(|classes| {
            let mut handlers = handlers.iter().map(|ExceptHandler::ExceptHandler(handler)| handler);
            let first = handlers.find(|handler| is_among(handler.type_.as_deref(), classes));
            first.is_some_and(|handler| !raises(&handler.body))
        })
    }

    /// The same for `with suppress(…)`.
    pub fn with_items(self, items: &[WithItem]) -> Self {
        let calls = items.iter().filter_map(|item| item.context_expr.as_call_expr());
        let types = calls
            .filter(|call| last_name(&call.func) == "suppress")
            .flat_map(|call| &call.arguments.args);
        self.with(|classes| types.clone().any(|one| is_among(Some(one), classes)))
    }

    fn with(self, catches: impl Fn(&[&str]) -> bool) -> Self {
        const IMPORT_ERRORS: [&str; 5] =
            ["ModuleNotFoundError", "ImportError", "Exception", "BaseException", ANY];
        Self {
            missing_module: self.missing_module || catches(&IMPORT_ERRORS),
            missing_member: self.missing_member || catches(&IMPORT_ERRORS[1..]),
            // A handler for every error was not written with a misspelt name in mind.
            unbound_name: self.unbound_name || catches(&["NameError", "UnboundLocalError"]),
        }
    }
}

/// Stands for a bare `except`, and for a variable, which may hold any classes.
const ANY: &str = "*";

fn is_among(types: Option<&Expr>, classes: &[&str]) -> bool {
    match types {
        Some(Expr::Tuple(tuple)) => tuple.iter().any(|one| is_among(Some(one), classes)),
        _ => {
            let name = types.map_or("", last_name);
            let is_class =
                name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase);
            classes.contains(if is_class { &name } else { &ANY })
        }
    }
}
