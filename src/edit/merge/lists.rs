//! Merges two sides' changes to the lists in one statement: imports, arguments, parameters, items.

use std::ops::Range;

use super::statements::{Form, Statements, normalized};
use crate::edit::indent;
use crate::python::{Token, first_word, tokens};

/// Nested lists are merged no deeper than this.
const MAX_DEPTH: usize = 16;

/// Some tokens, and the source text that they point into.
#[derive(Clone)]
struct Code<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
}

/// One item of a list.
#[derive(Clone)]
struct Item<'a> {
    code: Code<'a>,
    text: String,
    /// The white space and the comments before it.
    lead: String,
    /// The comment after its comma.
    comment: &'a str,
}

struct List<'a> {
    /// What comes before the line of the first item, and after that of the last.
    head: &'a str,
    tail: &'a str,
    items: Vec<Item<'a>>,
    has_last_comma: bool,
}

/// Their statement with our changes, given the base, ours and theirs. `None` unless both sides
/// changed only lists, and different items of those.
pub fn merge(statements: [(&Statements, usize); 3]) -> Option<String> {
    let sides = statements
        .map(|(file, index)| Code { source: file.file.text(), tokens: file.tokens(index) });
    let [base, ours, _] = statements.map(|(file, index)| file.text(index));
    let ([.., theirs], [.., (file, index)]) = (&sides, statements);
    let (own, whole) = (theirs.span()?, file.bytes(index));
    let is_import = theirs.tokens[0] == "from";
    let mut text = if is_import { merge_imports(&sides)? } else { merge_code(&sides, 0)? };
    if !text.is_empty() {
        text.insert_str(0, &theirs.source[whole.start..own.start]);
        text.push_str(&theirs.source[own.end..whole.end]);
    }
    // The merge must not lose a comment that we added, or keep one that we removed.
    let has_added = comments_only_in(ours, base).all(|comment| text.contains(comment));
    let has_removed = comments_only_in(base, ours).any(|comment| text.contains(comment));
    (has_added && !has_removed).then_some(text)
}

fn comments_only_in<'a>(text: &'a str, other: &str) -> impl Iterator<Item = &'a str> {
    let comments = text.lines().filter_map(|line| Some(line[line.find("# ")?..].trim_end()));
    comments.filter(|comment| !other.contains(comment))
}

impl Code<'_> {
    fn span(&self) -> Option<Range<usize>> {
        Some(self.tokens.first()?.at..self.tokens.last()?.end())
    }

    fn text(&self) -> &str {
        self.span().map_or("", |span| &self.source[span])
    }

    fn flat(&self) -> String {
        normalized(&self.tokens, Form::Flat)
    }
}

fn flat(token: &Token) -> String {
    normalized(std::slice::from_ref(token), Form::Flat)
}

fn merge_code(sides @ [base, ours, theirs]: &[Code; 3], depth: usize) -> Option<String> {
    if ours.flat() == base.flat() || ours.flat() == theirs.flat() {
        return Some(theirs.text().to_owned());
    } else if theirs.flat() == base.flat() {
        return Some(ours.text().to_owned());
    } else if depth >= MAX_DEPTH || sides.iter().any(|side| side.tokens.len() != base.tokens.len())
    {
        return None;
    }
    let shape = |token: &Token| match token.inside {
        Some(_) => token.text[..1].to_owned(),
        None => flat(token),
    };
    let (mut merged, mut rest) = (String::new(), theirs.span()?);
    for index in 0..base.tokens.len() {
        let tokens @ [old, our, their] = sides.each_ref().map(|side| &side.tokens[index]);
        if shape(our) != shape(old) || shape(their) != shape(old) {
            return None;
        } else if old.inside.is_some() && flat(old) != flat(our) {
            let lists = [0, 1, 2].map(|side| List::inside(sides[side].source, tokens[side]));
            let before = base.tokens[..index].last().map(|token| token.text);
            let is_subscript = before.is_some_and(|word| first_word(word) == word && word != "in");
            let is_literal = shape(old) == "{" || (shape(old) == "[" && !is_subscript);
            let is_unordered = |item: &Item| match item.name() {
                Some(_) => is_literal || item.code.tokens.iter().any(|token| *token == "="),
                None => is_literal && item.is_string(),
            };
            merged += &theirs.source[rest.start..=their.at];
            merged += &merge_items(lists, is_unordered, depth)?;
            rest.start = their.end() - 1;
        }
    }
    Some(merged + &theirs.source[rest])
}

/// Merges `from … import …`, with parentheses or without. The result is empty if no name is left.
fn merge_imports(sides: &[Code; 3]) -> Option<String> {
    let list = |side: &Code<'_>| {
        let names = &side.tokens[side.tokens.iter().position(|token| *token == "import")? + 1..];
        Some(match names {
            [only] if only.inside.is_some() => only.at + 1..only.end() - 1,
            _ => names.first()?.at..names.last()?.end(),
        })
    };
    let spans = [list(&sides[0])?, list(&sides[1])?, list(&sides[2])?];
    let mut lists = [0, 1, 2].map(|side| List::new(sides[side].source, spans[side].clone()));
    let (source, whole) = (sides[2].source, sides[2].span()?);
    if spans[2].end == whole.end {
        // With no parentheses there is no place for a comment.
        lists[1].items.iter_mut().for_each(|item| (item.comment, item.lead) = ("", String::new()));
    }
    let names = merge_items(lists, |_| true, MAX_DEPTH)?;
    if tokens(&names, 0..names.len()).is_empty() {
        return Some(String::new());
    }
    Some([&source[whole.start..spans[2].start], &names, &source[spans[2].end..whole.end]].concat())
}

