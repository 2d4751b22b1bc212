//! Checks that merged changes leave other statements in their blocks. In Python, an untouched line
//! means something else once the `def` or `if` above it is removed.

use std::collections::HashSet;

use super::{StatementDiff, Statements};
use crate::edit::{Document, compare_ranges, indent};

/// The blocks that a statement is in, outermost first, such as `class A`, `def f` and `if`.
type Blocks = Vec<String>;

impl StatementDiff<'_> {
    /// Whether `merged` moves statements of `later` to other blocks only as our change itself did.
    pub fn keeps_blocks(&self, later: &Document, merged: &str) -> bool {
        let [later, merged] =
            [later.clone(), Document::exact(merged)].map(|file| Statements::new(file, true));
        !self.base.is_python || moves(&later, &merged).is_subset(&moves(self.base, self.ours))
    }
}

/// The old and new blocks of each statement that keeps its text but ends up in other blocks.
fn moves(before: &Statements, after: &Statements) -> HashSet<(Blocks, Blocks)> {
    let [(old, from), (new, to)] = [before, after].map(with_blocks);
    let kept = compare_ranges(&old, &new).filter(|(is_equal, ..)| *is_equal);
    let pairs = kept.flat_map(|(_, old, new)| old.zip(new));
    let moved = pairs.filter(|&(old, new)| from[old] != to[new]);
    moved.map(|(old, new)| (from[old].clone(), to[new].clone())).collect()
}

/// The text of each statement, and the blocks that it is in.
fn with_blocks(file: &Statements) -> (Vec<&str>, Vec<Blocks>) {
    let mut open = Vec::<(usize, String)>::new();
    let with_blocks = (0..file.count()).filter_map(|index| {
        let (text, tokens) = (file.text(index), file.tokens(index));
        let words = tokens.iter().map(|token| token.text).filter(|word| *word != "async");
        let words = Vec::from_iter(words.take(2));
        let is_named = ["def", "class"].contains(words.first()?);
        open.retain(|(margin, _)| *margin < indent(text));
        let blocks = open.iter().map(|(_, name)| name.clone()).collect();
        open.push((indent(text), if is_named { words.join(" ") } else { words[0].into() }));
        Some((text, blocks))
    });
    with_blocks.unzip()
}
