//! Unified diffs as patches. `tests/install` compares them with `git apply` on real releases.

use crate::site::*;

pub const HUNK: &str = "@@ -1,2 +1,2 @@\n-BLOCK_SIZE = 16\n+BLOCK_SIZE = 32\n MAX_SEQS = 256\n";

pub fn section(path: &str, hunks: &str) -> String {
    format!("diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n{hunks}")
}

pub fn with_diff(diff: &str) -> Site {
    let site = Site::new();
    site.write("p.diff", diff);
    site
}

#[test]
fn paths_at_any_level() {
    let installed = "/usr/local/lib/python3.12/dist-packages/vllm/config.py";
    for (old, new, flags) in [
        ("a/vllm/config.py", "b/vllm/config.py", ""),
        ("vllm/config.py", "vllm/config.py", ""),
        ("a/config.py", "b/config.py", ""),
        ("config.py.orig\t2026-01-01 00:00:00", "config.py\t2026-01-02 00:00:00", ""),
        (installed, installed, ""),
        ("vllm.orig/config.py", "vllm/config.py", ""),
        ("/tmp/saved.py", installed, ""),
        (installed, "/tmp/edited.py", ""),
        ("x/y/config.py", "x/y/config.py", "-p2"),
    ] {
        let site = with_diff(&format!("Some prose.\n- A list\n\n--- {old}\n+++ {new}\n{HUNK}"));
        site.ok(&format!("apply p.diff {flags}"));
        assert_eq!(site.file("config.py"), CONFIG.replace("16", "32"), "{old}");
        site.untouched(&format!("apply p.diff {flags}"), 0);
        site.ok("rollback p");
    }
}

