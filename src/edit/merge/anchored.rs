//! Places a change in a later version of a text, by finding the lines around it.

use std::collections::HashMap;
use std::ops::Range;

use similar::TextDiff;

use crate::edit::{Document, Splice, indent};

/// How many characters of unique lines a match needs in order to count as the same code: in a def
/// of the same name, and anywhere else.
const EVIDENCE_IN_SCOPE: usize = 16;
const EVIDENCE_ELSEWHERE: usize = 120;
/// The share of its characters that a line keeps if it is only reworded.
const REWORDED: f32 = 0.8;

/// How the later text is related to the base, which decides what counts as the same place in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Similarity {
    /// Someone edited it, so a diff of the two pairs up their lines.
    Edited,
    /// It is the same file in another release. A diff would also pair up lines that are equal by
    /// chance, so a change's anchor must be unaltered except for its indentation, in the same def,
    /// and surrounded by enough common lines to be unique.
    SameFile,
    /// The same rules, for another file that the code may have moved to.
    OtherFile,
}

/// A change, and the lines that locate it: those that it replaces, or an insertion's neighbours.
pub struct AnchoredChange {
    pub splice: Splice,
    pub anchor: Range<usize>,
}

/// Why a change has no place in the later text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NoPlace {
    /// Its def is gone, or it had none, so it may be in another file.
    Gone,
    Rewritten,
    Ambiguous,
}

impl AnchoredChange {
    /// The anchor of an insertion reaches to the nearest non-blank lines above and below, but not
    /// beyond the lines that its edit `quotes`.
    pub fn new(base: &Document, splice: Splice, quotes: &Range<usize>) -> Self {
        let is_code = |index: &usize| code(base, *index).is_some_and(|line| !line.is_empty());
        let Range { start, end } = base.holding(&splice.range);
        if (start..end).any(|index| is_code(&index)) {
            return Self { splice, anchor: start..end };
        }
        let above = (quotes.start..start).rev().find(is_code);
        let below = (end..quotes.end.min(base.count())).find(is_code);
        Self { splice, anchor: above.unwrap_or(start)..below.map_or(end, |line| line + 1) }
    }

    /// The changes that turn `base` into `changed`.
    pub fn between(base: &Document, changed: &str) -> Vec<Self> {
        let splices = Splice::between(base.text(), changed).into_iter();
        splices.map(|splice| Self::new(base, splice, &(0..usize::MAX))).collect()
    }
}

/// Two versions of a text.
pub struct Merge<'a> {
    pub base: &'a Document,
    pub later: &'a Document,
    pub similarity: Similarity,
}

