//! Places the hunks of a unified diff.
//!
//! A hunk goes where its context matches. If that is in several places, other evidence must pick
//! one: being the nearest is not enough. Places that match the hunk's *result* compete on equal
//! terms, so a diff that is already applied does not move on to similar code. The place that is
//! left must still pass the checks in [`doubt`].

mod doubt;
mod finder;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use super::document::Document;
use super::hunk::{Hunk, side_text};
use super::only;
use super::splice::{Fit, MAX_MATCHES, Miss};
use crate::python::defined_name;
use doubt::Names;
use finder::{Finder, Headings};

/// Where a hunk goes.
#[derive(Debug)]
pub struct Placement {
    pub fit: Fit,
    /// How many lines it is from the line that its header states.
    pub offset: isize,
    /// Context lines that were ignored at each end.
    pub fuzz: usize,
}

/// A place that matches the hunk's old side or its new side.
#[derive(Clone, Copy)]
struct Candidate {
    line: usize,
    /// The new side matches, so the hunk is already applied here.
    done: bool,
    offset: isize,
}

/// Where one side of a hunk matches.
struct Matches {
    /// The first line of each match, in order. Hunks with the same text share the list.
    lines: Rc<[usize]>,
    height: usize,
    /// The first line according to the hunk's header.
    stated: usize,
}

impl Matches {
    fn within(&self, window: &Range<usize>) -> &[usize] {
        let from = &self.lines[self.lines.partition_point(|&line| line < window.start)..];
        &from[..from.partition_point(|&line| line < window.end)]
    }

    /// Whether one of the matches covers all of these lines.
    fn cover(&self, line: usize, height: usize) -> bool {
        self.within(&(0..line + 1)).last().is_some_and(|first| line + height <= first + self.height)
    }
}

/// The matches of both sides of a hunk, with the least fuzz that gives either side a match.
struct Search {
    old: Matches,
    new: Matches,
    fuzz: usize,
    /// The hunk's lines, without the context that fuzz ignores.
    kept: Range<usize>,
}

const ANYWHERE: Range<usize> = 0..usize::MAX;

impl Search {
    fn new(hunk: &Hunk, finder: &mut Finder, most_fuzz: usize) -> Option<Self> {
        let (leading, trailing) = hunk.context();
        (0..=most_fuzz.min(leading.max(trailing))).find_map(|fuzz| {
            let kept = fuzz.min(leading)..hunk.lines.len() - fuzz.min(trailing);
            let lines = &hunk.lines[kept.clone()];
            let has_context = lines.iter().any(|line| line.starts_with(' '));
            let total = finder.lines.count();
            let [old, new] = [('+', hunk.start.0), ('-', hunk.start.1)].map(|(without, start)| {
                let (text, stated) = (side_text(lines, without), start.max(1) - 1 + kept.start);
                let height = text.split_inclusive('\n').count();
                let lines = match (fuzz, leading, trailing) {
                    // With no context, the new side only counts as a match at its stated line.
                    _ if without == '-' && !has_context && total == 0 && start > 0 => Rc::default(),
                    _ if without == '-' && !has_context => finder.at(&text, stated),
                    // Context is cut short only by an end of the file, so the hunk belongs there.
                    (0, 0, 1..) if hunk.start.0 <= 1 => finder.at(&text, 0),
                    (0, 1.., 0) => finder.at(&text, total.saturating_sub(height)),
                    _ => finder.anywhere(text),
                };
                Matches { lines, height, stated }
            });
            Some(Self { old, new, fuzz, kept }).filter(|s| s.within(ANYWHERE).next().is_some())
        })
    }

    /// The candidates that start in `window`. A match inside a match of the other side is ignored.
    fn within(&self, window: Range<usize>) -> impl Iterator<Item = Candidate> {
        let (old, new) = (&self.old, &self.new);
        let to_do = old.within(&window).iter().filter(|&&line| !new.cover(line, old.height));
        let done = new.within(&window).iter();
        let done = done.filter(|&&line| new.height >= old.height || !old.cover(line, new.height));
        let candidate = |done: bool, stated: usize| {
            move |&line: &usize| Candidate { line, done, offset: line as isize - stated as isize }
        };
        to_do.map(candidate(false, old.stated)).chain(done.map(candidate(true, new.stated)))
    }

    /// Picks one of several candidates. The strongest evidence is the order of the hunks, then the
    /// heading, then the line number. `headed` are the lines where a hunk would get this heading.
    fn settle(
        &self,
        [previous, next]: [Option<Candidate>; 2],
        headed: &[Range<usize>],
    ) -> Option<Candidate> {
        let window = between([previous, next]);
        let under_heading = |window: Range<usize>| {
            let from = &headed[headed.partition_point(|lines| lines.end <= window.start)..];
            from.iter().take_while(move |lines| lines.start < window.end).flat_map(move |lines| {
                self.within(lines.start.max(window.start)..lines.end.min(window.end))
            })
        };
        let has_heading = under_heading(window.clone()).next().is_some();
        let left = |window: Range<usize>| -> Vec<_> {
            match has_heading {
                true => under_heading(window).take(2).collect(),
                false => self.within(window).take(2).collect(),
            }
        };
        only(left(window.clone())).or_else(|| {
            // The top of the file is a neighbour that has not moved.
            let offsets = [Some(previous.map_or(0, |p| p.offset)), next.map(|n| n.offset)];
            let moved = |&by| [self.old.stated, self.new.stated].map(|n| n.checked_add_signed(by));
            let lines = offsets.iter().flatten().flat_map(moved).flatten();
            let lines = BTreeSet::from_iter(lines.filter(|line| window.contains(line)));
            let there = lines.into_iter().flat_map(|line| left(line..line + 1));
            only(there.filter(|place| offsets.contains(&Some(place.offset))))
        })
    }

