//! Finds a file's statements, classes and defs.
//!
//! It goes by the parser's tokens and by indentation, and not by the tree: between two edits a file
//! may not parse, and a tree that was recovered from an error can end a def too soon.

use std::ops::Range;

use super::tokens::statement_ends;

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
    /// The start of each statement, blank line and comment, and last the end of the text.
    pub statements: Vec<usize>,
    pub scopes: Vec<Scope>,
    /// The start of each import statement at the top level.
    pub imports: Vec<usize>,
    /// The end of the top-level statements that come before every class and def.
    pub preamble: usize,
}

impl Outline {
    pub fn of(text: &str) -> Self {
        Self::from_statements(text, [vec![0], statement_ends(text, 0..text.len())].concat())
    }

    /// The outline of `text`, in which `length` bytes have taken the place of those at `replaced`.
    /// Only the statements that were touched are parsed again, if the last still ends where it did.
    pub fn after(self, text: &str, replaced: &Range<usize>, length: usize) -> Self {
        let mut starts = self.statements;
        // The text's own end is no proof that a statement ends there.
        starts.truncate((starts.len() - 1).max(1));
        let [first, next] =
            [replaced.start, replaced.end].map(|at| starts.partition_point(|&start| start <= at));
        let below =
            Vec::from_iter(starts[next..].iter().map(|start| start + length - replaced.len()));
        let end = below.first().copied().unwrap_or(text.len());
        let own = statement_ends(text, starts[first - 1]..end);
        if !below.is_empty() && own.last() != Some(&end) {
            return Self::of(text);
        }
        let starts = [&starts[..first], &own, below.get(1..).unwrap_or_default()].concat();
        Self::from_statements(text, starts)
    }

    fn from_statements(text: &str, mut statements: Vec<usize>) -> Self {
        statements.extend((statements.last() != Some(&text.len())).then_some(text.len()));
        let (mut scopes, mut imports, mut preamble) = (Vec::<Scope>::new(), Vec::new(), 0);
        let mut open: Vec<usize> = Vec::new();
        let (mut decorators, mut code_end) = (None, None);
        for &[start, end] in statements.array_windows() {
            let start = if start == 0 && text.starts_with('\u{feff}') { 3 } else { start };
            let code = text[start..].trim_start_matches([' ', '\t', '\x0c']);
            let code_start = text.len() - code.len();
            // A form feed resets the column.
            let indent = text[start..code_start].rsplit('\x0c').next().unwrap_or("");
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
                        let (indent, header) = (indent.into(), start);
                        scopes.push(Scope { name, parent, indent, header, range });
                    }
                }
                open.iter().for_each(|&index| scopes[index].range.end = end);
                code_end = Some(end);
            }
        }
        Self { statements, scopes, imports, preamble }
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
