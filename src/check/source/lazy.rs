//! The names that a module computes: through `__getattr__`, or by writing to its own namespace.

use memchr::memmem;

use super::Source;
use super::blocks::Reader;
use crate::edit::Token;

/// Code that can give a module any name, unless it only caches what `__getattr__` found.
const WRITES_NAMES: &[&str] = &[
    "globals()[",
    "globals().update",
    "globals().setdefault",
    "= globals()\n",
    "\nlocals()",
    "\nvars()",
    "\nexec(",
    "sys.modules[__name__]\n",
    "(sys.modules[__name__],",
    "sys.modules[__name__] =",
    "sys.modules[__name__].__",
];
/// Code that can put a module anywhere.
const WRITES_MODULES: &[&str] =
    &["\n__path__", "sys.meta_path", "sys.modules.update", "sys.modules.setdefault"];

impl<'a> Reader<'a> {
    pub fn finish(mut self) -> Source {
        let text = self.text;
        let names_in = |table: &Token<'a>| {
            Some(Vec::from_iter(
                keys(table)?.iter().filter_map(Token::quoted_word).map(str::to_owned),
            ))
        };
        self.source.all = self.table("__all__").as_ref().and_then(names_in);
        // One search rules out most files.
        let has = |needle: &str| memmem::find(text.as_bytes(), needle.as_bytes()).is_some();
        let is_plain = !["globals()", "\nlocals()", "\nvars()", "\nexec(", "sys.m", "\n__path__"]
            .into_iter()
            .any(has);
        let is_own = |key: &str| {
            key.contains("__name__}") || key.contains("__name__ +") || key.contains(self.name)
        };
        let sets_a_module = || {
            let keys = text.lines().filter_map(|line| {
                line.trim_start().strip_prefix("sys.modules[")?.split_once("] =")
            });
            keys.into_iter().any(|(key, _)| self.name == self.package || is_own(key))
        };
        self.source.has_any_submodule =
            !is_plain && (WRITES_MODULES.iter().copied().any(has) || sets_a_module());
        if !self.source.names.contains_key("__getattr__") {
            self.source.has_any_name = !is_plain && WRITES_NAMES.iter().copied().any(has);
        } else if let Some(keys) = self.getattr_keys() {
            for key in keys {
                self.source.bind(key.quoted_word().unwrap_or_default(), key.at, false);
            }
            self.source.closed_getattr = Some(self.getattr[0].1[1].at);
        } else {
            self.source.has_any_name = true;
        }
        self.source
    }

    fn table(&self, name: &str) -> Option<Token<'a>> {
        *self.tables.get(name)?
    }

    /// The strings that `__getattr__` answers to, if it tests its argument only against strings and
    /// tables of them, and refuses the rest.
    fn getattr_keys(&self) -> Option<Vec<Token<'a>>> {
        let [(_, header), body @ ..] = &self.getattr[..] else { return None };
        let (name, own_level) = (header.get(2)?.inside().next()?.text, body.first()?.0);
        let (mut found, mut refuses) = (Vec::new(), false);
        for (index, (indent, line)) in body.iter().enumerate() {
            let then_raises =
                |lines: usize| body.get(index + lines).is_some_and(|(_, next)| next[0] == "raise");
            let is_argument = |token: &Token| *token == name;
            let words = Vec::from_iter(line.iter().map(|token| token.text));
            let at_own_level = *indent == own_level;
            let table = match words[..] {
                ["if" | "elif", left, "in" | "==", ref table @ .., ":"] if left == name => {
                    &line[3..3 + table.len()]
                }
                ["if", left, "not", "in", ref table @ .., ":"] if left == name => {
                    refuses |= at_own_level && then_raises(1);
                    &line[4..4 + table.len()]
                }
                [value, "=", _, ".", "get", _]
                    if line[5].inside().map(|token| token.text).eq([name]) =>
                {
                    let test =
                        body.get(index + 1).map(|(_, next)| next.iter().map(|token| token.text));
                    refuses |= at_own_level
                        && then_raises(2)
                        && test?.eq(["if", value, "is", "None", ":"]);
                    &line[2..3]
                }
                ["raise", ..] => {
                    refuses |= at_own_level
                        || body[index - usize::from(index > 0)].1[0] == "else"
                            && body[index - 1].0 == own_level;
                    continue;
                }
                _ if refuses => continue,
                ["try", ..] => return None,
                // Whatever else is done with any name, such as `hasattr(other, name)`, may find it.
                _ if (at_own_level || words[0] == "elif")
                    && line.iter().any(|token| {
                        is_argument(token) || token.inside().any(|inner| is_argument(&inner))
                    }) =>
                {
                    return None;
                }
                _ => continue,
            };
            match table {
                [globals, _] if *globals == "globals" => {}
                [one] if one.quoted_word().is_some() => found.push(*one),
                [one] if one.is_brackets() => found.extend(keys(one)?),
                [one] => found.extend(keys(&self.table(one.text)?)?),
                _ => return None,
            }
        }
        refuses.then_some(found)
    }
}

/// The items of a list, or the keys of a dict, if each is a plain string.
fn keys<'a>(table: &Token<'a>) -> Option<Vec<Token<'a>>> {
    let inside = Vec::from_iter(table.inside());
    let items = inside.split(|token| *token == ",").filter(|item| !item.is_empty());
    let key = |item: &[Token<'a>]| match item {
        [key] => Some(*key),
        [key, colon, ..] if *colon == ":" => Some(*key),
        _ => None,
    };
    items.map(|item| key(item).filter(|key| key.quoted_word().is_some())).collect()
}
