//! `report` on logs as people keep them, and on damaged ones.

use std::fs::File;
use std::io::Write;

use niffler::{Format, Level};
use serde_json::{Value, json};

use crate::logs::{FIXTURES, lines, list, report, request, step, with};
use crate::scratch::{Run, Scratch, as_saved, column, without_envelope};

/// A real server's rows of all three kinds.
fn real_log() -> String {
    let read = |name| std::fs::read_to_string(format!("{FIXTURES}/{name}")).unwrap();
    ["steps.jsonl", "worker.jsonl.r0", "trace.jsonl"].map(read).concat()
}

/// A report without what it says about the files that it read.
fn figures(report: Value) -> Value {
    let mut report = without_envelope(report);
    report["files"].take();
    for kind in ["engines", "workers", "caches"] {
        report[kind][0]["files"].take();
    }
    report
}

fn packed(text: &str, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = niffler::get_writer(Box::new(&mut bytes), format, Level::One).unwrap();
    writer.write_all(text.as_bytes()).unwrap();
    drop(writer);
    bytes
}

/// Each line in pieces, as a container runtime stores it, with the other stream's between them.
fn in_pieces(log: &str, entry: impl Fn(&str, &str, bool) -> String) -> String {
    let stored = |line: &str| {
        let (start, end) = line.split_at(line.len() / 2);
        [("stdout", start, false), ("stderr", "Loading {", true), ("stdout", end, true)]
            .map(|(stream, text, is_last)| entry(stream, text, is_last) + "\n")
    };
    log.lines().flat_map(stored).collect()
}

fn docker(log: &str) -> String {
    in_pieces(log, |stream, text, is_last| {
        let log = format!("{text}{}", if is_last { "\n" } else { "" });
        json!({ "log": log, "stream": stream, "time": "2026-01-02T03:04:05.6Z" }).to_string()
    })
}

