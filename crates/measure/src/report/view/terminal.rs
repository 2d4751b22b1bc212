//! Sections as text.

use itertools::{Itertools, chain};

use super::{Block, Section};
use common::console::{BOLD, paint, printable};

/// The sections without their plots.
pub fn terminal(sections: &[Section]) -> String {
    let mut paragraphs = sections.iter().flat_map(|Section { title, blocks }| {
        let paragraphs = Vec::from_iter(blocks.iter().filter_map(paragraph));
        chain!((!paragraphs.is_empty()).then(|| paint(BOLD, title)), paragraphs)
    });
    paragraphs.join("\n\n")
}

fn paragraph(block: &Block) -> Option<String> {
    let term = |(term, text): &(_, String)| format!("  {}: {}", paint(BOLD, term), printable(text));
    match block {
        Block::Text(text) => Some(format!("  {}", printable(text))),
        Block::Table(table) => Some(table.to_string()),
        Block::Card { text, .. } => Some(text.clone()),
        Block::Terms(terms) => Some(terms.iter().map(term).join("\n")),
        Block::Plots(..) | Block::Picture(_) => None,
    }
}
