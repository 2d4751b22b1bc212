//! Merges what two sides did to the lists of one statement: imports, arguments, parameters, items.

use std::ops::Range;

use super::anchored::indent;
use super::statements::{Form, Statements, spelled};
use crate::python::{Token, first_word, tokens};

/// Lists within lists are merged no deeper than this.
const DEEPEST: usize = 16;

/// Some tokens, and the text that they are of.
#[derive(Clone)]
struct Code<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
}

/// An item, with the white space and the comments before it, and the comment after its comma.
#[derive(Clone)]
struct Item<'a> {
    code: Code<'a>,
    text: String,
    lead: String,
    comment: &'a str,
}

struct List<'a> {
    /// What comes before the line of the first item, and after that of the last.
    head: &'a str,
    tail: &'a str,
    items: Vec<Item<'a>>,
    has_last_comma: bool,
}

/// Their statement with our changes, given the base, ours and theirs. `None` unless the two sides
/// changed only lists, and in those different items.
pub fn merge(statements: [(&Statements, usize); 3]) -> Option<String> {
    let sides = statements
        .map(|(file, index)| Code { source: file.file.text(), tokens: file.tokens(index) });
    let [base, ours, _] = statements.map(|(file, index)| file.text_of(&(index..index + 1)));
    let (own, whole) =
        (sides[2].span()?, statements[2].0.span(&(statements[2].1..statements[2].1 + 1)));
    let text = if sides[2].tokens[0] == "from" { imports(&sides)? } else { code(&sides, 0)? };
    let (margin, end) = (whole.start..own.start, own.end..whole.end);
    let text = match &*text {
        "" => text,
        _ => [&sides[2].source[margin], &text, &sides[2].source[end]].concat(),
    };
    // A comment of ours that found no place, or one that we took away, is not passed over.
    let has_all = |text: &str, but: &str, wanted: bool, merged: &str| {
        let comments = text.lines().filter_map(|line| Some(line[line.find("# ")?..].trim_end()));
        comments
            .filter(|comment| !but.contains(comment))
            .all(|comment| merged.contains(comment) == wanted)
    };
    (has_all(ours, base, true, &text) && has_all(base, ours, false, &text)).then_some(text)
}

impl Code<'_> {
    fn span(&self) -> Option<Range<usize>> {
        Some(self.tokens.first()?.at..self.tokens.last()?.end())
    }

    fn text(&self) -> &str {
        self.span().map_or("", |span| &self.source[span])
    }

    fn flat(&self) -> String {
        spelled(&self.tokens, Form::Flat)
    }
}

fn flat(token: &Token) -> String {
    spelled(std::slice::from_ref(token), Form::Flat)
}

fn code(sides: &[Code; 3], depth: usize) -> Option<String> {
    let [base, ours, theirs] = sides.each_ref().map(Code::flat);
    if ours == base || ours == theirs {
        return Some(sides[2].text().to_owned());
    } else if theirs == base {
        return Some(sides[1].text().to_owned());
    }
    let count = sides[0].tokens.len();
    sides.iter().all(|side| side.tokens.len() == count && depth < DEEPEST).then_some(())?;
    let (source, mut merged, mut done) = (sides[2].source, String::new(), sides[2].span()?.start);
    for index in 0..count {
        let tokens = sides.each_ref().map(|side| &side.tokens[index]);
        let shapes = tokens.map(|token| {
            if token.inside.is_some() { token.text[..1].to_owned() } else { flat(token) }
        });
        shapes.iter().all(|shape| *shape == shapes[0]).then_some(())?;
        if tokens[0].inside.is_some() && flat(tokens[0]) != flat(tokens[1]) {
            let lists = [0, 1, 2].map(|side| List::inside(sides[side].source, tokens[side]));
            let is_literal = shapes[0] == "{"
                || (shapes[0] == "["
                    && sides[0].tokens[..index]
                        .last()
                        .is_none_or(|last| first_word(last.text) != last.text || *last == "in"));
            merged += &source[done..=tokens[2].at];
            merged += &items(
                lists,
                |item| {
                    item.name().is_some() && item.has("=")
                        || is_literal && (item.name().is_some() || item.is_string())
                },
                depth,
            )?;
            done = tokens[2].end() - 1;
        }
    }
    Some(merged + &source[done..sides[2].span()?.end])
}

/// `from … import …`, with parentheses or without. It is empty if no name is left.
fn imports(sides: &[Code; 3]) -> Option<String> {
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
    let names = items(lists, |_| true, DEEPEST)?;
    if tokens(&names, 0..names.len()).is_empty() {
        return Some(String::new());
    }
    Some([&source[whole.start..spans[2].start], &names, &source[spans[2].end..whole.end]].concat())
}

