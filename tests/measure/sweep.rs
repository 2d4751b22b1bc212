//! `sweep` against the stub.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::scratch::{Run, Scratch, column, without_envelope};
use crate::stub::{ANSWER, Behaviour, Fault, Stub, prompt};

/// About ten requests, unless `flags` has other lengths or another pace.
fn line(stub: &Stub, flags: &str) -> String {
    let defaults =
        ["--rate 100", "--duration 0.1", "--input-tokens 64", "--output-tokens 4", "--seed 1"];
    let kept =
        defaults.into_iter().filter(|default| !flags.contains(default.split(' ').next().unwrap()));
    format!("sweep --url {} --output-dir out {} {flags}", stub.url, Vec::from_iter(kept).join(" "))
}

fn sweep(stub: &Stub, flags: &str) -> (Vec<Value>, Run) {
    let scratch = Scratch::new();
    let run = scratch.run(&line(stub, flags));
    let mut rows = scratch.rows("out/requests.jsonl");
    rows.sort_by_key(|row| row["req_id"].as_u64());
    (rows, run)
}

fn ns(row: &Value, field: &str) -> u64 {
    row[field].as_u64().unwrap()
}

#[test]
fn every_request_is_unique_forced_to_its_length_and_recorded() {
    let (stub, scratch) = (Stub::healthy(), Scratch::new());
    let run = scratch
        .run(&line(&stub, "--json"))
        .ends(0, "to fill it at this rate, use --duration 3 or more");
    let (rows, chats) = (scratch.rows("out/requests.jsonl"), stub.chats());
    assert!(rows.len() >= 3);
    assert_eq!(BTreeSet::from_iter(chats.iter().map(prompt)).len(), rows.len());
    for chat in &chats {
        let fields = ["max_tokens", "min_tokens", "temperature", "ignore_eos", "stream"];
        assert_eq!(json!(fields.map(|field| &chat[field])), json!([4, 4, 0, true, true]));
    }
    for row in &rows {
        let fields = [
            "rate_target",
            "input_tokens_target",
            "output_tokens_target",
            "prompt_tokens",
            "completion_tokens",
            "cached_tokens",
            "error",
        ];
        assert_eq!(json!(fields.map(|field| &row[field])), json!([100.0, 64, 4, 64, 4, 0, null]));
        let times = ["t_due_ns", "t_send_ns", "t_first_token_ns", "t_last_token_ns"];
        assert!(times.map(|field| ns(row, field)).is_sorted(), "{row}");
    }
    let summary = run.json();
    assert_eq!(summary["ok"], true);
    assert_eq!(summary["findings"][0]["code"], "cache-not-filled");
    assert_eq!(without_envelope(summary.clone()), scratch.rows("out/run_summary.json")[0]);
    let fields = [
        "rate",
        "input_tokens",
        "output_tokens",
        "duration_target_s",
        "n_requests",
        "completed",
        "cache_capacity_tokens",
    ];
    assert_eq!(
        json!(fields.map(|field| &summary[field])),
        json!([100.0, 64, 4, 0.1, rows.len(), true, 16_000])
    );
    assert!(!scratch.read("out/requests.jsonl").contains(ANSWER));
    assert_eq!(
        scratch.run("report out --json").succeeds().json()["sweeps"][0]["requests"],
        rows.len()
    );
}

#[test]
fn arrivals_are_poisson_and_do_not_wait_for_answers() {
    let stub =
        Stub::start(Behaviour { prefill: Duration::from_millis(300), ..Behaviour::default() });
    let (rows, run) = sweep(&stub, "--rate 2000 --duration 0.5 --inflight-cap 5");
    run.ends(0, "the first dropped_inflight_cap");
    let gaps: Vec<f64> = rows
        .windows(2)
        .map(|pair| (ns(&pair[1], "t_due_ns") - ns(&pair[0], "t_due_ns")) as f64)
        .collect();
    let mean = gaps.iter().sum::<f64>() / gaps.len() as f64;
    let spread =
        (gaps.iter().map(|gap| (gap - mean).powi(2)).sum::<f64>() / gaps.len() as f64).sqrt();
    // The timetable comes from the seed alone. An exponential's spread equals its mean.
    assert!(
        (mean / 500_000.0 - 1.0).abs() < 0.1 && (spread / mean - 1.0).abs() < 0.15,
        "{mean} {spread}"
    );
    for row in &rows {
        let dropped = row["error"] == "dropped_inflight_cap";
        assert_eq!(dropped, row["inflight_at_send"] == 5, "{row}");
        // So those still running at the end were drained.
        assert_eq!(dropped, row["t_last_token_ns"].is_null(), "{row}");
    }
    assert_eq!(rows.iter().filter(|row| row["error"].is_null()).count(), stub.chats().len());
}

#[test]
fn a_role_only_chunk_is_not_a_first_token() {
    let stub =
        Stub::start(Behaviour { prefill: Duration::from_millis(200), ..Behaviour::default() });
    let (rows, _) = sweep(&stub, "");
    let first_role_ns = stub.seen.lock().unwrap().role_sent_ns[0];
    assert!(rows.iter().all(|row| ns(row, "t_first_token_ns") > first_role_ns + 190_000_000));
}

