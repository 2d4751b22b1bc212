//! Finds the modules and classes that strings name, as in vLLM's model registry.

use ruff_python_ast::{Expr, ExprCall, ExprDict};
use ruff_text_size::Ranged;

use super::guards::last_name;
use super::import::Form;
use super::reader::Reader;

/// Functions that only compare a string, ask whether it names something, or take it as a label.
const QUERIES: &[&str] =
    &["endswith", "find_spec", "get", "getLogger", "init_logger", "pop", "replace", "startswith"];

/// vLLM's functions that take the dotted path of a class.
const REGISTRIES: &[&str] = &["register_backend", "register_model"];

impl<'a> Reader<'a> {
    /// Takes each expression, before those inside it.
    pub fn find_strings(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Dict(dict) => self.table(dict),
            Expr::Call(call) => self.arguments(call),
            Expr::Compare(compare) => {
                std::iter::once(&*compare.left)
                    .chain(&compare.comparators)
                    .for_each(|side| self.skip(side));
            }
            _ => {
                if let Some((module, member)) = text(expr).and_then(|path| self.class_path(path)) {
                    self.name(module, Some(member), Form::ClassPath { table: None }, expr);
                }
            }
        }
    }

    fn table(&mut self, dict: &'a ExprDict) {
        let table = dict.start().into();
        let (path, entry) = (Form::ClassPath { table: Some(table) }, Form::Entry { table });
        for item in dict {
            // A key is looked up, and is often a name that no longer exists.
            item.key.iter().for_each(|key| self.skip(key));
            let class = item.key.as_ref().and_then(text).filter(|key| is_class(key));
            if let Expr::Tuple(pair) = &item.value
                && let [first, second] = &pair.elts[..]
                && let (Some(module), Some(class)) = (text(first), text(second))
                && is_dotted(module)
                && is_class(class)
            {
                match self.is_absolute(module) {
                    true => self.name(module.into(), Some(class), path, first),
                    false => {
                        self.name(format!("{}.{module}", self.package), Some(class), entry, first)
                    }
                }
            } else if let Some(value) = text(&item.value) {
                if let Some((module, member)) = self.class_path(value) {
                    self.name(module, Some(member), path, &item.value);
                } else if class.is_some() && self.is_absolute(value) && self.is_lazy() {
                    self.name(value.into(), class, entry, &item.value);
                }
            }
        }
    }

    fn arguments(&mut self, call: &'a ExprCall) {
        let (function, arguments) = (last_name(&call.func), &call.arguments);
        let registers = function.trim_start_matches('_').starts_with("register");
        let mut all = arguments.args.iter().chain(arguments.keywords.iter().map(|one| &one.value));
        while let Some(argument) = all.next() {
            let Some(path) = text(argument) else { continue };
            let next = all.clone().next().and_then(text).filter(|name| is_class(name));
            let (module, member) = match (function, self.class_path(path)) {
                _ if QUERIES.contains(&function) => {
                    self.skip(argument);
                    continue;
                }
                ("import_module" | "LazyLoader", _) if self.is_absolute(path) => {
                    (path.into(), None)
                }
                ("resolve_obj_by_qualname", _)
                    if is_dotted(path)
                        && let Some((module, member)) = path.rsplit_once('.') =>
                {
                    (module.into(), Some(member))
                }
                (_, Some((module, member)))
                    if registers && (path.contains(':') || REGISTRIES.contains(&function)) =>
                {
                    (module, Some(member))
                }
                _ if registers && next.is_some() && self.is_absolute(path) => (path.into(), next),
                _ => continue,
            };
            let is_lazy = registers || function == "LazyLoader";
            self.name(
                module,
                member,
                if is_lazy { Form::Registration } else { Form::Call },
                argument,
            );
        }
    }

    /// The module and the member of `a.b:name`, of `.b:name`, or of `a.b.Class`.
    fn class_path(&self, path: &'a str) -> Option<(String, &'a str)> {
        let (module, member) = match path.split_once(':') {
            Some((module, member)) => (module, member.split('.').next()?),
            None => path.rsplit_once('.').filter(|(_, name)| is_class(name))?,
        };
        let is_module =
            |name: &str| is_dotted(name) && name.contains('.') && !name.split('.').any(is_class);
        match module.strip_prefix('.') {
            Some(below) if path.contains(':') => Some(format!("{}.{below}", self.package)),
            _ => Some(module.to_owned()),
        }
        .filter(|module| is_module(module) && is_dotted(member))
        .map(|module| (module, member))
    }

    /// Whether the module may look its members up in a table.
    fn is_lazy(&self) -> bool {
        *self.has_getattr.get_or_init(|| self.text.contains("def __getattr__"))
    }

    /// Whether this is the full name of a module in the file's own top-level package, or in vLLM.
    fn is_absolute(&self, module: &str) -> bool {
        let top = module.split_once('.').map(|(top, _)| top);
        is_dotted(module) && (top == Some("vllm") || top == self.package.split('.').next())
    }

    fn name(&mut self, module: String, member: Option<&str>, form: Form, place: &Expr) {
        if self.seen_strings.insert(place.start()) && !self.context.is_in_annotation {
            let reference = self.context.import(module, member, form, place);
            self.references.push(reference);
        }
    }

    /// Keeps a string, or the strings of a list, from being taken for names.
    fn skip(&mut self, expr: &Expr) {
        match expr {
            Expr::StringLiteral(_) => _ = self.seen_strings.insert(expr.start()),
            Expr::Tuple(all) => all.iter().for_each(|one| self.skip(one)),
            Expr::List(all) => all.iter().for_each(|one| self.skip(one)),
            Expr::Set(all) => all.iter().for_each(|one| self.skip(one)),
            _ => {}
        }
    }
}

/// The value of a string literal that is short enough to be a name.
fn text(expr: &Expr) -> Option<&str> {
    Some(expr.as_string_literal_expr().filter(|one| one.value.len() < 256)?.value.to_str())
}

/// Whether it is one identifier, or several with dots between them.
fn is_dotted(text: &str) -> bool {
    text.split('.').all(ruff_python_stdlib::identifiers::is_identifier)
}

fn is_class(name: &str) -> bool {
    name.trim_start_matches('_').starts_with(char::is_uppercase)
        && name.contains(char::is_lowercase)
        && ruff_python_stdlib::identifiers::is_identifier(name)
}