impl Merge<'_> {
    /// Translates changes of the base to the later text. The splices are sorted and disjoint.
    pub fn carry(&self, changes: &[AnchoredChange]) -> Result<Vec<Splice>, NoPlace> {
        let edits = (self.similarity == Similarity::Edited)
            .then(|| Splice::between(self.base.text(), self.later.text()));
        let splices = changes.iter().map(|change| match &edits {
            Some(edits) => after_edits(edits, &change.splice),
            None => self.place(change),
        });
        Splice::in_order(splices.collect::<Result<_, _>>()?).ok_or(NoPlace::Rewritten)
    }

    pub(super) fn place(&self, change: &AnchoredChange) -> Result<Splice, NoPlace> {
        self.by_anchor(&change.splice, &change.anchor)
            .or_else(|why| self.by_one_side(change).ok_or(why))
    }

    /// The line at which these lines of the base start in the later text.
    pub fn find(&self, lines: &Range<usize>) -> Result<usize, NoPlace> {
        let Self { base, later, similarity } = *self;
        let scope = base.scope_of(&base.span(lines));
        let kept = scope.filter(|name| later.defines(name));
        let in_scope = kept.is_some() || (scope.is_none() && similarity == Similarity::SameFile);
        let needed = if in_scope { EVIDENCE_IN_SCOPE } else { EVIDENCE_ELSEWHERE };
        let counts = [base, later].map(|text| {
            let mut counts = HashMap::new();
            for line in region(text, kept) {
                *counts.entry(code(text, line)).or_insert(0) += 1;
            }
            counts
        });
        let evidence = |line: &str| {
            let is_unique = counts.iter().all(|counts| counts.get(&Some(line)) == Some(&1));
            if is_unique { line.len() } else { 0 }
        };
        let common =
            |(ours, theirs)| code(base, ours).filter(|&line| code(later, theirs) == Some(line));
        let mut found = region(later, kept).into_iter().filter(|&start| {
            let onward = || (lines.start..).zip(start..).map_while(common);
            let back = (0..lines.start).rev().zip((0..start).rev()).map_while(common);
            onward().take(lines.len()).count() == lines.len()
                && (!in_scope
                    || later.scope_of(&later.span(&(start..start + lines.len()))) == scope)
                && onward().chain(back).map(evidence).sum::<usize>() >= needed
        });
        match (found.next().filter(|_| !lines.is_empty()), found.next()) {
            (Some(start), None) => Ok(start),
            (Some(_), Some(_)) => Err(NoPlace::Ambiguous),
            (None, _) if kept.is_some() => Err(NoPlace::Rewritten),
            (None, _) => Err(NoPlace::Gone),
        }
    }

    fn by_anchor(&self, splice: &Splice, anchor: &Range<usize>) -> Result<Splice, NoPlace> {
        let start = self.find(anchor)?;
        let theirs = self.later.slice(&(start..start + anchor.len())).lines();
        let mut shifts = (self.base.slice(anchor).lines().zip(theirs))
            .filter(|(line, _)| !line.trim().is_empty())
            .map(|(ours, theirs)| indent(theirs) as isize - indent(ours) as isize);
        let shift = shifts.next().unwrap_or(0);
        let text = shifted(&splice.text, shift).filter(|_| shifts.all(|other| other == shift));
        let lines = self.base.holding(&splice.range);
        let first = lines.start + start - anchor.start;
        let range = self.later.span(&(first..first + lines.len()));
        Ok(Splice { range, text: text.ok_or(NoPlace::Rewritten)? })
    }

    /// An insertion between two lines keeps its place if one is unaltered, and the other is still
    /// next to it but reworded. If a new line were there, the order of the two would be a guess.
    fn by_one_side(&self, AnchoredChange { splice, anchor }: &AnchoredChange) -> Option<Splice> {
        let (Self { base, later, .. }, &Range { start, end }) = (self, anchor);
        let at = base.index(splice.range.start);
        if !splice.range.is_empty() || start == at || end == at {
            return None;
        }
        let sides = [(start..at, start, end - 1), (at..end, end - 1, start)];
        sides.into_iter().find_map(|(side, kept, other)| {
            let carried = self.by_anchor(splice, &side).ok()?;
            let there =
                |line: usize| later.get((line + later.index(carried.range.start)).checked_sub(at)?);
            let (old, new) = (base.get(other)?, there(other)?);
            let step = |from: &str, to: &str| indent(to) as isize - indent(from) as isize;
            let count =
                |text: &Document| text.iter().filter(|line| line.trim() == old.trim()).count();
            let is_reworded = count(later) < count(base)
                && step(base.get(kept)?, old) == step(there(kept)?, new)
                && old.len() + new.len() < 1000
                && TextDiff::from_chars(old.trim(), new.trim()).ratio() >= REWORDED;
            is_reworded.then_some(carried)
        })
    }
}

/// Moves `splice` to its place in the text after `edits`. It fails if one changed the same lines.
fn after_edits(edits: &[Splice], splice: &Splice) -> Result<Splice, NoPlace> {
    let ours = &splice.range;
    let (above, rest) = edits.split_at(edits.partition_point(|edit| edit.range.end <= ours.start));
    let same_place = above.last().is_some_and(|edit| edit.range == *ours);
    if same_place || rest.first().is_some_and(|edit| edit.range.start < ours.end) {
        return Err(NoPlace::Rewritten);
    }
    Ok(splice.clone().moved(above.iter().map(Splice::growth).sum()))
}

/// A line without its indentation.
fn code(text: &Document, line: usize) -> Option<&str> {
    text.get(line).map(str::trim)
}

/// The lines of every class or def with this full name, or of the whole text.
fn region(text: &Document, name: Option<&str>) -> Vec<usize> {
    let Some(name) = name else { return (0..text.count()).collect() };
    text.outline().named(name).flat_map(|scope| text.holding(&scope.range)).collect()
}

/// Indents `code` by `shift` spaces. `None` if that could change its meaning.
fn shifted(code: &str, shift: isize) -> Option<String> {
    if shift == 0 {
        return Some(code.to_owned());
    }
    if ["\"\"\"", "'''", "\t"].iter().any(|text| code.contains(text)) {
        return None;
    }
    let line = |line: &str| match line.trim_start() {
        "" => Some(line.to_owned()),
        code => Some(" ".repeat(indent(line).checked_add_signed(shift)?) + code),
    };
    code.split_inclusive('\n').map(line).collect()
}
