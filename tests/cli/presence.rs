//! An edit is made where it was meant, and counts as made only on proof.

use crate::diffs::section;
use crate::site::*;

/// Seven lines of a def's body, the fourth of which sets the timeout.
fn body(check: &str, timeout: u32) -> String {
    let lines =
        ["x = q.get()", "y = x + 1", check, "timeout = T", "q.put(y)", "q.flush()", "return y"];
    lines.map(|line| format!("    {line}\n")).concat().replace('T', &timeout.to_string())
}

fn timeout_hunk(heading: &str) -> String {
    let lines = body("q.check()", 5).lines().map(|line| format!(" {line}\n")).collect::<String>();
    let lines = lines.replace("     timeout = 5\n", "-    timeout = 5\n+    timeout = 60\n");
    section("vllm/m.py", &format!("@@ -2,7 +2,7 @@ {heading}\n{lines}"))
}

fn with_module(text: &str, diff: &str) -> Site {
    let site = Site::with(&[("m.py", text)]);
    site.write("p.diff", diff);
    site
}

#[test]
fn a_look_alike_in_another_def_is_neither_changed_nor_taken_for_the_result() {
    for other in [5, 60] {
        let (meant, other) = (body("q.check(strict=True)", 5), body("q.check()", other));
        let text = format!("def step(q):\n{meant}\n\ndef other(q):\n{other}");
        with_module(&text, &timeout_hunk("def step(q):")).untouched("apply p.diff", 1).says("step");
        with_module(&text, &timeout_hunk("")).untouched("apply p.diff", 1).says("m.py:");

        let site = with_module(&text, "");
        site.manifest(
            "p",
            &replace(
                "m.py",
                "y = x + 1\n    q.check(1)\n    timeout = 5",
                "y = x + 1\n    q.check()\n    timeout = 60",
            ),
        );
        site.untouched("apply p.toml", 1);
    }
}

#[test]
fn a_hunk_follows_a_def_that_was_renamed() {
    let text = format!("import q\n\n\ndef advance(q):\n{}", body("q.check()", 5));
    let site = with_module(&text, &timeout_hunk("def step(q):"));
    site.untouched("check p.diff --verbose", 0).says("offset +3");
    site.ok("apply p.diff");
    assert_eq!(site.file("m.py"), text.replace("= 5", "= 60"));
}

#[test]
fn part_of_a_value_is_not_that_value() {
    for (old, new, text) in [
        ("A = 3\nB = 60", "A = 3\nB = 5", "A = 3\nB = 500\n"),
        ("A = 3\nB = 60", "A = 3\nB = 5", "A = 3\nB = 5 * 100\n"),
        ("B = 60\nA = 3", "B = 5\nA = 3", "MAX_B = 5\nA = 3\n"),
        ("B = 5", "B = 50", "B = 500\n"),
        ("B = 5", "B = 50", "B = 50.5\n"),
    ] {
        let site = with_module(text, "");
        site.manifest("p", &replace("m.py", old, new));
        site.untouched("apply p.toml", 1).says("m.py:");
    }
    let site = with_module("A = 3\nB = 5\n", "");
    site.manifest("p", &replace("m.py", "A = 3\nB = 60", "A = 3\nB = 5"));
    assert_eq!(site.ok("apply p.toml --json").outcomes(), "already-present");
}

#[test]
fn what_a_deletion_leaves_is_no_proof_of_it() {
    let reworded = "A = 1\nB = 2\nsync(True)\nC = 3\n";
    let hunk = "@@ -1,3 +1,2 @@\n A = 1\n B = 2\n-sync()\n";
    let site = with_module(reworded, &section("vllm/m.py", hunk));
    site.untouched("apply p.diff", 1);
    site.manifest("p", &replace("m.py", "B = 2\nsync()\n", "B = 2\n"));
    site.untouched("apply p.toml", 1);

    site.write("site/vllm/m.py", "A = 1\nB = 2\nC = 3\n");
    site.manifest("p", &replace("m.py", "B = 2\nsync()\nC = 3\n", "B = 2\nC = 3\n"));
    assert_eq!(site.ok("apply p.toml --json").outcomes(), "already-present");
}

#[test]
fn a_hunk_with_no_context_does_not_go_by_a_line_elsewhere() {
    let text = "def f(q):\n    return q\n\n\ndef g(q):\n    q.sync()\n    return q\n";
    for hunk in [
        "@@ -2 +1,0 @@ def f(q):\n-    q.sync()\n",
        "@@ -1,0 +2 @@ def f(q):\n+    q.sync()\n",
        "@@ -2 +2 @@ def f(q):\n-    q.wait()\n+    q.sync()\n",
    ] {
        with_module(text, &section("vllm/m.py", hunk)).untouched("apply p.diff", 1);
    }
}

