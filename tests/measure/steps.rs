//! `report` on step logs: what a step costs, stalls, and trends.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::logs::{START_NS, assert_has, lines, list, one_by_one, report, step, summary, with};
use crate::scratch::{Scratch, column};

fn engine(rows: impl IntoIterator<Item = Value>) -> Value {
    report(lines(rows)).succeeds().json()["engines"][0].take()
}

fn slope(engine: &Value, phase: &str) -> f64 {
    engine["slope_us_per_1000_blocks"][phase]["estimate"].as_f64().unwrap()
}

/// A step of one request that takes `time_us`. With no tokens to prefill, it decodes.
fn work(prefill_tokens: u64, time_us: u64) -> Value {
    let changes = json!({
        "prefill_tokens": prefill_tokens, "decode_tokens": u8::from(prefill_tokens == 0),
        "step_us": time_us, "execute_us": time_us - 100,
    });
    with(step(5, 1, 100), changes)
}

/// As async scheduling logs them: each step begins when the one before the last has ended.
fn overlapped(steps: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut wait_us = 0;
    let begin_early = |row: Value| {
        let field = |name: &str| row[name].as_u64().unwrap();
        let changes = json!({
            "t_unix_ns": field("t_unix_ns") - 1000 * wait_us,
            "step_us": field("step_us") + wait_us,
            "execute_us": field("execute_us") + wait_us,
        });
        wait_us = field("step_us") - 1;
        with(row, changes)
    };
    one_by_one(steps).map(begin_early).collect()
}

fn costs(engine: &Value, quantile: &str) -> Value {
    list(engine, "/batches").iter().map(|batch| batch["cost_us"][quantile].clone()).collect()
}

#[test]
fn overlapping_steps_cost_their_own_time_and_a_decode_none_of_the_prefill_before_it() {
    let round = [work(512, 9000), work(0, 2000), work(0, 2000), work(0, 2000)];
    let rows = overlapped(round.iter().cycle().take(40).cloned());
    let found = engine(rows.clone());
    assert_eq!([costs(&found, "p50"), costs(&found, "p99")], [0; 2].map(|_| json!([2000, 9000])));
    assert_eq!(found["overlapping_steps"], 39);
    // The released field is still the time from a step's start to its end.
    assert!(found["batches"][0]["time_us"]["step"]["p50"].as_u64().unwrap().abs_diff(3999) < 16);
    let text = summary(rows, "");
    assert_has(&text, "decode, 1 running      30   2.00 ms");
    assert!(!text.contains("execute"), "{text}");
}

#[test]
fn steps_that_do_not_overlap_cost_what_the_log_says_however_long_the_pauses() {
    let rows =
        (0..9).map(|n| with(work(0, 2000), json!({ "t_unix_ns": START_NS + n * 7_000_000 })));
    let found = engine(rows);
    assert_eq!([&found["cost_us"]["p99"], &found["overlapping_steps"]], [2000, 0]);
}

#[test]
fn a_stall_in_starting_a_prefill_is_not_laid_to_the_decode_that_waited_for_it() {
    // A worker in the engine's process compiles for step 21 before step 20's output is taken up.
    let mut steps = vec![work(0, 2000); 19];
    steps.extend([work(0, 3_002_000), work(16, 2000), work(0, 2000)]);
    steps.extend(vec![work(16, 5000); 4]);
    let found = engine(overlapped(steps));
    let stall = &found["stalls"]["longest"][0];
    assert_eq!(
        json!([found["stalls"]["count"], stall["step"], stall["prefill"], stall["cost_us"]]),
        json!([1, 21, true, 3_002_000])
    );
    assert_eq!(costs(&found, "p99")[0], 2000);
}

#[test]
fn stalls_are_named_and_are_in_no_cost_and_no_plot() {
    let mut steps = vec![work(16, 1_700_000), work(16, 8000), work(16, 8000), work(16, 8000)];
    steps.extend(vec![work(0, 2000); 40]);
    // A size that never recurs is judged by the others.
    steps.push(with(work(40, 3_300_000), json!({ "cache_size": 900 })));
    let rows = Vec::from_iter(one_by_one(steps));
    let found = engine(rows.clone());
    assert_eq!(column(list(&found, "/stalls/longest"), "step"), json!([45, 1]));
    assert_eq!(json!([found["stalls"]["total_us"], found["steps"]]), json!([5_000_000, 45]));
    assert_eq!(costs(&found, "p99"), json!([2000, 8000]));
    assert_eq!(found["time_us"]["step"]["p99"], 3_300_000);

    let scratch = Scratch::new();
    scratch.write("log", lines(rows));
    let text = scratch.run("report log --html page.html").succeeds().stdout;
    assert_has(
        &text,
        "2027-01-15T08:00:00.000Z  prefill, 1 running     1      16  1.70 s  8.00 ms",
    );
    let page = scratch.read("page.html");
    let (open, folded) = page.split_once("<details>").unwrap();
    assert_has(open, "step time (decode, 1 running)");
    assert!(!folded.contains(">3,000<") && !folded.contains(">1,000<"), "{folded}");
}