#[test]
fn a_log_gives_the_same_report_however_it_was_kept() {
    let log = real_log();
    let behind =
        |prefix: &str| String::from_iter(log.lines().map(|line| format!("{prefix}{line}\n")));
    let marked = log
        .replace(r#"{"version":1,"kind":"req"#, r#"[BI100_CACHE_TRACE] {"version":1,"kind":"req"#);
    let (start, end) = log.split_at(log.len() / 2);
    let cri = in_pieces(&marked, |stream, text, is_last| {
        format!("2026-01-02T03:04:05.6Z {stream} {} {text}", if is_last { "F" } else { "P" })
    });
    let clean = figures(report(&log).succeeds().json());
    for (how, content) in [
        ("gzip", packed(&log, Format::Gzip)),
        ("zstd", packed(&log, Format::Zstd)),
        ("gzip, joined", [start, end].map(|part| packed(part, Format::Gzip)).concat()),
        ("zstd, joined", [start, end].map(|part| packed(part, Format::Zstd)).concat()),
        ("json-file", docker(&log).into()),
        ("json-file, marked and packed", packed(&docker(&marked), Format::Gzip)),
        (
            "json-file, with attributes",
            docker(&log).replace(r#"{"log""#, r#"{"attrs":{},"log""#).into(),
        ),
        ("CRI", cri.into()),
        ("kubectl", behind("2026-01-02T03:04:05.123456789Z ").into()),
        ("kubectl --prefix", behind("[pod/vllm-0/vllm] 2026-01-02T03:04:05Z ").into()),
        ("compose", behind("vllm-1  | ").into()),
        (
            "among messages",
            format!("banner\nINFO 01-02 03:04:05 [core.py:1] {{'a': 1}}\n{log}").into(),
        ),
    ] {
        let run = report(content).succeeds();
        assert_eq!((figures(run.json()), run.stderr), (clean.clone(), String::new()), "{how}");
    }
}

#[test]
fn the_parts_of_a_rotated_log_are_one_log() {
    let (scratch, log) = (Scratch::new(), real_log());
    scratch.write("log", &log);
    let whole = figures(scratch.run("report log --json").succeeds().json());
    // Each part has a third of every kind of row.
    let all = Vec::from_iter(log.split_inclusive('\n'));
    let third = |part: usize| {
        let kinds = [&all[..34], &all[34..68], &all[68..]].into_iter();
        String::from_iter(
            kinds.flat_map(|rows| rows.chunks(rows.len().div_ceil(3)).nth(part).unwrap()).copied(),
        )
    };
    scratch.write("log.2.zst", packed(&third(0), Format::Zstd));
    scratch.write("log.10.gz", packed(&third(1), Format::Gzip));
    scratch.write("log", third(2));
    let report = scratch.run("report log log.10.gz log.2.zst --json").succeeds().json();
    assert_eq!(report["engines"][0]["files"], json!(["log.2.zst", "log.10.gz", "log"]));
    assert_eq!(column(list(&report, "/files"), "file"), json!(["log", "log.10.gz", "log.2.zst"]));
    assert_eq!(figures(report), whole);
}

#[test]
fn rows_that_are_given_twice_count_once_and_are_named() {
    let (scratch, log) = (Scratch::new(), real_log());
    let log = log + "{\"version\":1,\"kind\":\"dropped\",\"rows\":4}\n";
    let clean = figures(report(&log).succeeds().json());
    let run = report(log.repeat(2)).ends(0, "log: skipped 84 repeated rows, the first on line 85");
    assert_eq!(run.json()["files"][0]["dropped_rows"], 4);
    assert_eq!(column(list(&run.json(), "/findings"), "code"), json!(["partial-log", "left-out"]));
    assert_eq!(figures(run.json()), clean);

    // Two dumps that overlap.
    let all = Vec::from_iter(log.split_inclusive('\n'));
    scratch.write("log", all[..75].concat());
    scratch.write("later", docker(&all[20..].concat()));
    let run = scratch.run("report log later --json").ends(0, "repeated rows");
    let found = run.json();
    let repeats = list(&found, "/files").iter().map(|file| file["repeated_rows"].as_u64());
    assert_eq!(repeats.sum::<Option<u64>>(), Some(55));
    assert_eq!(figures(run.json()), clean);

    let sweep = std::fs::read_to_string(format!("{FIXTURES}/sweep/requests.jsonl")).unwrap();
    assert_eq!(report(sweep.repeat(2)).ends(0, "5 repeated").json()["sweeps"][0]["requests"], 5);
}

#[test]
fn different_rows_under_one_number_all_count() {
    let scratch = Scratch::new();
    let numbered = |time| with(step(1, 1, time), json!({ "step": 1 }));
    scratch.write("a", lines([10, 20, 30].map(numbered)));
    scratch.write("b", lines([40, 50].map(numbered)));
    let report = scratch.run("report a b --json").succeeds().json();
    assert_eq!(column(list(&report, "/engines"), "steps"), json!([3, 2]));
}

#[test]
fn a_compressed_log_that_is_cut_off_gives_its_rows_and_fails() {
    let log = lines((0..9000).map(|number| step(number, 1, number * number % 977)));
    for format in [Format::Gzip, Format::Zstd] {
        let bytes = packed(&log, format);
        let run =
            report(&bytes[..bytes.len() / 2]).ends(2, "compressed data is cut off or damaged");
        assert!(run.json()["engines"][0]["steps"].as_u64() > Some(2000));
    }
    report(b"BZh91AY&SY").ends(2, "neither gzip nor zstd");
}

#[test]
fn in_a_containers_log_a_broken_row_is_named_and_the_servers_lines_are_counted() {
    let log = real_log();
    let broken = log.replacen(r#""step":2,"#, r#""step":2"#, 1);
    let files = report(docker(&broken)).ends(2, "log:6: expected `,`").json()["files"].take();
    assert_eq!([&files[0]["rows"], &files[0]["bad_rows"], &files[0]["other_lines"]], [82, 1, 83]);

    let stored = docker(&log);
    report(stored.replacen("Z\"}", "Z\",}", 1)).ends(2, "log:1: trailing comma");
    let marked = |ordinal| format!("[BI100_CACHE_TRACE] {}\r", request(ordinal, "a", 0));
    report(marked(1) + &marked(2)).ends(2, "log:1: several rows are on this one line");
    report(&stored[..stored.len() - 40])
        .ends(0, "log:249: skipped the last line, which is cut off");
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
    scratch.write("run/old.zip", b"PK\x03\x04\0\0");
    scratch.run("report run").ends(2, "found no rows");
    let message = "nowhere does not exist";
    assert_eq!(
        scratch.run("report nowhere --json").ends(2, message).json(),
        json!({
            "ok": false, "failures": [message], "warnings": [],
            "findings": [{ "severity": "error", "code": "invalid", "message": message }],
            "error": { "kind": "invalid", "message": message },
        })
    );
    scratch.write(
        "run/deep/steps",
        lines([step(1, 1, 10), json!({ "version": 1, "kind": "dropped", "rows": 4 })]),
    );
    scratch
        .run("report run")
        .ends(0, "skipped run/notes.txt: it has no rows (line 1: not a JSON object)")
        .ends(0, "skipped run/old.zip: it is not text")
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