#[test]
fn a_series_of_mails_from_git() {
    let site = Site::new();
    let original = site.snapshot();
    site.shell(
        "cp -r site repo; cd repo; rm */RECORD; git init -q; git config user.name n; git config user.email n@localhost
         commit() { git add -A; git commit -qm \"$1\"; }
         commit base
         sed -i s/16/32/ vllm/config.py; touch vllm/empty.py; printf 'A = 1' >'vllm/né w.py'; commit one
         sed -i s/32/64/ vllm/config.py; mv vllm/core/engine.py vllm/; echo 'X = 1' >>vllm/engine.py; commit two
         rm vllm/__init__.py; printf '\\nB = 2\\n' >>'vllm/né w.py'; chmod +x vllm/config.py; commit three
         git format-patch -3 --stdout >../series.patch; git format-patch -3 -qo ../mails",
    )
    .exits(0);
    for patch in ["series.patch", "mails"] {
        site.ok(&format!("apply {patch}"));
        let mut files = snapshot(&site.path("site/vllm"));
        files.retain(|path, _| !path.starts_with(".vllm-patch"));
        let mut wanted = snapshot(&site.path("repo/vllm"));
        wanted.remove(std::path::Path::new("core"));
        assert_eq!(files, wanted);
        site.ok("rollback");
        assert_eq!(site.snapshot(), original);
    }
    let merged = site.bare("check series.patch --root repo --json").exits(0).json();
    assert_eq!(merged["packages"][0]["patches"][0]["outcome"], "already-present");
}

#[test]
fn an_offset_is_normal_and_fuzz_is_asked_for() {
    let hunk = "@@ -40,3 +40,3 @@\n     def poll(self, wait):\n-        time.sleep(timeout)\n+        time.sleep(0)\n";
    let hunk = hunk.replace("@@\n", "@@\n \n");
    let site = with_diff(&section("vllm/core/engine.py", &hunk.replace("wait", "timeout")));
    site.untouched("check p.diff --verbose", 0).says("offset -28");
    site.write("p.diff", section("vllm/core/engine.py", &hunk));
    site.untouched("apply p.diff", 1).says("p.diff:4").says("the closest is core/engine.py:12");
    site.ok("apply p.diff --fuzz 2").says("with fuzz 2");
    assert_eq!(site.file("core/engine.py"), ENGINE.replace("sleep(timeout)", "sleep(0)"));
}

#[test]
fn context_that_stands_twice_needs_evidence() {
    let twice = |header: &str| {
        format!(
            "{header}\n         self.poll(timeout=5)\n-        return self.result\n+        return None\n \n"
        )
    };
    let neighbour = |line: usize| {
        format!(
            "@@ -{line},3 +{line},3 @@\n \n     def poll(self, timeout):\n-        time.sleep(timeout)\n+        pass\n"
        )
    };
    let site = |hunks: &str| with_diff(&section("vllm/core/engine.py", hunks));
    let by_line = twice("@@ -10,3 +10,3 @@");
    let by_heading = twice("@@ -7,3 +7,3 @@ def drain(self):");
    let by_neighbour = twice("@@ -30,3 +30,3 @@") + &neighbour(32);
    for hunks in [by_line, by_heading, by_neighbour] {
        site(&hunks).untouched("diff p.diff", 0).says("+        return None\n \n     def poll");
    }
    // In the second, the hunk's own line says `step`, and its neighbour's offset says `drain`.
    for hunks in [twice("@@ -7,3 +7,3 @@"), twice("@@ -6,3 +6,3 @@") + &neighbour(8)] {
        site(&hunks)
            .untouched("apply p.diff", 1)
            .says("engine.py:6, in Engine.step")
            .says("engine.py:10, in Engine.drain");
    }
}

#[test]
fn a_diff_that_the_tree_has_is_already_present() {
    let site = with_diff(&section("vllm/config.py", HUNK));
    site.edit("config.py", "16", "32");
    site.as_released();
    site.ok("apply p.diff").says("already present");
    site.untouched("apply p.diff", 0);
    assert_eq!(site.file("config.py"), CONFIG.replace("16", "32"));
    let emptied = with_diff(&section("vllm/__init__.py", "@@ -1 +0,0 @@\n-import os\n"));
    emptied.ok("apply p.diff").says("already present");
    assert_eq!(emptied.file("__init__.py"), "");
}

#[test]
fn sections_outside_the_package() {
    let outside = |paths: &[&str]| paths.iter().map(|path| section(path, HUNK)).collect::<String>();
    let site = with_diff(&outside(&[
        "tests/config.py",
        "docs/a.md",
        "examples/a.py",
        "csrc/a.cu",
        "vllm/config.py",
    ]));
    site.shell("git init -q").exits(0);
    site.untouched("apply p.diff", 1).says("csrc/a.cu is a native source").says("--exclude");
    site.ok("apply p.diff --exclude csrc/** --exclude nothing/**")
        .says("tests/config.py is outside the package")
        .says("docs/a.md is outside the package")
        .says("csrc/a.cu is excluded");
    assert_eq!(site.file("config.py"), CONFIG.replace("16", "32"));
    with_diff(&outside(&["tests/config.py"]))
        .untouched("apply p.diff", 1)
        .says("no file of this diff");
}

#[test]
fn a_diff_saved_on_windows_is_the_same_patch() {
    let diff = section("vllm/config.py", HUNK)
        + "--- /dev/null\n+++ b/vllm/new.py\n@@ -0,0 +1 @@\n+X = 1\n";
    let sites =
        [diff.clone(), format!("\u{feff}{}", diff.replace('\n', "\r\n")), diff.trim_end().into()]
            .map(|diff| with_diff(&diff));
    for site in &sites {
        site.ok("apply p.diff");
        assert_eq!(site.snapshot(), sites[0].snapshot());
    }
}

#[test]
fn line_ends_change_only_if_the_diff_changes_them() {
    let converts = "@@ -1,2 +1,2 @@\n-A = 1\r\n-B = 2\r\n+A = 1\n+B = 3\n";
    let all_crlf = "@@ -1,2 +1,2 @@\n A = 1\r\n-B = 2\r\n+B = 3\r\n";
    for (hunk, from, to) in [
        (converts, "\r\n", "\n"),
        (converts, "\n", "\n"),
        (all_crlf, "\r\n", "\r\n"),
        (all_crlf, "\n", "\n"),
    ] {
        let site = Site::with(&[("a.py", &format!("A = 1{from}B = 2{from}"))]);
        site.write("p.diff", section("vllm/a.py", hunk));
        site.ok("apply p.diff");
        assert_eq!(site.file("a.py"), format!("A = 1{to}B = 3{to}"));
    }
}

#[test]
fn a_manifest_gives_a_diff_versions_and_guards() {
    let site = with_diff(&section("vllm/config.py", HUNK));
    let manifest = |keys: &str| {
        site.manifest("m", &format!("[[edit]]\nop = 'diff'\nsource = 'p.diff'\n{keys}"))
    };
    for (keys, outcome) in [
        ("versions = '<0.35'", "skipped"),
        ("already-contains = 'MAX_SEQS'", "already-present"),
        ("must-contain = 'MAX_SEQS'", "applied"),
    ] {
        manifest(keys);
        assert_eq!(site.ok("check . --json").outcomes(), outcome);
    }
}

#[test]
fn binary_and_damaged_diffs_are_refused() {
    let binary = "diff --git a/vllm/a.bin b/vllm/a.bin\nindex 1..2 100644\nGIT binary patch\nliteral 1\nIcmZPo000310RR91\n";
    with_diff(binary).untouched("apply p.diff", 1).says("vllm/a.bin has a binary change");
    let whole = section("vllm/config.py", HUNK);
    for (diff, cause) in [
        (whole.replace(" MAX_SEQS = 256\n", ""), "cut short"),
        (format!("{whole}+MORE = 1\n"), "longer than its `@@` line says"),
        ("<html>Sign in</html>".into(), "holds no unified diff"),
    ] {
        with_diff(&diff).untouched("apply p.diff", 2).says(cause);
    }
}
