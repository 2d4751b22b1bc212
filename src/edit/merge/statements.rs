//! Places a change by Python's statements, so that wrapping, quotes and indentation do not count.

use std::cell::OnceCell;
use std::ops::Range;

use super::anchored::{AnchoredChange, Merge, Similarity};
use super::{StatementChange, StatementDiff, lists};
use crate::edit::{Document, Splice, compare_ranges, indent};
use crate::python::{Token, tokens};

/// After these tokens, parentheses around the whole expression are redundant.
const LEADS: &[&str] =
    &["=", "+=", "-=", "|=", ",", ":", "assert", "elif", "if", "in", "return", "while", "yield"];

/// A file as a list of statements. A blank line or a comment counts as one, and so does every line
/// of a file that is not Python.
pub struct Statements {
    pub file: Document,
    pub(super) is_python: bool,
    starts: Vec<usize>,
    forms: [OnceCell<Document>; 2],
}

/// How a statement is normalized to one line, for comparison.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Without its layout.
    Flat,
    /// Without its layout, the contents of its brackets, and the names that it imports.
    Bare,
}

impl Statements {
    pub fn new(file: Document, is_python: bool) -> Self {
        let starts = match is_python {
            true => file.outline().statements.clone(),
            false => (0..=file.count()).map(|line| file.start_of(line)).collect(),
        };
        Self { file, is_python, starts, forms: Default::default() }
    }

    pub(super) fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn start(&self, index: usize) -> usize {
        self.starts[index]
    }

    pub(super) fn span(&self, statements: &Range<usize>) -> Range<usize> {
        self.starts[statements.start]..self.starts[statements.end]
    }

    pub(super) fn bytes(&self, index: usize) -> Range<usize> {
        self.span(&(index..index + 1))
    }

    pub(super) fn text_of(&self, statements: &Range<usize>) -> &str {
        &self.file.text()[self.span(statements)]
    }

    pub(super) fn text(&self, index: usize) -> &str {
        &self.file.text()[self.bytes(index)]
    }

    pub(super) fn tokens(&self, index: usize) -> Vec<Token<'_>> {
        tokens(self.file.text(), self.bytes(index))
    }

    /// The file with each statement on a line of its own.
    pub(super) fn form(&self, form: Form) -> &Document {
        let line = |index| {
            let (text, code) = (self.text(index), self.tokens(index));
            let written =
                if code.is_empty() { text.trim().to_owned() } else { normalized(&code, form) };
            format!("{}{written}\n", &text[..if written.is_empty() { 0 } else { indent(text) }])
        };
        self.forms[form as usize]
            .get_or_init(|| Document::exact(String::from_iter((0..self.count()).map(line))))
    }

    /// These statements, indented by `shift` spaces. `None` if there is no room, or they use tabs.
    fn shifted(&self, statements: Range<usize>, shift: isize) -> Option<String> {
        let mut moved = String::new();
        for text in statements.map(|index| self.text(index)) {
            // A line inside a string must stay as it is, unless that is a docstring.
            let is_inside =
                |mark: &&str| text.contains(mark) && !text.trim_start().starts_with(mark);
            let has_string = ["\"\"\"", "'''", "\\\n"].iter().any(is_inside);
            for (index, line) in text.split_inclusive('\n').enumerate() {
                let code = line.trim_start_matches(' ');
                if shift == 0 || line.trim().is_empty() || (has_string && index > 0) {
                    moved.push_str(line);
                } else if code.starts_with('\t') {
                    return None;
                } else {
                    moved.extend([&" ".repeat(indent(line).checked_add_signed(shift)?), code]);
                }
            }
        }
        Some(moved)
    }
}

/// Writes tokens on one line, with the same result however they were laid out.
pub fn normalized(code: &[Token], form: Form) -> String {
    let mut words = Vec::new();
    push_words(code, form, &mut words);
    words.join(" ")
}

fn push_words(code: &[Token], form: Form, words: &mut Vec<String>) {
    for (index, token) in code.iter().enumerate() {
        let before = code[..index].last().map(|token| token.text);
        if form == Form::Bare && before == Some("import") && code[0] == "from" {
            return;
        }
        let Some(mut inside) = token.inside.as_deref() else {
            words.push(normalized_word(token.text));
            continue;
        };
        let commas = inside.iter().filter(|token| **token == ",").count();
        let is_alone = before.is_none_or(|word| LEADS.contains(&word))
            && code.get(index + 1).is_none_or(|next| *next == ":" || *next == ",");
        let is_round = token.text.starts_with('(');
        let is_call = !is_alone
            && before.is_some_and(|word| {
                word.ends_with(|c: char| c.is_alphanumeric() || "_)]".contains(c))
            });
        // The comma of `(1,)` makes the tuple.
        if let [items @ .., last] = inside
            && *last == ","
            && (commas > 1 || !is_round || is_call || before == Some("import"))
        {
            inside = items;
        }
        let is_plain =
            !inside.is_empty() && commas == 0 && inside.iter().all(|token| *token != "for");
        if is_round && (before == Some("import") || (is_alone && is_plain)) {
            push_words(inside, form, words);
        } else {
            words.push(token.text[..1].into());
            if form == Form::Flat {
                push_words(inside, form, words);
            }
            words.push(token.text[token.text.len() - 1..].into());
        }
    }
}

