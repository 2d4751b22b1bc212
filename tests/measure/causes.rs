//! Why tokens missed, on traces small enough to work out on paper. A block has ten tokens.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::logs::{assert_has, change, in_turn, lines, list, report, request, summary, with};
use crate::scratch::{Scratch, column};

/// The causes with any token. They must add up to the uncached tokens.
fn causes(cache: &Value) -> Value {
    let mut misses = cache["misses"].as_object().unwrap().clone();
    let tokens = |field: &str| cache["live"][field].as_u64().unwrap();
    let sum: u64 = misses.values().map(|tokens| tokens.as_u64().unwrap()).sum();
    assert_eq!((misses.len(), sum), (12, tokens("prompt_tokens") - tokens("cached_tokens")));
    misses.retain(|_, tokens| *tokens != 0);
    misses.into()
}

fn findings(rows: impl IntoIterator<Item = Value>) -> Value {
    report(lines(rows)).succeeds().json()
}

/// The causes in the last engine's cache, without the one token that ends each prompt.
fn misses(rows: impl IntoIterator<Item = Value>) -> Value {
    let mut found = causes(list(&findings(rows), "/caches").last().unwrap());
    found.as_object_mut().unwrap().remove("partial_block");
    found
}

/// The `ordinal`th request of another engine, at the time of this one's `turn`th.
fn on(session: &str, dp_rank: u64, turn: u64, row: Value) -> Value {
    let times = request(turn, "", 0);
    let changes = json!({
        "trace_session_sha256": session.repeat(16), "dp_rank": dp_rank,
        "admitted_unix_ns": times["admitted_unix_ns"], "finished_unix_ns": times["finished_unix_ns"],
    });
    with(row, changes)
}

#[test]
fn new_blocks_are_first_seen_and_the_tail_is_partial() {
    // The second prompt ends on a block's edge, so its last block is computed again.
    let whole = with(request(2, "abc", 2), json!({ "prompt_tokens": 30 }));
    let found = findings([request(1, "abc", 0), whole, request(3, "abx", 2)]);
    assert_eq!(causes(&found["caches"][0]), json!({ "first_seen": 40, "partial_block": 12 }));
}

#[test]
fn a_block_that_had_to_make_room_is_evicted_and_the_advice_says_how_many_more_would_do() {
    let mut rows = in_turn(&["abc", "uvwxyz", "abcd"]);
    rows[1]["evicted_blocks"] = json!(3);
    assert_eq!(misses(rows.clone()), json!({ "first_seen": 100, "evicted": 30 }));
    let server = &findings(rows)["servers"][0];
    assert_eq!(server["best_advice"], "evicted");
    assert_eq!(server["advice"][1]["gain"], 30.0 / 133.0);
    assert_has(server["advice"][1]["text"].as_str().unwrap(), "4 more blocks, 12 in all");
}

#[test]
fn a_block_that_cannot_have_been_evicted_is_unexplained() {
    assert_eq!(misses(in_turn(&["ab", "ab"])), json!({ "first_seen": 20, "unexplained": 20 }));

    // The cache is full and evicts, but nothing like a turn of it lies between the last two.
    let mut rows = in_turn(&["ABCDEFGHIJKLMNOPQRS", "a", "x", "a"]);
    rows.iter_mut().for_each(|row| row["capacity_blocks"] = json!(21));
    (1..3).for_each(|row| change(&mut rows, row, json!({ "evicted_blocks": 1 })));
    assert_eq!(misses(rows)["unexplained"], 10);
}

#[test]
fn the_servers_own_evictions_count_where_the_model_cannot_see_what_fills_the_cache() {
    let mut rows =
        Vec::from_iter((901..).zip(["ab", "x", "ab"]).map(|(n, blocks)| request(n, blocks, 0)));
    rows.iter_mut().for_each(|row| row["capacity_blocks"] = json!(500));
    rows[1]["evicted_blocks"] = json!(2);
    assert_eq!(misses(rows.clone()), json!({ "first_seen": 30, "evicted": 20 }));
    assert_has(&summary(rows, ""), "the first rows are missing: the trace begins at request 901");
}