#[test]
fn stalls_are_found_where_most_steps_of_their_size_stalled() {
    let prefills = [work(16, 8000), work(16, 3_300_000), work(16, 1_700_000)];
    let steps = prefills.into_iter().chain(vec![work(0, 2000); 9]);
    assert_eq!(engine(one_by_one(steps))["stalls"]["count"], 2);
}

#[test]
fn long_steps_with_a_reason_are_not_stalls() {
    let large_among_small =
        (0..40).map(|n| if n % 4 == 0 { work(8192, 900_000) } else { work(16, 8000) });
    let chunks_of_a_long_prompt = (1..60).map(|chunk| work(2048, 40_000 * chunk));
    let one_large = [work(0, 9000), work(0, 9000), work(0, 9000), work(8192, 900_000)];
    for steps in
        [Vec::from_iter(large_among_small), chunks_of_a_long_prompt.collect(), one_large.into()]
    {
        assert_eq!(engine(one_by_one(steps))["stalls"]["count"], 0);
    }
}

/// 1,500 steps as the cache fills. Each phase's noise has this `size`, and `carry` of it lasts from
/// one step to the next.
fn noisy_log(seed: u64, size: f64, carry: f64, trend: f64) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut normal = || size * 2.0 * (rng.f64() + rng.f64() + rng.f64() - 1.5);
    let mut noise = [0; 4].map(|_| normal());
    let row = |number: u64| {
        noise = noise.map(|last| carry * last + (1.0 - carry * carry).sqrt() * normal());
        let growth = 1.0 + trend * number as f64 / 1500.0;
        let time = |phase: usize, usual: f64| (usual * growth * noise[phase].exp()).round();
        let (schedule, execute, update) = (time(0, 200.0), time(1, 5000.0), time(2, 150.0));
        format!(
            r#"{{"version":1,"kind":"step","session":"00000000000000aa","dp_rank":0,"step":{number},"t_unix_ns":{},"step_us":{},"schedule_us":{schedule},"execute_us":{execute},"update_us":{update},"connector_us":{},"cache_size":{number},"capacity_blocks":4096,"running":1,"waiting":0,"scheduled_tokens":1,"prefill_tokens":0,"decode_tokens":1}}"#,
            START_NS + number * 20_000_000,
            schedule + execute + update,
            time(3, 100.0),
        ) + "\n"
    };
    (1..=1500).map(row).collect()
}

/// The trends in each of `count` noisy logs, which one report reads.
fn trends(count: u64, size: f64, carry: f64, trend: f64) -> Vec<Value> {
    let scratch = Scratch::new();
    for seed in 0..count {
        scratch.write(&format!("logs/{seed}"), noisy_log(seed, size, carry, trend));
    }
    let report = scratch.run("report logs --json").succeeds().json();
    assert_eq!(list(&report, "/engines").len() as u64, count);
    list(&report, "/engines").iter().map(|engine| engine["trends"].clone()).collect()
}

#[test]
fn noise_that_lasts_is_seldom_named_a_trend() {
    let named = trends(60, 0.1, 0.98, 0.0).into_iter().filter(|names| *names != json!([])).count();
    assert!(named <= 3, "{named} of 60");
}

#[test]
fn a_trend_of_five_percent_is_found_through_noise_that_lasts() {
    let all = json!(["cost", "schedule", "execute", "update", "connector"]);
    assert_eq!(trends(10, 0.015, 0.9, 0.05), vec![all; 10]);
}

#[test]
fn a_trend_of_one_percent_is_measured_and_not_named() {
    let found = &report(noisy_log(0, 0.001, 0.5, 0.01)).succeeds().json()["engines"][0];
    assert!(found["cost_slope_us_per_1000_blocks"]["low"].as_f64() > Some(30.0));
    assert_eq!(found["trends"], json!([]));
}

#[test]
fn a_trend_that_curves_or_jumps_is_found() {
    let shapes: [fn(u64) -> u64; 2] = [|size| size * size / 20_000, |size| size / 500 * 200];
    for added_us in shapes {
        let rows = (0..1000).map(|size| step(size, 1, 100 + added_us(size)));
        assert!(list(&engine(rows), "/trends").contains(&json!("schedule")));
    }
}

