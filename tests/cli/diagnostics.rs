//! A tree that does not fit: what is said, and that nothing is written.

use crate::diffs::section;
use crate::site::*;

#[track_caller]
fn refused(edits: &str) -> Run {
    let site = Site::new();
    site.manifest("p", edits);
    site.untouched("apply p.toml", 1).says("Nothing was written")
}

#[test]
fn a_drifted_anchor_shows_the_closest_text() {
    refused(&replace(
        "core/engine.py",
        "    def poll(self, wait):\n        time.sleep(timeout)\n",
        "x",
    ))
    .says("p.toml:5")
    .says("the closest is core/engine.py:13")
    .says("-    def poll(self, wait):\n   13 | +    def poll(self, timeout):");
    refused(&replace("config.py", "BLOCK_SIZE=16", "x")).says("it differs only in white space");
}

#[test]
fn a_moved_file_is_named() {
    refused(&replace("engine.py", "gone", "x")).says("it may now be core/engine.py");
    refused(&replace("settings.py", "MAX_SEQS = 256", "x")).says("it may now be config.py");
}

#[test]
fn a_renamed_def_is_named() {
    refused(&(replace("core/engine.py", "=5", "=6") + "within = 'Engine.drain_all'"))
        .says("has no class or def `Engine.drain_all`")
        .says("core/engine.py:9");
}

#[test]
fn every_failure_is_listed() {
    let site = Site::new();
    let edits = [
        replace("config.py", "16", "32"),
        replace("core/engine.py", "gone", "x"),
        replace("core/engine.py", "=5", "=6"),
        replace("gone.py", "a", "b"),
        add("__init__.py", "other"),
        add("bad.py", "def"),
        replace("core/engine.py", "sleep", "x") + "must-contain = 'gone'\n",
    ];
    site.manifest("p", &edits.concat());
    site.manifest("old", &format!("versions = '<0.35'\n{}", add("x.py", "")));
    let run = site.untouched("apply p.toml old.toml --json", 1);
    assert_eq!(
        run.outcomes(),
        "applied anchor-missing ambiguous file-missing conflict would-not-compile anchor-missing"
    );
    assert_eq!(run.json()["packages"][0]["patches"][1]["outcome"], "wrong-version");
    assert!(
        !site.untouched("apply p.toml old.toml", 1).says("7 failures").stdout.contains("applied")
    );
    assert_eq!(site.untouched("diff p.toml", 1).stdout, "");
}

#[test]
fn an_anchor_that_stands_twice_shows_both_places() {
    refused(&replace("core/engine.py", "timeout=5", "timeout=60"))
        .says("has 2 matches")
        .says("core/engine.py:6, in Engine.step")
        .says("core/engine.py:10, in Engine.drain");
}

#[test]
fn broken_syntax_and_undefined_names() {
    refused(&replace("config.py", "= 256", "= = 256")).says("config.py:2: SyntaxError");
    refused(&replace("core/engine.py", "time.sleep", "asyncio.sleep"))
        .says("core/engine.py:14: the name `asyncio` is not defined");
}

#[test]
fn the_python_check_runs_nothing_and_counts_only_new_faults() {
    let site = Site::with(&[("a.py", "open('ran', 'w')\nx = unknown\n"), ("b.py", "def x = 1\n")]);
    site.write("ast.py", "open('ran', 'w')");
    site.manifest("p", &(replace("a.py", "x =", "y =") + &replace("b.py", "1", "2")));
    site.ok("apply p.toml").says("b.py:1: it was not checked");
    assert!(!site.path("ran").exists());
}

#[test]
fn a_manifests_text_cannot_steer_the_terminal() {
    let site = Site::new();
    site.manifest("p", &(replace("config.py", "gone", "x") + "id = \"\\u001b]0;title\\u0007\"\n"));
    let run = site.shell("CLICOLOR_FORCE=1 $0 check p.toml --root site").exits(1).says("title");
    assert!(!(run.stdout + &run.stderr).contains("\x1b]"));
}

#[test]
fn a_line_that_both_texts_have_is_not_shown_as_missing() {
    let old = "    def poll(self, timeout):\n        time.sleep(timeout)\n";
    let site =
        Site::with(&[("a.py", &format!("class A:\n{}", old.replace(":\n", ":\n        log()\n")))]);
    site.manifest("p", &replace("a.py", old, "x"));
    let run = site.untouched("apply p.toml", 1).says("+        log()");
    assert!(!format!("{}{}", run.stdout, run.stderr).contains("| -"), "{}", run.stdout);
}

#[test]
fn an_undefined_name_is_shown_where_it_is_undefined() {
    let text = "def first():\n    label = 1\n    return label\n\n\ndef second():\n    return 2\n";
    let site = Site::with(&[("a.py", text)]);
    site.manifest("p", &replace("a.py", "return 2", "return label"));
    site.untouched("apply p.toml", 1).says("a.py:7");
}

#[test]
fn advice_names_only_what_the_input_and_the_command_have() {
    let site = Site::new();
    let all = |run: Run| run.stdout + &run.stderr;
    for hunk in [
        "@@ -20,2 +20,2 @@\n-        self.poll(timeout=5)\n+        pass\n         return self.result\n",
        "@@ -5,3 +5,3 @@\n    def step(self):\n-        self.poll(timeout=5)\n+        pass\n         return self.result\n",
    ] {
        site.write(
            "p.diff",
            format!("--- a/vllm/core/engine.py\n+++ b/vllm/core/engine.py\n{hunk}"),
        );
        let said = all(site.untouched("apply p.diff", 1));
        assert!(
            !["within", "scope", "occurrence"].iter().any(|word| said.contains(word)),
            "{said}"
        );
    }
    site.manifest("p", &replace("config.py", "16", "32"));
    site.ok("apply p.toml");
    site.edit("config.py", "256", "8");
    site.untouched("apply p.toml", 1).says("--force");
    site.untouched("diff p.toml", 1).says("with --force, `apply`");
}

#[test]
fn a_count_of_matches_that_was_cut_short_says_so() {
    let site = Site::with(&[("a.py", &"X = 0\nA = 1\nB = 1\n".repeat(500))]);
    site.write("p.diff", section("a.py", "@@ -2,3 +2,3 @@\n X = 0\n-A = 1\n+A = 2\n B = 1\n"));
    site.untouched("apply p.diff", 1).says(" or more matches");
}

#[test]
fn a_hunk_that_belongs_at_an_end_is_told_what_takes_it_elsewhere() {
    let site = Site::with(&[("a.py", "A = 1\nB = 1\nC = 1\nD = 1\n")]);
    site.write("p.diff", section("a.py", "@@ -1,3 +1,3 @@\n A = 1\n B = 1\n-C = 1\n+C = 2\n"));
    site.untouched("apply p.diff", 1).says("its text is at line 1; --fuzz 1 takes it there");
    site.ok("apply p.diff --fuzz 1");
    assert_eq!(site.file("a.py"), "A = 1\nB = 1\nC = 2\nD = 1\n");
}

#[test]
fn a_wrong_version_is_named() {
    refused(&format!("versions = '<0.35'\n{}", add("x.py", ""))).says("and this is 0.35.0");
}