#[test]
fn a_reset_takes_what_came_before_it_once() {
    let mut rows = in_turn(&["ab", "abc", "abc"]);
    (1..3).for_each(|row| change(&mut rows, row, json!({ "cache_resets": 1 })));
    assert_eq!(misses(rows), json!({ "first_seen": 30, "reset": 20, "unexplained": 30 }));
}

#[test]
fn a_block_is_in_flight_until_its_request_has_computed_it() {
    let second_misses = |first: Value| {
        let first = with(with(request(1, "abc", 0), json!({ "finished_unix_ns": 999 })), first);
        misses([request(2, "abc", 1), first])
    };
    let with_cause = |cause: &str| json!({ "first_seen": 30, cause: 20 });
    assert_eq!(second_misses(json!({})), with_cause("in_flight"));
    // The first token came 50 ns after admission, and 50 before the second request.
    let prefilled = json!({ "ttft_s": 1.000_000_05, "time_in_queue_s": 1.0 });
    assert_eq!(second_misses(prefilled.clone()), with_cause("unexplained"));
    assert_eq!(
        second_misses(with(prefilled.clone(), json!({ "preemptions": 1 }))),
        with_cause("evicted")
    );
    let answering = with(prefilled, json!({ "prompt_tokens": 11 }));
    assert_eq!(second_misses(answering), json!({ "first_seen": 10, "in_flight": 20 }));
}

#[test]
fn a_block_on_another_engine_counts_while_it_is_cached_there() {
    let second = |first: &[&str], changes| {
        misses(
            in_turn(first).into_iter().chain([with(on("b", 1, 9, request(1, "abcd", 0)), changes)]),
        )
    };
    assert_eq!(second(&["abc"], json!({})), json!({ "first_seen": 10, "other_engine": 30 }));
    assert_eq!(
        second(&["abc", "vwxyz"], json!({})),
        json!({ "first_seen": 30, "other_engine": 10 })
    );
    assert_eq!(second(&["abc"], json!({ "cache_resets": 1 })), json!({ "first_seen": 40 }));
    assert_eq!(second(&["abc"], json!({ "admitted_unix_ns": 1 })), json!({ "first_seen": 40 }));
}

#[test]
fn sticky_routing_gains_what_one_engine_lost_and_another_has() {
    let rows = [
        on("a", 0, 1, request(1, "abc", 0)),
        on("b", 1, 2, request(1, "abc", 0)),
        on("a", 0, 3, request(2, "uvwxyz", 0)),
        on("a", 0, 4, request(3, "abc", 0)),
    ];
    let server = &findings(rows)["servers"][0];
    assert_eq!(
        json!([server["label"], server["best_advice"]]),
        json!(["log (2 engines)", "other_engine"])
    );
    assert_eq!([&server["misses"]["evicted"], &server["misses"]["other_engine"]], [30, 30]);
    assert_eq!((server["advice"][2]["gain"].as_f64().unwrap() * 154.0).round(), 60.0);
}

#[test]
fn replicas_are_one_server_and_restarts_and_other_folders_are_not() {
    let other_engine = |second_file: &str, turn| {
        let scratch = Scratch::new();
        scratch.write(
            "run/a",
            lines([on("a", 0, 1, request(1, "abc", 0)), on("a", 0, 5, request(2, "x", 0))]),
        );
        scratch.write(second_file, lines([on("b", 0, turn, request(1, "abc", 0))]));
        let found = scratch.run(&format!("report run/a {second_file} --json")).succeeds().json();
        let caveats = found["servers"][0]["caveats"].to_string();
        (
            found["caches"][1]["misses"]["other_engine"].clone(),
            list(&found, "/servers").len(),
            caveats.contains("one folder"),
        )
    };
    assert_eq!(other_engine("run/b", 3), (json!(30), 1, false));
    assert_eq!(other_engine("run/b", 7), (json!(0), 2, false));
    assert_eq!(other_engine("other/b", 3), (json!(0), 2, true));
}

