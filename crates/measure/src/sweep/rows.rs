//! The two files that a sweep writes. The report reads them back through the same types.

use serde::{Deserialize, Serialize};

/// The `error` of an arrival that was never sent, because too many requests were in flight.
pub const DROPPED: &str = "dropped_inflight_cap";

/// A line of `requests.jsonl`. Times are nanoseconds since 1970.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SweepRow {
    /// Arrival order, from 0.
    pub req_id: u64,
    pub rate_target: f64,
    pub input_tokens_target: u64,
    pub output_tokens_target: u64,
    /// When the Poisson process wanted it sent.
    pub t_due_ns: Option<u64>,
    /// When it was sent, or dropped.
    pub t_send_ns: u64,
    pub t_first_token_ns: Option<u64>,
    pub t_last_token_ns: Option<u64>,
    pub prompt_tokens: Option<u64>,
    pub completion_tokens: Option<u64>,
    /// The server's count of prompt tokens that hit the cache.
    pub cached_tokens: Option<u64>,
    /// Other requests in flight on arrival.
    pub inflight_at_send: u64,
    /// Why it has no answer: [`DROPPED`], or a failure's code.
    pub error: Option<String>,
}

/// `run_summary.json`.
#[derive(Default, Serialize)]
pub struct RunSummary {
    pub rate: f64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub duration_target_s: f64,
    /// From the start to the end of the drain.
    pub duration_actual_s: f64,
    pub n_requests: u64,
    /// The rows of requests that were sent and failed.
    pub n_failed: u64,
    /// The rows of arrivals that were never sent.
    pub n_dropped: u64,
    /// Requests still in flight when the run was cut short. They have no row.
    pub n_abandoned: u64,
    pub completed: bool,
    pub inflight_cap: u64,
    pub seed: u64,
    pub model: String,
    /// The size of the server's KV cache, if `/metrics` gave it.
    pub cache_capacity_tokens: Option<u64>,
}

impl RunSummary {
    pub fn count(&mut self, row: &SweepRow) {
        self.n_requests += 1;
        match row.error.as_deref() {
            Some(DROPPED) => self.n_dropped += 1,
            Some(_) => self.n_failed += 1,
            None => {}
        }
    }
}