#[test]
fn step_times_are_binned_by_cache_size() {
    let rows =
        (0..16).flat_map(|bin| (1..=100).map(move |time| step(256 * bin + time, 1, bin + time)));
    let report = report(lines(rows)).succeeds().json();
    let bins = list(&report, "/engines/0/batches/0/bins");
    assert_eq!(bins.len(), 16);
    for (index, bin) in bins.iter().enumerate() {
        assert_eq!(
            json!([bin["cache_size_from"], bin["cache_size_to"], bin["steps"]]),
            json!([256 * index, 256 * index + 255, 100])
        );
        assert_eq!(
            bin["time_us"]["schedule"],
            json!({ "p50": 50 + index, "p90": 90 + index, "p99": 99 + index })
        );
    }
}

#[test]
fn load_that_rises_with_the_cache_is_not_taken_for_cache_cost() {
    // All of 33 to 64 requests are one row of the table, and steps there double in length.
    let rows = (0..4096).map(|size| step(size, 33 + size / 200 + size % 12, 100));
    let engine = &report(lines(rows)).succeeds().json()["engines"][0];
    assert_eq!(column(list(engine, "/batches"), "running_to"), json!([64]));
    assert_eq!(slope(engine, "step"), 0.0);
}

#[test]
fn a_real_cost_is_found_through_noise_and_slow_first_steps() {
    let mut noise = fastrand::Rng::with_seed(1);
    let rows = (0..12_000).map(|index| {
        let (size, warm_up) = (index.min(4000), if index < 20 { 5_000_000 } else { 0 });
        step(size, noise.u64(1..=6), 100 + size / 20 + noise.u64(..40) + warm_up)
    });
    let engine = &report(lines(rows)).succeeds().json()["engines"][0];
    assert_eq!(column(list(engine, "/batches"), "running_to"), json!([1, 2, 4, 8]));
    assert!((slope(engine, "schedule") - 50.0).abs() < 1.5, "{}", slope(engine, "schedule"));
    assert_eq!(slope(engine, "execute"), 0.0);
}

#[test]
fn a_cache_that_never_changes_has_no_slope() {
    let report = report(lines((0..99).map(|time| step(4000, 1, time)))).succeeds().json();
    assert_eq!(report["engines"][0]["slope_us_per_1000_blocks"]["step"], Value::Null);
}

#[test]
fn the_summary_says_which_phases_change_with_the_cache() {
    let says = |sizes: u64, schedule_us: fn(u64) -> u64, verdict: &str| {
        assert_has(&summary((0..=sizes).map(|size| step(size, 1, schedule_us(size))), ""), verdict);
    };
    says(99, |size| 2 * size, "step time grows by 198 µs, schedule time grows by 198 µs.");
    says(99, |size| 100 - size, "schedule time shrinks by 99.0 µs.");
    says(
        99,
        |size| fastrand::Rng::with_seed(size).u64(100..140),
        "No phase changes with the cache",
    );
    says(5, |size| 2 * size, "Too few steps");
}

#[test]
fn engines_that_share_a_file_are_kept_apart() {
    let engine = |session: &str, dp_rank, time| {
        with(step(1, 1, time), json!({ "session": session.repeat(16), "dp_rank": dp_rank }))
    };
    let rows = (0..3).flat_map(|_| [engine("a", 0, 10), engine("b", 1, 20), engine("c", 1, 30)]);
    let report = report(lines(rows)).succeeds().json();
    let engines = list(&report, "/engines");
    assert_eq!(column(engines, "label"), json!(["log dp0", "log dp1 bbbbbb", "log dp1 cccccc"]));
    assert_eq!(column(engines, "steps"), json!([3, 3, 3]));
    assert_eq!(engines[2]["time_us"]["schedule"]["p50"], 30);
}

#[test]
fn ranks_stand_side_by_side() {
    let scratch = Scratch::new();
    for (rank, device) in [(0, json!(null)), (1, json!(150))] {
        let row = json!({ "version": 1, "kind": "worker", "session": null, "dp_rank": 0, "rank": rank,
                          "execute_us": 100 + rank, "sample_us": 7, "device_us": device });
        scratch.write(&format!("run/worker.r{rank}"), lines(vec![row; 5]));
    }
    let stdout = scratch.run("report run run/worker.r0").succeeds().stdout;
    let table: Vec<String> = stdout
        .lines()
        .skip(3)
        .map(|line| Vec::from_iter(line.split_whitespace()).join(" "))
        .collect();
    assert_eq!(
        table,
        [
            "worker.r0 0 5 100 µs 100 µs 100 µs 7.00 µs - - -",
            "worker.r1 1 5 101 µs 101 µs 101 µs 7.00 µs 150 µs 150 µs 150 µs"
        ]
    );
}
