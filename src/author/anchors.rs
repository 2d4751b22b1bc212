//! Finds the edits that make a change and match nowhere else.

use std::ops::Range;

use super::change::{self, Change};
use crate::edit::{Alternative, Lines, Neighbours, Outline, Pick, Side, Splice, TextOp};

/// Up to this many lines of context, every way to share them out above and below is tried. Past
/// it, the context doubles.
const EXHAUSTIVE: usize = 12;

/// An edit to a text, and the class or def that it looks in.
#[derive(Clone)]
pub struct Anchored {
    pub op: TextOp,
    pub within: Option<String>,
}

impl Anchored {
    /// What the engine makes of `text` with this edit.
    fn result(&self, text: &str) -> Option<String> {
        let mut neighbours = Neighbours::default();
        neighbours.add(&self.op);
        let fit = self.op.fit(text, self.within.as_slice(), &neighbours).ok()?;
        Some(Splice::render(text, &fit.splices))
    }
}

/// Edits with whole-line anchors that make exactly `change`, shortest first. Of one length, those
/// that need no `within` come first.
pub fn anchorings<'a>(text: &'a str, change: &'a Change) -> impl Iterator<Item = Anchored> {
    let (lines, count) = (Lines::of(text), change::lines(text).len());
    let bytes = lines.span(change.lines.start, change.lines.len());
    let wanted = [&text[..bytes.start], &change.new, &text[bytes.end..]].concat();
    let outline = Outline::of(text);
    let anchors = move |(above, below): (usize, usize)| {
        let first = change.lines.start.saturating_sub(above);
        lines.span(first, change.lines.end + below - first)
    };
    reaches(count)
        .flat_map(move |reaches| {
            let (mut plain, mut scoped) = (Vec::new(), Vec::new());
            for anchor in reaches.into_iter().map(&anchors) {
                let scope = outline.around(&anchor).next().map(|scope| outline.full_name(scope));
                for op in ops(text, anchor, bytes.clone(), &change.new) {
                    let with_scope = |name| Anchored { op: op.clone(), within: Some(name) };
                    scoped.extend(scope.clone().map(with_scope));
                    plain.push(Anchored { op, within: None });
                }
            }
            plain.into_iter().chain(scoped)
        })
        .filter(move |anchored| anchored.result(text).as_ref() == Some(&wanted))
}

/// Lines of context above and below, in groups of one length, for a text of `count` lines.
fn reaches(count: usize) -> impl Iterator<Item = Vec<(usize, usize)>> {
    let short = (0..=EXHAUSTIVE).map(|all| (0..=all).map(|below| (all - below, below)).collect());
    let long = std::iter::successors(Some(EXHAUSTIVE), move |&n| (n < count).then_some(n * 2));
    short.chain(long.map(|reach| vec![(reach, reach)]))
}

/// The ways to write that `changed`, which lies in `anchor`, becomes `new`.
fn ops(text: &str, anchor: Range<usize>, changed: Range<usize>, new: &str) -> Vec<TextOp> {
    let old = &text[anchor.clone()];
    // A lone bracket or blank line that is unique today is so by chance.
    if !old.contains(char::is_alphanumeric) {
        return Vec::new();
    }
    let (above, below) = (&text[anchor.start..changed.start], &text[changed.end..anchor.end]);
    let side = match (above, changed.is_empty(), below) {
        (_, true, "") => Some(Side::After),
        ("", true, _) => Some(Side::Before),
        _ => None,
    };
    let pick = Pick::Once;
    let insert = |side| TextOp::Insert { side, anchor: old.into(), text: new.into(), pick };
    let new = [above, new, below].concat();
    let one_of = vec![Alternative { old: old.into(), new, within: Vec::new() }];
    side.map(insert).into_iter().chain([TextOp::Replace { one_of, pick }]).collect()
}
