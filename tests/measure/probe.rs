//! `probe` against the stub.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::scratch::{Run, Scratch, as_saved, column, sha256};
use crate::stub::{ANSWER, Behaviour, Cache, Fault, Stub, prompt};

/// One repetition of the three modes, at a size that the corpus fills.
const SMALL: &str = "--contexts 400 --reps 1 --partial-suffix 200 --output-tokens 3 --hit-slack 40";

/// A stub, and a folder with a corpus in which no word is repeated.
struct Lab {
    stub: Arc<Stub>,
    scratch: Scratch,
}

fn corpus(documents: usize, words: usize) -> String {
    let document = |index| {
        let words: Vec<_> = (0..words).map(|word| format!("é{index}w{word}")).collect();
        format!("{}\n", json!({ "text": words.join(" "), "source": "made up" }))
    };
    (0..documents).map(document).collect()
}

impl Lab {
    fn new(behaviour: Behaviour) -> Self {
        let scratch = Scratch::new();
        scratch.write("corpus.jsonl", corpus(20, 50));
        Self { stub: Stub::start(behaviour), scratch }
    }

    fn healthy() -> Self {
        Self::new(Behaviour::default())
    }

    fn line(&self, flags: &str) -> String {
        let corpus = if flags.contains("--corpus") { "" } else { "--corpus corpus.jsonl" };
        format!("probe --url {} {corpus} {flags}", self.stub.url)
    }

    /// Runs [`SMALL`] into `output`.
    fn probe(&self, output: &str, flags: &str) -> Run {
        self.scratch.run(&self.line(&format!("{SMALL} --execute --output {output} {flags}")))
    }

    /// One field of the request rows.
    fn column(&self, output: &str, field: &str) -> Value {
        column(&self.scratch.rows(output)[1..], field)
    }
}

#[test]
fn without_execute_it_prints_the_plan_and_sends_nothing() {
    let lab = Lab::healthy();
    let line = lab.line("--contexts 131072 500000 --output out --ledger ledger");
    let run = lab.scratch.run(&line).ends(0, "nothing was sent; add --execute");
    assert!(
        run.stdout.starts_with("Plan: 20 requests, about 3,786,432 tokens to prefill"),
        "{}",
        run.stdout
    );
    let plan = lab.scratch.run(&format!("{line} --json")).json();
    assert_eq!(
        plan["plan"][4],
        json!({ "kind": "partial", "case": "partial-131072-r1", "context_tokens": 131_072, "rep": 1,
                "prompt_tokens": 131_072, "primed_tokens": 31_072, "max_tokens": 1500 })
    );
    assert!(lab.stub.seen.lock().unwrap().routes.is_empty());
    assert!(!lab.scratch.path("out").exists() && !lab.scratch.path("ledger").exists());
}

