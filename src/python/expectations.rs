//! Guards that are not around the code that they guard, and so are known only after the walk.

use ruff_python_ast::ExprCall;
use rustc_hash::{FxHashMap, FxHashSet};

use super::guards::last_name;
use super::reader::Reader;
use super::scopes::Alias;
use super::{Form, Guard, When};

/// What the calls of a module say about the rest of it.
#[derive(Default)]
pub struct Calls<'a> {
    /// For each name that is called, whether every call of it is guarded against failing imports.
    are_guarded: FxHashMap<&'a str, bool>,
    /// The attributes that `hasattr`, or `getattr` with a default, asks for.
    asked_for: FxHashSet<&'a str>,
}

impl<'a> Calls<'a> {
    pub fn see(&mut self, call: &'a ExprCall, guard: Guard) {
        let (function, arguments) = (last_name(&call.func), &call.arguments.args[..]);
        *self.are_guarded.entry(function).or_insert(true) &=
            guard.when >= When::Probed || guard.caught.missing_member;
        if let ("hasattr", [_, name]) | ("getattr", [_, name, _]) = (function, arguments) {
            self.asked_for.extend(name.as_string_literal_expr().map(|name| name.value.to_str()));
        }
    }
}

impl Reader<'_> {
    pub fn apply_expectations(&mut self) {
        let Calls { are_guarded, asked_for } = &self.calls;
        self.references.retain(|one| {
            let mut names = one.member.iter().flat_map(|path| path.split('.'));
            one.form != Form::Attribute || !names.any(|name| asked_for.contains(name))
        });
        for guard in self.imports.iter_mut().chain(&mut self.references).map(|one| &mut one.guard) {
            let function = self.scopes.all[guard.scope].name;
            if guard.is_deferred && are_guarded.get(function) == Some(&true) {
                // Other modules may call a public function with no guard.
                let is_private = function.starts_with('_') && !function.ends_with("__");
                guard.when = guard.when.max(if is_private { When::Probed } else { When::Perhaps });
                guard.may_be_guarded = true;
            }
        }
        if self.imports.iter().any(|import| import.guard.caught.missing_module) {
            self.find_unguarded_uses();
        }
    }

    /// Finds where the name of a guarded import is read whether or not that import has succeeded.
    fn find_unguarded_uses(&mut self) {
        for (time, read) in self.scopes.reads.iter().enumerate() {
            if read.when == When::AtLoad
                && !read.is_in_branch
                && !read.may_pass
                && let Some(found) =
                    self.scopes.lookup(time).filter(|found| found.symbol.bindings == 1)
                && let Alias::Of(index) = found.symbol.alias
                && let import = &mut self.imports[index]
                && import.guard.caught.missing_module
                && import.guard.caught_until < read.at
            {
                import.needed_at.get_or_insert(read.at);
            }
        }
    }
}
