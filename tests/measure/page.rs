//! The page that `report --html` writes.

use serde_json::json;

use crate::logs::{assert_has, change, in_turn, lines, request, step};
use crate::scratch::Scratch;

#[test]
fn the_page_opens_with_each_runs_hit_rate_causes_and_best_change() {
    let scratch = Scratch::new();
    let mut before = in_turn(&["abc", "xyz", "rst", "abc"]);
    before.iter_mut().for_each(|row| row["capacity_blocks"] = json!(5));
    let mut after = vec![request(1, "abc", 0), request(2, "abc", 3)];
    (0..2)
        .for_each(|row| change(&mut after, row, json!({ "trace_session_sha256": "b".repeat(16) })));
    scratch.write("<before>/trace", lines(before));
    scratch.write("<before>/steps", lines([step(1, 1, 10)]));
    scratch.write("after/trace", lines(after));
    scratch.run("report <before> after --html page.html").succeeds();

    let page = scratch.read("page.html");
    let cards = Vec::from_iter(page.split("<h2").nth(2).unwrap().split("<section").skip(1));
    assert_eq!(cards.len(), 2);
    assert_has(cards[0], "<b>0.0%</b> hit rate <strong>&#60;before&#62;/trace");
    assert_has(cards[0], r#"<i style="width:24.19%;background:#d55e00" title="evicted: 24.2%">"#);
    assert_has(cards[0], "most:</b> Give the cache 10 more blocks, 15 in all, or offload");
    assert_has(cards[1], "<b>48.4%</b> hit rate <strong>after/trace");
    assert_has(cards[1], "shows no change that would add a point");
}

#[test]
fn the_page_names_every_file_and_every_row_that_was_left_out() {
    let scratch = Scratch::new();
    scratch.write("logs/a", lines([request(1, "a", 0), request(1, "a", 0)]) + "oops\n");
    scratch.write("logs/<notes>", "hello\n");
    scratch.run("report logs --html page.html").ends(2, "bad rows");
    let page = scratch.read("page.html");
    assert_has(page.split("<h2").next().unwrap(), "These figures lack 1 bad or dropped row");
    for remark in ["logs/a:3: not a JSON", "skipped 1 repeated row", "skipped logs/&#60;notes"] {
        assert_has(&page, remark);
    }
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
    let rows = (0..256).map(|size| step(size, 1, if size == 0 { 90_000 } else { 240 }));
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
