//! Which package a diff's paths are in, and at what level.

use crate::diffs::{HUNK, section, with_diff};
use crate::site::*;

fn new_file(path: &str) -> String {
    format!("--- /dev/null\n+++ {path}\n@@ -0,0 +1 @@\n+N = 1\n")
}

#[test]
fn a_section_at_another_level_is_refused_by_name() {
    let other = section("core/engine.py", "@@ -1,2 +1,2 @@\n-import time\n+import time, os\n \n");
    let site = with_diff(&(section("vllm/config.py", HUNK) + &other));
    site.untouched("apply p.diff", 1).says("core/engine.py is at another path level");
}

#[test]
fn a_diff_over_two_packages_changes_neither() {
    for package in ["vllm_ascend", "addon"] {
        let other = section(&format!("{package}/config.py"), HUNK);
        let site = with_diff(&(section("vllm/config.py", HUNK) + &other));
        site.install(&format!("site/{package}"), "1.0", FILES);
        site.untouched("apply p.diff", 1).says(&format!("--package {package}"));
        for path in ["one.py", "core/vllm/two.py"] {
            site.write("p.diff", new_file(&format!("b/{package}/{path}")));
            site.untouched("apply p.diff", 1).says(&format!("--package {package}"));
        }
    }
}

#[test]
fn a_folder_may_have_the_name_of_a_package() {
    for folder in ["data/include/vllm", "vllm", "addon"] {
        let (old, new) = (format!("{folder}/config.py"), format!("{folder}/new.py"));
        for prefix in ["vllm/", ""].into_iter().take(if folder == "vllm" { 1 } else { 2 }) {
            let site = Site::with(&[("__init__.py", ""), (&old, CONFIG)]);
            site.install("site/addon", "1.0", &[("__init__.py", "")]);
            site.write("add.diff", new_file(&format!("b/vllm/{new}")));
            site.write("edit.diff", section(&format!("{prefix}{old}"), HUNK));
            site.ok("apply add.diff edit.diff");
            assert_eq!(
                [site.file(&old), site.file(&new)],
                [&CONFIG.replace("16", "32"), "N = 1\n"]
            );
        }
    }
}

#[test]
fn a_checkout_that_is_called_vllm_is_not_the_package() {
    let edit = format!("--- vllm.orig/vllm/config.py\n+++ vllm/vllm/config.py\n{HUNK}");
    let site = with_diff(&(edit.clone() + &new_file("vllm/csrc/kernel.cu")));
    site.untouched("apply p.diff", 1).says("csrc/kernel.cu is a native source");
    for alone in ["vllm/tests/test_a.py", "b/tests/test_a.py", "b/docs/a.md", "b/setup.py"] {
        site.write("p.diff", new_file(alone));
        site.untouched("apply p.diff", 1).says("no file of this diff");
    }
    site.write("p.diff", edit + &new_file("vllm/tests/test_a.py"));
    site.ok("apply p.diff").says("tests/test_a.py is outside the package");
    assert_eq!(site.file("config.py"), CONFIG.replace("16", "32"));
}

#[test]
fn a_diff_that_only_adds_needs_evidence_for_its_level() {
    for (path, flags, lands) in [
        ("b/vllm/new/a.py", "", "new/a.py"),
        ("b/core/a.py", "", "core/a.py"),
        ("b/new/a.py", "-p1", "new/a.py"),
    ] {
        let site = with_diff(&new_file(path));
        site.ok(&format!("apply p.diff {flags}"));
        assert_eq!(site.file(lands), "N = 1\n");
    }
    with_diff(&new_file("b/new/a.py")).untouched("apply p.diff", 1).says("with -p");
}

#[test]
fn a_manifests_file_chooses_the_target() {
    let site = Site::with(&[("config.py", CONFIG), ("v1/config.py", CONFIG)]);
    site.write("p.diff", format!("--- config.py.orig\n+++ config.py\n{HUNK}"));
    site.manifest("m", "[[edit]]\nop = 'diff'\nfile = 'v1/config.py'\nsource = 'p.diff'");
    site.ok("apply m.toml");
    assert_eq!(
        [site.file("config.py"), site.file("v1/config.py")],
        [CONFIG, &CONFIG.replace("16", "32")]
    );
}

#[test]
fn a_diff_whose_sections_are_all_excluded_does_not_stop_the_others() {
    let site = with_diff(&section("vllm/config.py", HUNK));
    site.write("pins.diff", section("requirements/base.txt", HUNK));
    site.ok("apply p.diff pins.diff --exclude requirements/**").says("base.txt is excluded");
    site.untouched("verify p.diff pins.diff --exclude requirements/**", 0);
    assert_eq!(site.file("config.py"), CONFIG.replace("16", "32"));
}
