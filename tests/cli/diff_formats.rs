//! What diff programs write and editors leave is read, and no line of a change is passed over.

use crate::diffs::{HUNK, section, with_diff};
use crate::site::*;

#[track_caller]
fn assert_changes_the_block_size(diff: impl AsRef<[u8]>) {
    let site = Site::new();
    site.write("p.diff", diff);
    site.ok("apply p.diff");
    assert_eq!(site.file("config.py"), CONFIG.replace("16", "32"));
}

#[test]
fn prose_around_the_change() {
    let diff = section("vllm/config.py", HUNK);
    assert_changes_the_block_size([b"From: Andr\xe9 <a@localhost>\n\n", diff.as_bytes()].concat());
    for after in ["\n- Tested on one GPU\n- And on two\n", "Notes:\n+ faster\n", "-- \n2.47.0\n"] {
        assert_changes_the_block_size(format!("{diff}{after}"));
    }
    assert_changes_the_block_size(format!("Only in short: a larger block.\n{diff}"));
}

#[test]
fn a_change_that_is_not_utf_8_is_refused() {
    let site = Site::new();
    let start = section("vllm/config.py", "@@ -1,2 +1,3 @@\n BLOCK_SIZE = 16\n+# Andr");
    site.write("p.diff", [start.as_bytes(), b"\xe9\n MAX_SEQS = 256\n"].concat());
    site.untouched("apply p.diff", 1).says("not UTF-8");
}

#[test]
fn change_lines_past_a_hunks_counts_are_refused() {
    let (edit, new) = (
        section("vllm/config.py", HUNK),
        "--- /dev/null\n+++ b/vllm/n.py\n@@ -0,0 +1 @@\n+P = 1\n",
    );
    for diff in [
        format!("{edit} D = 4\n-E = 5\n+E = 50\n"),
        format!("{edit}\n+R = 3\n"),
        format!("{edit}\n-R = 3\n{new}"),
        format!("{new}\n+R = 3\n"),
        format!("{new}forgot = 'its plus'\n+R = 3\n"),
    ] {
        with_diff(&diff).untouched("apply p.diff", 2).says("longer than its `@@` line says");
    }
}

#[test]
fn files_that_a_diff_only_names_are_refused_by_name() {
    let site = Site::new();
    site.shell(
        "cp -r site a; cp -r site b; sed -i s/16/32/ b/vllm/config.py; touch b/vllm/extra.py
         mkdir b/vllm/__pycache__; ! diff -ru a b >p.diff",
    )
    .exits(0);
    site.untouched("apply p.diff", 1).says("vllm/extra.py is named").says("diff -ruN");
    site.ok("apply p.diff --exclude vllm/extra.py").says("vllm/extra.py is excluded");
}

#[test]
fn other_formats_beside_a_unified_diff_are_refused() {
    let diff = section("vllm/config.py", HUNK);
    for other in [
        "diff a.py b.py\n1c1\n< A\n---\n> B\n",
        "*** a.py\n--- b.py\n***************\n*** 1 ****\n! A\n",
    ] {
        with_diff(&format!("{diff}{other}"))
            .untouched("apply p.diff", 2)
            .says("not a unified diff");
    }
}

#[test]
fn files_that_are_added_and_deleted_without_dev_null() {
    let (gnu, bsd) = ("2026-02-02 10:00:00.000000000 +0100", "Mon Feb  2 10:00:00 2026");
    for (gap, now, epoch) in [
        ("\t", gnu, "1970-01-01 01:00:00.000000000 +0100"),
        (" ", gnu, "1969-12-31 16:00:00.000000000 -0800"),
        ("\t", bsd, "Thu Jan  1 00:00:00 1970"),
        (" ", bsd, "Wed Dec 31 16:00:00 1969"),
    ] {
        let names =
            |name, old, new| format!("--- a/vllm/{name}{gap}{old}\n+++ b/vllm/{name}{gap}{new}\n");
        let site = with_diff(
            &[
                names("new.py", epoch, now) + "@@ -0,0 +1 @@\n+N = 1\n",
                names("dated.py", now, now) + "@@ -0,0 +1 @@\n+N = 2\n",
                names("config.py", now, epoch)
                    + "@@ -1,2 +0,0 @@\n-BLOCK_SIZE = 16\n-MAX_SEQS = 256\n",
            ]
            .concat(),
        );
        site.ok("apply p.diff");
        assert_eq!([site.file("new.py"), site.file("dated.py")], ["N = 1\n", "N = 2\n"]);
        assert!(!site.path("site/vllm/config.py").exists());
    }
}

