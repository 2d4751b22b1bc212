//! Stalls: steps that took far longer than similar ones, as when a kernel is compiled.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use super::Batch;
use super::cost::CostedStep;
use crate::report::read::StepRow;
use crate::report::stats::median;

/// A stall costs at least this much, and this many times what is usual.
const MIN_STALL_US: u64 = 100_000;
const STALL_FACTOR: f64 = 10.0;

/// The usual cost is the median of this many of the latest steps of a size. So it follows a slow
/// change, such as the chunks of a long prompt, each of which is slower than the last.
const WINDOW: usize = 9;

/// A size with fewer steps than this has no usual cost.
const MIN_STEPS: usize = 3;

/// How many stalls are named. The rest are counted.
const MAX_NAMED: usize = 10;

/// How many are kept until it is known which of them were the gate's.
const MAX_KEPT: usize = 256;

#[derive(Default, Serialize)]
pub struct Stalls {
    pub count: u64,
    pub total_us: u64,
    /// Those of the readiness gate's warm-up, which no client waited for. It takes a trace to tell.
    pub warm_up_count: u64,
    pub warm_up_us: u64,
    /// Longest first, and those of the warm-up last.
    pub longest: Vec<Stall>,
}

#[derive(Serialize)]
pub struct Stall {
    pub step: Option<u64>,
    pub t_unix_ns: Option<u64>,
    pub cost_us: u64,
    /// What a step of its size usually cost.
    pub usual_us: u64,
    #[serde(flatten)]
    pub batch: Batch,
    pub scheduled_tokens: u64,
    pub warm_up: bool,
    #[serde(skip)]
    row: StepRow,
}

#[derive(Default)]
pub struct StallDetector {
    sizes: BTreeMap<Size, Recent>,
    stalls: Stalls,
}

/// Whether a step prefills, and the base-2 logarithm of its tokens.
type Size = (bool, u32);

#[derive(Default)]
struct Recent {
    costs_us: VecDeque<u64>,
    /// Slow steps that cannot be classified until the window is full.
    waiting: Vec<CostedStep>,
}

impl StallDetector {
    /// Takes a step, and calls `classified` with each step that is now known to be a stall or not.
    pub fn push(&mut self, costed: CostedStep, mut classified: impl FnMut(&CostedStep, bool)) {
        let size = (costed.step.prefill_tokens > 0, tokens(&costed).max(1).ilog2());
        let recent = self.sizes.entry(size).or_default();
        if recent.costs_us.len() == WINDOW {
            recent.costs_us.pop_front();
        }
        recent.costs_us.push_back(costed.cost_us);
        if costed.cost_us < MIN_STALL_US {
            classified(&costed, false);
        } else {
            recent.waiting.push(costed);
        }
        if !recent.waiting.is_empty() && recent.costs_us.len() == WINDOW {
            let usual_us = recent.usual_us();
            for slow in recent.waiting.drain(..) {
                classified(&slow, self.stalls.count_if_stall(&slow, usual_us));
            }
        }
    }

    /// Classifies the steps of sizes that have not filled their window. Most steps of such a size may
    /// be stalls, so the other sizes limit its usual cost too: a larger size by its own usual cost,
    /// and a smaller one by that cost scaled up to this size.
    pub fn settle(&mut self, mut classified: impl FnMut(&CostedStep, bool)) {
        let usual = self.sizes.iter().filter_map(|(&(_, size), one)| Some((size, one.usual_us()?)));
        let usual = Vec::from_iter(usual);
        for (&(_, size), recent) in self.sizes.iter_mut().filter(|_| !usual.is_empty()) {
            let bounds = usual.iter().map(|&(other_size, usual_us)| {
                usual_us * f64::from(size.saturating_sub(other_size)).exp2()
            });
            let usual_us = bounds.reduce(f64::min);
            for slow in recent.waiting.drain(..) {
                classified(&slow, self.stalls.count_if_stall(&slow, usual_us));
            }
        }
    }

    /// With no usual cost at all, no step is a stall.
    pub fn finish(mut self, mut classified: impl FnMut(&CostedStep, bool)) -> Stalls {
        self.settle(&mut classified);
        self.sizes.values().flat_map(|one| &one.waiting).for_each(|slow| classified(slow, false));
        self.stalls
    }
}

impl Recent {
    fn usual_us(&self) -> Option<f64> {
        if self.costs_us.len() < MIN_STEPS {
            return None;
        }
        median(self.costs_us.iter().map(|&cost| cost as f64))
    }
}

impl Stalls {
    /// Marks those that came while the gate's requests ran, and names only the longest.
    pub fn conclude(&mut self, warm_up_ns: Option<(u64, u64)>) {
        for stall in self.longest.iter_mut().filter(|stall| stall.row.is_within(warm_up_ns)) {
            stall.warm_up = true;
            self.warm_up_count += 1;
            self.warm_up_us = self.warm_up_us.saturating_add(stall.cost_us);
        }
        self.longest.sort_by_key(|stall| stall.warm_up);
        self.longest.truncate(MAX_NAMED);
    }

    /// Counts `slow` if it is a stall, and says whether it is.
    fn count_if_stall(&mut self, slow: &CostedStep, usual_us: Option<f64>) -> bool {
        let Some(usual_us) = usual_us.filter(|usual| slow.cost_us as f64 >= STALL_FACTOR * usual)
        else {
            return false;
        };
        self.count += 1;
        self.total_us = self.total_us.saturating_add(slow.cost_us);
        self.longest.push(Stall {
            step: slow.step.step,
            t_unix_ns: slow.step.t_unix_ns,
            cost_us: slow.cost_us,
            usual_us: usual_us as u64,
            batch: Batch::of(&slow.step),
            scheduled_tokens: tokens(slow),
            warm_up: false,
            row: slow.step,
        });
        self.longest.sort_by_key(|stall| Reverse(stall.cost_us));
        self.longest.truncate(MAX_KEPT);
        true
    }
}

fn tokens(costed: &CostedStep) -> u64 {
    costed.step.prefill_tokens.saturating_add(costed.step.decode_tokens)
}
