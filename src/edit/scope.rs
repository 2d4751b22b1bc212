//! Finds Python's classes and defs by indentation.
//!
//! It knows just enough of the language to tell where a statement starts: strings, comments,
//! brackets and continuation lines.

use std::ops::Range;

use super::lines::line_end;

/// A `class` or `def`.
#[derive(Debug)]
pub struct Scope<'a> {
    name: &'a str,
    parent: Option<usize>,
    /// The white space before the keyword.
    pub indent: &'a str,
    /// The start of the keyword's line.
    pub header: usize,
    /// Whole lines, from the first decorator to the end of the body.
    pub range: Range<usize>,
}

/// Every class and def of a file, in order.
pub struct Outline<'a> {
    scopes: Vec<Scope<'a>>,
}

impl<'a> Outline<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut scopes: Vec<Scope> = Vec::new();
        let mut open: Vec<usize> = Vec::new();
        let mut decorators = None;
        let mut start = if text.starts_with('\u{feff}') { 3 } else { 0 };
        while start < text.len() {
            let code = text[start..].trim_start_matches([' ', '\t', '\x0c']);
            let code_start = text.len() - code.len();
            // A form feed resets the column.
            let indent = text[start..code_start].rsplit('\x0c').next().unwrap_or("");
            let end = statement_end(text, code_start);
            if code.starts_with('#') {
                // A comment ends no body, and belongs to those that it is indented under.
                for &index in &open {
                    if indent.len() > scopes[index].indent.len() {
                        scopes[index].range.end = end;
                    }
                }
            } else if !code.is_empty() && !code.starts_with(['\n', '\r']) {
                while open.pop_if(|index| scopes[*index].indent.len() >= indent.len()).is_some() {}
                if code.starts_with('@') {
                    decorators.get_or_insert(start);
                } else {
                    let first = decorators.take().unwrap_or(start);
                    if let Some(name) = defined_name(code) {
                        let parent = open.last().copied();
                        open.push(scopes.len());
                        scopes.push(Scope {
                            name,
                            parent,
                            indent,
                            header: start,
                            range: first..end,
                        });
                    }
                }
                open.iter().for_each(|&index| scopes[index].range.end = end);
            }
            start = end;
        }
        Self { scopes }
    }

    /// The scopes of the first of `names` that has any. A full name, `Class.def`, goes before one
    /// that is only the end of a longer one.
    pub fn find(&self, names: &[String]) -> Vec<&Scope<'a>> {
        for name in names {
            let (full, partial): (Vec<_>, Vec<_>) = self
                .scopes
                .iter()
                .filter(|scope| name.rsplit('.').all(is_next_in(self.ancestry(scope))))
                .partition(|scope| self.ancestry(scope).count() == name.split('.').count());
            if let Some(found) = [full, partial].into_iter().find(|found| !found.is_empty()) {
                return found;
            }
        }
        Vec::new()
    }

    /// The innermost scope that holds the byte at `offset`.
    pub fn enclosing(&self, offset: usize) -> Option<&Scope<'a>> {
        let last =
            self.scopes[..self.scopes.partition_point(|s| s.range.start <= offset)].last()?;
        self.ancestry(last).find(|scope| scope.range.contains(&offset))
    }

    /// The scopes that hold all of `range`, innermost first.
    pub fn around(&self, range: &Range<usize>) -> impl Iterator<Item = &Scope<'a>> {
        let (inner, end) = (self.enclosing(range.start), range.end);
        inner.into_iter().flat_map(|scope| self.ancestry(scope)).filter(move |s| end <= s.range.end)
    }

    pub fn scopes(&self) -> &[Scope<'a>] {
        &self.scopes
    }

    /// The name from the top of the file, such as `EngineCore.step`.
    pub fn full_name(&self, scope: &Scope<'a>) -> String {
        let mut names: Vec<_> = self.ancestry(scope).map(|scope| scope.name).collect();
        names.reverse();
        names.join(".")
    }

    fn ancestry<'s>(&'s self, scope: &'s Scope<'a>) -> impl Iterator<Item = &'s Scope<'a>> {
        std::iter::successors(Some(scope), |scope| Some(&self.scopes[scope.parent?]))
    }
}

