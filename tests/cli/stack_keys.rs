//! Switches, metadata, the options of a series, and what shows a stack to a reviewer.

use crate::site::*;

fn size_diff(site: &Site, header: &str, size: &str) {
    site.git_diff("size.patch", header, "config.py", CONFIG, &CONFIG.replace("16", size));
}

#[test]
fn a_switch_may_ask_for_a_value_or_be_on_by_default() {
    for (key, condition, on, off) in [
        ("when-env", "GPU=rocm", "GPU=rocm", "GPU=cuda"),
        ("when-env", "!PLAIN", "", "PLAIN=1"),
        ("when-env", "GPU!=rocm", "", "GPU=rocm"),
        ("unless-env", "NO_FIX", "NO_FIX=0", "NO_FIX=yes"),
        ("unless-env", "FIX=0", "", "FIX=0"),
    ] {
        let site = Site::new();
        site.manifest("p", &format!("{key} = '{condition}'\n{}", replace("config.py", "16", "32")));
        size_diff(&site, "", "32");
        site.write("series", format!("size.patch --{key} '{condition}'\n"));
        for set in ["p.toml", "series"] {
            site.shell(&format!("{on} $0 sync {set} --root site; grep -q 32 site/vllm/config.py"))
                .exits(0);
            site.shell(&format!("{off} $0 sync {set} --root site")).exits(0).says("skipped");
            assert_eq!(site.file("config.py"), CONFIG);
            site.untouched("verify", 0);
        }
    }
}

#[test]
fn a_line_gives_a_diff_what_a_manifest_would() {
    let site = Site::new();
    site.install("site/other", "1.0", &[("x.py", "X = 1\n")]);
    size_diff(&site, "", "32");
    site.write("x.patch", "--- a/other/x.py\n+++ b/other/x.py\n@@ -1 +1 @@\n-X = 1\n+X = 2\n");
    site.git_diff("old.patch", "", "config.py", "GONE = 1\n", "GONE = 2\n");
    site.shell("cp old.patch maybe.patch").exits(0);
    let lines = "x.patch --package other\nold.patch --versions '<0.35'\nmaybe.patch --optional\nsize.patch --versions '>=0.35' --unless-env NO\n";
    site.write("series", lines);
    site.ok("sync series --strict");
    assert_eq!(site.read("site/other/x.py"), "X = 2\n");

    site.edit("config.py", "32", "64");
    site.ok("refresh size.patch");
    site.untouched("verify --exact series", 0);
    site.write("series", "cache-trace --versions '<1'\n");
    site.untouched("sync series", 2).says("these options are for a diff");
}

#[test]
fn metadata_is_listed_and_is_no_part_of_the_revision() {
    let (site, edit) = (Site::new(), replace("config.py", "256", "8"));
    site.manifest("p", &edit);
    site.ok("apply p.toml");
    let keys = "[metadata]\nstatus = 'a | b'\nsince = 2026-09-01\nevidence = ['x', 2]\n";
    site.manifest("p", &format!("description = 'Fewer <b>seqs'\n{keys}{edit}"));
    site.untouched("apply p.toml", 0);
    assert_eq!(
        site.bare("list p.toml --json").json()["patches"][0]["metadata"]["since"],
        "2026-09-01"
    );
    size_diff(&site, "Subject: [PATCH] Larger blocks\n\nWhy.\n", "32");
    site.write("series", "p.toml\nsize.patch --when-env BIG\n");
    let table = "| Patch | Description | Skipped if | evidence | since | status |\n|---|---|---|---|---|---|\n\
        | p | Fewer \\<b\\>seqs |  | x, 2 | 2026-09-01 | a \\| b |\n| size | Larger blocks | BIG is not on |  |  |  |\n";
    assert_eq!(site.bare("list series --markdown").exits(0).stdout, table);
}

#[test]
fn show_keeps_a_diffs_prose() {
    let (site, prose) = (Site::new(), "Larger blocks.\n\nThey are faster.\n\n");
    size_diff(&site, prose, "32");
    site.ok("apply size.patch");
    site.shell("rm size.patch").exits(0);
    assert!(site.ok("show size").stdout.starts_with(&format!("{prose}--- a/vllm/config.py")));
}

#[test]
fn a_folder_goes_onto_the_packages_root() {
    let site = Site::new();
    site.write("new/top.py", "A = 1\n");
    site.write("new/core/deep.py", "B = 1\n");
    site.manifest("p", "[[edit]]\nop = 'add-file'\nfile = '.'\nsource = 'new'\n");
    site.ok("apply p.toml");
    site.edit("core/deep.py", "1", "2");
    site.ok("refresh p.toml");
    assert_eq!([site.file("top.py"), site.read("new/core/deep.py")], ["A = 1\n", "B = 2\n"]);
    site.ok("rollback");
    assert_eq!(site.snapshot(), Site::new().snapshot());
}

#[test]
fn diff_shows_the_net_change_between_two_stacks() {
    let site = Site::empty();
    site.release("0.35.0", FILES);
    site.manifest(
        "old",
        &(replace("config.py", "16", "32")
            + &add("gone.py", "X = 1\n")
            + &replace("core/engine.py", "sleep(timeout)", "sleep(0)")),
    );
    site.manifest(
        "new",
        &(replace("core/engine.py", "(timeout)\n", "(0)\n") + &replace("config.py", "16", "64")),
    );
    let diff = site.bare("diff new.toml --base old.toml --release 0.35.0").exits(0).stdout;
    let changed = Vec::from_iter(
        diff.lines().filter(|line| line.starts_with(['+', '-']) && !line.contains('/')),
    );
    assert_eq!(changed, ["-BLOCK_SIZE = 32", "+BLOCK_SIZE = 64", "-X = 1"]);
}

#[test]
fn capture_writes_a_diff_and_refresh_mends_the_context_of_later_patches() {
    let site = Site::new();
    site.release("0.35.0", FILES);
    let mut series = String::new();
    for (file, old, new) in [
        ("one.patch", "16", "32"),
        ("two.patch", "256", "8"),
        ("three.toml", "32\n", "32\nLOG = 1\n"),
    ] {
        site.edit("config.py", old, new);
        site.ok(&format!("capture --output set/{file}"));
        series += &format!("{file}\n");
        site.write("set/series", &series);
        site.ok("sync set");
    }
    assert!(site.read("set/two.patch").contains("\n BLOCK_SIZE = 32\n"));
    site.edit("config.py", "32", "64");
    site.ok("refresh set/one.patch").says("two: it quotes the edited lines");
    site.untouched("verify --exact --all set", 0);
    site.ok("rollback");
    site.ok("sync set");
    assert_eq!(site.file("config.py"), "BLOCK_SIZE = 64\nLOG = 1\nMAX_SEQS = 8\n");
}