#[test]
fn the_hash_of_the_file_makes_stated_lines_exact() {
    for (context, edit) in [(0, "12a X = 0"), (0, "12d"), (1, "12s/1/2/"), (3, "12a X = 0")] {
        let site = with_module(&"A = 1\n".repeat(30), "");
        site.shell(&format!(
            "cp -r site new; rm new/*/RECORD; sed -i '{edit}' new/vllm/m.py
             ! git diff --no-index --no-prefix -U{context} site/vllm/m.py new/vllm/m.py >p.diff"
        ))
        .exits(0);
        site.ok("apply p.diff");
        assert_eq!(site.file("m.py"), site.read("new/vllm/m.py"));
        // The hash is saved too, so the patch is planned in the same way when another joins it.
        site.manifest("more", &add("more.py", ""));
        site.ok("apply more.toml");
        assert_eq!(site.file("m.py"), site.read("new/vllm/m.py"));
        assert_eq!(site.bare("check p.diff --root new --json").outcomes(), "already-present");
    }
}

#[test]
fn a_patch_that_upstream_has_merged_is_recorded() {
    let site = Site::new();
    site.shell(
        "cd site; git init -q; git config user.name n; git config user.email n@localhost
         commit() { git add -A; git commit -qm \"$1\"; }
         commit base
         sed -i s/16/32/ vllm/config.py; echo 'A = 1' >vllm/new.py; commit one
         sed -i s/32/64/ vllm/config.py; git mv vllm/new.py vllm/newer.py; commit two
         git format-patch -2 --stdout >../series.patch; git format-patch -2 -qo ../mails; rm -r .git",
    )
    .exits(0);
    site.as_released();
    let guarded = replace("config.py", "= 16", "= 64") + "already-contains = 'SIZE = 64'";
    site.manifest("p", &guarded);
    let merged = site.snapshot();
    for patch in ["series.patch", "mails", "p.toml"] {
        site.ok(&format!("apply {patch}")).says("already present");
        site.untouched("verify", 0);
        site.untouched(&format!("verify {patch}"), 0);
        site.ok(&format!("rollback {patch}"));
        assert_eq!(site.snapshot(), merged);
    }
}

#[test]
fn a_look_alike_below_a_result_counts_as_one_above_it() {
    let (meant, other) = (body("q.check(strict=True)", 5), body("q.check()", 60));
    let site = with_module(&format!("def other(q):\n{other}\n\ndef step(q):\n{meant}"), "");
    let old = "y = x + 1\n    q.check()\n    timeout = 5\n";
    site.manifest("p", &replace("m.py", old, &old.replace('5', "60")));
    site.untouched("apply p.toml", 1).says("does not prove");
    site.write("site/vllm/m.py", format!("def other(q):\n{other}"));
    assert_eq!(site.ok("apply p.toml --json").outcomes(), "already-present");
}

/// A method of ten lines, of which `shared` are also in the others. It ends with `last`.
fn method(name: &str, shared: usize, last: &str) -> String {
    let call = |n| format!("        {}{n}()\n", if n < shared { "shared" } else { name });
    format!("    def {name}(q):\n{}        {last}\n", String::from_iter((0..8).map(call)))
}

fn hunk_with_no_context(line: usize) -> String {
    let hunk = format!("@@ -{line} +{line} @@ class A:\n-        wait(5)\n+        wait(60)\n");
    section("vllm/m.py", &hunk)
}

#[test]
fn a_twin_has_half_of_a_defs_code_or_a_quarter_if_the_text_is_repeated() {
    let repeat = "class B:\n    def other(q):\n        wait(5)\n";
    for (shared, rest, code) in [(4, "", 0), (5, "", 1), (2, repeat, 0), (3, repeat, 1)] {
        let [near, far] = [method("near", shared, "pass"), method("far", shared, "wait(5)")];
        let text = format!("class A:\n{near}{far}{rest}");
        with_module(&text, &hunk_with_no_context(11)).untouched("check p.diff", code);
    }
}

#[test]
fn only_a_twin_that_is_nearer_the_stated_line_casts_doubt() {
    // The text is at line 11, and the twin begins at line 21.
    let [own, twin] = [method("own", 8, "wait(5)"), method("twin", 8, "pass")];
    let text = format!("class A:\n{own}{}{twin}", "    X = 1\n".repeat(9));
    with_module(&text, &hunk_with_no_context(16)).untouched("check p.diff", 0);
    with_module(&text, &hunk_with_no_context(17)).untouched("check p.diff", 1).says("nearly");
}

#[test]
fn a_hunk_does_not_compete_for_the_place_of_the_one_before_it() {
    let hunk = |line| format!("@@ -{line},3 +{line},3 @@\n A = 1\n-B = 1\n+B = 2\n C = 1\n");
    let text = "X = 0\nA = 1\nB = 1\nC = 1\n".repeat(2);
    let site = with_module(&text, &section("vllm/m.py", &(hunk(2) + &hunk(30))));
    site.ok("apply p.diff");
    assert_eq!(site.file("m.py"), text.replace("B = 1", "B = 2"));
}
