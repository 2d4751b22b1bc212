//! The three-way merge by lines, with the same result as `git merge-file`.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};

use crate::base::Lines;
use crate::edit::Splice;

/// Some lines of the base, and the lines that one side replaced them with.
type Hunk = [Range<usize>; 2];

/// Lines of the base that we changed, with their counterparts in both texts.
struct Region {
    base: Range<usize>,
    ours: Range<usize>,
    theirs: Range<usize>,
}

pub struct LineMerge<'a> {
    base: Lines<'a>,
    ours: Lines<'a>,
    theirs: Lines<'a>,
    their_hunks: Vec<Hunk>,
    regions: Vec<Region>,
}

impl<'a> LineMerge<'a> {
    pub fn new(base: &'a str, ours: &'a str, theirs: &'a str) -> Self {
        let sides = [ours, theirs].map(|side| hunks(base, side));
        let tagged = |side: usize| sides[side].iter().map(move |hunk| (side, hunk));
        let mut all = Vec::from_iter(tagged(0).chain(tagged(1)));
        all.sort_by_key(|(_, [lines, _])| lines.start);
        // Hunks that touch form one region. `ahead` is each side's offset in lines from the base.
        let (mut all, mut ahead, mut regions) =
            (all.into_iter().peekable(), [0_isize; 2], Vec::new());
        while let Some(&(_, [first, _])) = all.peek() {
            let (mut base, before, mut is_ours) = (first.start..first.start, ahead, false);
            while let Some((side, [old, new])) = all.next_if(|(_, [old, _])| old.start <= base.end)
            {
                base.end = base.end.max(old.end);
                ahead[side] = new.end as isize - old.end as isize;
                is_ours |= side == 0;
            }
            let [ours, theirs] = [0, 1].map(|side| {
                base.start.saturating_add_signed(before[side])
                    ..base.end.saturating_add_signed(ahead[side])
            });
            regions.extend(is_ours.then_some(Region { base, ours, theirs }));
        }
        let ([base, ours, theirs], [_, their_hunks]) = ([base, ours, theirs].map(Lines::of), sides);
        Self { base, ours, theirs, their_hunks, regions }
    }

    /// The regions in which the two sides differ.
    fn pending(&self) -> impl Iterator<Item = &Region> {
        self.regions
            .iter()
            .filter(|one| self.ours.slice(&one.ours) != self.theirs.slice(&one.theirs))
    }

    /// Our changes as splices of their text. `None` if both changed the same or adjacent lines.
    pub fn clean(&self) -> Option<Vec<Splice>> {
        let splice = |Region { base, ours, theirs }: &Region| {
            let (range, text) = (self.theirs.span(theirs), self.ours.slice(ours).to_owned());
            (self.base.slice(base) == self.theirs.slice(theirs)).then_some(Splice { range, text })
        };
        self.pending().map(splice).collect()
    }

    /// Translates a splice of the base to their text, if they changed no line in it or next to it.
    pub fn moved(&self, splice: &Splice) -> Option<Splice> {
        let (own, hunks) = (self.base.holding(&splice.range), &self.their_hunks);
        let (above, rest) = hunks.split_at(hunks.partition_point(|[old, _]| old.end < own.start));
        let start = above.last().map_or(own.start, |[old, new]| own.start - old.end + new.end);
        let range = self.theirs.span(&(start..start + own.len()));
        let is_apart = rest.first().is_none_or(|[old, _]| own.end < old.start);
        is_apart.then(|| Splice { range, text: splice.text.clone() })
    }

    /// Their text, with each of our changes between diff3 conflict markers.
    pub fn marked(&self) -> String {
        let splices = self.pending().map(|region| {
            let mut text = String::new();
            for (marker, lines) in [
                ("<<<<<<< the patch\n", self.ours.slice(&region.ours)),
                ("||||||| the old release\n", self.base.slice(&region.base)),
                ("=======\n", self.theirs.slice(&region.theirs)),
                (">>>>>>> the new release\n", ""),
            ] {
                text.extend([marker, lines]);
                text.extend((!text.ends_with('\n')).then_some('\n'));
            }
            Splice { range: self.theirs.span(&region.theirs), text }
        });
        Splice::render(self.theirs.text(), &Vec::from_iter(splices))
    }
}

/// The number of the first line of `text` that is a conflict marker left over from `marked`.
pub fn find_marker(text: &str, marked: &str) -> Option<usize> {
    // A heading's underline may look like the third marker.
    let count = |text: &str, start: &str| {
        text.lines().filter(|line| line.split(' ').next() == Some(start)).count()
    };
    let has_extra_rule =
        count(text, "=======") + count(marked, "<<<<<<<") > count(marked, "=======");
    let is_marker = |line: &str| match line.split_whitespace().next() {
        _ if line.starts_with(' ') => false,
        Some("<<<<<<<" | "|||||||" | ">>>>>>>") => true,
        first => first == Some("=======") && has_extra_rule,
    };
    text.lines().position(is_marker).map(|index| index + 1)
}

/// Diffs with git's own algorithm, since another may slide a hunk to where git would not.
fn hunks(base: &str, side: &str) -> Vec<Hunk> {
    let input = InternedInput::new(base, side);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    let widen = |lines: Range<u32>| lines.start as usize..lines.end as usize;
    diff.hunks().map(|hunk| [hunk.before, hunk.after].map(widen)).collect()
}
