//! Reasons not to trust the one place that is left for a hunk.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::ops::Range;

use super::finder::Finder;
use super::{Candidate, Search, between};
use crate::edit::document::Document;
use crate::edit::hunk::{Hunk, side_text};
use crate::edit::splice::Miss;
use crate::edit::{indent, present};
use crate::python::{Scope, defined_name};

/// How many lines around the expected line are searched for code that resembles a moved hunk.
const REACH: usize = 1000;

/// The names of a file's classes and defs.
pub struct Names<'a> {
    document: &'a Document,
    all: HashSet<&'a str>,
    /// Pairs of a scope's full name and the short name of a scope inside it.
    nested: HashSet<(&'a str, &'a str)>,
    /// The classes and defs that the diff adds, which no heading can name.
    added: HashSet<&'a str>,
}

impl<'a> Names<'a> {
    pub fn of(document: &'a Document, hunks: &'a [Hunk]) -> Self {
        let scopes = &document.outline().scopes;
        let outer = |scope: &'a Scope| {
            scope.name.match_indices('.').map(|(end, _)| (&scope.name[..end], scope.own_name()))
        };
        let lines = hunks.iter().flat_map(|hunk| &hunk.lines);
        let added = lines.filter_map(|line| defined_name(line.strip_prefix('+')?.trim_start()));
        Self {
            document,
            all: scopes.iter().map(Scope::own_name).collect(),
            nested: scopes.iter().flat_map(outer).collect(),
            added: added.collect(),
        }
    }

    /// Whether a hunk at `place` would change another class or def than `meant`, although `meant`
    /// exists. A heading is only the last `def` or `class` line above the hunk, so the change may
    /// rightly be below that def's end, or in a def that starts within the hunk.
    pub(super) fn is_wrong_scope(&self, meant: &str, lines: &[String], place: Candidate) -> bool {
        let leading = lines.iter().take_while(|line| line.starts_with(' ')).count();
        let first_change = lines[leading..].iter().take_while(|line| !line.starts_with(' '));
        let removed = first_change.clone().filter(|line| line.starts_with('-'));
        let mut old = lines[..leading].iter().chain(removed);
        if !self.all.contains(meant)
            || old.any(|line| defined_name(line[1..].trim_start()).is_some())
        {
            return false;
        }
        let is_code = |line: &str| !line.trim().is_empty();
        let code = first_change.map(|line| &line[1..]).find(|line| is_code(line));
        let depth = code.map_or(usize::MAX, indent);
        let mut above = (0..place.line + leading).rev();
        let above = above.find(|&line| self.document.get(line).is_some_and(is_code));
        let above = self.document.span(&above.map_or(0..0, |line| line..line));
        let around =
            || self.document.outline().around(&above).filter(|scope| scope.header <= above.start);
        let is_meant = |name| name == meant || (place.done && self.added.contains(name));
        let inner = around().find(|scope| scope.indent.len() < depth);
        !around().map(Scope::own_name).any(is_meant)
            && inner.is_some_and(|scope| !self.nested.contains(&(&scope.name, meant)))
    }
}

impl Search {
    /// Why `place` may not be where the hunk was meant to go, if there is a reason. `is_headed`
    /// tells whether the hunk's heading allows it to start at a line.
    pub(super) fn doubt(
        &self,
        hunk: &Hunk,
        finder: &mut Finder,
        document: &Document,
        place: Candidate,
        neighbours @ [previous, _]: [Option<Candidate>; 2],
        is_headed: impl Fn(usize) -> bool,
    ) -> Option<Miss> {
        let moved = previous.map_or(0, |previous| previous.offset);
        if !place.done && [0, moved].contains(&place.offset) {
            return None;
        }
        let [old, new] =
            ['+', '-'].map(|without| side_text(&hunk.lines[self.kept.clone()], without));
        let side = if place.done { &self.new } else { &self.old };
        let (lines, window) = (place.line..place.line + side.height, between(neighbours));
        let at = document.span(&lines);
        // Upstream may have reworded the intended code. Only code nearer the expected line counts.
        let expected = side.stated.saturating_add_signed(moved);
        let reach = if place.offset == 0 { 0 } else { place.line.abs_diff(expected).min(REACH) };
        // The next hunk does not limit the search for an unapplied one: both may be misplaced.
        let end = if place.done { window.end.min(expected + reach) } else { expected + reach };
        let near = window.start.max(expected.saturating_sub(reach))..end;
        let rivals = |sides| {
            let alike = present::look_alikes(document, near.clone(), &lines, sides);
            alike.filter(|&line| is_headed(line))
        };
        if place.done {
            // With no context, the new text must be at its stated line and nowhere else.
            let is_placed = present::has_context(&old, &new)
                || (place.offset == 0
                    && finder.anywhere(new.clone()).len() == 1
                    && self.old.within(&window).is_empty());
            let is_proved = is_placed
                && present::is_pinned(document.text(), &at, &old, &new)
                && rivals([&old, &new]).next().is_none();
            return (!is_proved).then_some(Miss::Unproved(at.start));
        }
        let start = |line: usize| document.span(&(line..line));
        let is_elsewhere = |&line: &usize| {
            document.scope_of(&start(line)) != document.scope_of(&start(place.line))
        };
        let twins = (!present::has_context(&old, &new)).then(|| {
            // Text that occurs more than once is weaker evidence of where the hunk belongs.
            let share = if finder.anywhere(old.clone()).len() > 1 { 0.25 } else { 0.5 };
            similar_defs(document, &at, &near, share)
        });
        let twins = twins.into_iter().flatten().filter(|&line| is_headed(line));
        let alike = rivals([&old, &new]).chain(rivals([&new, &old]));
        let other = alike.chain(twins).find(is_elsewhere)?;
        Some(Miss::LookAlike { at: at.start, other: start(other).start })
    }
}

/// The last line of each def in the lines `near` that has at least this `share` of the code of the
/// def around `at`. A hunk with no context cannot tell such defs apart.
fn similar_defs(
    document: &Document,
    at: &Range<usize>,
    near: &Range<usize>,
    share: f64,
) -> impl Iterator<Item = usize> {
    let (outline, near) = (document.outline(), document.span(near));
    let code = |scope: &Scope| present::code(&document.text()[scope.range.clone()]);
    let own = outline.around(at).next();
    let is_near = move |other: &&Scope| {
        let is_beside = own.is_some_and(|own| own.indent == other.indent);
        is_beside && other.range.start < near.end && near.start < other.range.end
    };
    let own = LazyCell::new(move || own.map(code).unwrap_or_default());
    let is_twin = move |other: &&Scope| {
        own.intersection(&code(other)).count() as f64 >= share * own.len() as f64
    };
    let twins = outline.scopes.iter().filter(is_near).filter(is_twin);
    twins.map(|twin| document.holding(&twin.range).end - 1)
}
