//! Text in, text out: where an edit goes, and what it makes of the text. No I/O.
//!
//! All matching is on text with `\n` line ends; [`Document`] gives a file its own back.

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
    AnchoredChange, Change, Changes, LineMerge, Merge, Merged, NoPlace, Similarity, Statements,
    has_markers, imports_for,
};
pub use nearest::nearest;
pub use placement::{Placement, place_exactly, place_hunks};
pub use splice::{Fit, MOST_MATCHES, Miss, Splice, compare, kept_lines};
