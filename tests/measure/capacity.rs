//! The model of vLLM's eviction order, on traces small enough to work out on paper.

use serde_json::{Value, json};

use crate::logs::{change, in_turn, request, summary, with};

fn cache(rows: impl IntoIterator<Item = Value>, flags: &str) -> Value {
    let mut report: Value = summary(rows, &format!("--json {flags}")).parse().unwrap();
    report["caches"][0].take()
}

/// How many blocks hit, in all, when `num_gpu_blocks` is `capacity`.
fn hits(rows: &[Value], capacity: u64) -> u64 {
    let cache = cache(rows.to_vec(), &format!("--capacity {capacity}"));
    let points = cache["capacity_curve"]["points"].as_array().unwrap();
    let point = points.iter().find(|point| point["capacity_blocks"] == capacity).unwrap();
    let tokens =
        point["hit_rate"].as_f64().unwrap() * cache["live"]["prompt_tokens"].as_f64().unwrap();
    (tokens / 10.0).round() as u64
}

#[test]
fn a_prefix_loses_its_last_block_first() {
    // With the placeholder, `xyz` needs five blocks. Whatever is left still holds the start of `abc`.
    let rows = in_turn(&["abc", "xyz", "abc"]);
    assert_eq!([5, 6, 7, 8].map(|capacity| hits(&rows, capacity)), [0, 1, 2, 3]);
}

#[test]
fn a_hit_makes_a_block_the_last_to_go() {
    assert_eq!(hits(&in_turn(&["a", "b", "a", "c", "a"]), 4), 2);
    assert_eq!(hits(&in_turn(&["a", "b", "a", "c", "b"]), 4), 1);
}

#[test]
fn before_0_24_a_released_partial_block_takes_up_room() {
    let hits_in = |version: &str| {
        let rows = in_turn(&["a", "b", "c", "a"])
            .into_iter()
            .map(|row| with(row, json!({ "vllm_version": version })));
        hits(&Vec::from_iter(rows), 5)
    };
    assert_eq!(["0.11.0", "0.23.0+cu129", "0.24.0", "1.0.0"].map(hits_in), [0, 0, 1, 1]);
}

#[test]
fn the_last_token_of_a_prompt_is_always_computed() {
    let mut rows = in_turn(&["abc", "abc"]);
    change(&mut rows, 1, json!({ "prompt_tokens": 30, "prompt_allocated_blocks": 3 }));
    assert_eq!(hits(&rows, 100), 2);
}

#[test]
fn an_answer_is_cached_for_the_next_turn() {
    let mut rows = in_turn(&["abc", "abcd"]);
    change(&mut rows, 0, json!({ "prompt_tokens": 11, "prompt_allocated_blocks": 2 }));
    assert_eq!(hits(&rows, 100), 3);
}

#[test]
fn a_running_request_keeps_its_blocks_though_its_row_comes_last() {
    let mut rows = in_turn(&["ab", "x", "y", "z", "ab"]);
    assert_eq!(hits(&rows, 6), 1);
    change(&mut rows, 0, json!({ "finished_unix_ns": 999 }));
    rows.rotate_left(1);
    assert_eq!(hits(&rows, 6), 2);
}

#[test]
fn what_has_ended_is_kept_only_in_the_room_that_running_requests_leave() {
    let mut rows = in_turn(&["abc", "xyz", "xyz"]);
    change(&mut rows, 0, json!({ "finished_unix_ns": 999 }));
    rows.rotate_left(1);
    assert_eq!([5, 7, 9].map(|capacity| hits(&rows, capacity)), [0, 1, 3]);
}

#[test]
fn a_reset_empties_the_cache() {
    let mut rows = in_turn(&["abc", "abc"]);
    change(&mut rows, 1, json!({ "cache_resets": 1 }));
    assert_eq!(hits(&rows, 100), 0);
}

#[test]
fn replayed_requests_fill_the_cache_and_count_in_no_rate() {
    let replayed = |ordinal, hit| with(request(ordinal, "abc", hit), json!({ "replay": true }));
    let cache = cache([replayed(1, 0), replayed(2, 3), request(3, "abxy", 2)], "");
    let curve = &cache["capacity_curve"];
    assert_eq!(
        json!([cache["live"]["hit_rate"], curve["measured_hit_rate"], curve["unlimited_hit_rate"]]),
        json!(vec![20.0 / 41.0; 3])
    );
    assert_eq!(cache["replayed"]["hit_rate"], 30.0 / 62.0);
    assert_eq!(curve["caveats"], json!([]));
}

#[test]
fn the_curve_says_when_it_is_not_to_be_trusted() {
    let huge = with(request(3, "a", 0), json!({ "allocated_blocks": 4_000_000_000_u64 }));
    for (rows, flags, caveat) in [
        (in_turn(&["abc", "abc"]), "", "the model is 48.4 points from the server"),
        (vec![request(7, "a", 0)], "", "whose blocks the model cannot see: 6"),
        (vec![request(1, "abc", 0)], "--capacity 2", "Under 5 blocks"),
        (vec![request(1, "b", 0), huge], "--capacity 9", "Under 4,000,000,001 blocks"),
    ] {
        let caveats = cache(rows, flags)["capacity_curve"]["caveats"].to_string();
        assert!(caveats.contains(caveat), "{caveats}");
    }
}

#[test]
fn there_is_no_curve_where_the_model_does_not_apply() {
    for (changes, reason) in [
        (json!({ "hash_encoding": null, "block_hashes": null }), "no block hashes"),
        (
            json!({ "kv_groups": [{ "kind": "full" }, { "kind": "mamba" }] }),
            "several KV cache groups",
        ),
        (json!({ "replay": true }), "no client's request"),
    ] {
        let cache = cache([with(request(1, "abc", 0), changes)], "");
        assert!(cache["capacity_curve"].is_null());
        assert!(cache["no_curve_because"].as_str().unwrap().contains(reason));
    }
}
