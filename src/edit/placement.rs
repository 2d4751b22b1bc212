//! Places the hunks of a unified diff.
//!
//! A hunk goes where its context stands. If that is in several places, evidence must single one
//! out; the nearest is never taken for being near. Places where the hunk's *result* stands compete
//! on equal terms, so a diff that is made already does not move on to a look-alike.

mod finder;

use std::cell::LazyCell;
use std::ops::Range;
use std::rc::Rc;

use super::document::Document;
use super::hunk::{Hunk, image};
use super::splice::{Fit, MOST_MATCHES, Miss};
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
        let window = previous.map_or(0, |p| p.line + 1)..next.map_or(usize::MAX, |n| n.line);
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

fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

/// Places each hunk of one file's diff in `document`.
pub fn place_hunks<'a>(
    document: &'a Document,
    hunks: &'a [Hunk],
    fuzz: usize,
) -> impl Iterator<Item = Result<Placement, Miss>> {
    let mut finder = Finder::new(document);
    let searches: Vec<_> = hunks.iter().map(|hunk| Search::new(hunk, &mut finder, fuzz)).collect();
    let mut settled: Vec<_> = searches.iter().map(|s| only(s.as_ref()?.within(ANYWHERE))).collect();
    let headings = LazyCell::new(|| Headings::of(document));
    // A hunk that is settled is evidence for its neighbours: downwards first, and then upwards.
    for downwards in [true, false] {
        let mut order: Vec<_> = (0..hunks.len()).collect();
        order.sort_by_key(|&index| if downwards { index } else { hunks.len() - index });
        let mut ahead: Vec<_> = order.iter().rev().filter_map(|&index| settled[index]).collect();
        let mut behind = None;
        for index in order {
            if settled[index].is_some() {
                ahead.pop();
            } else if let Some(search) = &searches[index] {
                let ahead = ahead.last().copied();
                let neighbours = if downwards { [behind, ahead] } else { [ahead, behind] };
                settled[index] = search.settle(neighbours, &headings.under(&hunks[index].heading));
            }
            behind = settled[index].or(behind);
        }
    }
    hunks.iter().zip(searches).zip(settled).map(|((hunk, search), place)| match (search, place) {
        (Some(search), Some(place)) => Ok(search.placement(hunk, document, place)),
        (Some(search), None) => {
            let places = search.within(ANYWHERE).take(MOST_MATCHES + 1);
            let mut found: Vec<_> =
                places.map(|p| document.span(&(p.line..p.line)).start).collect();
            found.sort();
            Err(Miss::TooMany { found, wanted: 1 })
        }
        (None, _) if hunk.old_text().is_empty() => Err(Miss::Unworkable(
            "the hunk has no context to confirm its place; make the diff with context lines".into(),
        )),
        (None, _) => Err(Miss::NoAnchor),
    })
}
