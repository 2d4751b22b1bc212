//! `--request`: what one request hit, who had shared most with it, and why it got no more.

use serde::Serialize;

use super::causes::{Cause, Span};
use super::servers::Engine;
use crate::report::read::{HexId, TraceRow};
use common::Sha256;

/// The most rows of one id that an engine explains. Each sample and each prompt of a batch has one.
pub const MAX_EXPLAINED: usize = 128;

/// The value of `--request`.
#[derive(Clone)]
pub struct RequestId {
    pub text: String,
    /// What a row's `request_id_sha256` or `trace_request` may be.
    digests: Vec<String>,
}

impl From<&str> for RequestId {
    fn from(text: &str) -> Self {
        let text = text.trim().to_owned();
        // vLLM puts these before a client's `X-Request-Id`.
        let ids = ["", "chatcmpl-", "cmpl-"].map(|start| Sha256::of(format!("{start}{text}")));
        let digests = ids.iter().map(|id| format!("{id:.16}")).chain([text.to_lowercase()]);
        Self { digests: digests.collect(), text }
    }
}

impl RequestId {
    pub fn matches(&self, row: &TraceRow) -> bool {
        row.request_id_sha256.iter().chain(&row.trace_request).any(|id| self.digests.contains(id))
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
    /// Its index in the workload, unless it was not stored.
    #[serde(skip)]
    pub stored: Option<usize>,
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
}

impl Explanation {
    pub fn new(row: &TraceRow, spans: [Span; 3], stored: Option<usize>) -> Self {
        let admitted = row.admitted_unix_ns.is_some();
        Self {
            cache: String::new(),
            request_id_sha256: row.request_id(),
            ordinal: row.ordinal,
            admitted,
            prompt_tokens: row.prompt_tokens,
            cached_tokens: row.observed_effective_cached_tokens,
            block_size: row.block_size.get(),
            misses: spans.into_iter().filter(|span| admitted && span.tokens() > 0).collect(),
            closest: None,
            stored,
        }
    }

    /// Replaces its unexplained tokens with `spans`.
    pub fn explain(&mut self, spans: &[Span]) {
        self.misses.retain(|span| span.cause != Cause::Unexplained);
        self.misses.extend(spans);
        self.misses.sort_by_key(|span| span.from);
    }
}

impl ClosestRequest {
    /// Looks through all of a server's `engines`, for the request at `index` of `own`.
    pub fn find(engines: &[Engine], own: &Engine, index: usize) -> Option<Self> {
        let request = &own.workload.requests[index];
        let order = request.admission_order();
        let candidates = engines.iter().flat_map(|engine @ Engine { workload, .. }| {
            let prompt = own.workload.prompt_of(request).iter();
            let prompt: Vec<_> = prompt
                .map_while(|&content| workload.contents.translate(&own.workload.contents, content))
                .collect();
            let earlier = workload.requests.iter().filter(|other| other.admission_order() < order);
            earlier.map(move |other| {
                let pairs = prompt.iter().zip(workload.blocks_of(other));
                (pairs.take_while(|(ours, theirs)| ours == theirs).count(), engine, other)
            })
        });
        let (blocks @ 1.., engine, other) = candidates.max_by_key(|&(blocks, engine, other)| {
            (blocks, std::ptr::eq(engine, own), other.admission_order())
        })?
        else {
            return None;
        };
        Some(Self {
            cache: engine.name.label.clone(),
            request_id_sha256: other.id,
            ordinal: other.ordinal,
            replay: other.is_replay,
            shared_tokens: blocks as u32 * own.workload.block_size,
            earlier_s: (request.admitted_ns - other.admitted_ns) as f64 / 1e9,
        })
    }
}
