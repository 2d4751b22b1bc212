//! Python's tokens and statements, in text that need not parse.

use std::ops::Range;
use std::rc::Rc;

use ruff_python_ast::token::TokenKind::{self, *};
use ruff_text_size::Ranged;

use super::{PythonVersion, parse};

/// Brackets are looked into no deeper than this.
const DEEPEST: usize = 40;

/// A word, a string, an operator, or brackets with all that they hold.
#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub at: usize,
    pub text: &'a str,
    /// The tokens in its brackets, if it has any and they are closed.
    pub inside: Option<Rc<[Token<'a>]>>,
}

impl PartialEq<&str> for Token<'_> {
    fn eq(&self, text: &&str) -> bool {
        self.text == *text
    }
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.at + self.text.len()
    }
}

/// The lexer's tokens in this part of `source`, each with the depth of the brackets and f-strings
/// around it.
fn lex(source: &str, part: Range<usize>) -> Vec<(TokenKind, Range<usize>, usize)> {
    let mut depth = 0_usize;
    parse(&source[part.clone()], PythonVersion::latest(), |parsed| {
        let placed = parsed.tokens().iter().map(|token| {
            let (kind, range) = (token.kind(), Range::<usize>::from(token.range()));
            let closes = matches!(kind, Rpar | Rsqb | Rbrace | FStringEnd | TStringEnd);
            let own = depth.saturating_sub(closes.into());
            depth = own
                + usize::from(matches!(kind, Lpar | Lsqb | Lbrace | FStringStart | TStringStart));
            (kind, part.start + range.start..part.start + range.end, own)
        });
        placed.collect()
    })
}

/// The tokens in this part of `source`, without white space and comments.
pub fn tokens(source: &str, part: Range<usize>) -> Vec<Token<'_>> {
    // The lexer would take a statement's indentation for a block's.
    let mut flat = lex(source, part.end - source[part.clone()].trim_start().len()..part.end);
    flat.retain(|(kind, range, _)| *kind != Comment && !source[range.clone()].trim().is_empty());
    grouped(source, &flat)
}

fn grouped<'a>(source: &'a str, mut flat: &[(TokenKind, Range<usize>, usize)]) -> Vec<Token<'a>> {
    let mut tokens = Vec::new();
    while let [(kind, first, depth), rest @ ..] = flat {
        let is_bracket = matches!(kind, Lpar | Lsqb | Lbrace);
        let held = rest.iter().take_while(|(.., own)| own > depth).count();
        let is_closed = held < rest.len()
            && (is_bracket || held > 0 || matches!(kind, FStringStart | TStringStart));
        let last = held + usize::from(is_closed);
        let inside = (is_bracket && is_closed && *depth < DEEPEST)
            .then(|| grouped(source, &rest[..held]).into());
        let text = &source[first.start..flat[last].1.end];
        tokens.push(Token { at: first.start, text, inside });
        flat = &flat[last + 1..];
    }
    tokens
}

/// The end of each statement in this part of `source` that a newline ends. A blank line or a
/// comment counts as a statement.
pub(super) fn statement_ends(source: &str, part: Range<usize>) -> Vec<usize> {
    let is_newline =
        |kind, end| matches!(kind, Newline | NonLogicalNewline) && source[..end].ends_with('\n');
    let ends = lex(source, part).into_iter().filter_map(|(kind, range, depth)| {
        (depth == 0 && !range.is_empty() && is_newline(kind, range.end)).then_some(range.end)
    });
    ends.collect()
}
