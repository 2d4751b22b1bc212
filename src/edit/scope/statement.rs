//! Tells where a Python statement ends: past strings, comments, brackets and continuation lines.

use crate::base::line_end;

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
pub fn statement_end(text: &str, at: usize) -> usize {
    scan(text, at, false)
}

/// The end of the string or the brackets that open at `at`.
pub fn group_end(text: &str, at: usize) -> usize {
    scan(text, at, true)
}

fn scan(text: &str, mut at: usize, is_one_group: bool) -> usize {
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
        if is_one_group && stack.is_empty() {
            return at;
        }
    }
    text.len()
}

/// Whether the code before a quote ends in the prefix of an f-string or a template string.
fn has_fields(before: &[u8]) -> bool {
    let word = before.rsplit(|b| !b.is_ascii_alphanumeric() && *b != b'_').next().unwrap_or(&[]);
    ["f", "fr", "rf", "t", "tr", "rt"].iter().any(|p| word.eq_ignore_ascii_case(p.as_bytes()))
}