#[test]
fn gits_own_options() {
    for options in [
        "diff HEAD~2 --no-prefix",
        "-c diff.mnemonicPrefix=true diff HEAD~2",
        "diff HEAD~2 --src-prefix=old/ --dst-prefix=new/",
        "diff HEAD~2 --relative=vllm",
        "diff HEAD~2 --irreversible-delete",
        "diff HEAD~2 --unified=0",
        "diff HEAD~2 --function-context --stat --patch",
        "log -2 --patch --reverse --find-copies-harder",
        "log -2 --patch --reverse --find-copies-harder --oneline",
    ] {
        let site = Site::new();
        site.shell(&format!(
            "cp -r site repo; cd repo; git init -q; git config user.name n; git config user.email n@localhost
             commit() {{ git add -A; git commit -qm \"$1\"; }}
             commit base
             sed -i 's/= *16/= 32/' vllm/config.py; git rm -q vllm/core/engine.py; commit one
             cp vllm/config.py 'vllm/a copy.py'; commit two
             git {options} >../p.diff"
        ))
        .exits(0);
        site.ok("apply p.diff");
        site.shell("diff -r -x .vllm-patch -x core site/vllm repo/vllm; ! test -e site/vllm/core/engine.py").exits(0);
    }
}

#[test]
fn a_deletion_by_hash_alone_needs_that_file() {
    let site = with_diff(
        "diff --git a/vllm/config.py b/vllm/config.py\ndeleted file mode 100644\nindex 0123456..0000000\n",
    );
    site.untouched("apply p.diff", 1).says("config.py");
}

#[test]
fn a_deletion_is_already_present_unless_the_file_has_moved() {
    let diff = "--- a/vllm/old.py\n+++ /dev/null\n@@ -1,3 +0,0 @@\n-A = 1\n-B = 2\n-C = 3\n";
    for (path, text, has_moved) in [
        ("core/old.py", "A = 1\nB = 2\nC = 30\nD = 4\n", true),
        ("renamed.py", "A = 1\nB = 2\nC = 3\n", true),
        ("core/old.py", "A = 1\nX = 2\nY = 3\n", false),
    ] {
        let site = with_diff(diff);
        site.write(&format!("site/vllm/{path}"), text);
        let run = site.untouched("check p.diff", has_moved.into());
        run.says(if has_moved { "there is no old.py" } else { "already present" });
    }
}

#[test]
fn what_an_editor_drops_at_the_end() {
    let trimmed = section("vllm/a.py", "@@ -1,4 +1,4 @@\n-A = 1\n+A = 2\n B = 2\n");
    let unmarked = section("vllm/a.py", "@@ -1,2 +1,2 @@\n-A = 1\n+A = 2\n B = 2\n");
    for (diff, text) in [(&trimmed, "A = 1\nB = 2\n\n\nC = 3\n"), (&unmarked, "A = 1\nB = 2")] {
        let site = Site::with(&[("a.py", text)]);
        site.write("p.diff", diff);
        site.ok("apply p.diff");
        assert_eq!(site.file("a.py"), text.replace("= 1", "= 2"));
    }
    // Here the lines that the diff lacks were not blank, so more than blanks may be lost.
    let site = Site::with(&[("a.py", "A = 1\nB = 2\nC = 3\nD = 4\n")]);
    site.write("p.diff", trimmed);
    site.untouched("apply p.diff", 2).says("cut short");
}
