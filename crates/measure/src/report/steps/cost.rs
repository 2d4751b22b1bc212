//! What a step costs when steps overlap.
//!
//! With async scheduling or pipeline parallelism a step is scheduled while the one before it runs,
//! and its `step_us` includes that wait. Its cost is the time from the end of the step before it,
//! or from its own start if that is later. So costs add up to the time that the engine was busy.

use std::collections::BTreeMap;

use super::Batch;
use crate::report::read::StepRow;

/// A step, and its share of the engine's time.
#[derive(Clone, Copy)]
pub struct CostedStep {
    pub step: StepRow,
    /// Its index among the log's steps.
    pub order: u64,
    pub cost_us: u64,
    /// Whether it began before the step before it had ended.
    pub overlaps: bool,
}

/// Computes each step's cost, in the order of the log.
#[derive(Default)]
pub struct CostTracker {
    /// The newest step, whose cost the next one may still change.
    pub pending: Option<CostedStep>,
    /// For each batch, the cost of the latest decode step that another decode step followed.
    decode_us: BTreeMap<Batch, u64>,
}

impl CostTracker {
    /// Takes the next step, and returns the one before it.
    pub fn push(&mut self, step: &StepRow) -> Option<CostedStep> {
        let order = self.pending.map_or(0, |last| last.order + 1);
        let mut next = CostedStep { step: *step, order, cost_us: step.step_us, overlaps: false };
        if let Some(last) = &mut self.pending
            && let Some(shared_us) = shared_us(&last.step, step)
        {
            next.overlaps = true;
            next.cost_us -= shared_us;
            let batch = Batch::of(&last.step);
            if !batch.prefill && step.prefill_tokens == 0 {
                self.decode_us.insert(batch, last.cost_us);
            } else if let Some(&usual_us) = self.decode_us.get(&batch)
                && last.cost_us / 3 > usual_us / 2
            {
                // A worker in the engine's own process starts the next batch before the engine
                // reads this one's output. Starting a prefill is slow and may compile kernels, so
                // this decode step's excess time belongs to the prefill.
                let launch_us = shared_us.min(last.cost_us - usual_us);
                last.cost_us -= launch_us;
                next.cost_us += launch_us;
            }
        }
        self.pending.replace(next)
    }
}

/// For how long `next` overlapped `last`, if it began during it and ended after it.
fn shared_us(last: &StepRow, next: &StepRow) -> Option<u64> {
    let later_ns = next.t_unix_ns?.checked_sub(last.t_unix_ns?).filter(|&later| later > 0)?;
    let shared_us = last.step_us.checked_sub(later_ns / 1000)?;
    (1..next.step_us).contains(&shared_us).then_some(shared_us)
}
