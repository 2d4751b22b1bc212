//! The only reader of Python, built on ruff's parser. It does no I/O, and runs nothing.
//!
//! An [`Outline`] and [`tokens`] place edits, so they work on any text. A [`Module`] is what the
//! checks judge: its syntax errors, its imports, and the names that it binds and reads.

mod code;
mod duplicates;
mod dynamic;
mod expectations;
mod guards;
mod import;
mod module;
mod outline;
mod probes;
mod reader;
mod scopes;
mod strings;
mod syntax;
mod tokens;
mod walk;

pub use code::{Body, Code, Node, Role, Shape, Statement};
pub use duplicates::Duplicate;
pub use import::{Attempt, Caught, Form, Guard, Import, When};
pub use module::{Binder, Module, Unbound};
pub use outline::{Outline, Scope, defined_name, first_word};
pub use probes::{Probe, Signal, Weight, probes};
pub use ruff_python_ast::PythonVersion;
pub use tokens::{Token, tokens};

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::{ModModule, PySourceType};
use ruff_python_parser::{ParseOptions, Parsed, parse_unchecked};

/// Parses any text, going on past its errors, and lets `read` see the result.
fn parse<T>(text: &str, version: PythonVersion, read: impl FnOnce(&Parsed<ModModule>) -> T) -> T {
    let options = ParseOptions::from(PySourceType::Python).with_target_version(version);
    let parsed = parse_unchecked(text, options).try_into_module().expect("a module was asked for");
    // Walking the tree and dropping it both recurse, and a chain such as `1 + 1 + …` is deep.
    let stack = (256 << 10) + depth_bound(&parsed) * (4 << 10);
    stacker::maybe_grow(stack, stack, move || read(&{ parsed }))
}

/// The tree is no deeper than this. An item of a list or a block adds nothing to the next one's depth.
fn depth_bound(parsed: &Parsed<ModModule>) -> usize {
    let (mut outer, mut depth, mut deepest) = (Vec::new(), 0, 0);
    for token in parsed.tokens() {
        depth += 1;
        match token.kind() {
            TokenKind::Lpar
            | TokenKind::Lsqb
            | TokenKind::Lbrace
            | TokenKind::Indent
            | TokenKind::Lambda => outer.push(depth),
            TokenKind::Rpar | TokenKind::Rsqb | TokenKind::Rbrace | TokenKind::Dedent => {
                depth = outer.pop().unwrap_or(depth)
            }
            TokenKind::Comma | TokenKind::Newline => depth = outer.last().copied().unwrap_or(0),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

#[cfg(test)]
mod tests;