#[test]
fn engines_that_share_no_block_may_hash_differently() {
    let text = |blocks| summary([request(1, "abc", 0), on("b", 1, 2, request(1, blocks, 0))], "");
    assert_has(&text("ABC"), "log dp0: it has no block in common with another engine");
    assert!(!text("aBC").contains("PYTHONHASHSEED"));
}

#[test]
fn a_kv_group_holds_back_what_another_group_had() {
    let groups = |attention, mamba| {
        json!({ "kv_groups": [{ "kind": "full_attention", "hit_tokens": attention },
                              { "kind": "mamba", "hit_tokens": mamba }] })
    };
    let rows =
        [with(request(1, "abc", 0), groups(0, 0)), with(request(2, "abxy", 1), groups(25, 10))];
    assert_eq!(misses(rows.clone()), json!({ "first_seen": 45, "kv_group": 15 }));
    assert_has(&summary(rows, ""), "most: Keep more checkpoints of the mamba group");
}

#[test]
fn the_gates_requests_fill_the_cache_and_have_no_misses() {
    let mut rows = in_turn(&["abc", "abc"]);
    change(&mut rows, 0, json!({ "replay": true }));
    change(&mut rows, 1, json!({ "cache_resets": 1 }));
    assert_eq!(misses(rows), json!({ "reset": 30 }));
}

#[test]
fn blocks_with_no_hash_are_unexplained_unless_they_follow_a_new_one() {
    let aborted = |row| with(row, json!({ "prompt_tokens": 51, "prompt_allocated_blocks": 6 }));
    let rows = [aborted(request(1, "ab", 0)), aborted(request(2, "ab", 2))];
    assert_eq!(misses(rows), json!({ "first_seen": 50, "unexplained": 30 }));

    let bare = with(request(1, "abc", 1), json!({ "hash_encoding": null, "block_hashes": null }));
    assert_eq!(misses([bare.clone()]), json!({ "unexplained": 20 }));
    assert_has(&summary([bare], ""), "unexplained, because the trace has no block hashes");
}

#[test]
fn prompts_under_one_block_are_said_to_be_so() {
    let short = |n| with(request(n, "", 0), json!({ "prompt_tokens": 300, "block_size": 784 }));
    assert_has(
        &summary((1..9).map(short), ""),
        "most: Every prompt is shorter than a block of 784",
    );
}

#[test]
fn a_large_block_loses_about_half_of_itself_after_each_hit() {
    let large = |n, hit: u64| {
        let changes = json!({ "block_size": 256, "prompt_tokens": 500, "observed_effective_cached_tokens": 256 * hit });
        with(request(n, "a", hit), changes)
    };
    let server = &findings([large(1, 0), large(2, 1)])["servers"][0];
    assert_eq!(
        json!([server["best_advice"], server["advice"][1]["gain"]]),
        json!(["partial_block", 0.114])
    );
}

#[test]
fn a_timestamp_in_a_system_prompt_shows_as_the_place_where_prompts_part() {
    let prompts = ["abCD", "abEF", "abGH", "abIJ", "x", "xy", "xyz"];
    let hits = [0, 2, 2, 2, 0, 1, 2];
    let rows = Vec::from_iter(
        (1..).zip(prompts).zip(hits).map(|((n, blocks), hit)| request(n, blocks, hit)),
    );
    let found = findings(rows.clone());
    let prefixes = list(&found, "/caches/0/prefixes");
    // The turns of the conversation `x` part nowhere.
    assert_eq!(column(prefixes, "shared_tokens"), json!([20, 0]));
    let expected = json!({ "shared_tokens": 20, "requests": 4, "branches": 4, "ending": 0,
                           "uncached_tokens_after": 63, "example": rows[3]["request_id_sha256"] });
    assert_eq!(prefixes[0], expected);
    assert_has(
        &summary(rows, ""),
        "most: Look at tokens 20 to 29: 4 prompts diverge into 4 variants",
    );
}

