//! What does a hit save at long context?

use std::collections::BTreeMap;

use serde::Serialize;

use super::read::ProbeIdentity;
use super::stats::median;
use crate::probe::rows::{Event, Kind, ProbeRow};
use crate::server::Failure;

/// One probe's output.
#[derive(Default, Serialize)]
pub struct Summary {
    pub model: Option<String>,
    pub planned_requests: u64,
    /// The requests that were answered and passed their checks.
    pub passed_requests: u64,
    /// The check that failed. Its request is left out of every figure.
    pub failed_check: Option<String>,
    pub cases: Vec<Case>,
}

/// The medians over the repetitions of one context and mode.
#[derive(Serialize)]
pub struct Case {
    pub context_tokens: u64,
    pub kind: Kind,
    pub reps: usize,
    pub cached_tokens: Option<f64>,
    pub ttft_s: Option<f64>,
    pub total_s: Option<f64>,
    /// The cold TTFT at this context, divided by this case's.
    pub ttft_speedup: Option<f64>,
}

/// One probe's output so far. A probe has few requests, so each is kept and medians are exact.
#[derive(Default)]
pub struct Tally {
    summary: Summary,
    cases: BTreeMap<(u64, Kind), Vec<Measurement>>,
}

struct Measurement {
    cached_tokens: u64,
    ttft_s: Option<f64>,
    total_s: f64,
}

impl Tally {
    pub fn start(&mut self, identity: &ProbeIdentity) {
        self.summary.model = Some(identity.model.clone());
        self.summary.planned_requests += u64::from(identity.planned_requests);
    }

    pub fn add(&mut self, row: &ProbeRow) {
        let ProbeRow { request, cached_tokens, ttft_s, total_s, failed_check, .. } = row;
        // Earlier releases of the probe went on after a request that the server had aborted.
        let aborted = row.finish_reason.as_deref().and_then(Failure::of_finish_reason);
        if let Some(problem) = failed_check.clone().or(aborted.as_ref().map(Failure::to_string)) {
            self.summary.failed_check = Some(format!("{}: {problem}", request.case));
            return;
        }
        self.summary.passed_requests += u64::from(request.kind.is_planned());
        if request.kind.is_measured() {
            let measurement =
                Measurement { cached_tokens: *cached_tokens, ttft_s: *ttft_s, total_s: *total_s };
            self.cases.entry((request.context_tokens, request.kind)).or_default().push(measurement);
        }
    }

    pub fn summary(self) -> Summary {
        let ttft = |key| median(self.cases.get(&key)?.iter().filter_map(|rep| rep.ttft_s));
        let cases = self.cases.iter().map(|(&(context_tokens, kind), reps)| {
            let ttft_s = ttft((context_tokens, kind));
            let cold_and_this =
                ttft((context_tokens, Kind::Cold)).zip(ttft_s.filter(|&time| time > 0.0));
            Case {
                context_tokens,
                kind,
                reps: reps.len(),
                cached_tokens: median(reps.iter().map(|rep| rep.cached_tokens as f64)),
                ttft_s,
                total_s: median(reps.iter().map(|rep| rep.total_s)),
                ttft_speedup: cold_and_this.map(|(cold, this)| cold / this),
            }
        });
        Summary { cases: cases.collect(), ..self.summary }
    }
}

/// How many of each event a ledger has.
#[derive(Default, Serialize)]
pub struct Ledger {
    pub sent: u64,
    pub opened: u64,
    pub completed: u64,
    pub failed: u64,
}

impl Ledger {
    pub fn add(&mut self, event: Event) {
        *match event {
            Event::Sent => &mut self.sent,
            Event::Opened => &mut self.opened,
            Event::Completed => &mut self.completed,
            Event::Failed => &mut self.failed,
        } += 1;
    }
}
