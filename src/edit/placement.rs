//! Places the hunks of a unified diff.
//!
//! A hunk goes where its context stands. If that is in several places, evidence must single one
//! out; the nearest is never taken for being near. Places where the hunk's *result* stands compete
//! on equal terms, so a diff that is made already does not move on to a look-alike. The place that
//! is left must still stand up to [`doubt`].

mod doubt;
mod finder;

use std::cell::LazyCell;
use std::ops::Range;
use std::rc::Rc;

use super::document::Document;
use super::hunk::{Hunk, image};
use super::splice::{Fit, MOST_MATCHES, Miss};
use crate::python::defined_name;
use doubt::Names;
use finder::{Finder, Headings};

/// Where a hunk goes.
#[derive(Debug)]
pub struct Placement {
    pub fit: Fit,
    /// Lines from where it said it would be.
    pub offset: isize,
    /// Context lines that were ignored at each end.
    pub fuzz: usize,
}

/// A place where a hunk, or its result, stands.
#[derive(Clone, Copy)]
struct Candidate {
    line: usize,
    /// It is the hunk's result that stands here.
    done: bool,
    offset: isize,
}

/// Where one side of a hunk stands.
struct Matches {
    /// The first line of each, in order. Hunks that read alike share the list.
    lines: Rc<[usize]>,
    height: usize,
    /// The first line, by the hunk's own word.
    stated: usize,
}

impl Matches {
    fn within(&self, window: &Range<usize>) -> &[usize] {
        let from = &self.lines[self.lines.partition_point(|&line| line < window.start)..];
        &from[..from.partition_point(|&line| line < window.end)]
    }

    /// Whether one of them has these lines in it.
    fn hold(&self, line: usize, height: usize) -> bool {
        self.within(&(0..line + 1)).last().is_some_and(|first| line + height <= first + self.height)
    }
}

/// Where a hunk and its result stand, with the least fuzz that gives either a place.
struct Search {
    old: Matches,
    new: Matches,
    fuzz: usize,
    /// The hunk's lines that fuzz has left.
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
                let (image, stated) = (image(lines, without), start.max(1) - 1 + kept.start);
                let height = image.split_inclusive('\n').count();
                let lines = match (fuzz, leading, trailing) {
                    // With no context left, a result shows nothing unless it is at its stated line.
                    _ if without == '-' && !has_context && total == 0 && start > 0 => Rc::default(),
                    _ if without == '-' && !has_context => finder.at(&image, stated),
                    // Context is cut short only by an end of the file, so the hunk belongs there.
                    (0, 0, 1..) if hunk.start.0 <= 1 => finder.at(&image, 0),
                    (0, 1.., 0) => finder.at(&image, total.saturating_sub(height)),
                    _ => finder.anywhere(image),
                };
                Matches { lines, height, stated }
            });
            Some(Self { old, new, fuzz, kept }).filter(|s| s.within(ANYWHERE).next().is_some())
        })
    }

    /// The candidates that start in `window`. A match inside one of the other side is part of that.
    fn within(&self, window: Range<usize>) -> impl Iterator<Item = Candidate> {
        let (old, new) = (&self.old, &self.new);
        let to_do = old.within(&window).iter().filter(|&&line| !new.hold(line, old.height));
        let done = new.within(&window).iter();
        let done = done.filter(|&&line| new.height >= old.height || !old.hold(line, new.height));
        let candidate = |line: usize, done: bool| {
            let stated = if done { new.stated } else { old.stated };
            Candidate { line, done, offset: line as isize - stated as isize }
        };
        to_do
            .map(move |&line| candidate(line, false))
            .chain(done.map(move |&line| candidate(line, true)))
    }

    /// Weighs the evidence, strongest first: the order of hunks, the heading, the line number.
    /// `headed` are the stretches of lines that would have got the hunk's heading.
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
            if has_heading {
                under_heading(window).take(2).collect()
            } else {
                self.within(window).take(2).collect()
            }
        };
        only(left(window.clone())).or_else(|| {
            // The top of the file is a neighbour that has not moved.
            let offsets = [Some(previous.map_or(0, |p| p.offset)), next.map(|n| n.offset)];
            let mut lines: Vec<_> = (offsets.iter().flatten())
                .flat_map(|&by| {
                    [&self.old, &self.new].map(|side| side.stated.checked_add_signed(by))
                })
                .filter_map(|line| line.filter(|line| window.contains(line)))
                .collect();
            lines.sort();
            lines.dedup();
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

fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

/// Places each hunk at its stated line, in a document that is known to be the diff's old file, or if
/// `done` its new one. `None` if a hunk is not there all the same, as after an edit by hand.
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
    let astray = |index: usize, place: Candidate| {
        let (hunk, search) = (&hunks[index], searches[index].as_ref()?);
        let meant = defined_name(&hunk.heading)?;
        names.is_astray(meant, &hunk.lines[search.kept.clone()], place).then_some(meant)
    };
    let only_place = |index: usize| {
        let places = searches[index].as_ref()?.within(ANYWHERE);
        only(places).filter(|&place| astray(index, place).is_none())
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
                settled[index] = place.filter(|&place| astray(index, place).is_none());
            }
            behind = settled[index].or(behind);
        }
    }
    let result = |(index, hunk): (usize, &Hunk)| {
        let Some(search) = &searches[index] else {
            let no_context =
                "the hunk has no context to confirm its place; make the diff with context lines";
            return Err(if hunk.old_text().is_empty() {
                Miss::Unworkable(no_context.into())
            } else {
                Miss::NoAnchor
            });
        };
        if let Some(place) = settled[index] {
            let is_headed = |line| astray(index, Candidate { line, ..place }).is_none();
            let doubt =
                search.doubt(hunk, &mut finder, document, place, neighbours[index], is_headed);
            return doubt.map_or_else(|| Ok(search.placement(hunk, document, place)), Err);
        }
        let places = Vec::from_iter(search.within(ANYWHERE).take(MOST_MATCHES + 1));
        let mut found =
            Vec::from_iter(places.iter().map(|p| document.span(&(p.line..p.line)).start));
        found.sort();
        Err(match places.iter().map(|&place| astray(index, place)).collect::<Option<Vec<_>>>() {
            Some(meant) => Miss::Astray { at: found[0], meant: meant[0].to_owned() },
            None => Miss::TooMany { found, wanted: 1 },
        })
    };
    hunks.iter().enumerate().map(result).collect()
}
