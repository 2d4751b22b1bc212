//! Finds definitions and dict keys that a later one in the same block or dict replaces.

use ruff_python_ast::comparable::ComparableExpr;
use ruff_python_ast::{Decorator, ExprDict, Identifier};
use ruff_text_size::Ranged;
use rustc_hash::FxHashMap;

use super::guards::last_name;
use super::reader::Reader;
use super::scopes::Kind;

/// Two definitions of one name, or two equal keys, of which only the second counts.
#[derive(Debug)]
pub struct Duplicate {
    /// The name, or the key as it is written.
    pub name: String,
    /// The innermost class or def around them.
    pub scope: String,
    pub is_key: bool,
    pub places: [usize; 2],
}

/// The defs and classes of one block so far: the place of each, and how many reads came before.
pub type Definitions<'a> = FxHashMap<&'a str, (usize, usize)>;

impl<'a> Reader<'a> {
    /// Binds the name of a def or a class, which is a statement of the block that `earlier` is of.
    pub fn define_in_block(
        &mut self,
        name: &'a Identifier,
        decorators: &[Decorator],
        earlier: &mut Definitions<'a>,
    ) {
        self.define(name);
        if let Some((first, time)) = earlier.remove(name.as_str()) {
            // Code that reads the first in between, as `@name.setter` does, may keep it.
            let mut reads = self.scopes.reads[time..].iter();
            let is_at_once = |scope| self.scopes.runs_with(scope, self.scopes.current);
            if !reads.any(|read| read.name == name.as_str() && is_at_once(read.scope)) {
                self.duplicate(name, false, [first, name.start().into()]);
            }
        }
        // A decorator such as `@overload`, `@register` or `@app.get(…)` keeps what it is given.
        let is_in_class = self.scopes.top().kind == Kind::Class;
        let keeps = |Decorator { expression, .. }: &Decorator| {
            let called = last_name(expression);
            ["overload", "register", "dispatch"].iter().any(|word| called.contains(word))
                || (expression.is_call_expr() && !is_in_class)
        };
        if name != "_" && !decorators.iter().any(keeps) {
            earlier.insert(name, (name.start().into(), self.scopes.reads.len()));
        }
    }

    pub fn find_duplicate_keys(&mut self, dict: &'a ExprDict) {
        let mut earlier = FxHashMap::default();
        let keys = dict.iter_keys().flatten();
        for key in keys.filter(|key| key.is_literal_expr() || key.is_attribute_expr()) {
            if let Some(first) = earlier.insert(ComparableExpr::from(key), key.start().into()) {
                self.duplicate(&self.text[key.range()], true, [first, key.start().into()]);
            }
        }
    }

    fn duplicate(&mut self, name: &str, is_key: bool, places: [usize; 2]) {
        let scope = self.scopes.top().name.to_owned();
        self.duplicates.push(Duplicate { name: name.to_owned(), scope, is_key, places });
    }
}
