//! Does a step get slower as the prefix cache fills?

use std::collections::BTreeMap;
use std::{array, fmt};

use fastrand::Rng;
use serde::{Serialize, Serializer};

use super::read::Step;
use super::stats::{Bins, Histogram, Merge, Quantiles, Sample, Slope, pairs};

/// The whole step, and then its parts.
pub const PHASES: [&str; 5] = ["step", "schedule", "execute", "update", "connector"];

/// A value for each of [`PHASES`]. In JSON it is an object with their names as keys.
pub struct ByPhase<T>(pub [T; PHASES.len()]);

impl<T: Serialize> Serialize for ByPhase<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(PHASES.iter().zip(&self.0))
    }
}

/// Steps that do about the same work: with or without prefill, and within a doubling in requests.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Batch {
    prefill: bool,
    running_from: u64,
    running_to: u64,
}

impl Batch {
    fn of(step: &Step) -> Self {
        let running_to = step.running.clamp(1, 1 << 16).next_power_of_two();
        Self { prefill: step.prefill_tokens > 0, running_from: running_to / 2 + 1, running_to }
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { prefill, running_from: from, running_to: to } = self;
        let work = if *prefill { "prefill" } else { "decode" };
        if from == to {
            write!(out, "{work}, {to} running")
        } else {
            write!(out, "{work}, {from}-{to} running")
        }
    }
}

/// One engine's steps.
#[derive(Serialize)]
pub struct Summary {
    pub capacity_blocks: u64,
    /// The fewest cached blocks that a step saw.
    pub cache_size_min: u64,
    pub cache_size_max: u64,
    /// Over all batches.
    #[serde(flatten)]
    pub all: Times,
    pub batches: Vec<BatchSummary>,
}

/// The steps of one size of batch.
#[derive(Serialize)]
pub struct BatchSummary {
    #[serde(flatten)]
    pub batch: Batch,
    /// Over all cache sizes.
    #[serde(flatten)]
    pub all: Times,
    /// By cache size. Empty bins are left out.
    pub bins: Vec<Bin>,
}

/// How long some steps took, and how that changes with the cache.
#[derive(Serialize)]
pub struct Times {
    pub steps: u64,
    pub time_us: ByPhase<Option<Quantiles>>,
    /// What 1,000 more cached blocks add, between steps with the same batch.
    pub slope_us_per_1000_blocks: ByPhase<Option<Slope>>,
}

/// The steps in one stretch of cache sizes.
#[derive(Serialize)]
pub struct Bin {
    pub cache_size_from: u64,
    pub cache_size_to: u64,
    pub steps: u64,
    pub time_us: ByPhase<Option<Quantiles>>,
}

/// One engine's steps so far.
pub struct Tally {
    batches: BTreeMap<Batch, Box<Bins<Cell>>>,
    capacity_blocks: u64,
    cache_size_min: u64,
    cache_size_max: u64,
    tickets: Rng,
}

/// The steps of one batch size in one bin.
#[derive(Default)]
struct Cell {
    times: [Histogram; PHASES.len()],
    sample: Sample<Observation>,
}

/// One step, kept for the slope.
#[derive(Clone, Copy)]
struct Observation {
    /// Requests, decode tokens and prefill tokens. Only steps that agree on all are compared.
    work: [u32; 3],
    cache_size: u64,
    times_us: [f32; PHASES.len()],
}

/// The slope between two steps, for each phase.
type PairSlopes = [f64; PHASES.len()];

impl Default for Tally {
    fn default() -> Self {
        Self {
            batches: BTreeMap::new(),
            capacity_blocks: 0,
            cache_size_min: u64::MAX,
            cache_size_max: 0,
            tickets: Rng::with_seed(0),
        }
    }
}

impl Tally {
    pub fn add(&mut self, step: &Step) {
        self.capacity_blocks = step.capacity_blocks;
        self.cache_size_min = self.cache_size_min.min(step.cache_size);
        self.cache_size_max = self.cache_size_max.max(step.cache_size);
        let times =
            [step.step_us, step.schedule_us, step.execute_us, step.update_us, step.connector_us];
        let cell = self.batches.entry(Batch::of(step)).or_default().at(step.cache_size);
        for (histogram, time) in cell.times.iter_mut().zip(times) {
            histogram.add(time);
        }
        cell.sample.offer(self.tickets.u32(..), || {
            // Prefill sizes rarely repeat exactly, so those within about 3% count as equal.
            let dropped_bits = (step.prefill_tokens | 1).ilog2().saturating_sub(5);
            let prefill = step.prefill_tokens >> dropped_bits << dropped_bits;
            Observation {
                work: [step.running, step.decode_tokens, prefill].map(|count| count as u32),
                cache_size: step.cache_size,
                times_us: times.map(|time| time as f32),
            }
        });
    }

    pub fn summary(self) -> Summary {
        let (mut engine, mut engine_slopes) = (Cell::default(), Vec::new());
        let mut batches = Vec::new();
        for (&batch, cells) in &self.batches {
            let mut whole = Cell::default();
            let mut bins = Vec::new();
            for (sizes, cell) in cells.iter().filter(|(_, cell)| cell.steps() > 0) {
                whole.merge(cell);
                bins.push(Bin {
                    cache_size_from: *sizes.start(),
                    cache_size_to: *sizes.end(),
                    steps: cell.steps(),
                    time_us: cell.quantiles(),
                });
            }
            let slopes = pair_slopes(cells);
            batches.push(BatchSummary { batch, all: whole.times(&slopes), bins });
            engine.merge(&whole);
            engine_slopes.extend(slopes);
        }
        Summary {
            capacity_blocks: self.capacity_blocks,
            cache_size_min: self.cache_size_min,
            cache_size_max: self.cache_size_max,
            all: engine.times(&engine_slopes),
            batches,
        }
    }
}

/// Every bin gives at most one sample, so hours at a full cache do not outvote the filling.
fn pair_slopes(cells: &Bins<Cell>) -> Vec<PairSlopes> {
    let mut observations: Vec<_> = cells.iter().flat_map(|(_, cell)| cell.sample.iter()).collect();
    observations.sort_by_key(|observation| (observation.work, observation.cache_size));
    observations
        .chunk_by(|a, b| a.work == b.work)
        .flat_map(pairs)
        // Over a shorter distance, the slope would be noise divided by almost nothing.
        .filter(|(low, high)| high.cache_size - low.cache_size >= cells.width())
        .map(|(low, high)| {
            let thousands = (high.cache_size - low.cache_size) as f64 / 1000.0;
            array::from_fn(|phase| {
                f64::from(high.times_us[phase] - low.times_us[phase]) / thousands
            })
        })
        .collect()
}

impl Cell {
    fn steps(&self) -> u64 {
        self.times[0].len()
    }

    fn quantiles(&self) -> ByPhase<Option<Quantiles>> {
        ByPhase(self.times.each_ref().map(Histogram::quantiles))
    }

    fn times(&self, slopes: &[PairSlopes]) -> Times {
        let slope = |phase: usize| Slope::of(slopes.iter().map(|pair| pair[phase]));
        Times {
            steps: self.steps(),
            time_us: self.quantiles(),
            slope_us_per_1000_blocks: ByPhase(array::from_fn(slope)),
        }
    }
}

impl Merge for Cell {
    fn merge(&mut self, other: &Self) {
        for (mine, theirs) in self.times.iter_mut().zip(&other.times) {
            mine.merge(theirs);
        }
        self.sample.merge(&other.sample);
    }
}