#[test]
fn cases_are_exact_salted_apart_primed_and_recorded_without_text() {
    let lab = Lab::healthy();
    lab.probe("out", "--warmup --trace-run night --ledger ledger --cap 600000").succeeds();
    assert_eq!(
        lab.column("out", "kind"),
        json!(["warmup", "cold", "prime", "full", "prime", "partial"])
    );
    assert_eq!(lab.column("out", "prompt_tokens"), json!([400, 400, 400, 400, 200, 400]));
    assert_eq!(lab.column("out", "cached_tokens"), json!([0, 0, 0, 384, 0, 176]));
    assert_eq!(lab.column("out", "uncached_tokens"), json!([400, 400, 400, 16, 200, 224]));

    let (rows, chats) = (lab.scratch.rows("out"), lab.stub.chats());
    assert_eq!(column(&chats, "min_tokens"), json!([3, null, 1, null, 1, null]));
    assert_eq!(lab.stub.count("/metrics"), 7);
    let salts: Vec<&str> = chats.iter().map(|chat| chat["cache_salt"].as_str().unwrap()).collect();
    assert!(salts[2] == salts[3] && salts[4] == salts[5] && BTreeSet::from_iter(&salts).len() == 4);
    for (index, (row, chat)) in rows[1..].iter().zip(&chats).enumerate() {
        assert_eq!(row["prompt_sha256"], sha256(prompt(chat)));
        assert_eq!(row["cache_salt_sha256"], sha256(salts[index]));
        assert_eq!(row["trace_request"], sha256(&format!("night:chatcmpl-{index}"))[..24]);
    }
    let (cold, chunks) = (&rows[2], rows[2]["chunk_times_s"].as_array().unwrap());
    let times =
        ["ttft_s", "first_reasoning_s", "last_reasoning_s", "first_answer_s", "last_answer_s"];
    assert_eq!(times.map(|field| &cold[field]), [0, 0, 1, 2, 2].map(|chunk| &chunks[chunk]));

    let identity = &rows[0];
    assert_eq!(
        json!([identity["kind"], identity["model"], identity["seed"]]),
        json!(["identity", "tiny", 0])
    );
    assert_eq!(identity["corpus"][0]["documents"], 20);
    assert_eq!(
        column(&lab.scratch.rows("ledger"), "event"),
        json!(["sent", "opened", "completed"].repeat(6))
    );
    let saved = lab.scratch.read("out") + &lab.scratch.read("ledger");
    assert!(!saved.contains('é') && !saved.contains(ANSWER) && !saved.contains(salts[0]));
}

#[test]
fn a_first_token_with_no_text_is_still_the_first_token() {
    let lab = Lab::new(Behaviour { textless: true, ..Behaviour::default() });
    lab.probe("out", "--modes cold").succeeds();
    let row = &lab.scratch.rows("out")[1];
    let chunks = row["chunk_times_s"].as_array().unwrap();
    assert_eq!(chunks.len(), 3);
    assert_eq!([&row["ttft_s"], &row["first_answer_s"]], [&chunks[0], &chunks[2]]);
}

#[test]
fn half_a_million_tokens_are_cut_exactly_with_nothing_repeated() {
    let lab = Lab::healthy();
    lab.scratch.write("corpus.jsonl", corpus(101, 5000));
    let flags = "--contexts 500000 --reps 1 --modes cold --output-tokens 1 --output out --execute";
    lab.scratch.run(&lab.line(flags)).succeeds();
    let chats = lab.stub.chats();
    let (pads, words): (Vec<&str>, Vec<&str>) =
        prompt(&chats[0]).split_whitespace().partition(|word| *word == "x");
    assert_eq!(words.len() + pads.len() + crate::stub::TEMPLATE_TOKENS, 500_000);
    // The last word may be cut down to an earlier one.
    assert!(pads.len() <= 31 && BTreeSet::from_iter(&words).len() >= words.len() - 1);
}

#[test]
fn sampling_and_template_arguments_reach_the_server_and_the_count() {
    let lab = Lab::healthy();
    let flags = r#"--modes cold --temperature 0.6 --sampling {"top_k":20} --chat-template-kwargs {"enable_thinking":false}"#;
    lab.probe("out", flags).succeeds();
    let chat = &lab.stub.chats()[0];
    assert_eq!(
        json!([chat["temperature"], chat["top_k"], chat["chat_template_kwargs"]]),
        json!([0.6, 20, { "enable_thinking": false }])
    );
    assert_eq!(prompt(chat).split_whitespace().count(), 389);
}

#[test]
fn the_seed_fixes_the_prompts_and_the_prefix_fixes_the_salts() {
    let lab = Lab::healthy();
    for (output, flags) in
        [("a", ""), ("b", ""), ("c", "--seed 1"), ("d", "--cache-salt-prefix a/b")]
    {
        lab.probe(output, flags).succeeds();
    }
    assert_eq!(lab.column("a", "prompt_sha256"), lab.column("b", "prompt_sha256"));
    assert_ne!(lab.column("a", "prompt_sha256"), lab.column("c", "prompt_sha256"));
    assert_ne!(lab.column("a", "cache_salt_sha256"), lab.column("b", "cache_salt_sha256"));

    let restarted = Lab::healthy();
    restarted.probe("d", "--cache-salt-prefix a/b").succeeds();
    assert_eq!(lab.column("d", "cache_salt_sha256"), restarted.column("d", "cache_salt_sha256"));
    restarted
        .probe("e", "--cache-salt-prefix a/b")
        .ends(1, "has seen this --cache-salt-prefix before");
}

