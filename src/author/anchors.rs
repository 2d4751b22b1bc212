//! Finds anchors for a change: edits that make it, and match nowhere else in the file.

use std::ops::Range;

use crate::edit::{Alternative, Document, InsertedLines, Pick, Side, Splice, TextOp};

/// Up to this many lines of context, every split between lines above and lines below is tried.
/// Beyond it, the context doubles each time.
const EXHAUSTIVE: usize = 12;

/// An edit to a text, and the class or def that it looks in.
#[derive(Clone)]
pub struct AnchoredEdit {
    pub op: TextOp,
    pub within: Option<String>,
}

/// Edits with whole-line anchors that make exactly `splice`, shortest first. Of one length, those
/// that need no `within` come first.
pub fn anchorings(document: &Document, splice: &Splice) -> impl Iterator<Item = AnchoredEdit> {
    let lines = document.holding(&splice.range);
    let wanted = Splice::render(document.text(), [splice]);
    let candidates = contexts(document.count()).flat_map(move |same_size| {
        let (mut plain, mut scoped) = (Vec::new(), Vec::new());
        for (above, below) in same_size {
            let anchor = document.span(&(lines.start.saturating_sub(above)..lines.end + below));
            let scope = document.scope_of(&anchor);
            for op in ops(document.text(), anchor, splice) {
                if let Some(name) = scope {
                    scoped.push(AnchoredEdit { op: op.clone(), within: Some(name.into()) });
                }
                plain.push(AnchoredEdit { op, within: None });
            }
        }
        plain.into_iter().chain(scoped)
    });
    candidates.filter(move |AnchoredEdit { op, within }| {
        let fit = op.fit(document, within.as_slice(), &InsertedLines::of([op]));
        fit.is_ok_and(|fit| Splice::render(document.text(), &fit.splices) == wanted)
    })
}

/// The numbers of context lines above and below to try, grouped by their sum, for a text of `count`
/// lines.
fn contexts(count: usize) -> impl Iterator<Item = Vec<(usize, usize)>> {
    let short = (0..=EXHAUSTIVE).map(|all| (0..=all).map(|below| (all - below, below)).collect());
    let long = std::iter::successors(Some(EXHAUSTIVE), move |&n| (n < count).then_some(n * 2));
    short.chain(long.map(|reach| vec![(reach, reach)]))
}

/// The edits that express a splice, with the text at `anchor` as their anchor.
fn ops(text: &str, anchor: Range<usize>, splice: &Splice) -> Vec<TextOp> {
    let (old, changed, new) = (&text[anchor.clone()], &splice.range, splice.text.as_str());
    // A lone bracket or blank line is only ever unique by chance.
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
