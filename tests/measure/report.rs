//! `report`: its figures, what it makes of damaged logs, and its page.

use std::fs::File;

use serde_json::{Value, json};

use crate::logs::{lines, request, step, with};
use crate::scratch::{Run, Scratch, as_saved, column};

fn report(content: impl AsRef<[u8]>) -> Run {
    let scratch = Scratch::new();
    scratch.write("log", content);
    scratch.run("report log --json")
}

fn list<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).unwrap().as_array().unwrap()
}

fn slope(engine: &Value, phase: &str) -> f64 {
    engine["slope_us_per_1000_blocks"][phase]["estimate"].as_f64().unwrap()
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
        let scratch = Scratch::new();
        scratch.write("log", lines((0..=sizes).map(|size| step(size, 1, schedule_us(size)))));
        let stdout = scratch.run("report log").succeeds().stdout;
        assert!(stdout.contains(verdict), "{stdout}");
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

#[test]
fn trace_rows_are_found_in_a_servers_log() {
    let (first, second) = (request(1, "abc", 0), request(2, "abc", 3));
    let mut log =
        b"\0\0INFO starting \xff\n{\"level\": \"info\", \"kind\": \"request\"}\n".to_vec();
    log.extend(format!("\x1b[36m(EngineCore pid=7)\x1b[0m [BI100_CACHE_TRACE] {first}\x1b[0m\nLoading 50%\r[BI100_CACHE_TRACE] {second}\n").bytes());
    let from_rows = report(lines([first, second])).succeeds().json();
    assert_eq!(report(&log).succeeds().json()["caches"], from_rows["caches"]);

    log.extend(b"[BI100_CACHE_TRACE] {\"version\":1,\nINFO done\n");
    report(&log).ends(2, "log:5: the row is cut off");
}

#[test]
fn a_last_line_cut_anywhere_is_skipped_with_a_note() {
    let log = lines([step(1, 1, 10), step(2, 1, 10)]);
    for cut in [2, 3, 9, 14, 40, log.len() / 2 - 1] {
        let run = report(&log[..log.len() - cut])
            .ends(0, "log:2: skipped the last line, which is cut off");
        assert_eq!(run.json()["engines"][0]["steps"], 1);
    }
}

#[test]
fn bad_rows_are_named_by_line_and_the_rest_are_reported() {
    let good = step(1, 1, 10).to_string();
    let changed = |row, changes| with(row, changes).to_string();
    for (bad, cause) in [
        (good[..50].to_owned(), "the row is cut off"),
        ("garbage".to_owned(), "not a JSON object"),
        (good.repeat(2), "trailing characters"),
        (good.replace("\"running\"", "\"walking\""), "missing field `running`"),
        (changed(step(1, 1, 10), json!({ "step_us": -5 })), "invalid value: integer `-5`"),
        (changed(step(1, 1, 10), json!({ "version": 2 })), "the row has version 2"),
        (changed(step(1, 1, 10), json!({ "kind": "other" })), "not a row of any known `kind`"),
        (
            changed(request(1, "a", 0), json!({ "block_hashes": "!" })),
            "`block_hashes` is not base64",
        ),
        (
            changed(request(1, "a", 0), json!({ "block_hashes": "AAAA" })),
            "`block_hashes` does not fit",
        ),
        (request(1, "a", 9).to_string(), "more tokens are cached than the prompt has"),
        ("x".repeat(17 << 20), "the line is over the limit of 16 MiB"),
    ] {
        let run = report(format!("{good}\n\n{bad}\n{good}\n")).ends(2, &format!("log:3: {cause}"));
        assert_eq!(run.json()["engines"][0]["steps"], 2);
    }
    report(format!("{good}\n{}", "bad\n".repeat(25))).ends(2, "log: and 15 more bad rows");
}

#[test]
fn a_log_with_no_good_row_gives_the_cause_in_the_error() {
    for (log, cause) in [
        (lines([with(step(1, 1, 10), json!({ "step_us": "5" }))]), "log:1: invalid type: string"),
        (json!([step(1, 1, 10)]).to_string(), "line 1: not a JSON object"),
    ] {
        let message = report(log).ends(2, "found no rows").json()["error"]["message"].to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn extreme_numbers_break_nothing() {
    let scratch = Scratch::new();
    let extreme = |row: Value, number: u64| {
        let fields = row.as_object().unwrap().iter();
        let numbers = fields.filter(|(key, value)| value.is_u64() && *key != "version");
        with(row.clone(), numbers.map(|(key, _)| (key.clone(), json!(number))).collect())
    };
    let steps =
        [0, u64::MAX].map(|number| with(extreme(step(1, 1, 1), number), json!({ "dp_rank": 0 })));
    let requests = [1, u32::MAX.into()].map(|number| extreme(request(1, "ab", 0), number));
    scratch.write("log", lines(steps.into_iter().chain(requests)));
    scratch.run("report log --html page.html").succeeds();
    assert!(!scratch.read("page.html").contains("NaN"));
}

#[test]
fn a_log_gives_the_same_report_however_it_was_saved() {
    let log = lines([step(1, 1, 10), step(9, 1, 20), request(1, "abc", 0)]);
    let clean = report(&log).succeeds().stdout;
    let spaced = ("spaces", log.replace(",\"", ", \"").replace("\":", "\": ").into_bytes());
    let newer = ("new fields", log.replace('{', "{\"added_later\":[1.5],").into_bytes());
    for (how, content) in as_saved(&log).into_iter().chain([spaced, newer]) {
        assert_eq!(report(content).succeeds().stdout, clean, "{how}");
    }
}

#[test]
fn other_files_in_a_folder_are_passed_over_and_lost_rows_are_not() {
    let scratch = Scratch::new();
    scratch.write("run/notes.txt", "hello\n");
    scratch.write("run/old.gz", b"\x1f\x8b\x08\0");
    scratch.run("report run").ends(2, "found no rows");
    assert_eq!(
        scratch.run("report nowhere --json").ends(2, "nowhere does not exist").json(),
        json!({ "ok": false, "error": { "kind": "invalid", "message": "nowhere does not exist" } })
    );
    scratch.write(
        "run/deep/steps",
        lines([step(1, 1, 10), json!({ "version": 1, "kind": "dropped", "rows": 4 })]),
    );
    scratch
        .run("report run")
        .ends(0, "skipped run/notes.txt: it has no rows (line 1: not a JSON object)")
        .ends(0, "skipped run/old.gz: it is not text")
        .ends(0, "the server dropped 4 rows");
}

#[test]
fn it_reads_stdin_and_ends_quietly_on_a_closed_pipe() {
    let scratch = Scratch::new();
    scratch.write("log", lines([step(1, 1, 10)]));
    let run = Run::of(scratch.command("report -").stdin(File::open(scratch.path("log")).unwrap()));
    assert!(run.succeeds().stdout.contains("stdin: 1 step,"));

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(Run::of(scratch.command("report log").stdout(writer)).succeeds().stderr, "");
}

#[test]
fn the_page_overlays_runs_and_keeps_names_as_text() {
    let scratch = Scratch::new();
    for (run, time) in [("<script>&\x1b[2J", 10), ("after", 20)] {
        scratch.write(&format!("runs/{run}/steps"), lines((0..64).map(|size| step(size, 1, time))));
    }
    let run = scratch.run("report runs --html out/page.html").succeeds();
    assert!(!run.stdout.contains('\x1b'));
    let page = scratch.read("out/page.html");
    let plot =
        page.split("<svg").find(|plot| plot.contains("schedule time (decode, 1 running)")).unwrap();
    assert!(
        plot.contains(">&#60;script&#62;&#38;\\u{1b}[2J/steps<") && plot.contains(">after/steps<"),
        "{plot}"
    );
    assert!(["<script", "src=", "<link", "url("].iter().all(|fetches| !page.contains(fetches)));
}

#[test]
fn a_slow_first_step_does_not_set_a_plots_scale() {
    let scratch = Scratch::new();
    let rows = (0..256).map(|size| step(size, 1, if size == 0 { 9_000_000 } else { 240 }));
    scratch.write("log", lines(rows));
    scratch.run("report log --html page.html").succeeds();
    let page = scratch.read("page.html");
    let plot = page.split("<svg").find(|plot| plot.contains("schedule time")).unwrap();
    let ticks = plot.split(r#"text-anchor="end">"#).skip(1);
    let ticks = Vec::from_iter(ticks.map(|rest| rest.split('<').next().unwrap()));
    assert_eq!(ticks, ["0", "0.1", "0.2", "0.3", "0.4", "0.5"]);
}

#[test]
fn the_page_opens_on_the_batch_that_saw_the_cache_fill() {
    let scratch = Scratch::new();
    let filling = (0..64).map(|size| step(size, 2, 10));
    scratch.write("log", lines(filling.chain(vec![step(63, 1, 10); 200])));
    scratch.run("report log --html page.html").succeeds();
    let page = scratch.read("page.html");
    let (open, folded) = page.split_once("<details>").unwrap();
    assert!(open.contains("step time (decode, 2 running)"));
    assert!(folded.starts_with("<summary>decode, 1 running: 200 steps"));
}

#[test]
fn the_page_replaces_an_earlier_page_and_never_a_log() {
    let scratch = Scratch::new();
    let log = lines([step(1, 1, 10)]);
    scratch.write("a.jsonl", &log);
    scratch.write("b.jsonl", &log);
    scratch.run("report --html a.jsonl b.jsonl").ends(2, "not an earlier report");
    assert_eq!(scratch.read("a.jsonl"), log);
    scratch.run("report a.jsonl --html page.html").succeeds();
    scratch.run("report b.jsonl --html page.html").succeeds();
    assert!(scratch.read("page.html").contains("b.jsonl"));
}
