//! What does a step cost, and does that grow as the prefix cache fills?
//!
//! ```text
//! row ─► cost (its share of overlapping steps) ─► stalls (set apart) ─► cells ─► Summary
//! ```

mod cells;
mod cost;
mod phases;
mod stalls;

use std::fmt;

use serde::Serialize;

use self::cells::{Cell, Grid, Observations};
use self::cost::CostTracker;
pub use self::cost::CostedStep;
use self::phases::ByPhase;
pub use self::phases::Phase;
use self::stalls::{StallDetector, Stalls};
use super::read::StepRow;
use super::stats::{Quantiles, Slope, widen};

/// To be reported, a trend must change a phase's time by this share over the log's range of cache
/// sizes, and by this many microseconds, since the log has only whole ones.
const MIN_TREND: f64 = 0.03;
const MIN_TREND_US: f64 = 2.0;

/// A sudden jump looks like slow noise, so a change of this share needs only its 95% interval.
const LARGE_TREND: f64 = 0.5;

/// Steps that do about the same work: with or without prefill, and within a doubling in requests.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Batch {
    prefill: bool,
    running_from: u64,
    running_to: u64,
}

impl Batch {
    fn of(step: &StepRow) -> Self {
        let running_to = step.running.clamp(1, 1 << 16).next_power_of_two();
        Self { prefill: step.prefill_tokens > 0, running_from: running_to / 2 + 1, running_to }
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { prefill, running_from: from, running_to: to } = self;
        let work = if *prefill { "prefill" } else { "decode" };
        let range = if from == to { to.to_string() } else { format!("{from}-{to}") };
        write!(out, "{work}, {range} running")
    }
}

/// One engine's steps.
#[derive(Serialize)]
pub struct Summary {
    pub capacity_blocks: u64,
    /// The fewest cached blocks that a step saw.
    pub cache_size_min: u64,
    pub cache_size_max: u64,
    /// Steps that began before the one before them had ended.
    pub overlapping_steps: u64,
    pub stalls: Stalls,
    /// The phases that change with the cache, by more than noise and by enough to matter.
    pub trends: Vec<Phase>,
    /// Over all batches.
    #[serde(flatten)]
    pub all: Trend,
    pub batches: Vec<BatchSummary>,
}

/// The steps of one size of batch.
#[derive(Serialize)]
pub struct BatchSummary {
    #[serde(flatten)]
    pub batch: Batch,
    /// Over all cache sizes.
    #[serde(flatten)]
    pub all: Trend,
    /// By cache size. Empty bins are left out.
    pub bins: Vec<Bin>,
}

/// How long some steps took.
#[derive(Serialize)]
pub struct Times {
    pub steps: u64,
    /// The times as they were logged, stalls included.
    time_us: ByPhase<Option<Quantiles>>,
    /// The cost, without stalls.
    cost_us: Option<Quantiles>,
    /// Every phase, without stalls.
    #[serde(skip)]
    pub steady_us: ByPhase<Option<Quantiles>>,
}

/// How long some steps took, and how that changes with the cache.
#[derive(Serialize)]
pub struct Trend {
    #[serde(flatten)]
    pub times: Times,
    /// What 1,000 more cached blocks add, between steps with the same batch.
    pub slope_us_per_1000_blocks: ByPhase<Option<Slope>>,
    cost_slope_us_per_1000_blocks: Option<Slope>,
}

/// The steps in one range of cache sizes.
#[derive(Serialize)]
pub struct Bin {
    pub cache_size_from: u64,
    pub cache_size_to: u64,
    #[serde(flatten)]
    pub times: Times,
}

/// One engine's steps so far.
#[derive(Default)]
pub struct Tally {
    classifier: Classifier,
    cells: Grid,
    capacity_blocks: u64,
    cache_sizes: Option<(u64, u64)>,
}

/// Gives each of an engine's steps its cost, and tells whether it is a stall.
#[derive(Default)]
pub struct Classifier {
    costs: CostTracker,
    detector: StallDetector,
    overlapping_steps: u64,
}

impl Classifier {
    /// Takes a step, and calls `classified` with each earlier one that is now known to be a stall or not.
    pub fn push(&mut self, step: &StepRow, classified: impl FnMut(&CostedStep, bool)) {
        if let Some(costed) = self.costs.push(step) {
            self.classify(costed, classified);
        }
    }

