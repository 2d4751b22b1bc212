//! Whether changes that each found a place still fit together: in Python, a line that is left alone
//! means something else once the `def` or `if` above it goes.

use std::collections::HashSet;

use similar::DiffTag;

use super::anchored::indent;
use super::{Changes, Statements};
use crate::edit::{Document, compare};

/// The blocks that a statement is in, outermost first, such as `class A`, `def f` and `if`.
type Blocks = Vec<String>;

impl Changes<'_> {
    /// Whether `merged` takes statements of `later` to other blocks only as we did those of the base.
    pub fn keep_blocks(&self, later: &Document, merged: &str) -> bool {
        let [later, merged] =
            [later.clone(), Document::exact(merged)].map(|file| Statements::new(file, true));
        !self.base.is_python || moves(&later, &merged).is_subset(&moves(self.base, self.ours))
    }
}

/// From where to where the statements go that keep their text and change their blocks.
fn moves(before: &Statements, after: &Statements) -> HashSet<(Blocks, Blocks)> {
    let [(old, from), (new, to)] = [before, after].map(with_blocks);
    let kept = compare(&old, &new).into_iter().filter(|op| op.tag() == DiffTag::Equal);
    let pairs = kept.flat_map(|op| op.old_range().zip(op.new_range()));
    let moved = pairs.filter(|&(old, new)| from[old] != to[new]);
    moved.map(|(old, new)| (from[old].clone(), to[new].clone())).collect()
}

fn with_blocks(file: &Statements) -> (Vec<&str>, Vec<Blocks>) {
    let mut open = Vec::<(usize, String)>::new();
    let with_blocks = (0..file.count()).filter_map(|index| {
        let (text, tokens) = (file.text_of(&(index..index + 1)), file.tokens(index));
        let words = Vec::from_iter(
            tokens.iter().map(|token| token.text).filter(|word| *word != "async").take(2),
        );
        let is_named = ["def", "class"].contains(words.first()?);
        open.retain(|(margin, _)| *margin < indent(text));
        let blocks = open.iter().map(|(_, name)| name.clone()).collect();
        open.push((indent(text), if is_named { words.join(" ") } else { words[0].into() }));
        Some((text, blocks))
    });
    with_blocks.unzip()
}