#[test]
fn a_seed_repeats_the_prompts_and_no_seed_does_not() {
    let prompts = |seed: &str| {
        let stub = Stub::healthy();
        Scratch::new().run(&line(&stub, "--rate 400").replace("--seed 1", seed)).succeeds();
        BTreeSet::from_iter(stub.chats().iter().map(|chat| prompt(chat).to_owned()))
    };
    assert_eq!(prompts("--seed 7"), prompts("--seed 7"));
    assert!(prompts("").is_disjoint(&prompts("")));
}

#[test]
fn a_seed_that_the_server_has_seen_is_warned_of_once() {
    let stub = Stub::healthy();
    let warnings = || sweep(&stub, "").1.succeeds().stderr.matches("has seen this --seed").count();
    assert_eq!([warnings(), warnings()], [0, 1]);
}

#[test]
fn the_length_is_calibrated_to_the_tokenizer() {
    let stub = Stub::start(Behaviour { splits: 2, ..Behaviour::default() });
    let (rows, _) = sweep(&stub, "--input-tokens 310");
    assert_eq!(column(&rows, "prompt_tokens"), json!(vec![310; rows.len()]));
}

#[test]
fn a_length_that_the_server_counts_otherwise_is_warned_of_once() {
    let stub = Stub::start(Behaviour { fault: Fault::MiscountPrompt, ..Behaviour::default() });
    let stderr = sweep(&stub, "--input-tokens 40").1.succeeds().stderr;
    assert_eq!(stderr.matches("had 41 input and 4 output tokens, not the 40 and 4").count(), 1);
}

#[test]
fn several_engines_share_the_load_and_their_cache_counts_once() {
    let stub = Stub::start(Behaviour { more_engines: 1, ..Behaviour::default() });
    assert_eq!(sweep(&stub, "--json").1.succeeds().json()["cache_capacity_tokens"], 16_000);
    assert!(stub.chats().iter().any(|chat| chat["engine"] == 1));
}

#[test]
fn each_failure_has_its_code_and_no_text_is_saved() {
    for (fault, code) in [
        (Fault::Refuse, "http_400"),
        (Fault::Disconnect, "connection"),
        (Fault::ErrorEvent, "stream_error"),
        (Fault::EndsWith("error"), "stream_error"),
        (Fault::EndsWith("abort"), "stream_abort"),
        (Fault::NotJson, "stream_malformed"),
        (Fault::NoFinishReason, "stream_incomplete"),
        (Fault::NoUsage, "stream_incomplete"),
        (Fault::NoDone, "stream_incomplete"),
        (Fault::Hang, "timeout"),
    ] {
        let stub = Stub::start(Behaviour { fault, ..Behaviour::default() });
        let (rows, run) = sweep(&stub, if fault == Fault::Hang { "--timeout 2" } else { "" });
        run.ends(1, &format!("{0} of {0} requests failed", rows.len()));
        assert_eq!(column(&rows, "error"), json!(vec![code; rows.len()]));
        assert!(!json!(rows).to_string().contains(&prompt(&stub.chats()[0])[..20]));
    }
}

#[test]
fn a_server_that_has_gone_ends_the_run_early() {
    let stub = Stub::start(Behaviour { fault: Fault::Disconnect, ..Behaviour::default() });
    let (rows, run) = sweep(&stub, "--duration 60 --json");
    assert_eq!(run.ends(3, "20 failed connections in a row").json()["completed"], false);
    assert_eq!(rows.len(), 20);
}

#[test]
fn ctrl_c_keeps_the_finished_rows_and_the_summary() {
    let stub =
        Stub::start(Behaviour { fault: Fault::Hang, healthy_requests: 3, ..Behaviour::default() });
    let scratch = Scratch::new();
    let child = scratch.command(&line(&stub, "--rate 20 --duration 60")).spawn().unwrap();
    let ready =
        || stub.chats().len() > 3 && scratch.read("out/requests.jsonl").lines().count() == 3;
    Run::interrupted(child, ready).ends(130, "interrupted");
    assert_eq!(column(&scratch.rows("out/requests.jsonl"), "error"), json!([null, null, null]));
    let summary = &scratch.rows("out/run_summary.json")[0];
    assert_eq!(json!([summary["n_requests"], summary["completed"]]), json!([3, false]));
    assert!(summary["n_abandoned"].as_u64() > Some(0));
}

#[test]
fn bad_settings_send_no_request() {
    let (stub, scratch) = (Stub::healthy(), Scratch::new());
    for (flags, code, message) in [
        ("--rate 0", 2, "expected a number from"),
        ("--rate NaN", 2, "expected a number from"),
        ("--duration 1e30", 2, "expected a number from"),
        ("--inflight-cap 0", 2, "--inflight-cap"),
        ("--input-tokens 5", 2, "--input-tokens must be over 11"),
        ("--input-tokens 500000 --output-tokens 200000", 1, "max_model_len of 600000"),
    ] {
        scratch.run(&line(&stub, flags)).ends(code, message);
    }
    scratch.write("out/requests.jsonl", "precious");
    scratch.run(&line(&stub, "")).ends(2, "requests.jsonl already exists");
    assert_eq!(scratch.read("out/requests.jsonl"), "precious");
    assert!(stub.chats().is_empty());
}
