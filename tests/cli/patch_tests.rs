//! `test`.

use crate::site::*;

fn asserting(condition: &str) -> String {
    format!("test = [\"python3\", \"-c\", \"from vllm.config import *; assert {condition}\"]\n")
}

fn site() -> Site {
    let site = Site::new();
    site.manifest("size", &(asserting("BLOCK_SIZE == 32") + &replace("config.py", "16", "32")));
    site
}

#[test]
fn a_test_must_pass_with_its_patch_and_fail_without() {
    let site = site();
    site.manifest("idle", &(asserting("MAX_SEQS > 9") + &replace("config.py", "256", "512")));
    site.manifest("wrong", &(asserting("MAX_SEQS == 1, 'why'") + &add("a.py", "")));
    site.manifest("bare", &add("b.py", ""));
    let run = site.untouched("test size.toml idle.toml wrong.toml bare.toml --json", 1);
    let outcomes = [0, 1, 2, 3].map(|index| run.json()["patches"][index]["test"].clone());
    assert_eq!(outcomes, ["passes", "not-needed", "fails", "untested"]);
    site.untouched("test wrong.toml", 1).says("  AssertionError: why\n");
    site.untouched("test idle.toml", 0).says("warning: idle: its test passes without it");
    site.untouched("test idle.toml --strict", 1);
    site.untouched("test size.toml wrong.toml --only size --strict", 0);
    site.untouched("test size.toml --only other", 2);
    site.untouched("test bare.toml --strict", 1).says("no test was run");
    assert_eq!(site.shell("ls -d vllm-patch-* || true").stdout, "");
}

#[test]
fn what_the_install_has_applied_does_not_count() {
    let site = site();
    site.ok("apply size.toml");
    site.untouched("test size.toml --strict", 0).says("passes");
}

#[test]
fn the_patches_that_depend_on_it_go_too() {
    let site = site();
    site.manifest("declared", &format!("requires = \"size\"\n{}", add("a.py", "")));
    site.manifest("textual", &replace("config.py", "= 32", "= 32  # Doubled."));
    site.manifest("further", &replace("config.py", "Doubled", "Twice"));
    site.manifest("apart", &add("b.py", ""));
    let run = site
        .untouched("test size.toml declared.toml textual.toml further.toml apart.toml --json", 0);
    let wanted = serde_json::json!(["declared", "textual", "further"]);
    assert_eq!(run.json()["patches"][0]["dependents"], wanted);
}

#[test]
fn a_series_gives_a_diff_its_test_which_only_test_runs() {
    let site = Site::new();
    site.git_diff("set/size.patch", "", "config.py", CONFIG, &CONFIG.replace("16", "32"));
    site.write(
        "set/my check.py",
        "from vllm.config import *\nopen('log', 'a').write('.')\nexit(BLOCK_SIZE != 32)\n",
    );
    site.write("set/series", "size.patch --test 'python3 \"my check.py\"'\n");
    for command in ["apply set", "verify set --exact", "rollback"] {
        site.ok(command);
    }
    assert!(!site.path("set/log").exists());
    site.untouched("test set --strict", 0).says("passes");
    assert_eq!(site.read("set/log"), "..");
    for (line, error) in [
        ("''", "needs a program"),
        ("'a \\\"b'", "backslash"),
        ("a --test b", "twice"),
        ("'a && b'", "no shell"),
    ] {
        site.write("set/series", format!("size.patch --test {line}\n"));
        site.untouched("test set", 2).says(error);
    }
}

#[test]
fn a_test_is_no_part_of_the_revision() {
    let site = site();
    site.ok("apply size.toml");
    site.manifest("size", &replace("config.py", "16", "32"));
    site.ok("verify size.toml");
}

#[test]
fn a_test_that_hangs_is_missing_or_cannot_tell() {
    let site = Site::new();
    let with = |test: &str| site.manifest("p", &format!("test = {test}\n{}", add("a.py", "")));
    with(r#"["sh", "-c", "echo waiting; sleep 600"]"#);
    site.untouched("test p.toml --timeout 0.5", 1).says("timed out").says("  waiting\n");
    with(r#"["no-such-program"]"#);
    site.untouched("test p.toml", 1).says("`no-such-program` is not found");
    with(r#"["sh", "-c", "exit 125"]"#);
    site.untouched("test p.toml", 0).says("warning: p: its test exits with 125");
    with(r#"["python3", "-I", "-c", "pass"]"#);
    site.untouched("test p.toml", 1).says("would not import the overlay");
}