fn is_next_in<'s>(mut scopes: impl Iterator<Item = &'s Scope<'s>>) -> impl FnMut(&str) -> bool {
    move |name| scopes.next().is_some_and(|scope| scope.name == name)
}

fn defined_name(code: &str) -> Option<&str> {
    fn after<'a>(keyword: &str, code: &'a str) -> Option<&'a str> {
        let rest = code.strip_prefix(keyword)?;
        rest.starts_with([' ', '\t', '\\'])
            .then(|| rest.trim_start_matches([' ', '\t', '\\', '\n']))
    }
    let code = after("async", code).unwrap_or(code);
    let rest = after("def", code).or_else(|| after("class", code))?;
    let end = rest.find(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_');
    Some(&rest[..end.unwrap_or(rest.len())]).filter(|name| !name.is_empty())
}

/// What the scanner is inside of. Since Python 3.12, f-strings nest code with any quotes.
#[derive(Clone, Copy)]
enum Inside {
    Brackets,
    String {
        quote: u8,
        triple: bool,
        formatted: bool,
    },
    /// The code in an f-string's braces.
    Field,
    /// What follows the colon of a field.
    FormatSpec,
}

/// The bytes that can change what the scanner is inside of.
const SIGNIFICANT: [bool; 256] = {
    let (mut table, bytes, mut index) = ([false; 256], b"\n\\#'\"()[]{}:", 0);
    while index < bytes.len() {
        table[bytes[index] as usize] = true;
        index += 1;
    }
    table
};

/// The end of the logical line that starts at `at`.
fn statement_end(text: &str, mut at: usize) -> usize {
    let bytes = text.as_bytes();
    let mut stack = Vec::new();
    while let Some(skip) = bytes.iter().skip(at).position(|&b| SIGNIFICANT[usize::from(b)]) {
        let byte = bytes[at + skip];
        at += skip + 1;
        let rest = &bytes[at..];
        match (stack.last().copied(), byte) {
            (_, b'\\') => at += usize::from(!matches!(rest.first(), Some(b'{' | b'}'))),
            (Some(Inside::String { quote, triple, formatted }), _) => {
                if byte == quote && (!triple || rest.starts_with(&[quote; 2])) {
                    at += if triple { 2 } else { 0 };
                    stack.pop();
                } else if byte == b'\n' && !triple {
                    return at;
                } else if byte == b'{' && formatted {
                    match rest.first() {
                        Some(b'{') => at += 1,
                        _ => stack.push(Inside::Field),
                    }
                }
            }
            (Some(Inside::FormatSpec), b'{') => stack.push(Inside::Field),
            (Some(Inside::FormatSpec), b'}') => drop(stack.pop()),
            (Some(Inside::FormatSpec), _) => {}
            (Some(Inside::Field), b':') => {
                stack.pop();
                stack.push(Inside::FormatSpec);
            }
            (None, b'\n') => return at,
            (None, b'#') => return line_end(text, at),
            (_, b'#') => at = line_end(text, at),
            (_, b'(' | b'[' | b'{') => stack.push(Inside::Brackets),
            (_, b')' | b']' | b'}') => drop(stack.pop()),
            (_, quote @ (b'\'' | b'"')) => {
                let triple = rest.starts_with(&[quote; 2]);
                stack.push(Inside::String {
                    quote,
                    triple,
                    formatted: has_fields(&bytes[..at - 1]),
                });
                at += if triple { 2 } else { 0 };
            }
            _ => {}
        }
    }
    text.len()
}

/// Whether the code before a quote ends in the prefix of an f-string or a template string.
fn has_fields(before: &[u8]) -> bool {
    let word = before.rsplit(|b| !b.is_ascii_alphanumeric() && *b != b'_').next().unwrap_or(&[]);
    ["f", "fr", "rf", "t", "tr", "rt"].iter().any(|p| word.eq_ignore_ascii_case(p.as_bytes()))
}

#[cfg(test)]
mod tests;
