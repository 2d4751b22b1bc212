//! The causes and the advice on agents' workloads, against what the model knows to be true.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::logs::{assert_has, lines, list, report, request, summary, with};
use crate::model::{Fault, Fleet, run_agent};

const AMPLE: usize = 100_000;
const FAULTS: [(Fault, &str); 4] = [
    (Fault::Timestamp, "varying_value"),
    (Fault::ShuffledTools, "reordered"),
    (Fault::BlankedResults, "history"),
    (Fault::ChangedAnswer, "answer"),
];

fn server(rows: &[Value]) -> Value {
    report(lines(rows.to_vec())).succeeds().json()["servers"][0].take()
}

fn alone(fault: Fault) -> Fleet {
    let mut fleet = Fleet::new(1, AMPLE, 1);
    run_agent(&mut fleet, fault, 8, 1);
    fleet
}

fn gain(advice: &Value) -> f64 {
    advice["gain"].as_f64().unwrap_or(0.0)
}

#[test]
fn each_fault_is_named_first_with_what_removing_it_gives() {
    let clean = alone(Fault::None);
    assert_eq!(server(&clean.rows)["best_advice"], Value::Null);
    for (fault, pattern) in FAULTS {
        let faulty = alone(fault);
        let server = server(&faulty.rows);
        let best = list(&server, "/advice").iter().max_by(|a, b| gain(a).total_cmp(&gain(b)));
        let (best, real) = (best.unwrap(), clean.hit_rate() - faulty.hit_rate());
        assert_eq!(
            json!([server["best_advice"], best["pattern"]]),
            json!(["prefix_changed", pattern])
        );
        assert!((gain(best) - real).abs() < 0.05, "{fault:?} costs {real}: {best}");
    }
}

#[test]
fn a_varying_value_is_placed_within_its_block() {
    let changes = server(&alone(Fault::Timestamp).rows)["prefix_changes"][0].take();
    assert_eq!(json!([changes["from_token"], changes["to_token"]]), json!([32, 47]));
}

#[test]
fn retrieved_documents_are_not_taken_for_a_history() {
    let (mut fleet, mut random) = (Fleet::new(1, AMPLE, 1), fastrand::Rng::with_seed(1));
    let (system, mut documents) = (fleet.new_text(200), [300; 30].map(|size| fleet.new_text(size)));
    for _ in 0..60 {
        random.shuffle(&mut documents);
        let prompt = [&system[..], &documents[..3].concat(), &fleet.new_text(20)].concat();
        fleet.serve(0, &prompt, 10);
    }
    let changes = server(&fleet.rows)["prefix_changes"].take();
    let tokens = |pattern: &str| {
        let found = changes.as_array().unwrap().iter().find(|one| one["pattern"] == pattern);
        found.map_or(0, |one| one["tokens"].as_u64().unwrap())
    };
    assert_eq!(changes[0]["pattern"], "passages", "{changes}");
    assert!(10 * (tokens("history") + tokens("varying_value")) < tokens("passages"), "{changes}");
}

#[test]
fn no_smaller_block_is_advised_where_nothing_is_shared() {
    let mut fleet = Fleet::new(1, AMPLE, 1);
    for _ in 0..20 {
        let prompt = fleet.new_text(30);
        fleet.serve(0, &prompt, 1);
    }
    assert_has(&summary(fleet.rows, ""), "no change that would add a point");
}

#[test]
fn an_engines_settings_explain_their_misses() {
    let misses = |info: Value, second: Value| {
        let rows = [request(1, "abc", 0), second];
        server(&rows.map(|row| with(row, json!({ "engine_info": info }))))["misses"].take()
    };
    let eagle = json!({ "speculative_method": "eagle", "speculative_dropped_blocks": 1 });
    assert_eq!(misses(eagle, request(2, "abc", 2))["speculative"], 10);
    assert_eq!(misses(json!({ "prefix_caching": false }), request(2, "abc", 0))["caching_off"], 62);
}

#[test]
fn what_a_connector_loads_is_a_hit_that_more_blocks_cannot_gain() {
    let loaded = json!({ "observed_effective_cached_tokens": 30, "connector_hit_tokens": 30 });
    let evicting = with(request(2, "uvwxyz", 0), json!({ "evicted_blocks": 3 }));
    let server = server(&[request(1, "abc", 0), evicting, with(request(3, "abc", 0), loaded)]);
    assert_eq!(json!([server["connector_tokens"], server["best_advice"]]), json!([30, null]));
}

#[test]
fn a_sample_gives_the_exact_hit_rate_and_the_causes_within_its_stated_error() {
    let [exact, sampled] = [1, 4].map(|sample| {
        let mut fleet = Fleet::new(2, 1500, sample);
        for seed in 0..10 {
            run_agent(&mut fleet, [Fault::None, Fault::Timestamp][seed % 2], 6, seed as u64);
        }
        server(&fleet.rows)
    });
    assert_eq!(json!([sampled["hit_rate"], sampled["sample"]]), json!([exact["hit_rate"], 4]));
    let error = sampled["sampling_error"].as_f64().unwrap();
    assert!(error < 0.1, "{error}");
    for (cause, tokens) in exact["misses"].as_object().unwrap() {
        let difference = tokens.as_f64().unwrap() - sampled["misses"][cause].as_f64().unwrap();
        let share = difference.abs() / exact["prompt_tokens"].as_f64().unwrap();
        assert!(share <= error, "{cause} is {share} off, and the stated error is {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::with_cases(24)
    })]

    #[test]
    fn no_gain_exceeds_the_misses_that_it_addresses(
        faults in prop::collection::vec(0..=FAULTS.len(), 1..3),
        engines in 1..4_usize,
        capacity in 400..2500_usize,
        seed: u64,
    ) {
        let mut fleet = Fleet::new(engines, capacity, 1);
        for fault in faults {
            run_agent(&mut fleet, FAULTS.get(fault).map_or(Fault::None, |one| one.0), 4, seed);
        }
        let (server, truth) = (server(&fleet.rows), &fleet.truth);
        let share = |tokens: u64| tokens as f64 / truth.prompt as f64;
        let found = |cause: &str| share(server["misses"][cause].as_u64().unwrap());
        // A chunk's edge and the block in which a prompt ends are known only roughly.
        for (cause, tokens, tolerance) in [
            ("evicted", truth.evicted, 0.0),
            ("other_engine", truth.other_engine, 0.01),
            ("prefix_changed", truth.seen_before, 0.05),
        ] {
            prop_assert!((found(cause) - share(tokens)).abs() <= tolerance, "{cause}: {tokens} in {}", server["misses"]);
        }
        for advice in list(&server, "/advice") {
            let most = match advice["cause"].as_str().unwrap() {
                "other_engine" => found("other_engine") + found("evicted"),
                cause => found(cause),
            };
            prop_assert!(gain(advice) <= most + 1e-9, "{advice}");
        }
    }
}