/// `is_free` tells an item whose meaning does not depend on its place.
fn items(
    [base, ours, mut theirs]: [List; 3],
    is_free: impl Fn(&Item) -> bool,
    depth: usize,
) -> Option<String> {
    let ids = |list: &List, free: bool| {
        Vec::from_iter(list.items.iter().filter(|item| is_free(item) == free).map(Item::id))
    };
    let [fixed, our_fixed, their_fixed] = [&base, &ours, &theirs].map(|list| ids(list, false));
    let is_ambiguous = |list: &&List| {
        list.items
            .iter()
            .any(|item| list.items.iter().filter(|other| other.id() == item.id()).count() > 1)
    };
    let kept = |list: &List, other: &List| {
        Vec::from_iter(list.items.iter().map(Item::id).filter(|id| other.find(id).is_some()))
    };
    let is_reordered = kept(&base, &ours) != kept(&ours, &base);
    if (our_fixed != fixed && their_fixed != fixed)
        || is_reordered
        || [&base, &ours, &theirs].iter().any(is_ambiguous)
    {
        return None;
    }
    let adds = ours.items.iter().any(|item| base.find(&item.id()).is_none());
    for item in &base.items {
        match (ours.find(&item.id()), theirs.find(&item.id())) {
            (Some(own), _) if ours.items[own].code.flat() == item.code.flat() => {}
            (Some(own), Some(index)) => {
                let sides =
                    [item, &ours.items[own], &theirs.items[index]].map(|item| item.code.clone());
                theirs.items[index].text = code(&sides, depth + 1)?;
            }
            (None, Some(index)) if theirs.items[index].code.flat() == item.code.flat() => {
                drop(theirs.items.remove(index))
            }
            // What we add may be our new name for what they took away.
            (None, None) if !adds => {}
            _ => return None,
        }
    }
    for (own, item) in
        ours.items.iter().enumerate().filter(|(_, item)| base.find(&item.id()).is_none())
    {
        if let Some(index) = theirs.find(&item.id()) {
            (theirs.items[index].code.flat() == item.code.flat()).then_some(())?;
            continue;
        }
        // A free one goes after those that they added, which their callers may pass by position.
        let index = match is_free(item) {
            true => ours.items[own..]
                .iter()
                .find_map(|next| theirs.find(&next.id()))
                .unwrap_or_else(|| {
                    theirs
                        .items
                        .iter()
                        .position(|item| item.code.text().starts_with("**"))
                        .unwrap_or(theirs.items.len())
                }),
            false => ours.items[..own]
                .iter()
                .rev()
                .find_map(|last| theirs.find(&last.id()))
                .map_or(0, |index| index + 1),
        };
        let margin = theirs
            .items
            .last()
            .and_then(|last| Some(last.lead[last.lead.rfind('\n')?..].to_owned()));
        let notes = item.lead.lines().map(str::trim).filter(|line| line.starts_with('#'));
        let lead = margin
            .map(|margin| String::from_iter(notes.map(|note| format!("{margin}{note}"))) + &margin);
        theirs.items.insert(index, Item { lead: lead.unwrap_or_default(), ..item.clone() });
    }
    Some(theirs.text())
}

impl<'a> Item<'a> {
    /// That of a keyword, a parameter with a type or a default, or a dict's key.
    fn name(&self) -> Option<&Token<'a>> {
        matches!(&self.code.tokens[..], [_, next, ..] if *next == "=" || *next == ":")
            .then(|| &self.code.tokens[0])
    }

    fn has(&self, text: &str) -> bool {
        self.code.tokens.iter().any(|token| *token == text)
    }

    fn is_string(&self) -> bool {
        matches!(&self.code.tokens[..], [only] if only.text.starts_with(['"', '\'']))
    }

    /// What makes it the same item on another side.
    fn id(&self) -> String {
        self.name().map_or_else(|| spelled(&self.code.tokens, Form::Bare), flat)
    }
}

impl<'a> List<'a> {
    fn inside(source: &'a str, brackets: &Token) -> Self {
        Self::new(source, brackets.at + 1..(brackets.end() - 1).max(brackets.at + 1))
    }

    fn new(source: &'a str, span: Range<usize>) -> Self {
        let tokens = tokens(source, span.clone());
        // The commas of a comprehension part no items.
        let is_one = tokens.iter().any(|token| *token == "for");
        let groups = Vec::from_iter(
            tokens.split(|token| *token == "," && !is_one).filter(|group| !group.is_empty()),
        );
        // Between two items: the rest of the first one's line, and what leads up to the second.
        let gap = |from: usize, next: usize| {
            let text = &source[from..groups.get(next).map_or(span.end, |group| group[0].at)];
            let (rest, lead) = text.split_at(text.find('\n').unwrap_or(text.len()));
            (
                rest.trim_start_matches(|c| c == ' ' && !rest.trim_start().starts_with('#'))
                    .trim_start_matches(',')
                    .trim_end(),
                lead,
            )
        };
        let ((head, mut lead), mut items) = (gap(span.start, 0), Vec::new());
        for (index, group) in groups.iter().enumerate() {
            let code = Code { source, tokens: group.to_vec() };
            let (comment, next) = gap(group[group.len() - 1].end(), index + 1);
            items.push(Item { text: code.text().to_owned(), code, lead: lead.to_owned(), comment });
            lead = next;
        }
        Self {
            head,
            tail: lead,
            items,
            has_last_comma: tokens.last().is_some_and(|last| *last == ","),
        }
    }

    fn find(&self, id: &str) -> Option<usize> {
        self.items.iter().position(|item| item.id() == id)
    }

    fn text(&self) -> String {
        let (mut text, mut comment) = (self.head.to_owned(), self.head);
        let margin = format!(
            "\n{}",
            " ".repeat(
                self.items
                    .iter()
                    .map(|item| indent(item.lead.trim_start_matches('\n')))
                    .max()
                    .unwrap_or(0)
                    .max(4)
            )
        );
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
