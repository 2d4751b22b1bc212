//! Steps that took many times as long as their like: a kernel's compilation, a pause of the host.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use super::Batch;
use super::cost::Costed;
use crate::report::stats::median;

/// A stall costs at least this much, and this many times what is usual.
const MIN_STALL_US: u64 = 100_000;
const STALL_FACTOR: f64 = 10.0;

/// What is usual is the median of this many of the latest steps of a size. So it follows a slow
/// change, such as the chunks of a long prompt, which get dearer one by one.
const WINDOW: usize = 9;

/// With fewer steps than this, a size says nothing of what is usual.
const MIN_STEPS: usize = 3;

/// How many stalls are named. The rest are counted.
const MAX_NAMED: usize = 10;

/// One engine's stalls.
#[derive(Default, Serialize)]
pub struct Stalls {
    pub count: u64,
    pub total_us: u64,
    /// Longest first.
    pub longest: Vec<Stall>,
}

/// One stall.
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
}

/// Tells stalls from other steps.
#[derive(Default)]
pub struct Judge {
    sizes: BTreeMap<Size, Recent>,
    stalls: Stalls,
}

/// Whether a step prefills, and the doubling that its tokens are in.
type Size = (bool, u32);

#[derive(Default)]
struct Recent {
    costs_us: VecDeque<u64>,
    /// Slow steps that came before the window was full, and wait for their verdict.
    waiting: Vec<Costed>,
}

impl Judge {
    /// Takes a step, and calls `verdict` with each step that can now be told: true for a stall.
    pub fn push(&mut self, costed: Costed, mut verdict: impl FnMut(&Costed, bool)) {
        let size = (costed.step.prefill_tokens > 0, tokens(&costed).max(1).ilog2());
        let recent = self.sizes.entry(size).or_default();
        if recent.costs_us.len() == WINDOW {
            recent.costs_us.pop_front();
        }
        recent.costs_us.push_back(costed.cost_us);
        if costed.cost_us < MIN_STALL_US {
            verdict(&costed, false);
        } else {
            recent.waiting.push(costed);
        }
        if !recent.waiting.is_empty() && recent.costs_us.len() == WINDOW {
            let usual_us = recent.usual_us();
            for slow in recent.waiting.drain(..) {
                verdict(&slow, self.stalls.consider(&slow, usual_us));
            }
        }
    }

    /// Tells the steps of sizes that stayed rare. Most of those may be stalls, so every size bounds
    /// what they should cost: a larger one as it is, and a smaller one in proportion.
    pub fn finish(mut self, mut verdict: impl FnMut(&Costed, bool)) -> Stalls {
        for (&(_, size), recent) in &self.sizes {
            let bounds = self.sizes.iter().filter_map(|(&(_, other_size), other)| {
                Some(other.usual_us()? * f64::from(size.saturating_sub(other_size)).exp2())
            });
            let usual_us = bounds.reduce(f64::min);
            for slow in &recent.waiting {
                verdict(slow, self.stalls.consider(slow, usual_us));
            }
        }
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
    /// Counts `slow` if it is a stall, and says whether it is.
    fn consider(&mut self, slow: &Costed, usual_us: Option<f64>) -> bool {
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
        });
        self.longest.sort_by_key(|stall| Reverse(stall.cost_us));
        self.longest.truncate(MAX_NAMED);
        true
    }
}

fn tokens(costed: &Costed) -> u64 {
    costed.step.prefill_tokens.saturating_add(costed.step.decode_tokens)
}
