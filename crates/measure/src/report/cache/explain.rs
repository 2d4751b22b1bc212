//! `--request`: what one request hit, who had shared most with it, and why it got no more.

use serde::Serialize;

use crate::report::analysis::{Outcome, Span};
use crate::report::read::{HexId, TraceRow};
use crate::report::series::SeriesName;
use common::Sha256;

/// The most rows of one id that are explained. Each sample and each prompt of a batch has one.
pub const MAX_EXPLAINED: usize = 128;

/// The value of `--request`.
#[derive(Clone)]
pub struct RequestId {
    pub text: String,
    /// What a row's `request_id_sha256` may be.
    digests: Vec<HexId>,
}

impl From<&str> for RequestId {
    fn from(text: &str) -> Self {
        let text = text.trim().to_owned();
        // vLLM puts these before a client's `X-Request-Id`.
        let ids = ["", "chatcmpl-", "cmpl-"].map(|start| Sha256::of(format!("{start}{text}")));
        let digests = ids.iter().map(|id| format!("{id:.16}")).chain([text.clone()]);
        let digests = digests.filter(|digits| digits.len() == 16);
        Self { digests: digests.filter_map(|digits| HexId::from_hex(&digits)).collect(), text }
    }
}

impl RequestId {
    pub fn matches(&self, row: &TraceRow) -> bool {
        row.request_id_sha256.0.is_some_and(|id| self.digests.contains(&id))
            || row.trace_request.as_ref().is_some_and(|id| id.eq_ignore_ascii_case(&self.text))
    }
}

/// What one of the request's trace rows hit and missed.
#[derive(Serialize)]
pub struct Explanation {
    /// The label of the cache that served it.
    pub cache: String,
    pub request_id_sha256: Option<HexId>,
    pub ordinal: u64,
    /// False if it ended in the queue. It then has no misses.
    pub admitted: bool,
    pub prompt_tokens: u32,
    pub cached_tokens: u32,
    pub block_size: u32,
    /// Its uncached tokens, in order.
    pub misses: Vec<Span>,
    pub closest: Option<ClosestRequest>,
    /// Whether only some of its hashes were analysed, so that its misses are rough.
    pub sampled: bool,
    /// Whether `closest` would name any earlier request that shared a block with it.
    #[serde(skip)]
    pub is_comparable: bool,
    #[serde(skip)]
    engine: usize,
}

/// The earlier request with the longest shared prefix. Ties go to the same engine, then the latest.
#[derive(Serialize)]
pub struct ClosestRequest {
    pub cache: String,
    pub request_id_sha256: Option<HexId>,
    pub ordinal: u64,
    /// Whether the readiness gate sent it.
    pub replay: bool,
    pub shared_tokens: u32,
    /// From its admission to the later one's.
    pub earlier_s: f64,
    #[serde(skip)]
    engine: usize,
}

impl Explanation {
    pub(super) fn of(outcome: &Outcome) -> Self {
        let Outcome { row, closest, .. } = *outcome;
        let is_forgotten = closest.is_some_and(|(other, _)| other.is_merged);
        let closest =
            closest.filter(|_| !is_forgotten).map(|(other, shared_tokens)| ClosestRequest {
                cache: String::new(),
                request_id_sha256: other.id,
                ordinal: other.ordinal,
                replay: other.is_replay,
                shared_tokens,
                earlier_s: row.time_ns().saturating_sub(other.admitted_ns) as f64 / 1e9,
                engine: other.engine as usize,
            });
        let sampled = outcome.evidence.sample > 1;
        Self {
            cache: String::new(),
            request_id_sha256: row.request_id_sha256.0,
            ordinal: row.ordinal,
            admitted: row.admitted_unix_ns.is_some(),
            prompt_tokens: row.prompt_tokens,
            cached_tokens: outcome.cached_tokens,
            block_size: row.block_size.get(),
            misses: outcome.spans.to_vec(),
            closest,
            sampled,
            is_comparable: row.has_hashes() && !sampled && !is_forgotten,
            engine: outcome.engine_index,
        }
    }

    /// Engines have their labels only once all rows are read.
    pub(super) fn name_engines(&mut self, names: &[SeriesName]) {
        self.cache = names[self.engine].label.clone();
        self.closest.iter_mut().for_each(|other| other.cache = names[other.engine].label.clone());
    }
}
