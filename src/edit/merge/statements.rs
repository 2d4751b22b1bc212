//! Places a change by Python's statements, so that wrapping, quotes and indentation do not count.

use std::cell::OnceCell;
use std::ops::Range;

use similar::DiffTag;

use super::anchored::{AnchoredChange, Merge, Similarity, indent};
use super::{Change, Changes, free, lists};
use crate::edit::{Document, Splice, compare};
use crate::python::{Token, tokens};

/// After these, a pair of parentheses around the whole rest says nothing.
const LEADS: &[&str] =
    &["=", "+=", "-=", "|=", ",", ":", "assert", "elif", "if", "in", "return", "while", "yield"];

/// A file by its statements. A blank line or a comment is one too, and so is any line of a file that
/// is not Python.
pub struct Statements {
    pub file: Document,
    pub(super) is_python: bool,
    starts: Vec<usize>,
    forms: [OnceCell<Document>; 2],
}

/// How much of a statement is kept when it is written on one line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// All but its layout.
    Flat,
    /// Nor what its lists hold.
    Bare,
}

impl Statements {
    pub fn new(file: Document, is_python: bool) -> Self {
        let starts = match is_python {
            true => file.outline().statements.clone(),
            false => (0..=file.count()).map(|line| file.span(&(line..line)).start).collect(),
        };
        Self { file, is_python, starts, forms: Default::default() }
    }

    pub(super) fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn span(&self, statements: &Range<usize>) -> Range<usize> {
        self.starts[statements.start]..self.starts[statements.end]
    }

    pub(super) fn text_of(&self, statements: &Range<usize>) -> &str {
        &self.file.text()[self.span(statements)]
    }

    pub(super) fn tokens(&self, index: usize) -> Vec<Token<'_>> {
        tokens(self.file.text(), self.span(&(index..index + 1)))
    }

    /// The file with each statement on a line of its own.
    pub(super) fn form(&self, form: Form) -> &Document {
        let line = |index| {
            let (text, code) = (self.text_of(&(index..index + 1)), self.tokens(index));
            let written =
                if code.is_empty() { text.trim().to_owned() } else { spelled(&code, form) };
            format!("{}{written}\n", &text[..if written.is_empty() { 0 } else { indent(text) }])
        };
        self.forms[form as usize]
            .get_or_init(|| Document::exact(String::from_iter((0..self.count()).map(line))))
    }

    /// These statements, moved sideways. `None` if there is no room, or they are indented with tabs.
    pub(super) fn shifted(&self, statements: Range<usize>, shift: isize) -> Option<String> {
        let mut moved = String::new();
        for text in statements.map(|index| self.text_of(&(index..index + 1))) {
            // A line inside a string must stay as it is, unless that is a docstring.
            let has_string = ["\"\"\"", "'''", "\\\n"]
                .iter()
                .any(|mark| text.contains(mark) && !text.trim_start().starts_with(mark));
            for (index, line) in text.split_inclusive('\n').enumerate() {
                match line.trim_start_matches(' ') {
                    _ if shift == 0 || line.trim().is_empty() || (has_string && index > 0) => {
                        moved.push_str(line)
                    }
                    code if code.starts_with('\t') => return None,
                    code => {
                        moved.extend([&" ".repeat(indent(line).checked_add_signed(shift)?), code])
                    }
                }
            }
        }
        Some(moved)
    }
}

/// Tokens on one line, spelled the same however they were laid out.
pub fn spelled(code: &[Token], form: Form) -> String {
    let mut words = Vec::new();
    spell(code, form, &mut words);
    words.join(" ")
}

fn spell(code: &[Token], form: Form, words: &mut Vec<String>) {
    for (index, token) in code.iter().enumerate() {
        let before = code[..index].last().map(|token| token.text);
        if form == Form::Bare && before == Some("import") && code[0] == "from" {
            return;
        }
        let Some(mut inside) = token.inside.as_deref() else {
            words.push(plain(token.text));
            continue;
        };
        let commas = inside.iter().filter(|token| **token == ",").count();
        let is_alone = before.is_none_or(|word| LEADS.contains(&word))
            && code.get(index + 1).is_none_or(|next| *next == ":" || *next == ",");
        let is_round = token.text.starts_with('(');
        // The comma of `(1,)` makes the tuple.
        if let [items @ .., last] = inside
            && *last == ","
            && (commas > 1 || !(is_round && is_alone))
        {
            inside = items;
        }
        let is_plain =
            !inside.is_empty() && commas == 0 && inside.iter().all(|token| *token != "for");
        if is_round && (before == Some("import") || (is_alone && is_plain)) {
            spell(inside, form, words);
        } else {
            words.push(token.text[..1].into());
            if form == Form::Flat {
                spell(inside, form, words);
            }
            words.push(token.text[token.text.len() - 1..].into());
        }
    }
}

