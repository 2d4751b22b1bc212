//! A row of the cache trace. `docs/cache-trace.md` defines the fields.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU32;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize};

use super::rows::{BadLine, HexId};

/// The bytes of a chunk: its fingerprint, and then its length.
const CHUNK: usize = 8;

/// Those that are an `Option` or have a default may be missing from the rows of earlier versions.
#[derive(Deserialize)]
pub struct TraceRow {
    pub trace_session_sha256: HexId,
    pub dp_rank: u64,
    pub vllm_version: String,
    pub engine: String,
    pub ordinal: u64,
    #[serde(default)]
    pub request_id_sha256: MaybeId,
    pub trace_request: Option<String>,
    pub replay: bool,
    pub prompt_tokens: u32,
    #[serde(default)]
    pub generated_tokens: u32,
    pub observed_effective_cached_tokens: u32,
    pub connector_hit_tokens: Option<u32>,
    #[serde(default)]
    pub salted: bool,
    pub initial_raw_kv_contiguous_hit_blocks: u32,
    pub block_size: NonZeroU32,
    pub capacity_blocks: u32,
    pub prompt_allocated_blocks: u32,
    pub allocated_blocks: u32,
    pub full_blocks: Option<u32>,
    #[serde(default)]
    pub hash_key_id: MaybeId,
    pub hash_sample: Option<NonZeroU32>,
    pub hash_encoding: Option<Encoding>,
    #[serde(default)]
    pub block_hashes: Base64,
    pub block_positions: Option<Vec<u32>>,
    pub chunks: Option<Base64>,
    pub chunk_positions: Option<Vec<u32>>,
    pub admitted_unix_ns: Option<u64>,
    pub finished_unix_ns: u64,
    pub time_in_queue_s: Option<f64>,
    pub ttft_s: Option<f64>,
    pub preemptions: u32,
    pub evicted_blocks: u32,
    pub cache_resets: u32,
    pub kv_groups: Option<Vec<KvGroup>>,
    pub engine_info: Option<Box<EngineInfo>>,
    /// It is from a Mooncake trace, and so has met no cache.
    #[serde(skip)]
    pub is_simulated: bool,
}

/// How much of a prompt was cached in one KV cache group.
#[derive(Deserialize)]
pub struct KvGroup {
    #[serde(default)]
    pub kind: String,
    pub hit_tokens: Option<u32>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct EngineInfo {
    pub host: Option<String>,
    pub model: Option<String>,
    pub patches: Option<BTreeMap<String, String>>,
    pub prefix_caching: Option<bool>,
    pub bytes_per_block: Option<u64>,
    pub workers: Option<u64>,
    pub connector: Option<String>,
    pub speculative_method: Option<String>,
    pub speculative_dropped_blocks: Option<u32>,
    pub hash_lookahead_tokens: Option<u32>,
    pub sliding_window: Option<u32>,
    pub retention_interval: Option<u32>,
    pub prefix_match_unit: Option<NonZeroU32>,
}

/// A string that may not be there, borrowed where it has no escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn with_text<'de, D: Deserializer<'de>, T>(
    from: D,
    read: impl FnOnce(&str) -> T,
) -> Result<T, D::Error> {
    Ok(read(Option::<Text>::deserialize(from)?.as_ref().map_or("", |text| &text.0)))
}

/// `None` for anything but hex digits.
#[derive(Default)]
pub struct MaybeId(pub Option<HexId>);

impl<'de> Deserialize<'de> for MaybeId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_text(deserializer, |text| Self(HexId::from_hex(text)))
    }
}

/// `None` if the text is not base64.
pub struct Base64(pub Option<Vec<u8>>);

impl Default for Base64 {
    fn default() -> Self {
        Self(Some(Vec::new()))
    }
}

impl Base64 {
    fn bytes(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_text(deserializer, |text| Self(BASE64_STANDARD.decode(text).ok()))
    }
}

#[derive(Clone, Copy)]
pub struct Encoding {
    /// The bytes of a hash. It is 0 for an encoding that is unknown.
    pub width: usize,
    pub is_sampled: bool,
}

impl<'de> Deserialize<'de> for Encoding {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_text(deserializer, |text| match text.split_once(':') {
            Some((kind @ ("base64" | "sampled"), width)) => {
                Self { width: width.parse().unwrap_or(0), is_sampled: kind == "sampled" }
            }
            _ => Self { width: 0, is_sampled: false },
        })
    }
}

/// The first eight bytes of a hash are enough to tell it from others.
fn number(bytes: &[u8]) -> u64 {
    let narrow = || bytes.iter().fold(0, |all, &byte| all << 8 | u64::from(byte));
    bytes.first_chunk().map_or_else(narrow, |&eight| u64::from_be_bytes(eight))
}

