//! The names that a module computes: through `__getattr__`, or by writing to its own namespace.

use std::collections::HashMap;

use itertools::chain;
use ruff_python_ast::helpers::any_over_expr;
use ruff_python_ast::{CmpOp, Expr, ExprContext, Stmt, StmtFunctionDef};
use ruff_text_size::{Ranged, TextRange};

use super::guards::{last_name, raises};
use super::module::{Binder, Module};

/// Methods that change no dict or list, and functions that change no argument.
const READERS: &[&str] = &[
    "copy", "dir", "eval", "get", "getattr", "hasattr", "items", "join", "keys", "len", "list",
    "set", "sorted", "values",
];

/// What a walk over a module has seen of that.
#[derive(Default)]
pub struct Dynamic<'a> {
    /// The value of each name of the module that is assigned once, and is never changed.
    pub tables: HashMap<&'a str, Option<&'a Expr>>,
    pub getattr: Option<&'a StmtFunctionDef>,
    /// The defs whose writes add no name: a `__getattr__` caches, and Python never calls a `__setattr__`.
    pub hooks: Vec<TextRange>,
    /// Expressions that their parents only read.
    only_read: Vec<TextRange>,
    writes_names: bool,
    /// The keys of the entries that it puts into `sys.modules`.
    set_modules: Vec<TextRange>,
    moves_imports: bool,
}

impl<'a> Dynamic<'a> {
    /// Takes each expression, before those inside it.
    pub fn see(&mut self, expr: &'a Expr, is_top_level: bool) {
        let is_namespace = |expr: &Expr| match expr {
            Expr::Call(call) if call.arguments.is_empty() && call.func.is_name_expr() => {
                last_name(expr) == "globals"
                    || (is_top_level && ["locals", "vars"].contains(&last_name(expr)))
            }
            Expr::Subscript(entry) => {
                last_name(&entry.value) == "modules" && last_name(&entry.slice) == "__name__"
            }
            _ => false,
        };
        let (mut read, mut changed): (&[Expr], _) = (&[], None);
        match expr {
            Expr::Subscript(entry) if entry.ctx == ExprContext::Load => {
                read = std::slice::from_ref(&entry.value)
            }
            Expr::Subscript(entry) if last_name(&entry.value) == "modules" => {
                self.set_modules.push(entry.slice.range())
            }
            Expr::Subscript(entry) => changed = Some(&entry.value),
            // `envs.py` reads its own variables as `sys.modules[__name__].VLLM_PORT`.
            Expr::Attribute(method)
                if READERS.contains(&&*method.attr)
                    || (method.value.is_subscript_expr()
                        && method.ctx.is_load()
                        && &method.attr != "__dict__") =>
            {
                read = std::slice::from_ref(&method.value)
            }
            Expr::Attribute(method) => {
                changed = Some(&method.value);
                let path = (last_name(&method.value), &*method.attr);
                self.moves_imports |=
                    matches!(path, ("sys", "meta_path") | ("modules", "update" | "setdefault"));
            }
            Expr::Compare(compare) => read = &compare.comparators,
            Expr::Call(_) if last_name(expr) == "exec" => self.writes_names |= is_top_level,
            // `LazyLoader("torch", globals(), "torch")` sets only the name that it is assigned to.
            Expr::Call(call)
                if READERS.contains(&last_name(expr))
                    || call.arguments.args.first().is_some_and(Expr::is_string_literal_expr) =>
            {
                read = &call.arguments.args
            }
            Expr::Name(name) => self.moves_imports |= is_top_level && name.id == "__path__",
            _ => {}
        }
        self.only_read.extend(read.iter().filter(|one| is_namespace(one)).map(Ranged::range));
        if let Some(Expr::Name(table)) = changed.map(|expr| &**expr) {
            self.tables.insert(&table.id, None);
        }
        let is_cache = || self.hooks.iter().any(|def| def.contains_range(expr.range()));
        self.writes_names |= last_name(expr) == "global_enum"
            || (is_namespace(expr) && !self.only_read.contains(&expr.range()) && !is_cache());
    }

