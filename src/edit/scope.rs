//! Finds Python's classes and defs by indentation.

mod statement;

use std::ops::Range;

use super::splice::Splice;
pub use statement::{group_end, statement_end};

/// A `class` or `def`.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    /// From the top of the file, such as `EngineCore.step`.
    pub name: String,
    parent: Option<usize>,
    /// The white space before the keyword.
    pub indent: String,
    /// The start of the keyword's line.
    pub header: usize,
    /// Whole lines, from the first decorator to the end of the body.
    pub range: Range<usize>,
}

impl Scope {
    /// The last part of its name.
    pub fn own_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }
}

/// Every class and def of a file, in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    pub scopes: Vec<Scope>,
    /// The start of each import statement at the top level.
    pub imports: Vec<usize>,
    /// The end of the top-level statements that come before every class and def.
    pub preamble: usize,
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let (mut scopes, mut imports, mut preamble) = (Vec::<Scope>::new(), Vec::new(), 0);
        let mut open: Vec<usize> = Vec::new();
        let (mut decorators, mut code_end) = (None, None);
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
                if indent.is_empty() && decorators.is_none() {
                    let word = first_word(code);
                    imports.extend(["import", "from"].contains(&word).then_some(start));
                    if scopes.is_empty() && !["elif", "else", "except", "finally"].contains(&word) {
                        preamble = code_end.unwrap_or(start);
                    }
                }
                if code.starts_with('@') {
                    decorators.get_or_insert(start);
                } else {
                    let range = decorators.take().unwrap_or(start)..end;
                    if let Some(own) = defined_name(code) {
                        let parent = open.last().copied();
                        let name = parent.map_or(own.into(), |p| [&scopes[p].name, own].join("."));
                        open.push(scopes.len());
                        scopes.push(Scope {
                            name,
                            parent,
                            indent: indent.into(),
                            header: start,
                            range,
                        });
                    }
                }
                open.iter().for_each(|&index| scopes[index].range.end = end);
                code_end = Some(end);
            }
            start = end;
        }
        Self { scopes, imports, preamble }
    }

    /// The outline once `splice` is made, if that only adds a decorator above a def or an import
    /// to the preamble. After any other, the text must be read again.
    pub fn after(mut self, splice: &Splice) -> Option<Self> {
        let (at, line) = (splice.range.start, &splice.text);
        let is_statement = statement_end(&format!("{line}\n"), 0) == line.len();
        let is_import = at == self.preamble
            && self.scopes.first().is_some_and(|first| at <= first.range.start)
            && ["import", "from"].contains(&first_word(line));
        let decorates =
            |def: &Scope| def.header == at && line.starts_with(&format!("{}@", def.indent));
        if !(splice.range.is_empty()
            && is_statement
            && (is_import || self.scopes.iter().any(decorates)))
        {
            return None;
        }
        // What starts right there moves down, unless the new line is its own decorator.
        let shift = |offset: &mut usize, moves_from_there: bool| {
            *offset +=
                if *offset > at || (*offset == at && moves_from_there) { line.len() } else { 0 };
        };
        for scope in &mut self.scopes {
            shift(&mut scope.header, true);
            shift(&mut scope.range.start, is_import);
            shift(&mut scope.range.end, false);
        }
        self.imports.iter_mut().for_each(|start| shift(start, true));
        shift(&mut self.preamble, is_import);
        if is_import {
            self.imports.insert(self.imports.partition_point(|&start| start < at), at);
        }
        Some(self)
    }

    /// The scopes of the first of `names` that has any. A full name, `Class.def`, goes before one
    /// that is only the end of a longer one.
    pub fn find(&self, names: &[String]) -> Vec<&Scope> {
        let ends = |name: &String| {
            let end = format!(".{name}");
            let partial = self.scopes.iter().filter(|scope| scope.name.ends_with(&end));
            [self.named(name).collect::<Vec<_>>(), partial.collect()]
        };
        names.iter().flat_map(ends).find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// The scopes with this full name.
    pub fn named(&self, name: &str) -> impl Iterator<Item = &Scope> {
        self.scopes.iter().filter(move |scope| scope.name == name)
    }

    /// The scopes that hold all of `range`, innermost first.
    pub fn around(&self, range: &Range<usize>) -> impl Iterator<Item = &Scope> + use<'_> {
        let Range { start, end } = *range;
        let last = self.scopes[..self.scopes.partition_point(|s| s.range.start <= start)].last();
        std::iter::successors(last, |scope| Some(&self.scopes[scope.parent?]))
            .filter(move |scope| scope.range.contains(&start) && end <= scope.range.end)
    }
}

pub fn first_word(code: &str) -> &str {
    let end = code.find(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_');
    &code[..end.unwrap_or(code.len())]
}

/// The name of the class or def that this statement starts, if it starts one.
pub fn defined_name(code: &str) -> Option<&str> {
    fn after<'a>(keyword: &str, code: &'a str) -> Option<&'a str> {
        let rest = code.strip_prefix(keyword)?;
        rest.starts_with([' ', '\t', '\\'])
            .then(|| rest.trim_start_matches([' ', '\t', '\\', '\n']))
    }
    let code = after("async", code).unwrap_or(code);
    let rest = after("def", code).or_else(|| after("class", code))?;
    Some(first_word(rest)).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests;