/// `is_unordered` tells whether an item means the same at any position, as a keyword argument does.
fn merge_items(
    [base, ours, mut theirs]: [List; 3],
    is_unordered: impl Fn(&Item) -> bool,
    depth: usize,
) -> Option<String> {
    for item in &base.items {
        match (ours.find(item), theirs.find(item)) {
            (Some(own), _) if ours.items[own].code.flat() == item.code.flat() => {}
            (Some(own), Some(index)) => {
                let sides = [item, &ours.items[own], &theirs.items[index]];
                let sides = sides.map(|item| item.code.clone());
                theirs.items[index].text = merge_code(&sides, depth + 1)?;
            }
            (None, Some(index)) if theirs.items[index].code.flat() == item.code.flat() => {
                theirs.items.remove(index);
            }
            (None, None) => {}
            _ => return None,
        }
    }
    for (own, item) in ours.items.iter().enumerate().filter(|(_, item)| !base.has(item)) {
        if let Some(index) = theirs.find(item) {
            (theirs.items[index].code.flat() == item.code.flat()).then_some(())?;
            continue;
        }
        let (above, below) = ours.items.split_at(own);
        let index = if is_unordered(item) {
            // It goes after the items that they added, which their callers may pass by position.
            let kwargs = theirs.items.iter().position(|item| item.code.text().starts_with("**"));
            below.iter().find_map(|next| theirs.find(next)).or(kwargs).unwrap_or(theirs.items.len())
        } else {
            above.iter().rev().find_map(|last| theirs.find(last)).map_or(0, |index| index + 1)
        };
        // If their items have a line each, so does this one, below the comments that it had.
        let last = theirs.items.last().map_or("", |last| &last.lead);
        let lead = last.rfind('\n').map_or(String::new(), |newline| {
            let margin = &last[newline..];
            let comments = item.lead.lines().map(str::trim).filter(|line| line.starts_with('#'));
            String::from_iter(comments.flat_map(|comment| [margin, comment])) + margin
        });
        theirs.items.insert(index, Item { lead, ..item.clone() });
    }
    Some(theirs.text())
}

impl<'a> Item<'a> {
    /// The name of a keyword argument or of a parameter with a type or a default, or a dict's key.
    fn name(&self) -> Option<&Token<'a>> {
        matches!(&self.code.tokens[..], [_, next, ..] if *next == "=" || *next == ":")
            .then(|| &self.code.tokens[0])
    }

    fn is_string(&self) -> bool {
        matches!(&self.code.tokens[..], [only] if only.text.starts_with(['"', '\'']))
    }

    /// What identifies the same item on another side.
    fn id(&self) -> String {
        self.name().map_or_else(|| normalized(&self.code.tokens, Form::Bare), flat)
    }
}

impl<'a> List<'a> {
    fn inside(source: &'a str, brackets: &Token) -> Self {
        Self::new(source, brackets.at + 1..(brackets.end() - 1).max(brackets.at + 1))
    }

    fn new(source: &'a str, span: Range<usize>) -> Self {
        let tokens = tokens(source, span.clone());
        // The commas of a comprehension do not separate items.
        let is_one = tokens.iter().any(|token| *token == "for");
        let groups = tokens.split(|token| *token == "," && !is_one);
        let groups = Vec::from_iter(groups.filter(|group| !group.is_empty()));
        // Splits the text between two items into the first one's comment and the second one's lead.
        let gap = |from: usize, next: usize| {
            let text = &source[from..groups.get(next).map_or(span.end, |group| group[0].at)];
            let (rest, lead) = text.split_at(text.find('\n').unwrap_or(text.len()));
            let is_comment = rest.trim_start().starts_with('#');
            let rest = if is_comment { rest } else { rest.trim_start_matches(' ') };
            (rest.trim_start_matches(',').trim_end(), lead)
        };
        let ((head, mut lead), mut items) = (gap(span.start, 0), Vec::new());
        for (index, group) in groups.iter().enumerate() {
            let code = Code { source, tokens: group.to_vec() };
            let (comment, next) = gap(group[group.len() - 1].end(), index + 1);
            items.push(Item { text: code.text().to_owned(), code, lead: lead.to_owned(), comment });
            lead = next;
        }
        let has_last_comma = tokens.last().is_some_and(|last| *last == ",");
        Self { head, tail: lead, items, has_last_comma }
    }

    fn find(&self, item: &Item) -> Option<usize> {
        let id = item.id();
        self.items.iter().position(|own| own.id() == id)
    }

    fn has(&self, item: &Item) -> bool {
        self.find(item).is_some()
    }

    fn text(&self) -> String {
        let (mut text, mut comment) = (self.head.to_owned(), self.head);
        let indents = self.items.iter().map(|item| indent(item.lead.trim_start_matches('\n')));
        let margin = format!("\n{}", " ".repeat(indents.fold(4, usize::max)));
        for (index, item) in self.items.iter().enumerate() {
            let comma = if index + 1 < self.items.len() || self.has_last_comma { "," } else { "" };
            let lead = match &*item.lead {
                "" if !comment.is_empty() => &margin,
                "" if index > 0 => " ",
                lead => lead,
            };
            text.extend([lead, &item.text, comma, item.comment]);
            comment = item.comment;
        }
        text + if self.tail.is_empty() && !comment.is_empty() { &margin } else { self.tail }
    }
}
