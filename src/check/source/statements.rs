//! What simple statements import and bind.

use super::blocks::{Block, Reader};
use super::{Import, When};
use crate::edit::Token;

/// Brackets are looked into no deeper than this. Python's own parser gives up at 200.
const DEEPEST: usize = 20;

impl<'a> Reader<'a> {
    /// Reads the statements of one line.
    pub fn statements(&mut self, line: &[Token<'a>], block: &Block) {
        for statement in line.split(|token| *token == ";") {
            let [first, rest @ ..] = statement else { continue };
            match first.text {
                "import" => self.import(rest, block),
                "from" => self.import_from(rest, block),
                "global" => self.bind_all(rest, &Block::default()),
                "del" if block.when == When::AtLoad && !block.is_local => {
                    for target in rest.split(|token| *token == ",") {
                        if let [name] = target {
                            self.source.names.remove(name.text);
                        }
                    }
                }
                _ if !block.is_local => self.assignment(statement, block),
                _ => {}
            }
        }
    }

    fn import(&mut self, list: &[Token<'a>], block: &Block) {
        for (name, alias) in items(list) {
            let module: String = name.iter().map(|token| token.text).collect();
            self.bind(alias.unwrap_or(name[0]), block, true);
            self.push(module, None, name[0].at, block);
        }
    }

    fn import_from(&mut self, rest: &[Token<'a>], block: &Block) {
        let Some(keyword) = rest.iter().position(|token| *token == "import") else { return };
        let module =
            self.absolute(&String::from_iter(rest[..keyword].iter().map(|token| token.text)));
        let list = match &rest[keyword + 1..] {
            [only] if only.is_brackets() => only.inside().collect(),
            list => list.to_vec(),
        };
        for (name, alias) in items(&list) {
            let (member, bound) = (name[0], alias.unwrap_or(name[0]));
            // `from . import x` in a package is no evidence that the package has an `x`.
            if member != "*" && (module != self.name || bound.text != member.text) {
                self.bind(bound, block, true);
            }
            self.push(module.clone(), Some(member.text.to_owned()), member.at, block);
        }
    }

    fn absolute(&self, written: &str) -> String {
        let below = written.trim_start_matches('.');
        let Some(up) = (written.len() - below.len()).checked_sub(1) else { return written.into() };
        match self.package.rsplitn(up + 1, '.').nth(up) {
            Some(base) if below.is_empty() => base.to_owned(),
            Some(base) => format!("{base}.{below}"),
            None => written.to_owned(),
        }
    }

    fn push(&mut self, module: String, member: Option<String>, at: usize, block: &Block) {
        let (when, fallback_for) = (block.when, block.fallback_for.clone());
        self.source.imports.push(Import { module, member, at, when, fallback_for });
    }

    fn assignment(&mut self, statement: &[Token<'a>], block: &Block) {
        self.bind_walruses(statement, block);
        let Some(last) = statement.iter().rposition(|token| *token == "=") else {
            // As in `TABLE.update(…)` or `__all__ += …`.
            self.tables.entry(statement[0].text).and_modify(|table| *table = None);
            return;
        };
        let targets = statement[..last].split(|token| *token == ":").next().unwrap_or_default();
        self.bind_all(targets, block);
        let table = match (targets, &statement[last + 1..]) {
            ([_], [value]) if value.is_brackets() => Some(*value),
            _ => None,
        };
        self.tables.entry(statement[0].text).and_modify(|table| *table = None).or_insert(table);
    }

    fn bind(&mut self, name: Token, block: &Block, is_imported: bool) {
        if !block.is_local && block.when != When::Never {
            self.source.bind(name.text, name.at, is_imported);
        }
    }

    /// Binds each plain name among `targets`: not `a.b`, `a[b]` or `a(b)`.
    pub fn bind_all(&mut self, targets: &[Token<'a>], block: &Block) {
        let mut lists = vec![(targets.to_vec(), 0)];
        while let Some((list, depth)) = lists.pop().filter(|_| !block.is_local) {
            for (index, token) in list.iter().enumerate() {
                let (before, after) = (list[..index].last(), list.get(index + 1));
                let is_part = |beside: Option<&Token>| beside.is_some_and(|other| *other == ".");
                let is_indexed = after.is_some_and(|next| next.text.starts_with('['));
                if token.is_brackets()
                    && depth < DEEPEST
                    && !(token.text.starts_with('[') && before.is_some_and(Token::is_word))
                {
                    lists.push((token.inside().collect(), depth + 1));
                } else if token.is_word() && !is_part(before) && !is_part(after) && !is_indexed {
                    self.bind(*token, block, false);
                }
            }
        }
    }

    /// Binds each `name := …`, at any depth.
    pub fn bind_walruses(&mut self, code: &[Token<'a>], block: &Block) {
        if block.is_local {
            return;
        }
        let mut lists = vec![(code.to_vec(), 0)];
        while let Some((list, depth)) = lists.pop() {
            for pair in list.windows(2).filter(|pair| pair[1] == ":=") {
                self.bind(pair[0], block, false);
            }
            let holders = list.iter().filter(|token| depth < DEEPEST && token.text.contains(":="));
            lists.extend(holders.map(|token| (token.inside().collect(), depth + 1)));
        }
    }
}

/// Each `NAME [as ALIAS]` of a list.
fn items<'l, 'a>(
    list: &'l [Token<'a>],
) -> impl Iterator<Item = (&'l [Token<'a>], Option<Token<'a>>)> {
    list.split(|token| *token == ",").filter_map(|item| match item {
        [] => None,
        [name @ .., keyword, alias] if *keyword == "as" && !name.is_empty() => {
            Some((name, Some(*alias)))
        }
        name => Some((name, None)),
    })
}