    /// Classifies the slow steps that wait for more of their size.
    pub fn settle(&mut self, classified: impl FnMut(&CostedStep, bool)) {
        self.detector.settle(classified);
    }

    fn classify(&mut self, costed: CostedStep, classified: impl FnMut(&CostedStep, bool)) {
        self.overlapping_steps += u64::from(costed.overlaps);
        self.detector.push(costed, classified);
    }
}

impl Tally {
    pub fn add(&mut self, step: &StepRow) {
        widen(&mut self.cache_sizes, step.cache_size, step.cache_size);
        self.capacity_blocks = step.capacity_blocks;
        self.classifier.push(step, |costed, is_stall| self.cells.add(costed, is_stall));
    }

    pub fn summary(mut self) -> Summary {
        let mut add = |costed: &CostedStep, is_stall| self.cells.add(costed, is_stall);
        if let Some(last) = self.classifier.costs.pending {
            self.classifier.classify(last, &mut add);
        }
        let stalls = self.classifier.detector.finish(add);
        let (mut engine, mut samples, mut batches) = (Cell::default(), Vec::new(), Vec::new());
        for (&batch, cells) in &self.cells.by_batch {
            let (mut whole, mut bins) = (Cell::default(), Vec::new());
            for (sizes, cell) in cells.iter().filter(|(_, cell)| cell.steps() > 0) {
                whole.merge_times(cell);
                let (cache_size_from, cache_size_to) = sizes.into_inner();
                bins.push(Bin { cache_size_from, cache_size_to, times: Times::of(cell) });
            }
            let sample = [Observations::of(cells)];
            batches.push(BatchSummary { batch, all: Trend::of(&whole, &sample), bins });
            engine.merge_times(&whole);
            samples.extend(sample);
        }
        let (cache_size_min, cache_size_max) = self.cache_sizes.unwrap_or_default();
        let mut summary = Summary {
            capacity_blocks: self.capacity_blocks,
            cache_size_min,
            cache_size_max,
            overlapping_steps: self.classifier.overlapping_steps,
            stalls,
            trends: Vec::new(),
            all: Trend::of(&engine, &samples),
            batches,
        };
        summary.trends = summary.phases().filter(|&phase| summary.has_trend(phase)).collect();
        summary
    }
}

impl Summary {
    /// Whether over a tenth of the steps overlap, as they do with async scheduling.
    pub fn overlaps(&self) -> bool {
        self.overlapping_steps > self.all.times.steps / 10
    }

    /// The phases whose times are the step's own. Where steps overlap, `Execute` is partly a wait.
    pub fn phases(&self) -> impl Iterator<Item = Phase> {
        Phase::SHOWN.into_iter().filter(|&phase| phase != Phase::Execute || !self.overlaps())
    }

    /// What a slope adds between the emptiest cache in the log and the fullest.
    pub fn change_us(&self, slope: Slope) -> f64 {
        slope.estimate * (self.cache_size_max - self.cache_size_min) as f64 / 1000.0
    }

    fn has_trend(&self, phase: Phase) -> bool {
        self.all.slope_us_per_1000_blocks[phase].is_some_and(|slope| {
            let change_us = self.change_us(slope).abs();
            let is_large = change_us >= LARGE_TREND * slope.level && slope.low * slope.high > 0.0;
            (slope.is_significant || is_large)
                && change_us >= MIN_TREND_US.max(MIN_TREND * slope.level)
        })
    }
}

impl Times {
    fn of(cell: &Cell) -> Self {
        let (time_us, steady_us) = (cell.all(), cell.steady());
        Self { steps: cell.steps(), time_us, cost_us: steady_us[Phase::Cost], steady_us }
    }
}

impl Trend {
    fn of(cell: &Cell, samples: &[Observations]) -> Self {
        let slope = |phase| Slope::of(samples.iter().flat_map(|sample| sample.groups(phase)));
        let slopes = ByPhase::new(slope);
        Self {
            times: Times::of(cell),
            slope_us_per_1000_blocks: slopes,
            cost_slope_us_per_1000_blocks: slopes[Phase::Cost],
        }
    }
}
