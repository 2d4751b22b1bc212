//! A patch has an identity, and a set of them has an order.

use crate::diffs::{HUNK, section};
use crate::site::*;

const SLEEP: &str = "@@ -12,2 +12,2 @@\n     def poll(self, timeout):\n-        time.sleep(timeout)\n+        pass\n";

/// Writes a manifest that inserts `line` above the second line of `config.py`.
fn insertion(site: &Site, path: &str, name: &str, line: &str) {
    let keys = format!(
        "op = 'insert-before'\nfile = 'config.py'\nanchor = 'MAX_SEQS'\ntext = \"{line}\\n\""
    );
    site.write(path, format!("name = '{name}'\n[[edit]]\n{keys}\n"));
}

#[test]
fn another_diff_with_the_same_file_name_is_not_a_revision() {
    let site = Site::new();
    site.write("one/fix.diff", section("vllm/config.py", HUNK));
    site.write("two/fix.diff", section("vllm/core/engine.py", SLEEP));
    site.ok("apply one/fix.diff");
    site.untouched("apply two/fix.diff", 1).says("another diff named `fix` is applied, from one/");

    site.write("moved/fix.diff", section("vllm/config.py", &HUNK.replace("32", "64")));
    site.ok("apply moved/fix.diff").says("replaces its earlier revision");
    assert_eq!(site.file("config.py"), CONFIG.replace("16", "64"));
    site.write("moved/fix.diff", section("vllm/core/engine.py", SLEEP));
    site.ok("apply moved/fix.diff").says("replaces its earlier revision");
    assert_eq!(site.file("config.py"), CONFIG);
}

#[test]
fn a_folder_that_was_reordered_gives_what_a_clean_install_gets() {
    let site = Site::new();
    insertion(&site, "set/10-add.toml", "add", "BLOCK_SIZE += 1");
    insertion(&site, "set/20-times.toml", "times", "BLOCK_SIZE *= 5");
    site.ok("apply set");
    site.shell("mv set/20-times.toml set/05-times.toml").exits(0);
    site.untouched("verify set", 1);
    site.ok("apply set");
    assert!(site.file("config.py").contains("BLOCK_SIZE *= 5\nBLOCK_SIZE += 1\n"));
    site.untouched("verify set", 0);
    site.untouched("apply set/10-add.toml set/05-times.toml", 0)
        .says("`times` was applied before `add`");
}

#[test]
fn a_patch_that_was_dropped_from_a_folder_and_a_subfolder_are_reported() {
    let site = Site::new();
    let original = site.snapshot();
    insertion(&site, "set/a.toml", "a", "A = 1");
    insertion(&site, "set/b.toml", "b", "B = 1");
    site.ok("apply set");
    site.shell("mkdir set/later; mv set/b.toml set/later").exits(0);
    for command in ["apply set", "verify set"] {
        site.untouched(command, 0).says("not in set: `b`").says("later");
    }
    site.ok("rollback set set/later/b.toml");
    assert_eq!(site.snapshot(), original);
}

#[test]
fn verify_misses_a_package_that_was_installed_again() {
    let site = Site::new();
    site.install("site/other", "1.0", FILES);
    site.manifest("ours", &replace("config.py", "16", "32"));
    site.manifest("theirs", &format!("package = 'other'\n{}", replace("config.py", "16", "32")));
    site.ok("apply ours.toml theirs.toml");
    site.shell("rm -r site/vllm").exits(0);
    site.install("site/vllm", "0.35.0", FILES);
    site.untouched("verify", 1).says("vllm");
    site.ok("apply ours.toml");
    site.untouched("verify", 0);
}
