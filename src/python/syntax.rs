//! The errors that CPython raises and ruff's parser does not, such as `await` outside a def. ruff
//! finds most of them once it is told of the scopes; `benches/syntax.py` has shown which it misses.

use ruff_python_ast::token::{TokenKind, Tokens};
use ruff_python_ast::{ExceptHandler, Expr, Stmt};
use ruff_python_parser::semantic_errors::{
    LazyImportContext, SemanticSyntaxContext, SemanticSyntaxError,
};
use ruff_text_size::{Ranged, TextRange};

use super::PythonVersion;
use super::reader::Reader;
use super::scopes::Kind;

/// The first statement whose indentation depends on the width of a tab.
pub fn tab_error(text: &str, tokens: &Tokens) -> Option<(usize, String)> {
    use TokenKind::{Comment, Dedent, Indent, Newline, NonLogicalNewline};
    memchr::memchr(b'\t', text.as_bytes())?;
    // As in CPython, each level is measured with tabs of 8 columns, and of 1.
    let (mut levels, mut is_first) = (vec![(0, 0)], true);
    let mut code = tokens
        .iter()
        .filter(|token| !matches!(token.kind(), Comment | NonLogicalNewline | Indent | Dedent));
    let wrong = code.find(|token| {
        if !std::mem::replace(&mut is_first, token.kind() == Newline) {
            return false;
        }
        let before = &text[..token.start().into()];
        let indent = &before[before.trim_end_matches([' ', '\t']).len()..];
        let wide =
            indent.bytes().fold(0, |at, byte| if byte == b'\t' { at / 8 * 8 + 8 } else { at + 1 });
        let (level, outer) = ((wide, indent.len()), levels[levels.len() - 1]);
        if level.0 > outer.0 && level.1 > outer.1 {
            levels.push(level);
        }
        levels.retain(|open| open.0 <= wide);
        levels.last() != Some(&level)
    })?;
    Some((wrong.start().into(), "inconsistent use of tabs and spaces in indentation".into()))
}

impl Reader<'_> {
    pub fn refuse(&self, place: impl Ranged, message: impl ToString) {
        self.errors.borrow_mut().push((place.start().into(), message.to_string()));
    }

    pub fn check_statement(&mut self, statement: &Stmt) {
        let mut checker = std::mem::take(&mut self.checker);
        checker.visit_stmt(statement, self);
        self.checker = checker;
        let value = match statement {
            Stmt::Expr(alone) => Some(&alone.value),
            Stmt::AugAssign(assign) => Some(&assign.value),
            Stmt::AnnAssign(assign) => assign.value.as_ref(),
            _ => None,
        };
        if let Some(starred) = value.and_then(|value| value.as_starred_expr()) {
            self.refuse(starred, "a starred expression cannot be used here");
        }
        let handlers = statement.as_try_stmt().map_or(&[][..], |attempt| &attempt.handlers);
        for ExceptHandler::ExceptHandler(handler) in handlers.iter().rev().skip(1) {
            if handler.type_.is_none() {
                self.refuse(handler, "a bare `except:` must be the last");
            }
        }
    }

    pub fn check_expression(&mut self, expr: &Expr) {
        let mut checker = std::mem::take(&mut self.checker);
        checker.visit_expr(expr, self);
        self.checker = checker;
        let is_debug = |name: &str| name == "__debug__";
        if match expr {
            Expr::Attribute(attribute) => attribute.ctx.is_store() && is_debug(&attribute.attr),
            Expr::Call(call) => {
                call.arguments.keywords.iter().any(|one| one.arg.as_deref().is_some_and(is_debug))
            }
            _ => false,
        } {
            self.refuse(expr, "cannot assign to `__debug__`");
        }
    }

    fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.scopes.outwards(self.scopes.current).map(|(_, scope)| scope.kind)
    }

    fn kind(&self) -> Kind {
        self.scopes.all[self.scopes.current].kind
    }

    /// The kind of the innermost module, class or function.
    fn block(&self) -> Option<Kind> {
        self.kinds().find(|kind| matches!(kind, Kind::Module | Kind::Class | Kind::Function { .. }))
    }
}

impl SemanticSyntaxContext for Reader<'_> {
    fn report_semantic_error(&self, error: SemanticSyntaxError) {
        self.refuse(error.range, error);
    }
    fn future_annotations_or_stub(&self) -> bool {
        self.has_future_annotations
    }
    fn python_version(&self) -> PythonVersion {
        self.version
    }
    fn source(&self) -> &str {
        self.text
    }
    fn in_async_context(&self) -> bool {
        self.block() == Some(Kind::Function { is_async: true })
    }
    fn in_await_allowed_context(&self) -> bool {
        matches!(self.block(), Some(Kind::Function { .. })) || self.in_generator_context()
    }
    fn in_yield_allowed_context(&self) -> bool {
        self.in_function_scope()
    }
    fn in_sync_comprehension(&self) -> bool {
        self.kind() == Kind::Comprehension { is_async: false }
    }
    fn in_class_body_comprehension(&self) -> bool {
        self.kind() != Kind::Class && self.block() == Some(Kind::Class)
    }
    fn in_module_scope(&self) -> bool {
        self.kind() == Kind::Module
    }
    fn in_function_scope(&self) -> bool {
        matches!(self.kind(), Kind::Function { .. })
    }
    fn in_generator_context(&self) -> bool {
        self.kinds().find(|kind| !matches!(kind, Kind::Comprehension { .. }))
            == Some(Kind::Generator)
    }
    fn in_loop_context(&self) -> bool {
        self.context.is_in_loop
    }
    fn is_bound_parameter(&self, name: &str) -> bool {
        let symbol = self.scopes.all[self.scopes.current].symbols.get(name);
        symbol.is_some_and(|symbol| symbol.is_parameter)
    }
    fn in_notebook(&self) -> bool {
        false
    }
    fn lazy_import_context(&self) -> Option<LazyImportContext> {
        None
    }
    // These two would need the code below, so the reader checks `global` and `nonlocal` itself.
    fn global(&self, _: &str) -> Option<TextRange> {
        None
    }
    fn has_nonlocal_binding(&self, _: &str) -> bool {
        true
    }
}
