//! Lets ruff find the errors that CPython raises after parsing, such as `await` outside a def.

use ruff_python_parser::semantic_errors::{
    LazyImportContext, SemanticSyntaxContext, SemanticSyntaxError,
};
use ruff_text_size::TextRange;

use super::PythonVersion;
use super::reader::Reader;
use super::scopes::Kind;

impl Reader<'_> {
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
        self.errors.borrow_mut().push((error.range.start().into(), error.to_string()));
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
        self.scopes.all[self.scopes.current]
            .symbols
            .get(name)
            .is_some_and(|symbol| symbol.is_parameter)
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
