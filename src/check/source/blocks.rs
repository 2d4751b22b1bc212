//! Walks a module's blocks, to know of each statement whether and when it runs.

use std::collections::HashMap;
use std::ops::Range;

use super::{Source, When};
use crate::edit::{Token, first_word, statement_end, tokens};

const HEADERS: &[&str] = &[
    "async", "case", "class", "def", "elif", "else", "except", "finally", "for", "if", "match",
    "try", "while", "with",
];
/// A condition with one of these in it asks what is installed.
const PROBES: &[&str] = &["version", "hasattr", "find_spec"];

/// The body of a compound statement's clause, or of the module.
#[derive(Clone, Default)]
pub struct Block {
    indent: usize,
    pub when: When,
    /// It is in a class or def, so its names are not the module's.
    pub is_local: bool,
    pub fallback_for: Option<Range<usize>>,
    /// When the clauses that follow this one run, at the soonest.
    otherwise: When,
    /// The imports of the `try` that this clause belongs to.
    tried: Option<Range<usize>>,
}

pub struct Reader<'a> {
    pub text: &'a str,
    pub name: &'a str,
    pub package: &'a str,
    pub source: Source,
    /// The value of each name of the module that is assigned brackets, once.
    pub tables: HashMap<&'a str, Option<Token<'a>>>,
    /// Each statement of the module's `__getattr__`, with its indentation.
    pub getattr: Vec<(usize, Vec<Token<'a>>)>,
    open: Vec<Block>,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, name: &'a str, package: &'a str) -> Self {
        let (source, tables) = Default::default();
        Self { text, name, package, source, tables, getattr: Vec::new(), open: Vec::new() }
    }

    pub fn read(mut self) -> Source {
        let (text, mut line, mut getattr_indent) = (self.text, Vec::new(), None);
        let mut start = if text.starts_with('\u{feff}') { 3 } else { 0 };
        while start < text.len() {
            let code = text[start..].trim_start_matches([' ', '\t', '\x0c']);
            let at = text.len() - code.len();
            let indent = text[start..at].rsplit('\x0c').next().map_or(0, str::len);
            start = statement_end(text, at);
            if code.is_empty() || code.starts_with(['#', '\n', '\r']) {
                continue;
            }
            let closed = std::iter::from_fn(|| self.open.pop_if(|block| block.indent >= indent));
            let earlier = closed.last().filter(|block| block.indent == indent);
            let (block, word) = (self.open.last().cloned().unwrap_or_default(), first_word(code));
            getattr_indent.take_if(|own| *own >= indent);
            // Most statements are in defs, and have no bearing on imports.
            let is_header = HEADERS.contains(&word);
            let matters = is_header || matches!(word, "import" | "from" | "global");
            if block.is_local && !matters && getattr_indent.is_none() {
                continue;
            }
            line.clear();
            line.extend(tokens(text, at..start));
            if !block.is_local
                && matches!(line[..], [def, name, ..] if def == "def" && name == "__getattr__")
            {
                getattr_indent = Some(indent);
            }
            self.getattr.extend(getattr_indent.map(|_| (indent, line.clone())));
            match line.iter().position(|token| *token == ":").filter(|_| is_header) {
                // `match` and `case` are also plain names.
                Some(colon) if colon > 1 || !matches!(word, "match" | "case") => {
                    let inner = Block { indent, ..self.clause(&line[..colon], &block, earlier) };
                    self.statements(&line[colon + 1..], &inner);
                    self.open.push(inner);
                }
                _ => self.statements(&line, &block),
            }
        }
        self.finish()
    }

    /// The block that `header` opens in `outer`. `earlier` is the one just above, at its own level.
    fn clause(&mut self, header: &[Token<'a>], outer: &Block, earlier: Option<Block>) -> Block {
        let header = if header.len() > 1 && header[0] == "async" { &header[1..] } else { header };
        let (keyword, rest) = (header[0].text, &header[1..]);
        let written = &self.text[header[0].end()..header[header.len() - 1].end()];
        let (earlier, count) = (earlier.unwrap_or_default(), self.source.imports.len());
        let tried = earlier.tried.map(|tried| tried.start..tried.end.min(count));
        let mut block = Block { otherwise: When::Perhaps, tried: None, ..outer.clone() };
        let when = match (keyword, tried) {
            ("class", _) => When::AtLoad,
            ("def", _) => {
                // A `try` around a def does not guard its calls.
                block.when = if outer.when == When::Never { When::Never } else { When::Perhaps };
                When::Perhaps
            }
            ("if" | "elif", _) => {
                let least = if keyword == "if" { When::AtLoad } else { earlier.otherwise };
                let (own, otherwise) = condition(written);
                block.otherwise = otherwise.max(least);
                own.max(least)
            }
            ("try", _) => {
                block.tried = Some(count..usize::MAX);
                When::AtLoad
            }
            ("except", Some(tried)) => {
                let catches = catches_import_errors(written);
                for import in self.source.imports[tried.clone()].iter_mut().filter(|_| catches) {
                    import.when = import.when.max(When::Guarded);
                }
                (block.fallback_for, block.tried) = (Some(tried.clone()), Some(tried));
                if catches { When::AtLoad } else { When::Perhaps }
            }
            ("else", Some(tried)) if !tried.is_empty() => When::Guarded,
            ("else", _) => earlier.otherwise,
            ("with", _) if written.contains("suppress(") => When::Guarded,
            ("with" | "finally", _) => When::AtLoad,
            _ => When::Perhaps,
        };
        match keyword {
            "class" | "def" => {
                self.bind_all(&rest[..rest.len().min(1)], outer);
                block.is_local = true;
            }
            "for" => {
                self.bind_all(rest.split(|token| *token == "in").next().unwrap_or(rest), outer)
            }
            "with" | "case" => self.bind_all(rest, outer),
            _ => self.bind_walruses(rest, outer),
        }
        Block { when: block.when.max(when), ..block }
    }
}

/// When the body of an `if` runs, and when its `else` does.
fn condition(written: &str) -> (When, When) {
    let test = written.trim();
    let is_false = |test: &str| {
        test == "False" || test.rsplit('.').next() == Some("TYPE_CHECKING") && !test.contains(' ')
    };
    if is_false(test) {
        (When::Never, When::AtLoad)
    } else if test.strip_prefix("not ").is_some_and(is_false) {
        (When::AtLoad, When::Never)
    } else if test.split(" and ").any(is_false) && !test.contains(" or ") {
        (When::Never, When::Perhaps)
    } else if PROBES.iter().any(|word| test.contains(word)) || test.contains("VERSION") {
        (When::Guarded, When::Guarded)
    } else {
        (When::Perhaps, When::Perhaps)
    }
}

/// Whether an `except` with these types may catch a failed import. An unknown name may.
fn catches_import_errors(written: &str) -> bool {
    let types = written.split(" as ").next().unwrap_or_default();
    let mut names =
        types.split([',', '(', ')', '*', ' ', '\n']).filter(|name| !name.is_empty()).peekable();
    let is_other = |name: &str| {
        name.ends_with("Error") && !["ImportError", "ModuleNotFoundError"].contains(&name)
    };
    names.peek().is_none() || !names.all(is_other)
}
