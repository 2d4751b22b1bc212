//! The merge by lines alone, as `git merge-file` makes it.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};

use crate::base::Lines;
use crate::edit::Splice;

/// Some lines of the base, and what one side made of them.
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
        let mut all = Vec::from_iter(
            sides
                .iter()
                .enumerate()
                .flat_map(|(side, own)| own.iter().map(move |hunk| (side, hunk))),
        );
        all.sort_by_key(|(_, [lines, _])| lines.start);
        // Hunks that touch are one region. `ahead` is how far each side's lines are past the base's.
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

    /// The regions in which their text is not ours already, each as its base, ours and theirs.
    fn open(&self) -> impl Iterator<Item = (&Region, [&str; 3])> {
        let all = self.regions.iter().map(|one| {
            (
                one,
                [
                    self.base.slice(&one.base),
                    self.ours.slice(&one.ours),
                    self.theirs.slice(&one.theirs),
                ],
            )
        });
        all.filter(|(_, [_, ours, theirs])| ours != theirs)
    }

    /// Our changes to their text, unless both changed the same lines or lines that touch.
    pub fn clean(&self) -> Option<Vec<Splice>> {
        let splice = |(region, [base, ours, theirs]): (&Region, [&str; 3])| {
            (base == theirs)
                .then(|| Splice { range: self.theirs.span(&region.theirs), text: ours.to_owned() })
        };
        self.open().map(splice).collect()
    }

    /// A splice of the base as one of their text, if they changed no line in it or beside it.
    pub fn moved(&self, splice: &Splice) -> Option<Splice> {
        let own = self.base.holding(&splice.range);
        let (above, rest) = self
            .their_hunks
            .split_at(self.their_hunks.partition_point(|[old, _]| old.end < own.start));
        let start = above.last().map_or(own.start, |[old, new]| own.start - old.end + new.end);
        let is_apart = rest.first().is_none_or(|[old, _]| own.end < old.start);
        is_apart.then(|| Splice {
            range: self.theirs.span(&(start..start + own.len())),
            text: splice.text.clone(),
        })
    }

    /// Their text, with each of our changes between diff3 markers that bear these labels.
    pub fn marked(&self, [ours, base, theirs]: [&str; 3]) -> String {
        let markers =
            [format!("<<<<<<< {ours}\n"), format!("||||||| {base}\n"), "=======\n".into()];
        let ended = |text: &str| {
            if text.is_empty() || text.ends_with('\n') {
                text.to_owned()
            } else {
                format!("{text}\n")
            }
        };
        let splices = self.open().map(|(region, [base, ours, own])| {
            let parts = markers
                .iter()
                .zip([ours, base, own])
                .map(|(marker, text)| format!("{marker}{}", ended(text)));
            Splice {
                range: self.theirs.span(&region.theirs),
                text: format!("{}>>>>>>> {theirs}\n", String::from_iter(parts)),
            }
        });
        Splice::render(self.theirs.text(), &Vec::from_iter(splices))
    }
}

/// The number of a line of `text` that is a marker left over from `marked`.
pub fn has_markers(text: &str, marked: &str) -> Option<usize> {
    // A heading's underline may look like the third marker.
    let count = |text: &str, start: &str| {
        text.lines().filter(|line| line.split(' ').next() == Some(start)).count()
    };
    let has_extra_rule =
        count(text, "=======") + count(marked, "<<<<<<<") > count(marked, "=======");
    let is_marker =
        |line: &str| match line.split_whitespace().next().filter(|_| !line.starts_with(' ')) {
            Some("<<<<<<<" | "|||||||" | ">>>>>>>") => true,
            Some("=======") => has_extra_rule,
            _ => false,
        };
    text.lines().position(is_marker).map(|index| index + 1)
}

/// By git's own algorithm, since another may slide a hunk to where git's would not.
fn hunks(base: &str, side: &str) -> Vec<Hunk> {
    let input = InternedInput::new(base, side);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    diff.hunks()
        .map(|hunk| [hunk.before, hunk.after].map(|lines| lines.start as usize..lines.end as usize))
        .collect()
}