/// A token with no line break in it, and for a string, whichever quotes it had.
fn plain(text: &str) -> String {
    if !text.contains(['"', '\'', '\n']) {
        return text.to_owned();
    }
    let is_long = text.contains('\n');
    let text =
        if is_long { Vec::from_iter(text.split_whitespace()).join(" ") } else { text.to_owned() };
    format!("\"{}\"", text.replace(['"', '\''], "").replace('\\', "/"))
}

impl Changes<'_> {
    pub(super) fn by_statements(
        &self,
        change: &Change,
        later: &Statements,
        similarity: Similarity,
    ) -> Option<Vec<Splice>> {
        let (base, ours) = (change.base.clone(), change.ours.clone());
        self.as_a_whole(Form::Flat, base, ours, later, similarity)
            .or_else(|| self.one_by_one(change, later, similarity))
    }

    /// Statements that stand in `later` as they stood, or an insertion between two that do.
    fn as_a_whole(
        &self,
        form: Form,
        base: Range<usize>,
        ours: Range<usize>,
        later: &Statements,
        similarity: Similarity,
    ) -> Option<Vec<Splice>> {
        let merge = Merge { base: self.base.form(form), later: later.form(form), similarity };
        let splice = Splice {
            range: merge.base.span(&base),
            text: self.ours.form(form).slice(&ours).to_owned(),
        };
        let index = |line: usize| {
            self.base
                .starts
                .partition_point(|&start| start < self.base.file.span(&(line..line)).start)
        };
        let quotes = index(self.quotes.start)..index(self.quotes.end);
        let change = AnchoredChange::new(merge.base, splice, &quotes);
        // With its lists left out, a statement proves nothing by being there.
        if form == Form::Flat && merge.made_already(&change.splice).is_some() {
            return Some(Vec::new());
        }
        let carried = merge.place(&change).ok()?;
        let first_indent =
            |text: &str| text.lines().find(|line| !line.is_empty()).map_or(0, indent) as isize;
        let text = self
            .ours
            .shifted(ours, first_indent(&carried.text) - first_indent(&change.splice.text))?;
        Some(vec![Splice { range: later.span(&merge.later.holding(&carried.range)), text }])
    }

    /// Takes the change apart into statements whose lists we changed, and the runs between those.
    fn one_by_one(
        &self,
        change: &Change,
        later: &Statements,
        similarity: Similarity,
    ) -> Option<Vec<Splice>> {
        let merge =
            Merge { base: self.base.form(Form::Bare), later: later.form(Form::Bare), similarity };
        let [old, new] =
            [merge.base.slice(&change.base), self.ours.form(Form::Bare).slice(&change.ours)]
                .map(|text| Vec::from_iter(text.lines()));
        let (mut splices, mut at) = (Vec::new(), [change.base.start, change.ours.start]);
        for op in compare(&old, &new) {
            let [base, ours] =
                [at[0]..at[0] + op.old_range().len(), at[1]..at[1] + op.new_range().len()];
            at = [base.end, ours.end];
            if op.tag() != DiffTag::Equal {
                let form = if base.is_empty() { Form::Bare } else { Form::Flat };
                let placed = self.as_a_whole(form, base.clone(), ours.clone(), later, similarity);
                splices.extend(placed.or_else(|| {
                    free::place(self, base, ours, later)
                        .filter(|_| similarity == Similarity::SameFile)
                })?);
                continue;
            }
            for (base, ours) in base.zip(ours).map(|(base, ours)| (base..base + 1, ours..ours + 1))
            {
                if self.base.text_of(&base) == self.ours.text_of(&ours) {
                    continue;
                }
                let same =
                    self.as_a_whole(Form::Flat, base.clone(), ours.clone(), later, similarity);
                splices.extend(same.or_else(|| {
                    let theirs = merge.find(&base).ok().or_else(|| {
                        free::same_import(self.base, base.start, later)
                            .filter(|_| similarity == Similarity::SameFile)
                    })?;
                    let text = lists::merge([
                        (self.base, base.start),
                        (self.ours, ours.start),
                        (later, theirs),
                    ])?;
                    let own = theirs..theirs + 1;
                    Some(Vec::from_iter(
                        (text != later.text_of(&own))
                            .then(|| Splice { range: later.span(&own), text }),
                    ))
                })?);
            }
        }
        Splice::joined(splices)
    }
}
