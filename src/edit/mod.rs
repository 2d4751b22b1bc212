//! Text in, text out: where an edit goes, and what it makes of the text. No I/O.
//!
//! All matching is on text with `\n` line ends; [`Document`] gives a file its own back.

mod anchor;
mod document;
mod hunk;
mod lines;
mod nearest;
mod scope;
mod splice;

pub use anchor::{Alternative, Miss, Neighbours, Pick, Side, TextOp, compile_regex, regions};
pub use document::Document;
pub use hunk::{Hunk, Placement, place_hunks};
pub use lines::Lines;
pub use nearest::nearest;
pub use scope::Outline;
pub use splice::{Fit, Splice};
