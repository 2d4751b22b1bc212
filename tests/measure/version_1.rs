//! Version 1 logs, as vLLM 0.35.0 and the drivers wrote them. Every later release must read them.
//!
//! Never edit the files in `tests/fixtures/logs/v1`: a new format gets a folder of its own. The
//! values here were worked out from the rows without the report.

use serde_json::{Value, json};

use crate::logs::FIXTURES;
use crate::scratch::{Run, Scratch, column};

fn report(paths: &str) -> Value {
    let mut command = Scratch::new().command(&format!("report {paths} --json"));
    let run = Run::of(command.current_dir(FIXTURES)).succeeds();
    assert_eq!(run.stderr, "");
    run.json()
}

fn pick<const N: usize>(object: &Value, fields: [&str; N]) -> Value {
    fields.iter().map(|field| object[field].clone()).collect()
}

/// Asserts p50, p90 and p99, to the 0.4% that the report promises.
#[track_caller]
fn assert_quantiles(found: &Value, exact: [u64; 3]) {
    for (name, exact) in ["p50", "p90", "p99"].into_iter().zip(exact) {
        assert!(found[name].as_u64().unwrap().abs_diff(exact) <= exact / 256, "{name} of {found}");
    }
}

#[test]
fn every_row_in_the_folder_is_read() {
    let files = report(".")["files"].take();
    assert_eq!(column(files.as_array().unwrap(), "rows"), json!([15, 6, 34, 5, 1, 24, 15, 34]));
}

#[test]
fn step_rows() {
    let engine = &report("steps.jsonl")["engines"][0];
    assert_eq!(
        pick(engine, ["steps", "cache_size_min", "cache_size_max", "capacity_blocks"]),
        json!([34, 3, 48, 728])
    );
    assert_quantiles(&engine["time_us"]["step"], [180_062, 844_043, 1_464_294]);
    assert_quantiles(&engine["time_us"]["schedule"], [160, 380, 457]);
    assert_quantiles(&engine["time_us"]["execute"], [179_749, 843_385, 1_463_709]);
    assert_quantiles(&engine["time_us"]["update"], [153, 254, 4480]);
    assert_eq!(
        pick(&engine["batches"][0], ["prefill", "running_to", "steps"]),
        json!([false, 1, 15])
    );
}

#[test]
fn worker_rows() {
    let worker = &report("worker.jsonl.r0")["workers"][0];
    assert_eq!(pick(worker, ["rank", "steps", "device_us"]), json!([0, 34, null]));
    assert_quantiles(&worker["execute_us"], [131_746, 810_995, 1_406_456]);
    assert_quantiles(&worker["sample_us"], [25_802, 59_839, 136_646]);
}

#[test]
fn trace_rows() {
    let cache = &report("trace.jsonl")["caches"][0];
    let totals = ["requests", "prompt_tokens", "cached_tokens"];
    assert_eq!(pick(&cache["live"], totals), json!([12, 1618, 288]));
    assert_eq!(pick(&cache["replayed"], totals), json!([3, 358, 0]));
    assert_quantiles(&cache["live"]["by_hit_share"][4]["ttft_us"], [288_506; 3]);
}

#[test]
fn the_model_repeats_the_hits_and_evictions_of_a_real_full_cache() {
    let cache = &report("trace-small-cache.jsonl")["caches"][0];
    let points = cache["capacity_curve"]["points"].as_array().unwrap();
    let traced = points.iter().find(|point| point["capacity_blocks"] == 48).unwrap();
    for figures in [&cache["live"], traced] {
        assert_eq!(pick(figures, ["hit_rate", "evicted_blocks"]), json!([1120.0 / 4005.0, 37]));
    }
}

#[test]
fn sweep_rows() {
    let sweep = &report("sweep")["sweeps"][0];
    assert_eq!(pick(sweep, ["requests", "inflight_max", "errors"]), json!([5, 4, {}]));
    assert_quantiles(&sweep["ttft_us"], [1_748_489, 1_840_235, 1_840_235]);
    assert_quantiles(&sweep["time_per_token_us"], [464_710, 800_373, 800_373]);
}

#[test]
fn probe_and_ledger_rows() {
    let report = report("probe.jsonl ledger.jsonl");
    let cases = report["probes"][0]["cases"].as_array().unwrap();
    assert_eq!(column(cases, "kind"), json!(["cold", "full", "partial"]));
    assert_eq!(column(cases, "cached_tokens"), json!([0.0, 192.0, 96.0]));
    assert_eq!(column(cases, "ttft_s"), json!([0.844_760_64, 0.297_405_638, 0.613_921_023]));
    assert_eq!(
        pick(&report["ledgers"][0], ["sent", "opened", "completed", "failed"]),
        json!([5, 5, 5, 0])
    );
}
