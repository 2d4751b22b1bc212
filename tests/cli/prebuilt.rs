//! Sources that are compiled at run time: a change must reach the build, or be reported.

use crate::site::*;

fn site(package: &str, version: &str, file: &str) -> Site {
    let site = Site::empty();
    let files = [("__init__.py", ""), (file, "tile = 64\n"), ("api.py", "A = 1\n")];
    site.install(&format!("site/{package}"), version, &files);
    site.manifest("tile", &format!("package = '{package}'\n{}", replace(file, "64", "128")));
    site.manifest("api", &format!("package = '{package}'\n{}", replace("api.py", "1", "2")));
    site
}

#[test]
fn a_change_behind_a_prebuilt_module_is_a_warning() {
    for (package, file, module) in [
        ("flashinfer", "data/csrc/a.cu", "flashinfer_jit_cache/__init__.py"),
        ("flashinfer", "jit/attention.py", "flashinfer/data/aot/a/a.so"),
        ("aiter_meta", "csrc/a.cu", "aiter/jit/module_a.so"),
    ] {
        let site = site(package, "0.7.0", file);
        site.untouched("check tile.toml --strict", 0);
        site.write(&format!("site/{module}"), "");
        site.untouched("check api.toml --strict", 0);
        site.untouched("apply tile.toml --strict", 1).says("prebuilt in").says(file);
        site.untouched("apply tile.toml --strict --overlay over", 1).says("prebuilt in");
        site.ok("apply tile.toml --strict --allow prebuilt");
    }
}

#[test]
fn a_cache_of_builds_that_would_miss_the_change_is_named_both_ways() {
    for (package, version, file, variable) in [
        ("aiter_meta", "0.1", "csrc/a.cu", "AITER_JIT_DIR"),
        ("flashinfer", "0.6.0", "jit/attention.py", "FLASHINFER_WORKSPACE_BASE"),
    ] {
        let site = site(package, version, file);
        site.ok("apply tile.toml").says(variable);
        site.ok("rollback").says(variable);
    }
    let site = site("flashinfer", "0.6.0", "data/csrc/a.cu");
    site.ok("apply tile.toml --overlay over").says("FLASHINFER_WORKSPACE_BASE");
    assert_eq!(site.ok("apply tile.toml").stderr, "");
}
