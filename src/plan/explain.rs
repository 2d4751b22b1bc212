//! Says why an edit does not fit, and where to look.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use super::outcome::{Closest, EditReport, MatchLine, Outcome};
use crate::base::RelPath;
use crate::edit::{Document, MAX_MATCHES, Miss, nearest};

/// How many bytes of text one plan may search to explain the edits that do not fit. Each
/// explanation takes a pass over its file, and nobody reads the thousandth.
const BUDGET: usize = 256 << 20;
/// The least that one explanation counts for, since it also takes memory.
const MIN_COST: usize = 32 << 10;

pub fn not_text(path: &RelPath) -> EditReport {
    Outcome::Unsupported.because(format!("{path} is not UTF-8 text"))
}

/// Explains the misses of one plan.
#[derive(Default)]
pub struct Explainer {
    spent: Cell<usize>,
}

impl Explainer {
    /// Charges a search of `document` to the budget, and tells whether the budget covers it.
    fn affords(&self, document: &Document) -> bool {
        self.spent.set(self.spent.get() + document.text().len().max(MIN_COST));
        self.spent.get() <= BUDGET
    }

    pub fn missed(
        &self,
        path: &RelPath,
        document: &Document,
        anchors: &[Cow<str>],
        within: &[String],
        miss: Miss,
    ) -> EditReport {
        let scope = match within {
            [] => path.to_string(),
            _ => format!("`{}` of {path}", within.join("` or `")),
        };
        let place = |&at: &usize| MatchLine {
            line: document.index(at) + 1,
            within: document.scope_of(&(at..at)).map(str::to_owned),
        };
        let (closest, reason) = match miss {
            Miss::Unproved(at) => {
                let reason = format!(
                    "the text to change is not in {scope}; its result stands at line {}, but that does not prove that it was made there",
                    place(&at).line
                );
                (self.closest(document, within, anchors), reason)
            }
            Miss::WrongScope { at, meant } => {
                let MatchLine { line, within } = place(&at);
                let reason = format!(
                    "the text is not in `{meant}` of {path}, which the hunk's `@@` line names, but at line {line}, in `{}`; if the code has moved there, correct that name",
                    within.unwrap_or_default()
                );
                let areas = document.regions(&[meant]).unwrap_or_default();
                (self.closest_in(document, areas, anchors), reason)
            }
            Miss::LookAlike { at, other } => {
                let reason = format!(
                    "the text stands in {path} far from its stated line, and nearly the same text stands near it"
                );
                let places = [other, at].iter().map(place).collect();
                return EditReport { places, ..Outcome::Ambiguous.because(reason) };
            }
            Miss::Unsupported(reason) => return Outcome::Unsupported.because(reason),
            Miss::NoAnchor => {
                (self.closest(document, within, anchors), format!("the text is not in {scope}"))
            }
            Miss::NoScope(names) => (
                self.closest_scope(document, &names),
                format!("{path} has no class or def `{}`", names.join("` or `")),
            ),
            Miss::TooFew { found, wanted } => {
                (None, format!("{scope} has {found} of the {wanted} matches that are needed"))
            }
            Miss::TooMany { found, wanted } => {
                let count = found.len();
                let or_more = if count == MAX_MATCHES + 1 { " or more" } else { "" };
                let reason =
                    format!("{scope} has {count}{or_more} matches, where {wanted} should be");
                let shown = if self.affords(document) { MAX_MATCHES } else { 0 };
                let places = found.iter().take(shown).map(place).collect();
                return EditReport { places, ..Outcome::Ambiguous.because(reason) };
            }
        };
        EditReport { closest, ..Outcome::AnchorMissing.because(reason) }
    }

    /// The text most similar to any of `anchors`. The scope is searched first, and then the whole
    /// file, since the code may have moved.
    pub fn closest(
        &self,
        document: &Document,
        within: &[String],
        anchors: &[Cow<str>],
    ) -> Option<Closest> {
        let mut areas = document.regions(within).unwrap_or_default();
        areas.push(0..document.text().len());
        areas.dedup();
        let found = self.closest_in(document, areas, anchors)?;
        let is_outside_scope = !within.is_empty() && found.text.contains(&found.anchor);
        Some(Closest { is_outside_scope, ..found })
    }

    fn closest_in(
        &self,
        document: &Document,
        areas: Vec<Range<usize>>,
        anchors: &[Cow<str>],
    ) -> Option<Closest> {
        let text = self.affords(document).then(|| document.text())?;
        let found = areas.iter().flat_map(|area| {
            anchors.iter().filter_map(move |anchor| {
                let (likeness, found) = nearest(&text[area.clone()], anchor)?;
                Some((likeness, area.start + found.start..area.start + found.end, anchor))
            })
        });
        let (_, range, anchor) =
            found.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
        let line = document.index(range.start) + 1;
        let (text, anchor) = (text[range].to_owned(), anchor.to_string());
        Some(Closest { line, text, anchor, is_outside_scope: false })
    }

    /// The class or def whose full name is most similar to any of `names`.
    fn closest_scope(&self, document: &Document, names: &[String]) -> Option<Closest> {
        let scopes = &document.outline().scopes;
        let all =
            Document::new(String::from_iter(scopes.iter().flat_map(|scope| [&scope.name, "\n"])));
        let found = self.closest(&all, &[], &names.iter().map(Cow::from).collect::<Vec<_>>())?;
        Some(Closest { line: document.index(scopes.get(found.line - 1)?.header) + 1, ..found })
    }
}
