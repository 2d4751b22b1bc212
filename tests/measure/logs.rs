//! Made-up logs whose right answers are known.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// A decode step whose only cost besides `schedule_us` is 1 ms for each request.
pub fn step(cache_size: u64, running: u64, schedule_us: u64) -> Value {
    json!({
        "version": 1, "kind": "step", "session": "00000000000000aa", "dp_rank": 0, "step": 1,
        "t_unix_ns": 1_800_000_000_000_000_000_u64, "step_us": schedule_us + 1000 * running,
        "schedule_us": schedule_us, "execute_us": 1000 * running, "update_us": 0, "connector_us": 0,
        "cache_size": cache_size, "capacity_blocks": 4096, "running": running, "waiting": 0,
        "scheduled_tokens": running, "prefill_tokens": 0, "decode_tokens": running,
    })
}

/// A request that runs alone. Each letter of `blocks` is a block's hash, and one more token of
/// prompt takes a last block that is never full.
pub fn request(ordinal: u64, blocks: &str, hit_blocks: u64) -> Value {
    let hashes: Vec<u8> = blocks.bytes().flat_map(|letter| [letter; 8]).collect();
    let full = blocks.len() as u64;
    json!({
        "version": 1, "kind": "request", "trace_session_sha256": "00000000000000aa", "dp_rank": 0,
        "vllm_version": "0.35.0", "engine": "v1", "ordinal": ordinal, "replay": false,
        "prompt_tokens": 10 * full + 1, "observed_effective_cached_tokens": 10 * hit_blocks,
        "initial_raw_kv_contiguous_hit_blocks": hit_blocks, "block_size": 10, "capacity_blocks": 8,
        "prompt_allocated_blocks": full + 1, "allocated_blocks": full + 1,
        "hash_encoding": "base64:8", "block_hashes": BASE64_STANDARD.encode(hashes),
        "admitted_unix_ns": 100 * ordinal, "finished_unix_ns": 100 * ordinal + 50, "ttft_s": 0.0002,
        "preemptions": 0, "evicted_blocks": 0, "cache_resets": 0, "kv_groups": null,
    })
}

/// `row` with other values for some fields.
pub fn with(mut row: Value, changes: Value) -> Value {
    row.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    row
}

pub fn lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}
