//! Text in, text out: where an edit goes, and what it makes of the text. No I/O.
//!
//! All matching is on text with `\n` line ends. [`Document`] restores the file's own.

mod anchor;
mod decorate;
mod document;
mod hunk;
mod merge;
mod nearest;
mod placement;
mod present;
mod splice;

pub use anchor::{Alternative, InsertedLines, Pick, Side, TextOp, compile_regex};
pub use decorate::import_above;
pub use document::Document;
pub use hunk::Hunk;
pub use merge::{
    AnchoredChange, LineMerge, Merge, NoPlace, Similarity, StatementChange, StatementDiff,
    Statements, find_marker, imports_for,
};
pub use nearest::nearest;
pub use placement::{Placement, place_exactly, place_hunks};
pub use splice::{Fit, MAX_MATCHES, Miss, Splice, compare, compare_ranges, kept_lines};

/// The item, if there is exactly one.
pub fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

/// The width of a line's indentation, in bytes.
fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
