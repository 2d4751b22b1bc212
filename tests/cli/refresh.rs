//! `refresh`: hand edits go into a manifest or a diff.

use crate::site::*;

/// Refreshes `file`, and checks that the install verifies, that `patches` give a clean one the same
/// files and state, and that a rollback still gives the originals.
#[track_caller]
fn refreshed(site: &Site, file: &str, patches: &str) -> String {
    site.release("0.35.0", FILES);
    let code = |mut all: Snapshot| {
        all.retain(|path, _| path.extension().is_some_and(|end| end == "py"));
        all
    };
    let (edited, before) = (code(site.snapshot()), site.read(file));
    site.untouched(&format!("refresh {file} --dry-run"), 0).says("+++ b/");
    assert_eq!(site.read(file), before);
    site.ok(&format!("refresh {file}")).says("Folded");
    assert_eq!(code(site.snapshot()), edited);
    site.untouched(&format!("verify --all --exact {patches}"), 0);
    site.untouched(&format!("refresh {file}"), 0).says("Nothing to do");
    let recorded = site.snapshot();
    site.ok("rollback");
    assert_eq!(site.snapshot(), Site::new().snapshot());
    site.ok(&format!("sync {patches}"));
    assert_eq!(site.snapshot(), recorded);
    site.read(file)
}

#[test]
fn an_edits_own_text_is_revised_and_the_rest_of_the_manifest_stays() {
    let manifest = "name = 'p'  # ours\n\n# Why.\n[[edit]]\nop = 'replace-one-of'\nfile = 'config.py'\none-of = [\n  \
        { old = 'SIZE: int = 16', new = 'SIZE: int = 32' },  # 0.30\n  { old = 'SIZE = 16', new = \"SIZE = 32\" },  # 0.35\n]\n\n\
        [[edit]]\nop = 'insert-before'\nfile = 'core/engine.py'\nanchor = 'time.sleep'\ntext = \"\"\"\n        print(1)\n\"\"\"  # debug\n# End.\n";
    for line_end in ["\n", "\r\n"] {
        let site = Site::new();
        site.write("p.toml", manifest.replace('\n', line_end));
        site.ok("apply p.toml");
        site.edit("config.py", "32", "64");
        site.edit("core/engine.py", "print(1)\n", "print(2)\n        print(3)\n");
        let wanted = manifest
            .replace("\"SIZE = 32", "\"SIZE = 64")
            .replace("print(1)\n", "print(2)\n        print(3)\n");
        assert_eq!(refreshed(&site, "p.toml", "p.toml"), wanted.replace('\n', line_end));
    }
}

#[test]
fn other_changes_become_new_edits_and_one_that_is_undone_goes() {
    let site = Site::new();
    site.manifest(
        "p",
        &(replace("core/engine.py", "import time\n", "import time, os\n")
            + &add("undone.py", "A = 1\n")),
    );
    site.ok("apply p.toml");
    site.edit("core/engine.py", "time.sleep", "os.sleep");
    site.edit("config.py", "256", "8");
    site.shell("cd site/vllm; echo 'B = 1' >new.py; rm undone.py __init__.py").exits(0);
    let manifest = refreshed(&site, "p.toml", "p.toml");
    assert!(
        manifest.contains("new = \"import time, os\\n\"") && !manifest.contains("undone"),
        "{manifest}"
    );
    assert_eq!(manifest.matches("[[edit]]").count(), 5);
}

#[test]
fn source_files_are_revised_where_they_are() {
    let site = Site::new();
    site.write("hooks/a.py", "A = 1\r\n");
    site.write("one.py", "B = 1\n");
    site.git_diff("size.diff", "Why.\n", "config.py", CONFIG, &CONFIG.replace("16", "32"));
    site.manifest("p", "edit = [\n{ op = 'add-file', file = 'h', source = 'hooks' },\n{ op = 'add-file', file = 'b.py', source = 'one.py' },\n{ op = 'diff', source = 'size.diff' },\n]\n");
    site.ok("apply p.toml");
    let manifest = site.read("p.toml");
    [("h/a.py", "1", "2"), ("b.py", "1", "3"), ("config.py", "32", "64")]
        .iter()
        .for_each(|(file, old, new)| site.edit(file, old, new));
    assert_eq!(refreshed(&site, "p.toml", "p.toml"), manifest);
    assert_eq!([site.read("hooks/a.py"), site.read("one.py")], ["A = 2\r\n", "B = 3\n"]);
    assert!(
        site.read("size.diff").starts_with("Why.\n")
            && site.read("size.diff").contains("+BLOCK_SIZE = 64\n")
    );
}

