//! What a probe writes. Rows hold hashes, counts and times, and never text.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::corpus::CorpusFile;
use super::cut::Cut;
pub use super::plan::Kind;
use super::plan::Step;

/// The first row of the output: what two runs must share to be compared.
#[derive(Serialize)]
#[serde(tag = "kind", rename = "identity")]
pub struct Identity {
    /// When the run began.
    pub t_unix_ns: u64,
    /// The model that was asked for.
    pub model: String,
    /// The server's limit on prompt and answer together.
    pub max_model_len: u64,
    /// `--seed`.
    pub seed: u64,
    /// `--corpus`.
    pub corpus: Vec<CorpusFile>,
    /// `--trace-run`.
    pub trace_run: Option<String>,
    /// The requests in the plan, so that a run that stopped early can be told.
    pub planned_requests: usize,
    /// `--partial-suffix`.
    pub partial_suffix: u64,
    /// `--output-tokens`.
    pub output_tokens: u64,
    /// `--hit-slack`.
    pub hit_slack: u64,
    /// `--temperature` and `--sampling`.
    pub sampling: Map<String, Value>,
    /// Whether `--cache-salt-prefix` was given.
    pub fixed_salts: bool,
}

/// A request that was answered. Times ending in `_s` are seconds after it was sent.
#[derive(Serialize, Deserialize)]
pub struct Request {
    /// Its place in the plan.
    #[serde(flatten)]
    pub step: Step,
    /// How its prompt is made from the shuffled corpus.
    pub cut: Cut,
    /// The hash of the prompt's text.
    pub prompt_sha256: String,
    /// The hash of its case's salt.
    pub cache_salt_sha256: String,
    /// The key of its row in any cache trace.
    pub request_id_sha256: Option<String>,
    /// The key of its row in the cache trace of `--trace-run`.
    pub trace_request: Option<String>,
    /// Prompt tokens that came from the cache.
    pub cached_tokens: u64,
    /// Prompt tokens that were computed.
    pub uncached_tokens: u64,
    /// Tokens generated.
    pub completion_tokens: u64,
    /// Why the model stopped.
    pub finish_reason: Option<String>,
    /// When it was sent, in nanoseconds since 1970.
    pub t_send_ns: u64,
    /// The first output, reasoning or answer.
    pub ttft_s: Option<f64>,
    /// The end of the stream.
    pub total_s: f64,
    /// The first reasoning.
    pub first_reasoning_s: Option<f64>,
    /// The last reasoning.
    pub last_reasoning_s: Option<f64>,
    /// The first of the answer.
    pub first_answer_s: Option<f64>,
    /// The last of the answer.
    pub last_answer_s: Option<f64>,
    /// Each chunk with output.
    pub chunk_times_s: Vec<f64>,
    /// The check that it failed. Such a row is the run's last, and is not a measurement.
    pub failed_check: Option<String>,
}

/// A line of the ledger.
#[derive(Serialize)]
pub struct LedgerEntry<'a> {
    /// What happened.
    pub event: Event,
    /// When, in nanoseconds since 1970.
    pub t_unix_ns: u64,
    /// The identity row's `t_unix_ns`, which tells the runs in one ledger apart.
    pub run_unix_ns: u64,
    /// The request's case.
    pub case: &'a str,
    /// What the request is for.
    pub kind: Kind,
    /// The length of its prompt.
    pub prompt_tokens: u64,
    /// Why it failed, as a code.
    pub error: Option<&'a str>,
}

/// The moments in a request's life.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// It is about to be sent.
    Sent,
    /// The response's headers arrived.
    Opened,
    /// The stream ended whole.
    Completed,
    /// It was refused, broke off, or was interrupted.
    Failed,
}
