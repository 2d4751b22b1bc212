//! Is one worker slower than the others?

use serde::Serialize;

use super::read::WorkerRow;
use super::stats::Histogram;

/// One worker's steps.
#[derive(Default, Serialize)]
pub struct Summary {
    pub steps: u64,
    /// Host time in `execute_model`.
    pub execute_us: Histogram,
    /// Host time in `sample_tokens`.
    pub sample_us: Histogram,
    /// The GPU's time for both, on CUDA.
    pub device_us: Histogram,
    pub slowest: Slowest,
}

/// The step with the most host time. Where steps overlap, it shows which step caused a stall.
#[derive(Default, Serialize)]
pub struct Slowest {
    pub step: Option<u64>,
    pub host_us: u64,
}

impl Summary {
    pub fn add(&mut self, row: &WorkerRow) {
        self.steps += 1;
        self.execute_us.add(row.execute_us);
        self.sample_us.add(row.sample_us);
        let host_us = row.execute_us.saturating_add(row.sample_us);
        if host_us > self.slowest.host_us {
            self.slowest = Slowest { step: row.step, host_us };
        }
        if let Some(time) = row.device_us {
            self.device_us.add(time);
        }
    }
}
