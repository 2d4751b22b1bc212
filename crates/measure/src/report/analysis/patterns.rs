//! What changed in a prompt, ahead of text that had been computed before.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use super::chunks::{Moves, Repeat, SLACK};
use super::recency::Holder;

/// Only one conversation has had a chunk of so few uses.
const FEW_USES: u8 = 3;

/// Text of this many tokens is a passage, and not a phrase that recurs by chance.
const PASSAGE: u32 = 64;

/// `docs/misses.md` describes them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    VaryingValue,
    Reordered,
    History,
    Answer,
    Passages,
}

/// Where a prompt leaves every earlier one.
pub struct Fork<'a> {
    /// The first token of the block in which it does.
    pub at: u32,
    pub block_size: u32,
    /// The last request that had the prefix, and how many prompts have had it.
    pub previous: Option<&'a Holder>,
    pub requests: u32,
    /// How many chunks each repeat stands for.
    pub rate: u64,
    pub moves: Moves,
}

impl Pattern {
    pub const ALL: [Self; 5] =
        [Self::VaryingValue, Self::Reordered, Self::History, Self::Answer, Self::Passages];

    /// Its name in tables and on the page.
    pub fn name(self) -> &'static str {
        match self {
            Self::VaryingValue => "a value varies",
            Self::Reordered => "parts are reordered",
            Self::History => "history is rewritten",
            Self::Answer => "an answer is changed",
            Self::Passages => "passages recur",
        }
    }

    /// `repeats` are the known chunks behind the fork. There is at least one.
    pub(super) fn of(fork: &Fork, repeats: &[Repeat]) -> Self {
        let tokens = |part: &[Repeat]| {
            part.iter().map(|one| u64::from(one.end - one.start) * fork.rate).sum::<u64>()
        };
        let shift = |one: &Repeat| Some(i64::from(one.start) - i64::from(one.earlier_start?));
        // A run is text that one earlier request had in one piece.
        let runs = repeats.chunk_by(|a, b| a.request == b.request && shift(a) == shift(b));
        let runs = runs.filter(|run| run[0].earlier_start.is_some()).collect_vec();
        let Some(longest) = runs.iter().min_by_key(|run| Reverse(tokens(run))) else {
            return Self::Passages;
        };
        // Most prompts with this prefix have had it.
        let is_fixed = |run: &[Repeat]| {
            let least = run.iter().map(|one| u32::from(one.uses)).sorted().nth(run.len() / 2);
            least >= Some((fork.requests / 2).clamp(2, Repeat::MANY.into()))
                && tokens(run) >= u64::from(2 * PASSAGE)
        };
        // The next turn has the end of the last, which is where most of its known text comes from.
        let last_turn = longest[0].request;
        let from_last_turn = runs.iter().filter(|run| run[0].request == last_turn);
        let is_its_end = |one: &Repeat| one.was_tail && one.uses <= FEW_USES && !one.had_moved;
        let is_continuation = from_last_turn.clone().any(|run| run.iter().any(is_its_end))
            && 4 * from_last_turn.map(|run| tokens(run)).sum::<u64>() >= 3 * tokens(repeats);
        let stays =
            |run: &[Repeat]| shift(&run[0]).is_some_and(|by| by.unsigned_abs() <= SLACK.into());
        // A retrieved document may be in its place by chance, far behind the fork or another prefix.
        let first = &runs[0][0];
        let follows_value = stays(runs[0])
            && !first.had_moved
            && u64::from(first.start.saturating_sub(fork.at)) <= fork.reach()
            && u32::from(first.uses) <= fork.requests;
        let is_tied = stays(longest)
            && (follows_value || is_fixed(longest) || longest.iter().any(is_its_end));
        if fork.is_in_answer() {
            Self::Answer
        } else if is_reordered(&runs, fork.rate) || (is_tied && fork.is_among_moves()) {
            Self::Reordered
        } else if stays(longest) && follows_value {
            Self::VaryingValue
        } else if is_continuation && !(is_fixed(runs[0]) && runs[0][0].uses == Repeat::MANY) {
            Self::History
        } else if is_fixed(runs[0]) && fork.requests > FEW_USES.into() {
            Self::VaryingValue
        } else {
            Self::Passages
        }
    }
}

impl Fork<'_> {
    /// How soon known text is found again behind a value.
    fn reach(&self) -> u64 {
        (u64::from(self.block_size) + 2 * u64::from(PASSAGE)) * self.rate
    }

    /// Whether parts have changed places here, or shortly before: their order may be a known one.
    fn is_among_moves(&self) -> bool {
        let Moves { directions, from, to } = self.moves;
        let extent = to - from.unwrap_or(to);
        let has_moved_here = from.is_some_and(|from| from <= self.at.saturating_add(extent));
        directions == [true; 2] && has_moved_here && self.at <= to.saturating_add(extent)
    }

    /// Whether the prompt has all of the previous one's whole blocks, and leaves its answer.
    fn is_in_answer(&self) -> bool {
        self.previous.filter(|previous| !previous.is_merged).is_some_and(|previous| {
            let answer = previous.prompt_tokens / self.block_size..previous.full_blocks;
            answer.contains(&(self.at / self.block_size))
        })
    }
}

/// Whether a passage now comes after one that it came before, in the same earlier request.
fn is_reordered(runs: &[&[Repeat]], rate: u64) -> bool {
    let is_passage =
        |run: &&&[Repeat]| rate > 1 || run[run.len() - 1].end - run[0].start >= PASSAGE / 2;
    let starts = runs.iter().filter(is_passage).map(|run| (run[0].request, run[0].earlier_start));
    let by_request = starts.sorted_by_key(|&(request, _)| request);
    by_request.tuple_windows().any(|(first, second)| first.0 == second.0 && first.1 > second.1)
}