#[test]
fn one_request_is_explained_by_any_of_its_names() {
    let mut rows = in_turn(&["abcd", "ax", "abcXY"]);
    rows[2] = with(request(3, "abcXY", 1), json!({ "trace_request": "f".repeat(24) }));
    change(&mut rows, 2, json!({ "cache_resets": 1 }));
    let text = summary(rows.clone(), "--request chatcmpl-3");
    let digest = |row: usize| rows[row]["request_id_sha256"].as_str().unwrap();
    let expected = format!(
        "Request

  Request 3 of log found 10 of its 51 prompt tokens cached.

  what                from token  to  tokens
  cached                       0   9      10
  lost in a reset             10  29      20
  never seen before           30  49      20
  partial last block          50  50       1

  It shared most with request 1 of log ({}), admitted 0.200 µs before it: 30 tokens. They diverge within tokens 30 to 39.

  log: an earlier cache-trace wrote it, with no fingerprints or settings, so text that follows a change in a prompt counts as never seen, and speculative decoding does not show.
",
        digest(0)
    );
    assert_eq!(text, expected);
    for name in ["3", digest(2), &digest(2).to_uppercase(), &"f".repeat(24)] {
        assert_eq!(summary(rows.clone(), &format!("--request {name}")), expected);
    }
    let found: Value = summary(rows.clone(), "--request 3 --json").parse().unwrap();
    assert_eq!(
        found["requests"][0]["misses"][0],
        json!({ "from": 10, "to": 30, "cause": "reset" })
    );
    assert_has(
        &summary(rows.clone(), "--request 1"),
        "No earlier request in the trace has its first block",
    );

    let scratch = Scratch::new();
    scratch.write("log", lines(rows));
    scratch
        .run("report log --request chatcmpl-4")
        .ends(2, "no row of a cache trace is of the request `chatcmpl-4`");
}

#[test]
fn the_closest_request_may_be_on_another_engine() {
    let rows = [request(1, "ax", 0), on("b", 1, 2, request(7, "abc", 0)), request(3, "abc", 1)];
    let text = summary(rows, "--request 3");
    assert_has(&text, "on another engine           10  29");
    assert_has(&text, "request 7 of log dp1");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn the_causes_add_up_whatever_the_rows_say(
        rows in prop::collection::vec(("[a-d]{0,5}", any::<[u8; 9]>()), 1..30),
    ) {
        let rows = (1..).zip(rows).map(|(ordinal, (blocks, dice))| {
            let [rank, prompt, cached, group, start, length, resets, capacity, evicted] = dice.map(u64::from);
            let changes = json!({
                "prompt_tokens": prompt % 70, "observed_effective_cached_tokens": cached % (prompt % 70 + 1),
                "kv_groups": (group < 70).then(|| json!([{ "hit_tokens": group }, { "hit_tokens": null }])),
                "admitted_unix_ns": (start > 9).then_some(start), "finished_unix_ns": start + length / 4,
                "cache_resets": resets / 100, "capacity_blocks": capacity % 9, "evicted_blocks": evicted % 2,
                "dp_rank": rank % 2, "replay": rank > 230, "block_size": 10 - rank / 240,
            });
            with(request(ordinal, &blocks, cached % 3), changes)
        });
        let found: Value = summary(rows, "--json --request 1").parse().unwrap();
        list(&found, "/caches").iter().for_each(|cache| drop(causes(cache)));
    }
}

#[test]
fn ttft_is_grouped_by_cached_share() {
    let timed = |ordinal, hit, ttft_s: f64| {
        with(request(ordinal, "abcd", hit), json!({ "ttft_s": ttft_s, "evicted_blocks": 2 }))
    };
    let queued = with(request(4, "", 0), json!({ "admitted_unix_ns": null, "ttft_s": null }));
    let rows = [timed(1, 0, 0.0002), timed(2, 2, 0.0001), timed(3, 4, 0.000_05), queued];
    let cache = &report(lines(rows)).succeeds().json()["caches"][0];
    let bands = list(cache, "/live/by_hit_share");
    assert_eq!(
        json!(Vec::from_iter(bands.iter().map(|band| &band["ttft_us"]["p50"]))),
        json!([200, null, 100, null, 50])
    );
    assert_eq!(
        json!([
            cache["live"]["hit_rate"],
            cache["live"]["evicted_blocks"],
            cache["never_admitted"]
        ]),
        json!([60.0 / 123.0, 6, 1])
    );
}
