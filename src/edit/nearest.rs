//! Finds the text that is most similar to a missing anchor.
//!
//! A window of the anchor's height slides down the file, and counts the trigrams that it shares
//! with the anchor. That is one pass whatever the anchor's size; an edit distance for each window
//! would make a run with many failures take minutes.

use std::ops::Range;

use similar::DiffTag;

use super::splice::compare;
use crate::base::Lines;

const BUCKETS: usize = 1 << 12;
/// How many lines on each side of the best window may also belong to the match.
const SLACK: usize = 8;
/// Below this score, the best window is noise.
const MIN_SCORE: f32 = 0.3;
/// The cost of a trigram that the anchor lacks. It is low because an anchor may be part of a line.
const EXCESS_WEIGHT: f32 = 0.15;

/// A score of at most 1, and the whole lines of `text` that are most similar to `anchor`.
pub fn nearest(text: &str, anchor: &str) -> Option<(f32, Range<usize>)> {
    let height = anchor.trim_end_matches('\n').split('\n').count();
    // For each bucket, how many more trigrams the anchor has than the window.
    let mut lacking = [0_i32; BUCKETS];
    anchor.lines().flat_map(trigrams).for_each(|bucket| lacking[bucket] += 1);
    let wanted = lacking.iter().sum::<i32>() as f32;

    let mut leaving = text.split_inclusive('\n');
    let (mut window, mut shared, mut total) = (0..0, 0, 0);
    let mut best = (MIN_SCORE, None);
    for (index, line) in text.split_inclusive('\n').enumerate() {
        window.end += line.len();
        for bucket in trigrams(line) {
            shared += i32::from(lacking[bucket] > 0);
            lacking[bucket] -= 1;
            total += 1;
        }
        if index >= height {
            let line = leaving.next()?;
            window.start += line.len();
            for bucket in trigrams(line) {
                lacking[bucket] += 1;
                shared -= i32::from(lacking[bucket] > 0);
                total -= 1;
            }
        }
        let score = shared as f32 / (wanted + EXCESS_WEIGHT * (total - shared) as f32);
        if score > best.0 && (index + 1 >= height || window.end == text.len()) {
            best = (score, Some(window.clone()));
        }
    }
    Some((best.0, aligned(&Lines::of(text), best.1?, anchor)))
}

/// Moves the ends of `window` to where the anchor's own lines are. With lines added or dropped
/// between them, a window of the anchor's height cuts some off, and they would be shown as missing.
fn aligned(text: &Lines, window: Range<usize>, anchor: &str) -> Range<usize> {
    let (lines, ours) = (text.holding(&window), Vec::from_iter(anchor.lines().map(str::trim)));
    let around = lines.start.saturating_sub(SLACK)..lines.end + SLACK;
    let theirs = Vec::from_iter(text.slice(&around).lines().map(str::trim));
    let mut shared = compare(&ours, &theirs);
    shared.retain(|op| {
        op.tag() == DiffTag::Equal && ours[op.old_range()].concat().contains(char::is_alphanumeric)
    });
    let (Some(first), Some(last)) = (shared.first(), shared.last()) else { return window };
    let start = (around.start + first.new_range().start).saturating_sub(first.old_range().start);
    text.span(&(start..around.start + last.new_range().end + ours.len() - last.old_range().end))
}

/// The hash bucket of each trigram of a line. White space is left out, since it changes most often.
fn trigrams(line: &str) -> impl Iterator<Item = usize> {
    let bytes = line.trim_ascii_start().bytes().filter(|byte| !byte.is_ascii_whitespace());
    bytes.scan(0_u32, |run, byte| {
        *run = (*run << 8 | u32::from(byte)) & 0xff_ffff;
        Some((run.wrapping_mul(0x9e37_79b1) >> 20) as usize)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "import time\n\ndef poll(queue):\n    item = queue.get(block=True, timeout=7)\n    return item\n";

    #[test]
    fn finds_a_drifted_part_of_a_line() {
        let (_, found) = nearest(TEXT, "timeout=5").unwrap();
        assert_eq!(&TEXT[found], "    item = queue.get(block=True, timeout=7)\n");
    }

    #[test]
    fn finds_drifted_lines() {
        let (_, found) = nearest(TEXT, "def poll(q):\n  item = q.get(block=True)\n").unwrap();
        assert_eq!(TEXT[found].lines().next(), Some("def poll(queue):"));
    }

    #[test]
    fn offers_nothing_unlike() {
        assert_eq!(nearest(TEXT, "self.scheduler.abort()"), None);
        assert_eq!(nearest("", "x"), None);
    }
}