#[test]
fn a_diff_in_the_middle_of_a_stack_keeps_its_header_and_other_files() {
    let site = Site::new();
    let tests = "diff --git a/tests/t.py b/tests/t.py\n--- a/tests/t.py\n+++ b/tests/t.py\n@@ -1 +1 @@\n-a\n+b\n";
    let (header, footer) =
        (format!("From: A <a@example.com>\nSubject: Wait\n\nWhy.\n---\n{tests}"), "-- \n2.47\n");
    site.git_diff(
        "set/wait.patch",
        &header,
        "core/engine.py",
        ENGINE,
        &ENGINE.replace("sleep", "wait"),
    );
    site.write("set/wait.patch", site.read("set/wait.patch") + footer);
    site.manifest("below", &replace("core/engine.py", "import time\n", "import os\nimport time\n"));
    site.manifest(
        "above",
        &replace("core/engine.py", "class Engine:\n", "class Engine:\n    a = 1\n    b = 2\n"),
    );
    site.write("set/series", "../below.toml\nwait.patch -p1\n../above.toml\n");
    site.ok("sync set");
    site.edit("core/engine.py", "time.wait(timeout)\n", "time.wait(timeout * 2)\n");
    site.edit("config.py", "256", "8");
    let diff = refreshed(&site, "set/wait.patch", "set");
    assert!(
        diff.starts_with(&header) && diff.ends_with(footer) && !diff.contains("a = 1"),
        "{diff}"
    );
    site.ok("sync below.toml");
    site.shell("cd site; git apply --exclude='tests/*' ../set/wait.patch").exits(0);
    assert!(
        site.file("core/engine.py").contains("timeout * 2")
            && site.file("config.py").contains("= 8")
    );
}

#[test]
fn an_edit_in_another_patchs_lines_is_refused_by_name() {
    for (old, new, name) in [
        ("A = 1", "A = 5", "`below`"),
        ("C = 1\n", "C = 1\nX = 1\n", "`above`"),
        ("D = 1\n", "", "`above`"),
    ] {
        let site = Site::new();
        site.manifest("below", &replace("config.py", "BLOCK", "A = 1\nBLOCK"));
        site.manifest("p", &replace("config.py", "16", "32"));
        site.manifest("above", &replace("config.py", "256\n", "256\nC = 1\nD = 1\n"));
        site.ok("apply below.toml p.toml above.toml");
        site.edit("config.py", old, new);
        let before = site.read("p.toml");
        site.untouched("refresh p.toml", 1).says(&format!("in lines that {name} changes"));
        assert_eq!(site.read("p.toml"), before);
    }
}

#[test]
fn nothing_is_written_unless_the_result_is_proved() {
    let site = Site::new();
    site.manifest("p", &replace("config.py", "16", "32"));
    site.manifest("later", &replace("config.py", "32\nMAX_SEQS = 256", "32\nMAX_SEQS = 8"));
    site.untouched("refresh p.toml", 1).says("is not applied").says("capture");
    site.ok("apply p.toml later.toml");
    let before = site.read("p.toml");
    site.edit("config.py", "32", "64");
    site.shell("rm later.toml").exits(0);
    site.untouched("refresh p.toml", 1)
        .says("`later` cannot be made")
        .says("its file is not beside");
    site.ok("rollback later --force");
    site.edit("config.py", "32", "SIZE");
    site.untouched("refresh p.toml", 1).says("`SIZE` is not defined");
    site.edit("config.py", "= SIZE", "= 16");
    site.untouched("refresh p.toml", 1).says("undo all of `p`");
    assert_eq!(site.read("p.toml"), before);

    site.edit("config.py", "16", "64");
    site.manifest("p", &(replace("config.py", "16", "32") + &add("unapplied.py", "A = 1\n")));
    site.untouched("refresh p.toml", 1).says("has changed since it was applied");
}

#[test]
fn an_original_must_be_the_one_that_was_installed() {
    let site = Site::new();
    site.manifest("p", &replace("config.py", "16", "32"));
    site.ok("apply p.toml");
    site.edit("core/engine.py", "sleep", "wait");
    site.release("0.35.0", &[("core/engine.py", "other")]);
    site.untouched("refresh p.toml", 1).says("--against");
    site.untouched("refresh p.toml --exclude core/**", 0).says("Nothing to do");
    site.install("stock/vllm", "0.35.0", FILES);
    site.write("site/vllm/core/engine.py.orig", ENGINE);
    site.ok("refresh p.toml --against stock").says("looks like a backup");
    site.ok("rollback");
    assert_eq!(site.file("core/engine.py"), ENGINE);
}