    fn placement(&self, hunk: &Hunk, document: &Document, place: Candidate) -> Placement {
        let height = if place.done { self.new.height } else { self.old.height };
        let anchor = document.span(&(place.line..place.line + height));
        let splices =
            if place.done { Vec::new() } else { hunk.splices(self.kept.clone(), anchor.start) };
        Placement { fit: Fit { anchor, splices }, offset: place.offset, fuzz: self.fuzz }
    }
}

/// The lines at which a hunk may start, if it keeps its order with its neighbours.
fn between([previous, next]: [Option<Candidate>; 2]) -> Range<usize> {
    previous.map_or(0, |p| p.line + 1)..next.map_or(usize::MAX, |n| n.line)
}

/// Places each hunk at its stated line, in a document that is known to be the diff's old file, or
/// if `done` its new one. `None` if a hunk is not there after all, as in a diff edited by hand.
pub fn place_exactly(document: &Document, hunks: &[Hunk], done: bool) -> Option<Vec<Placement>> {
    let place = |hunk: &Hunk| {
        let (text, start) =
            if done { (hunk.new_text(), hunk.start.1) } else { (hunk.old_text(), hunk.start.0) };
        // A side with no lines states the line above it.
        let first = if text.is_empty() { start } else { start.checked_sub(1)? };
        let anchor = document.span(&(first..first + text.split_inclusive('\n').count()));
        let splices =
            if done { Vec::new() } else { hunk.splices(0..hunk.lines.len(), anchor.start) };
        let is_there = first <= document.count() && document.text()[anchor.clone()] == text;
        is_there.then_some(Placement { fit: Fit { anchor, splices }, offset: 0, fuzz: 0 })
    };
    hunks.iter().map(place).collect()
}

/// Places each hunk of one file's diff in `document`.
pub fn place_hunks(
    document: &Document,
    hunks: &[Hunk],
    fuzz: usize,
) -> Vec<Result<Placement, Miss>> {
    let mut finder = Finder::new(document);
    let searches: Vec<_> = hunks.iter().map(|hunk| Search::new(hunk, &mut finder, fuzz)).collect();
    let (headings, names) =
        (LazyCell::new(|| Headings::of(document)), LazyCell::new(|| Names::of(document, hunks)));
    // The def that the hunk's heading names, if `place` is in another one.
    let wrong_scope = |index: usize, place: Candidate| {
        let (hunk, search) = (&hunks[index], searches[index].as_ref()?);
        let meant = defined_name(&hunk.heading)?;
        names.is_wrong_scope(meant, &hunk.lines[search.kept.clone()], place).then_some(meant)
    };
    let only_place = |index: usize| {
        let places = searches[index].as_ref()?.within(ANYWHERE);
        only(places).filter(|&place| wrong_scope(index, place).is_none())
    };
    let mut settled: Vec<_> = (0..hunks.len()).map(only_place).collect();
    // A hunk that is settled is evidence for its neighbours: downwards first, and then upwards.
    let mut neighbours = vec![[None; 2]; hunks.len()];
    for downwards in [true, false] {
        let mut order: Vec<_> = (0..hunks.len()).collect();
        order.sort_by_key(|&index| if downwards { index } else { hunks.len() - index });
        let mut ahead: Vec<_> = order.iter().rev().filter_map(|&index| settled[index]).collect();
        let mut behind = None;
        for index in order {
            ahead.pop_if(|_| settled[index].is_some());
            let next = ahead.last().copied();
            neighbours[index] = if downwards { [behind, next] } else { [next, behind] };
            if let (None, Some(search)) = (settled[index], &searches[index]) {
                let place =
                    search.settle(neighbours[index], &headings.under(&hunks[index].heading));
                settled[index] = place.filter(|&place| wrong_scope(index, place).is_none());
            }
            behind = settled[index].or(behind);
        }
    }
    let result = |(index, hunk): (usize, &Hunk)| {
        let Some(search) = &searches[index] else {
            let advice =
                "the hunk has no context to confirm its place; make the diff with context lines";
            let has_old_text = !hunk.old_text().is_empty();
            return Err(if has_old_text {
                Miss::NoAnchor
            } else {
                Miss::Unsupported(advice.into())
            });
        };
        if let Some(place) = settled[index] {
            let is_headed = |line| wrong_scope(index, Candidate { line, ..place }).is_none();
            let doubt =
                search.doubt(hunk, &mut finder, document, place, neighbours[index], is_headed);
            return doubt.map_or_else(|| Ok(search.placement(hunk, document, place)), Err);
        }
        let places = Vec::from_iter(search.within(ANYWHERE).take(MAX_MATCHES + 1));
        let mut found = Vec::from_iter(places.iter().map(|place| document.start_of(place.line)));
        found.sort();
        let meant: Option<Vec<_>> = places.iter().map(|&place| wrong_scope(index, place)).collect();
        Err(match meant {
            Some(meant) => Miss::WrongScope { at: found[0], meant: meant[0].to_owned() },
            None => Miss::TooMany { found, wanted: 1 },
        })
    };
    hunks.iter().enumerate().map(result).collect()
}
