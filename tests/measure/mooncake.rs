//! Reading and writing Mooncake's trace format.

use serde_json::json;

use crate::logs::{lines, list, report};
use crate::model::{Fault, Fleet, run_agent};
use crate::scratch::{Scratch, column};

fn agent(sample: u64) -> (Scratch, Fleet) {
    let (scratch, mut fleet) = (Scratch::new(), Fleet::new(1, 100_000, sample));
    run_agent(&mut fleet, Fault::ChangedAnswer, 4, 1);
    scratch.write("trace", lines(fleet.rows.clone()));
    (scratch, fleet)
}

#[test]
fn a_mooncake_trace_hits_its_whole_blocks() {
    let row = |timestamp, input_length, hash_ids: &[u32]| json!({ "timestamp": timestamp, "input_length": input_length, "output_length": 1, "hash_ids": hash_ids });
    let rows = [row(0, 1100, &[0, 1, 2]), row(5, 1100, &[0, 1, 2]), row(9, 1030, &[0, 3, 4])];
    let server = report(lines(rows)).succeeds().json()["servers"][0].take();
    assert_eq!(json!([server["prompt_tokens"], server["cached_tokens"]]), json!([3230, 1536]));
}

#[test]
fn an_export_gives_the_traced_hit_rate_and_replaces_no_file() {
    let (scratch, fleet) = agent(1);
    scratch
        .run("report trace --export-mooncake out")
        .ends(0, "24 requests to out, with blocks of 16");
    let found = scratch.run("report out --json").succeeds().json();
    let hit_rate = found["servers"][0]["hit_rate"].as_f64().unwrap();
    assert!((hit_rate - fleet.hit_rate()).abs() < 0.001, "{hit_rate}");
    scratch.run("report trace --export-mooncake out").ends(2, "out");
}

#[test]
fn a_sampled_trace_is_not_exported() {
    agent(4).0.run("report trace --export-mooncake out").ends(2, "needs every block's hash");
}

#[test]
fn two_mooncake_traces_are_two_runs() {
    let (scratch, _) = agent(1);
    for name in ["a", "b"] {
        scratch.run(&format!("report trace --export-mooncake {name}")).succeeds();
    }
    let found = scratch.run("report a b --json").succeeds().json();
    assert_eq!(column(list(&found, "/servers"), "requests"), json!([24, 24]));
}

#[test]
fn the_page_does_not_replace_the_export() {
    agent(1).0.run("report trace --export-mooncake out --html out").ends(2, "would replace out");
}
