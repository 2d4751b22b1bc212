//! A grid of steps by batch size and cache size. Each cell has histograms and a sample.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::Batch;
use super::cost::CostedStep;
use super::phases::{ByPhase, Phase};
use crate::report::stats::{Bins, ComparableSteps, Histogram, Merge, Point, Quantiles, Sample};

/// How many steps one bin samples for the slope, over all batches, and the minimum for each batch.
const SAMPLE_SIZE: usize = 2048;
const MIN_SAMPLE_SIZE: usize = 256;

/// All of one engine's steps.
pub struct Grid {
    pub by_batch: BTreeMap<Batch, Box<Bins<Cell>>>,
    /// Chooses the samples. Its seed is fixed, so that a log always gives the same report.
    rng: Rng,
}

/// The steps of one batch size in one bin.
#[derive(Default)]
pub struct Cell {
    steady: ByPhase<Histogram>,
    stalled: Option<Box<ByPhase<Histogram>>>,
    /// A sample of the steps that did not stall.
    sample: Sample<Observation>,
}

/// One step, kept for the slope.
#[derive(Clone, Copy, Default)]
struct Observation {
    /// Requests, decode tokens and prefill tokens. Only steps that agree on all are compared.
    work: [u32; 3],
    order: u64,
    cache_size: u64,
    times_us: ByPhase<f32>,
}

/// The sampled steps of one batch, in groups that did the same work.
pub struct Observations<'a> {
    sorted: Vec<&'a Observation>,
    bin_width: u64,
}

impl Default for Grid {
    fn default() -> Self {
        Self { by_batch: BTreeMap::new(), rng: Rng::with_seed(0) }
    }
}

impl Grid {
    pub fn add(&mut self, costed: &CostedStep, is_stall: bool) {
        let step = &costed.step;
        let most = (SAMPLE_SIZE / self.by_batch.len().max(1)).max(MIN_SAMPLE_SIZE);
        let cell = self.by_batch.entry(Batch::of(step)).or_default().at(step.cache_size);
        let times = if is_stall { cell.stalled.get_or_insert_default() } else { &mut cell.steady };
        for (histogram, phase) in times.0.iter_mut().zip(Phase::ALL) {
            histogram.add(phase.of(costed));
        }
        if is_stall {
            return;
        }
        cell.sample.offer(self.rng.u32(..), most, || {
            // Prefill sizes rarely repeat exactly, so those within about 3% count as equal.
            let dropped_bits = (step.prefill_tokens | 1).ilog2().saturating_sub(5);
            let prefill = step.prefill_tokens >> dropped_bits << dropped_bits;
            Observation {
                work: [step.running, step.decode_tokens, prefill].map(|count| count as u32),
                order: costed.order,
                cache_size: step.cache_size,
                times_us: ByPhase::new(|phase| phase.of(costed) as f32),
            }
        });
    }
}

impl Cell {
    pub fn steps(&self) -> u64 {
        let stalls = self.stalled.as_ref().map_or(0, |times| times[Phase::Step].len());
        self.steady[Phase::Step].len() + stalls
    }

    /// The quantiles of every step.
    pub fn all(&self) -> ByPhase<Option<Quantiles>> {
        ByPhase::new(|phase| {
            let mut all = self.steady[phase].clone();
            self.stalled.iter().for_each(|times| all.merge(&times[phase]));
            all.quantiles()
        })
    }

    /// The quantiles of the steps that did not stall.
    pub fn steady(&self) -> ByPhase<Option<Quantiles>> {
        ByPhase::new(|phase| self.steady[phase].quantiles())
    }

    /// Merges the other's histograms, and not its sample.
    pub fn merge_times(&mut self, other: &Self) {
        let merge = |mine: &mut ByPhase<Histogram>, theirs: &ByPhase<Histogram>| {
            mine.0.iter_mut().zip(&theirs.0).for_each(|(mine, theirs)| mine.merge(theirs));
        };
        merge(&mut self.steady, &other.steady);
        if let Some(theirs) = &other.stalled {
            merge(self.stalled.get_or_insert_default(), theirs);
        }
    }
}

impl Merge for Cell {
    fn merge(&mut self, other: &Self) {
        self.merge_times(other);
        self.sample.merge(&other.sample);
    }
}

impl<'a> Observations<'a> {
    /// Each bin's sample is limited, so hours at a full cache do not outweigh the filling.
    pub fn of(cells: &'a Bins<Cell>) -> Self {
        let mut sorted = Vec::from_iter(cells.iter().flat_map(|(_, cell)| cell.sample.iter()));
        sorted.sort_by_key(|observation| (observation.work, observation.cache_size));
        Self { sorted, bin_width: cells.width() }
    }

    /// One phase's microseconds against thousands of blocks.
    pub fn groups(&self, phase: Phase) -> impl Iterator<Item = ComparableSteps> {
        let point = move |observation: &&Observation| Point {
            order: observation.order,
            x: observation.cache_size as f64 / 1000.0,
            y: observation.times_us[phase].into(),
        };
        self.sorted.chunk_by(|a, b| a.work == b.work).map(move |group| ComparableSteps {
            points: group.iter().map(point).collect(),
            // Half a block less, for rounding.
            least_distance: (self.bin_width as f64 - 0.5) / 1000.0,
        })
    }
}
