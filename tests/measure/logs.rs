//! Made-up logs whose right answers are known, and the report on them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::scratch::{Run, Scratch, sha256};

/// Logs of a real server, in version 1.
pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/logs/v1");

pub const START_NS: u64 = 1_800_000_000_000_000_000;

/// A decode step, with no number and no time, whose only cost besides `schedule_us` is 1 ms for
/// each request.
pub fn step(cache_size: u64, running: u64, schedule_us: u64) -> Value {
    json!({
        "version": 1, "kind": "step", "session": "00000000000000aa", "dp_rank": 0,
        "step_us": schedule_us + 1000 * running,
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
        "request_id_sha256": sha256(&format!("chatcmpl-{ordinal}"))[..16],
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

/// Numbers the steps, and has each begin when the one before it has ended.
pub fn one_by_one(steps: impl IntoIterator<Item = Value>) -> impl Iterator<Item = Value> {
    let mut now_ns = START_NS;
    (1..).zip(steps).map(move |(number, step)| {
        let began_ns = now_ns;
        now_ns += 1000 * step["step_us"].as_u64().unwrap();
        with(step, json!({ "step": number, "t_unix_ns": began_ns }))
    })
}

/// Requests that run one after another, and hit nothing.
pub fn in_turn(prompts: &[&str]) -> Vec<Value> {
    (1..).zip(prompts).map(|(ordinal, blocks)| request(ordinal, blocks, 0)).collect()
}

pub fn change(rows: &mut [Value], index: usize, changes: Value) {
    rows[index] = with(rows[index].take(), changes);
}

/// `report --json` on one log.
pub fn report(content: impl AsRef<[u8]>) -> Run {
    let scratch = Scratch::new();
    scratch.write("log", content);
    scratch.run("report log --json")
}

/// What the terminal shows for one log.
pub fn summary(rows: impl IntoIterator<Item = Value>, flags: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("log", lines(rows));
    scratch.run(&format!("report log {flags}")).succeeds().stdout
}

pub fn list<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).unwrap().as_array().unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}
