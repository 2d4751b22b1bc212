//! Mooncake's trace format: a time, two lengths and an id for each block, the last of which may be
//! of a partial one.

use std::hash::{DefaultHasher, Hasher};
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::rows::{BadLine, HexId};
use super::trace_row::{Base64, Encoding, MaybeId, TraceRow};

/// That of Mooncake's own traces.
const USUAL_BLOCK: u32 = 512;

#[derive(Deserialize, Serialize)]
pub struct MooncakeRow {
    /// In milliseconds from the trace's start.
    pub timestamp: serde_json::Number,
    pub input_length: u32,
    pub output_length: u32,
    pub hash_ids: Vec<i128>,
}

impl MooncakeRow {
    pub(super) fn validated(self) -> Result<Self, BadLine> {
        match self.timestamp.as_f64().is_some_and(|ms| ms >= 0.0) {
            true => Ok(self),
            false => Err(BadLine::Invalid("`timestamp` is negative".into())),
        }
    }

    /// Whether it has an id for each block of this size, with or without the partial one.
    pub fn has_blocks_of(&self, size: u32) -> bool {
        let (length, ids) = (self.input_length, self.hash_ids.len() as u32);
        (length / size..=length.div_ceil(size)).contains(&ids)
    }

    /// The format does not give the size, so it is the roundest that fits all these rows.
    pub fn block_size(rows: &[Self]) -> Option<NonZeroU32> {
        let longest = rows.iter().max_by_key(|row| row.hash_ids.len())?;
        let ids = longest.hash_ids.len() as u32;
        let sizes =
            longest.input_length / (ids + 1)..=longest.input_length / ids.saturating_sub(1).max(1);
        let powers = (0..16).map(|power| 1 << power);
        let sizes = [USUAL_BLOCK].into_iter().chain(powers).chain(sizes.take(1 << 16));
        let fitting =
            sizes.filter(|&size| size > 0 && rows.iter().all(|row| row.has_blocks_of(size)));
        let rank = |&size: &u32| (size == USUAL_BLOCK, size.trailing_zeros());
        NonZeroU32::new(fitting.max_by_key(rank)?)
    }

    /// As a request that takes no time, and keeps only its prompt's whole blocks.
    pub fn into_trace_row(self, block_size: NonZeroU32, ordinal: u64) -> TraceRow {
        let full = self.hash_ids.iter().take((self.input_length / block_size) as usize);
        // An id should stand for the whole prefix. This makes sure that it does.
        let mut prefix = DefaultHasher::new();
        let hashes = Vec::from_iter(full.flat_map(|&id| {
            prefix.write_i128(id);
            prefix.finish().to_be_bytes()
        }));
        let (blocks, time_ns) =
            ((hashes.len() / 8) as u32, (self.timestamp.as_f64().unwrap_or(0.0) * 1e6) as u64);
        TraceRow {
            trace_session_sha256: HexId::NONE,
            dp_rank: 0,
            vllm_version: String::new(),
            engine: String::new(),
            ordinal,
            request_id_sha256: MaybeId(None),
            trace_request: None,
            replay: false,
            prompt_tokens: self.input_length,
            generated_tokens: self.output_length,
            observed_effective_cached_tokens: 0,
            connector_hit_tokens: None,
            salted: false,
            initial_raw_kv_contiguous_hit_blocks: 0,
            block_size,
            capacity_blocks: 0,
            prompt_allocated_blocks: blocks,
            allocated_blocks: blocks,
            full_blocks: None,
            hash_key_id: MaybeId(None),
            hash_sample: None,
            hash_encoding: Some(Encoding { width: 8, is_sampled: false }),
            block_hashes: Base64(Some(hashes)),
            block_positions: None,
            chunks: None,
            chunk_positions: None,
            admitted_unix_ns: Some(time_ns),
            finished_unix_ns: time_ns,
            time_in_queue_s: None,
            ttft_s: None,
            preemptions: 0,
            evicted_blocks: 0,
            cache_resets: 0,
            kv_groups: None,
            engine_info: None,
            is_simulated: true,
        }
    }
}
