//! Is one worker slower than the others?

use serde::Serialize;

use super::read::Worker;
use super::stats::{Histogram, Quantiles};

/// One worker's steps.
#[derive(Serialize)]
pub struct Summary {
    pub steps: u64,
    /// Host time in `execute_model`.
    pub execute_us: Option<Quantiles>,
    /// Host time in `sample_tokens`.
    pub sample_us: Option<Quantiles>,
    /// The GPU's time for both, on CUDA.
    pub device_us: Option<Quantiles>,
    pub slowest: Slowest,
}

/// The step with the most host time. Where steps overlap, it shows whose a stall was.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Slowest {
    pub step: Option<u64>,
    pub host_us: u64,
}

/// One worker's steps so far.
#[derive(Default)]
pub struct Tally {
    execute: Histogram,
    sample: Histogram,
    device: Histogram,
    slowest: Slowest,
}

impl Tally {
    pub fn add(&mut self, row: &Worker) {
        self.execute.add(row.execute_us);
        self.sample.add(row.sample_us);
        let host_us = row.execute_us.saturating_add(row.sample_us);
        if host_us > self.slowest.host_us {
            self.slowest = Slowest { step: row.step, host_us };
        }
        if let Some(time) = row.device_us {
            self.device.add(time);
        }
    }

    pub fn summary(self) -> Summary {
        Summary {
            steps: self.execute.len(),
            execute_us: self.execute.quantiles(),
            sample_us: self.sample.quantiles(),
            device_us: self.device.quantiles(),
            slowest: self.slowest,
        }
    }
}
