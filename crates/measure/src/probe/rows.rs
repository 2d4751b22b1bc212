//! What a probe writes. Rows hold hashes, counts and times, and never text.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::corpus::CorpusFile;
use super::cut::Cut;
pub use super::plan::Kind;
use super::plan::PlannedRequest;
use common::Sha256;

/// The first row of the output: what two runs must share to be compared.
#[derive(Serialize)]
#[serde(tag = "kind", rename = "identity")]
pub struct Identity {
    pub t_unix_ns: u64,
    pub model: String,
    /// The server's limit on prompt and answer together.
    pub max_model_len: u64,
    pub seed: u64,
    pub corpus: Vec<CorpusFile>,
    pub trace_run: Option<String>,
    /// The number of requests in the plan, which shows whether a run stopped early.
    pub planned_requests: usize,
    pub partial_suffix: u64,
    pub output_tokens: u64,
    pub hit_slack: u64,
    pub sampling: Map<String, Value>,
    /// Whether `--cache-salt-prefix` was given.
    pub fixed_salts: bool,
    /// The engine that was asked, if the server has several.
    pub dp_rank: Option<u64>,
}

/// A request that was answered. Times ending in `_s` are seconds after it was sent.
#[derive(Serialize, Deserialize)]
pub struct ProbeRow {
    #[serde(flatten)]
    pub request: PlannedRequest,
    /// How its prompt is made from the shuffled corpus.
    pub cut: Cut,
    /// What the chat route counts in a prompt beyond what `/tokenize` does.
    #[serde(default)]
    pub tokenize_offset: i64,
    pub prompt_sha256: Sha256,
    pub cache_salt_sha256: Sha256,
    /// The key of its row in any cache trace.
    pub request_id_sha256: Option<String>,
    /// The key of its row in the cache trace of `--trace-run`.
    pub trace_request: Option<String>,
    pub cached_tokens: u64,
    pub uncached_tokens: u64,
    pub completion_tokens: u64,
    pub finish_reason: Option<String>,
    /// When it was sent, in nanoseconds since 1970.
    pub t_send_ns: u64,
    /// The first output, reasoning or answer.
    pub ttft_s: Option<f64>,
    pub total_s: f64,
    pub first_reasoning_s: Option<f64>,
    pub last_reasoning_s: Option<f64>,
    pub first_answer_s: Option<f64>,
    pub last_answer_s: Option<f64>,
    pub chunk_times_s: Vec<f64>,
    /// The check that it failed. Such a row is the run's last, and is not a measurement.
    pub failed_check: Option<String>,
}

/// A line of the `--ledger` file.
#[derive(Serialize)]
pub struct LedgerEntry<'a> {
    pub event: Event,
    /// When, in nanoseconds since 1970.
    pub t_unix_ns: u64,
    /// The identity row's `t_unix_ns`, which tells the runs in one ledger apart.
    pub run_unix_ns: u64,
    pub case: &'a str,
    pub kind: Kind,
    pub prompt_tokens: u64,
    /// Why it failed, as a code.
    pub error: Option<&'a str>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// It is about to be sent.
    Sent,
    /// The response's headers arrived.
    Opened,
    /// The stream ended normally.
    Completed,
    /// It was refused, broke off, or was interrupted.
    Failed,
}