#[test]
fn reused_cuts_are_rehashed_and_recounted() {
    let lab = Lab::healthy();
    lab.probe("first", "").succeeds();
    let searched = lab.stub.count("/tokenize");
    lab.probe("second", "--reuse-cuts first").succeeds();
    // One for max_model_len, and one for each of the two prompts.
    assert_eq!(lab.stub.count("/tokenize") - searched, 3);
    assert_eq!(lab.column("first", "prompt_sha256"), lab.column("second", "prompt_sha256"));

    lab.probe("out", "--reuse-cuts first --seed 9").ends(1, "now gives other text");
    lab.probe("out", r#"--reuse-cuts first --chat-template-kwargs {"a":1}"#)
        .ends(1, "now counts 201");
    lab.probe("out", "--reuse-cuts first --contexts 300").ends(2, "has no cut of 100 tokens");
    lab.probe("out", "--reuse-cuts corpus.jsonl")
        .ends(2, "corpus.jsonl:1: not a row of a probe's output");
    assert!(!lab.scratch.path("out").exists());
}

#[test]
fn a_wrong_hit_stops_the_run_and_is_marked_in_its_row() {
    for (cache, sent, message) in [
        (Cache::Unreported, 2, "--enable-prompt-tokens-details"),
        (Cache::IgnoresSalt, 2, "384 tokens were cached, and none should be"),
        (Cache::Off, 3, "--enable-prefix-caching"),
        (Cache::LosesHalf, 3, "192 tokens were cached, but 400 were primed and --hit-slack is 40"),
    ] {
        let lab = Lab::new(Behaviour { cache, ..Behaviour::default() });
        lab.probe("out", "").ends(1, message);
        assert_eq!(lab.stub.chats().len(), sent);
        assert!(lab.column("out", "failed_check")[sent - 1].as_str().unwrap().contains(message));
        let report = lab.scratch.run("report out --json").succeeds().json();
        assert_eq!(
            column(report["probes"][0]["cases"].as_array().unwrap(), "kind"),
            json!(["cold"])
        );
    }
}

#[test]
fn a_release_that_omits_a_zero_count_is_not_taken_for_a_missing_flag() {
    let lab = Lab::new(Behaviour { cache: Cache::OmitsZero, ..Behaviour::default() });
    lab.probe("out", "").succeeds();
    assert_eq!(
        lab.column("out", "kind"),
        json!(["cold", "recheck", "prime", "full", "prime", "partial"])
    );
    assert_eq!(lab.column("out", "cached_tokens"), json!([0, 384, 0, 384, 0, 176]));
}

#[test]
fn every_request_goes_to_one_of_several_engines() {
    let lab = Lab::new(Behaviour { more_engines: 2, ..Behaviour::default() });
    lab.probe("out", "").succeeds();
    assert_eq!(column(&lab.stub.chats(), "engine"), json!(vec![0; 5]));
    assert_eq!(lab.column("out", "cached_tokens"), json!([0, 0, 384, 0, 176]));
    assert_eq!(lab.scratch.rows("out")[0]["dp_rank"], 0);
}

#[test]
fn lengths_are_exact_where_tokenize_counts_a_chat_wrongly() {
    let lab = Lab::new(Behaviour { fault: Fault::MiscountPrompt, ..Behaviour::default() });
    lab.probe("out", "").ends(0, "had 401 tokens, though /tokenize counted 400");
    assert_eq!(
        lab.column("out", "kind"),
        json!(["recount", "cold", "prime", "full", "prime", "partial"])
    );
    assert_eq!(lab.column("out", "prompt_tokens"), json!([401, 400, 400, 400, 200, 400]));
    let probe = &lab.scratch.run("report out --json").succeeds().json()["probes"][0];
    assert_eq!([&probe["planned_requests"], &probe["passed_requests"]], [5, 5]);

    assert_eq!(lab.probe("again", "--reuse-cuts out").succeeds().stderr.matches("401").count(), 0);
    assert_eq!(lab.column("again", "prompt_sha256")[0], lab.column("out", "prompt_sha256")[1]);
}

#[test]
fn an_aborted_request_in_an_earlier_output_is_in_no_figure() {
    let lab = Lab::healthy();
    lab.probe("out", "").succeeds();
    lab.scratch.write("out", lab.scratch.read("out").replacen(r#""length""#, r#""abort""#, 1));
    let probe = &lab.scratch.run("report out --json").succeeds().json()["probes"][0];
    assert_eq!(column(probe["cases"].as_array().unwrap(), "kind"), json!(["full", "partial"]));
    assert!(probe["failed_check"].as_str().unwrap().starts_with("cold-400-r1"));
}

#[test]
fn a_bad_response_stops_the_run_and_the_ledger_says_how() {
    for (fault, code, message, logged) in [
        (Fault::Refuse, 3, "full-400-r1 (prime): HTTP 400", json!(["failed", "http_400"])),
        (Fault::ErrorEvent, 3, "the engine died", json!(["failed", "stream_error"])),
        (Fault::EndsWith("abort"), 1, "finish reason `abort`", json!(["failed", "stream_abort"])),
        (Fault::EndsWith("error"), 1, "finish reason `error`", json!(["failed", "stream_error"])),
        (Fault::NoUsage, 1, "ended without usage", json!(["failed", "stream_incomplete"])),
        (
            Fault::NoFinishReason,
            1,
            "without a finish reason",
            json!(["failed", "stream_incomplete"]),
        ),
        (Fault::NoDone, 1, "ended without [DONE]", json!(["failed", "stream_incomplete"])),
        (
            Fault::MiscountPrompt,
            1,
            "had 401 tokens, though /tokenize counted 400",
            json!(["completed", null]),
        ),
    ] {
        let lab = Lab::new(Behaviour { fault, healthy_requests: 1, ..Behaviour::default() });
        lab.scratch.write("ledger", "{\"event\":\"earlier\"}\n");
        lab.probe("out", "--ledger ledger").ends(code, message);
        assert_eq!(lab.stub.chats().len(), 2);
        assert_eq!(lab.column("out", "kind")[0], "cold");
        let ledger = lab.scratch.rows("ledger");
        let last = ledger.last().unwrap();
        assert_eq!(ledger[0]["event"], "earlier");
        assert_eq!(json!([last["event"], last["error"]]), logged);
        assert!(!lab.scratch.read("ledger").contains('é'));
    }
}

#[test]
fn it_waits_for_an_idle_server_and_gives_up_on_a_busy_one() {
    let lab = Lab::new(Behaviour { busy_polls: 2, ..Behaviour::default() });
    lab.probe("out", "--modes cold").succeeds();
    assert_eq!(lab.stub.count("/metrics"), 3);

    let lab = Lab::new(Behaviour { busy_polls: usize::MAX, ..Behaviour::default() });
    lab.probe("out", "--idle-timeout 0.1").ends(1, "the server is not idle");
    assert!(lab.stub.chats().is_empty());
}

#[test]
fn nothing_is_sent_after_the_deadline() {
    let pause = Duration::from_secs(5);
    let lab = Lab::new(Behaviour { prefill: pause, ..Behaviour::default() });
    lab.probe("out", "--deadline-utc 2020-01-01T00:00:00Z").ends(1, "has passed");
    assert!(lab.stub.seen.lock().unwrap().routes.is_empty());

    // It passes while the first request is in flight, which is allowed to finish.
    let soon = humantime::format_rfc3339(SystemTime::now() + pause);
    lab.probe("out", &format!("--deadline-utc {soon}")).ends(1, "nothing more is sent");
    assert_eq!(lab.column("out", "kind"), json!(["cold"]));
    assert_eq!(lab.stub.chats().len(), 1);
}

#[test]
fn ctrl_c_keeps_the_finished_rows_and_closes_the_ledger() {
    let lab =
        Lab::new(Behaviour { fault: Fault::Hang, healthy_requests: 2, ..Behaviour::default() });
    let line = lab.line(&format!("{SMALL} --execute --output out --ledger ledger"));
    let child = lab.scratch.command(&line).spawn().unwrap();
    Run::interrupted(child, || lab.stub.chats().len() == 3).ends(130, "interrupted");
    assert_eq!(lab.column("out", "kind"), json!(["cold", "prime"]));
    assert_eq!(lab.scratch.rows("ledger").last().unwrap()["error"], "interrupted");
}

#[test]
fn bad_input_is_named_and_sends_no_request() {
    let lab = Lab::healthy();
    lab.scratch.write("taken", "precious");
    lab.scratch.write("short.jsonl", corpus(3, 50).repeat(9));
    lab.scratch.write("untitled.jsonl", corpus(1, 5) + "\n{\"body\": \"a\"}\n");
    lab.scratch.write("latin1.txt", b"one\ncaf\xe9\n");
    lab.scratch.write("empty.txt", " \n");
    std::fs::File::create(lab.scratch.path("huge.txt")).unwrap().set_len(300 << 20).unwrap();
    lab.probe("taken", "").ends(2, "taken already exists");
    for (flags, code, message) in [
        ("--corpus short.jsonl", 2, "the corpus is too short: all of it makes 160 tokens"),
        ("--corpus untitled.jsonl", 2, "untitled.jsonl:3: missing field `text`"),
        ("--corpus latin1.txt", 2, "latin1.txt:2: not UTF-8"),
        ("--corpus empty.txt", 2, "the corpus has no text"),
        ("--corpus huge.txt", 2, "over the limit of 256 MiB"),
        ("--corpus missing.txt", 2, "missing.txt does not exist"),
        ("--contexts 500001", 2, "from 1 to 500000"),
        ("--contexts 128,000", 2, "with spaces between them"),
        ("--contexts 200", 2, "longer than --partial-suffix"),
        ("--contexts 205", 2, "the chat template alone has 10"),
        ("--cap 262144", 1, "max_model_len is 600000, not the 262144"),
        ("--ledger ./corpus.jsonl", 2, "--ledger needs a file of its own"),
        ("--deadline-utc tomorrow", 2, "expected a UTC time"),
        (r#"--sampling {"cache_salt":"a"}"#, 2, "the probe sets `cache_salt` itself"),
    ] {
        lab.probe("out", flags).ends(code, message);
    }
    let too_long = "--contexts 500000 --output-tokens 100001 --output out --execute";
    lab.scratch.run(&lab.line(too_long)).ends(1, "exceed the server's max_model_len");
    assert_eq!(lab.scratch.read("taken"), "precious");
    assert!(lab.stub.chats().is_empty() && !lab.scratch.path("out").exists());
}

#[test]
fn a_corpus_gives_the_same_prompts_however_it_was_saved() {
    let lab = Lab::healthy();
    let lines = corpus(20, 50);
    for (name, text) in [("book.txt", lines.replace(['{', '}'], "")), ("book.jsonl", lines)] {
        let hashes = |index: usize, content: &[u8]| {
            let output = format!("{name}.{index}");
            lab.scratch.write(name, content);
            lab.probe(&output, &format!("--modes cold --corpus {name}")).succeeds();
            let rows = lab.scratch.rows(&output);
            json!([rows[0]["corpus"], rows[1]["prompt_sha256"]])
        };
        let clean = hashes(0, text.as_bytes());
        for (index, (how, content)) in (1..).zip(as_saved(&text)) {
            assert_eq!(hashes(index, &content), clean, "{name} with {how}");
        }
    }
}