    /// `name` is the module's full name, and `package` is where its relative imports start.
    pub fn finish(self, module: &mut Module, text: &str, name: &str, package: &str) {
        let all = self.table("__all__").and_then(keys);
        module.all = all.map(|keys| keys.into_iter().map(|(key, _)| key.to_owned()).collect());
        let is_own = |key: &TextRange| {
            name == package || text[*key].contains("__name__") || text[*key].contains(name)
        };
        module.has_any_submodule = self.moves_imports || self.set_modules.iter().any(is_own);
        (module.writes_names, module.has_any_name) = (self.writes_names, self.writes_names);
        match self.getattr.and_then(|def| Some((def, self.answers(def)?))) {
            Some((def, answers)) => {
                module.closed_getattr = Some(def.name.start().into());
                for (key, at) in answers {
                    module.names.entry(key.to_owned()).or_insert((at, Binder::Getattr));
                }
            }
            None => module.has_any_name |= module.names.contains_key("__getattr__"),
        }
    }

    fn table(&self, name: &str) -> Option<&'a Expr> {
        *self.tables.get(name)?
    }

    /// The strings that `__getattr__` answers to, if it tests its argument only against strings and
    /// tables of them, and refuses the rest.
    fn answers(&self, def: &'a StmtFunctionDef) -> Option<Vec<(&'a str, usize)>> {
        let argument = def.parameters.iter().next()?.name().as_str();
        let (mut found, mut looked_up) = (Vec::new(), None);
        let keys_of = |table: &'a Expr| match table {
            Expr::Name(name) => keys(self.table(&name.id)?),
            _ if last_name(table) == "globals" => Some(Vec::new()),
            _ => keys(table),
        };
        for statement in &def.body {
            match statement {
                Stmt::Raise(_) => return Some(found),
                Stmt::If(branch) => {
                    let clauses = branch.elif_else_clauses.iter();
                    let others = clauses.map(|clause| (clause.test.as_ref(), &clause.body));
                    for (test, body) in chain([(Some(&*branch.test), &branch.body)], others) {
                        let Some(test) = test else { return raises(body).then_some(found) };
                        let compare = test.as_compare_expr();
                        let subject = last_name(compare.map_or(test, |compare| &compare.left));
                        match compare.map(|compare| (&*compare.ops, &compare.comparators[0])) {
                            Some(([CmpOp::In | CmpOp::Eq], table)) if subject == argument => {
                                found.extend(keys_of(table)?)
                            }
                            Some(([CmpOp::NotIn], table)) if subject == argument => {
                                found.extend(keys_of(table)?);
                                return raises(body).then_some(found);
                            }
                            Some(([CmpOp::Is], _)) if looked_up == Some(subject) => {
                                return raises(body).then_some(found);
                            }
                            _ if looked_up == Some(subject) => {}
                            _ => return None,
                        }
                    }
                }
                Stmt::Assign(assign)
                    if any_over_expr(&assign.value, |expr| last_name(expr) == argument) =>
                {
                    let call =
                        assign.value.as_call_expr().filter(|one| one.arguments.len() == 1)?;
                    let get = call.func.as_attribute_expr().filter(|one| &one.attr == "get")?;
                    found.extend(keys_of(&get.value)?);
                    looked_up = Some(last_name(&assign.targets[0]));
                }
                Stmt::Assign(_) | Stmt::Expr(_) | Stmt::Global(_) => {}
                Stmt::Import(_) | Stmt::ImportFrom(_) => {}
                _ => return None,
            }
        }
        None
    }
}

/// A string, the items of a list or the keys of a dict, with their places, if each is a plain string.
fn keys(table: &Expr) -> Option<Vec<(&str, usize)>> {
    fn key(expr: &Expr) -> Option<(&str, usize)> {
        Some((expr.as_string_literal_expr()?.value.to_str(), expr.start().into()))
    }
    match table {
        Expr::Dict(dict) => dict.iter_keys().map(|one| key(one?)).collect(),
        Expr::List(list) => list.iter().map(key).collect(),
        Expr::Tuple(tuple) => tuple.iter().map(key).collect(),
        Expr::Set(set) => set.iter().map(key).collect(),
        _ => Some(vec![key(table)?]),
    }
}