impl TraceRow {
    /// When it was admitted, or else when it ended in the queue.
    pub fn time_ns(&self) -> u64 {
        self.admitted_unix_ns.unwrap_or(self.finished_unix_ns)
    }

    pub fn ended_ns(&self) -> u64 {
        self.finished_unix_ns.max(self.time_ns())
    }

    /// The part of its hit that a KV connector loaded. Earlier versions give the rest in blocks.
    pub fn connector_tokens(&self) -> u32 {
        let (cached, size) = (self.observed_effective_cached_tokens, self.block_size.get());
        let beyond =
            cached.saturating_sub(self.initial_raw_kv_contiguous_hit_blocks.saturating_mul(size));
        // A hit may end inside a block of a hybrid model.
        let is_rounding = beyond < size && self.kv_groups.is_some();
        self.connector_hit_tokens.unwrap_or(if is_rounding { 0 } else { beyond }).min(cached)
    }

    pub fn has_hashes(&self) -> bool {
        self.hash_encoding.is_some()
    }

    pub fn has_chunks(&self) -> bool {
        self.chunks.is_some()
    }

    /// The recorder kept one hash in this many.
    pub fn sample(&self) -> u32 {
        self.hash_sample.map_or(1, NonZeroU32::get)
    }

    pub fn full_blocks(&self) -> u32 {
        let listed = self.hashes().len() as u32;
        if self.block_positions.is_some() { self.full_blocks.unwrap_or(listed) } else { listed }
    }

    /// The memory that its hashes take.
    pub fn stored_bytes(&self) -> usize {
        let chunks = self.chunks.as_ref().map_or(0, |chunks| chunks.bytes().len());
        (self.block_hashes.bytes().len() + chunks) * if self.sample() > 1 { 2 } else { 1 }
    }

    fn hashes(&self) -> impl ExactSizeIterator<Item = u64> {
        let width = self.hash_encoding.map_or(usize::MAX, |encoding| encoding.width.max(1));
        self.block_hashes.bytes().chunks_exact(width).map(number)
    }

    /// The position and the hash of each full block that the row has.
    pub fn blocks(&self) -> impl Iterator<Item = (u32, u64)> {
        let position =
            |index: usize| self.block_positions.as_ref().map_or(index as u32, |all| all[index]);
        self.hashes().enumerate().map(move |(index, hash)| (position(index), hash))
    }

    /// The fingerprint of each chunk that the row has, with its first token and its end.
    pub fn chunks(&self) -> impl Iterator<Item = (u64, u32, u32)> + Clone {
        let chunks = self.chunks.as_ref().map_or(&[][..], Base64::bytes).chunks_exact(CHUNK);
        chunks.map(number).enumerate().scan(0_u32, |end, (index, chunk)| {
            let start = self.chunk_positions.as_ref().map_or(*end, |all| all[index]);
            *end = start.saturating_add(chunk as u8 as u32);
            Some((chunk, start, *end))
        })
    }

    pub(super) fn validated(self: Box<Self>) -> Result<Box<Self>, BadLine> {
        let fits = |Encoding { width, is_sampled }| {
            width > 0
                && self.block_hashes.bytes().len().is_multiple_of(width)
                && is_sampled == self.block_positions.is_some()
                && is_sampled == (self.sample() > 1)
        };
        let are_places = |positions: &Option<Vec<u32>>, count: usize| {
            positions
                .as_ref()
                .is_none_or(|all| all.len() == count && all.is_sorted_by(|a, b| a < b))
        };
        let chunk_bytes =
            self.chunks.as_ref().map_or(Some(0), |chunks| Some(chunks.0.as_ref()?.len()));
        let problem = if self.observed_effective_cached_tokens > self.prompt_tokens {
            "more tokens are cached than the prompt has"
        } else if self.block_hashes.0.is_none() {
            "`block_hashes` is not base64"
        } else if !self.hash_encoding.is_none_or(fits) {
            "`block_hashes` does not fit `hash_encoding`"
        } else if !are_places(&self.block_positions, self.hashes().len()) {
            "`block_positions` does not fit `block_hashes`"
        } else if !chunk_bytes.is_some_and(|bytes| {
            bytes % CHUNK == 0 && are_places(&self.chunk_positions, bytes / CHUNK)
        }) {
            "`chunks` is not base64 of whole chunks, one for each of any `chunk_positions`"
        } else {
            return Ok(self);
        };
        Err(BadLine::Invalid(problem.to_owned()))
    }
}
