//! Python's tokens, with whatever is in brackets taken as one.

use std::ops::Range;

use super::scope::{first_word, group_end};
use crate::base::line_end;

/// A word, a string, an operator, or brackets with all that they hold.
#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    source: &'a str,
    pub at: usize,
    pub text: &'a str,
}

impl PartialEq<&str> for Token<'_> {
    fn eq(&self, text: &&str) -> bool {
        self.text == *text
    }
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.at + self.text.len()
    }

    pub fn is_word(&self) -> bool {
        first_word(self.text) == self.text
    }

    pub fn is_brackets(&self) -> bool {
        self.text.starts_with(['(', '[', '{'])
    }

    /// The tokens in its brackets; none if it has none.
    pub fn inside(&self) -> impl Iterator<Item = Self> + use<'a> {
        let is_closed = self.is_brackets() && self.text.ends_with([')', ']', '}']);
        tokens(self.source, if is_closed { self.at + 1..self.end() - 1 } else { 0..0 })
    }

    /// What a plain string of one word says.
    pub fn quoted_word(&self) -> Option<&'a str> {
        let word = self.text.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])?;
        (first_word(word) == word).then_some(word)
    }
}

/// The tokens in this part of `source`, without white space and comments.
pub fn tokens(
    source: &str,
    Range { mut start, end }: Range<usize>,
) -> impl Iterator<Item = Token<'_>> {
    let code = &source[..end];
    std::iter::from_fn(move || {
        loop {
            let rest =
                code[start..].trim_start_matches(|c: char| c.is_ascii_whitespace() || c == '\\');
            let (at, word) = (end - rest.len(), first_word(rest).len());
            start = match rest.as_bytes() {
                [] => return None,
                [b'#', ..] => {
                    start = line_end(code, at);
                    continue;
                }
                [b'(' | b'[' | b'{' | b'"' | b'\'', ..] => group_end(code, at),
                _ if is_string_prefix(&rest[..word]) && rest[word..].starts_with(['"', '\'']) => {
                    group_end(code, at + word)
                }
                _ if word > 0 => at + word,
                [_, b'=', ..] => at + 2,
                _ => at + 1,
            };
            return Some(Token { source, at, text: &code[at..start] });
        }
    })
}

fn is_string_prefix(word: &str) -> bool {
    matches!(word.len(), 1 | 2) && word.bytes().all(|letter| b"bfrtuBFRTU".contains(&letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_and_strings_are_whole() {
        let code = "é.b: T = f(1, ')') \\\n  != rb'#' if\"x\"else f\"{a[\"k\"]}\" # no\n";
        let found = Vec::from_iter(tokens(code, 0..code.len()).map(|token| token.text));
        assert_eq!(
            found.join("|"),
            "é|.|b|:|T|=|f|(1, ')')|!=|rb'#'|if|\"x\"|else|f\"{a[\"k\"]}\""
        );
    }
}