/// Writes a string on one line and in double quotes. Other tokens stay as they are.
fn normalized_word(text: &str) -> String {
    if !text.contains(['"', '\'', '\n']) {
        return text.to_owned();
    }
    let is_long = text.contains('\n');
    let text =
        if is_long { Vec::from_iter(text.split_whitespace()).join(" ") } else { text.to_owned() };
    let (prefix, quoted) = text.split_at(text.find(['"', '\'']).unwrap_or(0));
    let inside = quoted.trim_matches(|c| quoted.starts_with(c));
    // The result is read as Python again, so a double quote or a backslash must not end it.
    format!("{prefix}\"{}\"", inside.replace('"', "''").replace('\\', "/"))
}

impl StatementDiff<'_> {
    /// Places a change to statements that `later` still has, or an insertion between two of those.
    pub(super) fn place_whole(
        &self,
        form: Form,
        base: &Range<usize>,
        ours: &Range<usize>,
        later: &Statements,
        similarity: Similarity,
    ) -> Option<Vec<Splice>> {
        let merge = Merge { base: self.base.form(form), later: later.form(form), similarity };
        let text = self.ours.form(form).slice(ours).to_owned();
        let splice = Splice { range: merge.base.span(base), text };
        let index =
            |line| self.base.starts.partition_point(|&at| at < self.base.file.start_of(line));
        let quotes = index(self.quotes.start)..index(self.quotes.end);
        let change = AnchoredChange::new(merge.base, splice, &quotes);
        let carried = merge.place(&change).ok()?;
        let first_indent =
            |text: &str| text.lines().find(|line| !line.is_empty()).map_or(0, indent) as isize;
        let shift = first_indent(&carried.text) - first_indent(&change.splice.text);
        let text = self.ours.shifted(ours.clone(), shift)?;
        Some(vec![Splice { range: later.span(&merge.later.holding(&carried.range)), text }])
    }

    /// Splits the change into statements in which only lists changed, and the rest between those,
    /// and places each part by itself.
    pub(super) fn place_each(
        &self,
        change: &StatementChange,
        later: &Statements,
        similarity: Similarity,
    ) -> Option<Vec<Splice>> {
        let [base_text, our_text, later_text] =
            [self.base, self.ours, later].map(|file| file.form(Form::Bare));
        let is_same_file = similarity == Similarity::SameFile;
        let place_lists = |base: usize, ours: usize| {
            let merge = Merge { base: base_text, later: later_text, similarity };
            let same_import = || is_same_file.then(|| self.base.same_import(base, later))?;
            let theirs = merge.find(&(base..base + 1)).ok().or_else(same_import)?;
            let text = lists::merge([(self.base, base), (self.ours, ours), (later, theirs)])?;
            let splice = Splice { range: later.bytes(theirs), text };
            Some(if splice.text == later.text(theirs) { Vec::new() } else { vec![splice] })
        };
        let [old, new] = [base_text.slice(&change.base), our_text.slice(&change.ours)]
            .map(|text| Vec::from_iter(text.lines()));
        let mut splices = Vec::new();
        for (is_equal, old, new) in compare_ranges(&old, &new) {
            let base = change.base.start + old.start..change.base.start + old.end;
            let ours = change.ours.start + new.start..change.ours.start + new.end;
            if !is_equal {
                let form = if base.is_empty() { Form::Bare } else { Form::Flat };
                let placed = self.place_whole(form, &base, &ours, later, similarity);
                let unordered = || is_same_file.then(|| self.place_unordered(base, ours, later))?;
                splices.extend(placed.or_else(unordered)?);
                continue;
            }
            for (base, ours) in base.zip(ours) {
                if self.base.text(base) != self.ours.text(ours) {
                    let (old, new) = (base..base + 1, ours..ours + 1);
                    let placed = self.place_whole(Form::Flat, &old, &new, later, similarity);
                    splices.extend(placed.or_else(|| place_lists(base, ours))?);
                }
            }
        }
        Splice::joined(splices)
    }
}
