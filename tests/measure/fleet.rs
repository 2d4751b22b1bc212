//! Many engines, and how their hit rate goes over time.

use serde_json::{Value, json};

use crate::logs::{START_NS, assert_has, lines, list, report, request, summary, with};
use crate::model::{Fault, Fleet, run_agent};
use crate::scratch::{Scratch, column};

const START_S: u64 = START_NS / 1_000_000_000;

/// One engine, whose clients put a time into their prompts from the 97th second to the 192nd.
fn bad_deploy() -> Vec<Value> {
    let mut fleet = Fleet::new(1, 100_000, 1);
    for fault in [Fault::None, Fault::Timestamp, Fault::None] {
        run_agent(&mut fleet, fault, 16, 1);
    }
    fleet.rows
}

fn servers(rows: Vec<Value>, flags: &str) -> Vec<Value> {
    list(&summary(rows, &format!("--json {flags}")).parse().unwrap(), "/servers").to_vec()
}

#[test]
fn the_moments_at_which_the_hit_rate_changed_are_named() {
    let phases = servers(bad_deploy(), "").remove(0)["phases"].take();
    let starts = phases.as_array().unwrap().iter().map(|one| one["from_unix_ns"].as_u64().unwrap());
    let starts = Vec::from_iter(starts.map(|time_ns| time_ns / 1_000_000_000 - START_S));
    for moment in [96, 192] {
        assert!(starts.iter().any(|start| start.abs_diff(moment) <= 1), "{starts:?}");
    }
    assert_has(&summary(bad_deploy(), ""), "prefix changed, +");
}

#[test]
fn a_stretch_of_time_keeps_the_history_from_before_it() {
    let rows = || (1..=4).map(|turn| with(request(turn, "abc", 0), at(turn))).collect();
    let part = &servers(rows(), &format!("--since {} --until {}", START_S + 2, START_S + 4))[0];
    assert_eq!(json!([part["requests"], part["misses"]["first_seen"]]), json!([2, 0]));
    let parts = servers(rows(), &format!("--split-at {}", START_S + 2));
    assert_eq!(column(&parts, "requests"), json!([1, 3]));
}

fn at(second: u64) -> Value {
    let time_ns = START_NS + second * 1_000_000_000;
    json!({ "admitted_unix_ns": time_ns, "finished_unix_ns": time_ns + 1 })
}

#[test]
fn two_folders_of_one_engine_are_compared_and_not_averaged() {
    let (scratch, rows) = (Scratch::new(), bad_deploy());
    scratch.write("before/trace", lines(rows[..96].to_vec()));
    scratch.write("after/trace", lines(rows[96..192].to_vec()));
    let found = scratch.run("report before after --json").succeeds().json();
    assert_eq!(column(list(&found, "/servers"), "best_advice"), json!([null, "prefix_changed"]));
    let text = scratch.run("report before after").succeeds().stdout;
    assert_has(text.split("Answers").next().unwrap(), "prefix changed");
}

#[test]
fn forty_pods_are_one_answer_whatever_the_order_of_their_files() {
    let mut fleet = Fleet::new(40, 100_000, 1);
    run_agent(&mut fleet, Fault::None, 60, 1);
    let scratch = Scratch::new();
    for pod in 0..40 {
        let own = |row: &&Value| row["trace_session_sha256"] == format!("{pod:016x}");
        scratch.write(&format!("logs/pod-{pod}"), lines(fleet.rows.iter().filter(own).cloned()));
    }
    let found = scratch.run("report logs --json").succeeds().json();
    let [server] = list(&found, "/servers") else { panic!("{}", found["servers"]) };
    assert_eq!(server["misses"]["other_engine"], fleet.truth.other_engine);
    let text = scratch.run("report logs").succeeds().stdout;
    assert!(text.lines().count() < 100, "{text}");
}

#[test]
fn engines_with_different_keys_are_not_compared() {
    let mut fleet = Fleet::new(2, 100_000, 1);
    run_agent(&mut fleet, Fault::None, 2, 1);
    fleet.rows.iter_mut().for_each(|row| row["hash_key_id"] = row["trace_session_sha256"].clone());
    assert_has(&summary(fleet.rows, ""), "Give them one VPATCH_TRACE_KEY");
}

#[test]
fn the_curve_has_gib_and_goes_on_until_it_is_flat() {
    let mut fleet = Fleet::new(1, 400, 1);
    run_agent(&mut fleet, Fault::None, 60, 1);
    let curve = report(lines(fleet.rows)).succeeds().json()["caches"][0]["capacity_curve"].take();
    let last = list(&curve, "/points").last().unwrap();
    assert_eq!(last["hit_rate"], curve["unlimited_hit_rate"]);
    assert_eq!(json!([last["capacity_blocks"], last["capacity_gib"]]), json!([12_800, 12.5]));
}

#[test]
fn a_row_that_a_rotation_has_split_counts() {
    let (scratch, rows) = (Scratch::new(), [1, 2, 3].map(|turn| request(turn, "a", 0).to_string()));
    let piece = |tag, text: &str| format!("2026-01-01T00:00:00Z stdout {tag} {text}\n");
    scratch.write("pod/0.log.20260101", piece('F', &rows[0]) + &piece('P', &rows[1][..99]));
    scratch.write("pod/0.log", piece('F', &rows[1][99..]) + &piece('F', &rows[2]));
    assert_eq!(scratch.run("report pod --json").succeeds().json()["servers"][0]["requests"], 3);
}
