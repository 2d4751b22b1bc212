//! Input past a limit is refused, within a cap on memory.

use crate::site::*;

#[track_caller]
fn refuses(site: &Site, patch: &str, code: i32, limit: &str) {
    site.shell(&format!("ulimit -v 524288; $0 apply {patch} --root site")).exits(code).says(limit);
    assert!(!site.path("site/vllm/.vllm-patch").exists());
}

#[test]
fn sizes_of_input() {
    let site = Site::new();
    site.shell(
        "truncate -s 4G huge.toml huge.diff site/vllm/huge.py; ln -s /dev/zero endless.toml",
    )
    .exits(0);
    refuses(&site, "huge.toml", 2, "huge.toml is larger than the limit of 8 MiB");
    refuses(&site, "endless.toml", 2, "limit of 8 MiB");
    refuses(&site, "huge.diff", 2, "limit of 64 MiB");
    site.manifest("p", &replace("huge.py", "a", "b"));
    refuses(&site, "p.toml", 1, "huge.py is larger than the limit of 16 MiB");
}

#[test]
fn the_number_of_edits() {
    let site = Site::new();
    site.manifest("p", &replace("config.py", "a", "b").repeat(50_001));
    refuses(&site, "p.toml", 2, "more edits than the limit of 50000");
    site.write(
        "p.diff",
        format!("--- a/config.py\n+++ b/config.py\n{}", "@@ -1 +1 @@\n-a\n+b\n".repeat(50_001)),
    );
    refuses(&site, "p.diff", 2, "more edits than the limit of 50000");
}

#[test]
fn floods_of_tiny_things() {
    let site = Site::new();
    site.write("p.diff", "\n".repeat(60 << 20));
    refuses(&site, "p.diff", 2, "limit of 2000000 lines");
    site.write(
        "p.diff",
        format!("--- a/config.py\n+++ b/config.py\n{}", "@@ -1 +1 @@\n-a\n+b\n".repeat(3 << 20)),
    );
    refuses(&site, "p.diff", 2, "limit of 2000000 lines");
    site.manifest("p", &"[[edit]]\n".repeat(900_000));
    refuses(&site, "p.toml", 2, "limit of");
}

#[test]
fn sizes_of_patterns() {
    let site = Site::new();
    for (pattern, limit) in
        [("a".repeat(4097), "limit of 4096 bytes"), ("(\\w{999}){999}".into(), "limit of 4 MiB")]
    {
        site.manifest("p", &format!("[[edit]]\nop = 'replace-regex'\nfile = 'config.py'\npattern = '{pattern}'\nnew = ''"));
        refuses(&site, "p.toml", 2, limit);
    }
}

#[test]
fn edits_that_multiply_a_file() {
    let site = Site::with(&[("a.txt", "a\n")]);
    let edit = |old: char, new: char| {
        format!(
            "[[edit]]\nop = 'replace-all'\nfile = 'a.txt'\nold = '{old}'\nnew = '{}'\n",
            format!("{new} ").repeat(9000)
        )
    };
    site.manifest("p", &[edit('a', 'b'), edit('b', 'c'), edit('c', 'd')].concat());
    refuses(&site, "p.toml", 1, "limit of 16 MiB");
}

#[test]
fn files_that_are_too_large_together() {
    let site = Site::new();
    site.shell("for n in $(seq 17); do truncate -s 16000K site/vllm/$n.txt; done").exits(0);
    let edits = (1..=17).map(|n| replace(&format!("{n}.txt"), "a", "b"));
    site.manifest("p", &edits.collect::<String>());
    refuses(&site, "p.toml", 1, "limit of 256 MiB");
}
