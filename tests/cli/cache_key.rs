//! `compile-cache-key` comes and goes with the user's patches.

use crate::site::*;

const KEY: &str = "compile-cache-key";
const VLLM_CONFIG: &str = "\
import os

LIMIT = 1


class VllmConfig:
    def compile_factors(self, include_version=True):
        return {}
";

/// A vLLM with a compile cache, and two patches for it.
fn site() -> Site {
    let files = [("config/vllm.py", VLLM_CONFIG), ("a.py", "A = 1\n"), ("b.py", "B = 1\n")];
    let site = Site::with(&[&files[..], &[("__init__.py", ""), ("README.md", "Old\n")]].concat());
    site.manifest("a", &replace("a.py", "1", "2"));
    site.manifest("b", &replace("b.py", "1", "2"));
    site
}

/// The names of the applied patches, with spaces between.
fn applied(site: &Site) -> String {
    let status = site.ok("status --json").json();
    let packages = status["packages"].as_array().unwrap().iter();
    let patches = packages.flat_map(|package| package["patches"].as_array().unwrap());
    Vec::from_iter(patches.map(|patch| patch["name"].as_str().unwrap())).join(" ")
}

fn key(site: &Site) -> String {
    let code = "from vllm.config.vllm import *; print(VllmConfig().compile_factors())";
    site.shell(&format!("PYTHONPATH=site python3 -Bc '{code}'")).exits(0).stdout
}

#[test]
fn it_is_planned_last_and_leaves_with_the_last_patch() {
    let site = site();
    let (original, stock) = (site.snapshot(), key(&site));
    site.untouched("diff a.toml", 0).says("+    @_vpatch_cache_key.config");
    let report = site.ok("apply a.toml --strict --json").json();
    assert_eq!(report["packages"][0]["patches"][1]["automatic"], true);
    let of_a = key(&site);
    site.ok("apply b.toml").says("automatic");
    assert_eq!(applied(&site), format!("a b {KEY}"));
    assert!(![&stock, &of_a].contains(&&key(&site)) && stock != of_a);
    site.untouched("apply a.toml", 0).says("Nothing to do");
    site.untouched("verify --exact a.toml b.toml", 0);
    site.untouched(&format!("show {KEY}"), 0).says("_vpatch/cache_key.py");

    site.ok("rollback b");
    assert_eq!(key(&site), of_a);
    site.ok("rollback a").says(&format!("rolled back       {KEY}"));
    assert_eq!(site.snapshot(), original);
}

#[test]
fn a_patch_that_changes_nothing_that_is_loaded_needs_none() {
    let site = site();
    site.manifest("prose", &replace("README.md", "Old", "New"));
    site.manifest("unfit", &format!("optional = true\n{}", replace("a.py", "nowhere", "")));
    site.manifest("broken", &format!("optional = true\n{}", replace("b.py", "1", "1 +")));
    site.manifest("merged", &format!("{}already-contains = 'A = 1'", replace("a.py", "0", "1")));
    site.ok("apply prose.toml unfit.toml broken.toml merged.toml");
    assert_eq!(applied(&site), "prose unfit broken merged");
    site.manifest("tuned", &add("configs/moe.json", "{}\n"));
    site.ok("sync tuned.toml");
    assert_eq!(applied(&site), format!("tuned {KEY}"));
}

#[test]
fn it_comes_with_a_patch_that_fits_only_once_an_optional_one_is_skipped() {
    let site = site();
    let broken = replace("a.py", "1", "undefined") + &replace("b.py", "1", "3");
    site.manifest("broken", &format!("optional = true\n{broken}"));
    site.ok("apply broken.toml b.toml");
    assert_eq!(applied(&site), format!("broken b {KEY}"));
}

#[test]
fn a_patch_of_the_users_is_theirs_whatever_it_is_called() {
    let site = site();
    site.manifest("step-timing", &replace("a.py", "1", "2"));
    site.ok("apply step-timing.toml b.toml");
    site.ok("rollback b");
    assert_eq!(applied(&site), format!("step-timing {KEY}"));
}

#[test]
fn a_patch_to_a_package_beside_vllm_brings_it_too() {
    let site = site();
    site.install("site/kernels", "1.0", FILES);
    let original = site.snapshot();
    let revise = |size| {
        site.manifest("k", &format!("package = 'kernels'\n{}", replace("config.py", "16", size)));
    };
    revise("32");
    site.ok("apply k.toml --no-cache-key");
    assert_eq!(applied(&site), "k");
    site.ok("apply k.toml");
    let first = key(&site);
    revise("64");
    site.ok("apply k.toml");
    assert_ne!(key(&site), first);
    site.ok("apply k.toml --no-cache-key");
    site.untouched("verify", 0);
    site.ok("apply k.toml");
    site.ok("rollback k --package kernels");
    assert_eq!(site.snapshot(), original);
}

#[test]
fn a_tree_with_no_cache_gets_nothing_and_one_with_no_version_gets_it() {
    let site = Site::new();
    site.install("site/kernels", "1.0", FILES);
    site.manifest("k", &format!("package = 'kernels'\n{}", replace("config.py", "16", "32")));
    site.manifest("v", &replace("config.py", "16", "32"));
    assert_eq!(site.ok("apply k.toml --json").json()["packages"].as_array().unwrap().len(), 1);
    site.ok("apply v.toml");
    assert_eq!(applied(&site), "k v");

    let site = self::site();
    site.shell("mv site/vllm-0.35.0.dist-info site/vllm-0.1.dev7.dist-info").exits(0);
    site.ok("apply a.toml");
    assert_eq!(applied(&site), format!("a {KEY}"));
}

#[test]
fn a_hook_that_does_not_fit_fails_the_run_and_names_the_way_out() {
    let site = site();
    site.manifest("rival", &format!("conflicts = '{KEY}'\n{}", replace("a.py", "1", "2")));
    site.untouched("apply rival.toml", 1).says("`rival` conflicts").says("--no-cache-key");
    site.edit("config/vllm.py", "compile_factors", "hash_inputs");
    site.untouched("apply a.toml", 1).says("--no-cache-key");
    site.shell("VPATCH_NO_CACHE_KEY=1 $0 apply a.toml b.toml --root site").exits(0);
    site.ok("rollback b");
    assert_eq!(applied(&site), "a");
}

#[test]
fn it_fits_beside_a_patch_to_the_lines_that_it_hooks() {
    let site = site();
    let signature = "    def compile_factors(self, include_version=True):\n";
    for (old, new) in [
        (signature, "    def compile_factors(self, include_version=True, more=()):\n"),
        ("import os\n", "import os, sys\n"),
        ("LIMIT = 1\n\n\nclass VllmConfig:", "LIMIT = 2\n\nclass VllmConfig():"),
        (VLLM_CONFIG, &VLLM_CONFIG.replace("{}", "{1: 2}")),
    ] {
        site.manifest("c", &replace("config/vllm.py", old, new));
        site.ok("sync c.toml");
        assert!(key(&site).contains("vllm_patch"));
    }
}

#[test]
fn an_install_without_it_verifies_and_gets_it_from_the_next_apply() {
    let site = site();
    site.ok("sync a.toml --no-cache-key");
    site.untouched("verify --exact a.toml", 0);
    site.ok("apply a.toml");
    assert_eq!(applied(&site), format!("a {KEY}"));
    site.untouched("verify --exact a.toml --no-cache-key", 1).says(KEY);
}

#[test]
fn a_lock_holds_it_only_if_it_was_named() {
    let site = site();
    site.manifest("limit", &replace("config/vllm.py", "LIMIT = 1", "LIMIT = 2"));
    site.ok("lock a.toml limit.toml");
    assert!(!site.read("vllm-patch.lock").contains("cache"));
    site.ok("sync a.toml limit.toml --locked vllm-patch.lock");
    assert_eq!(applied(&site), format!("a limit {KEY}"));
    site.untouched("verify --locked vllm-patch.lock", 0);
    site.untouched("lock a.toml limit.toml --check", 0);

    site.ok(&format!("lock a.toml {KEY}"));
    site.untouched("sync a.toml --locked vllm-patch.lock", 1).says("is in the lock");
    site.ok(&format!("sync a.toml {KEY} --locked vllm-patch.lock"));
    site.ok("rollback a");
    assert_eq!(applied(&site), KEY);
}

#[test]
fn it_is_not_rolled_back_alone_while_it_is_needed() {
    for named in ["", KEY] {
        let site = site();
        site.ok(&format!("apply a.toml {named}"));
        site.untouched(&format!("rollback {KEY}"), 1).says("`a`").says("--no-cache-key");
        site.ok(&format!("rollback {KEY} --no-cache-key"));
        assert_eq!(applied(&site), "a");
    }
}

#[test]
fn capture_and_refresh_leave_it_out() {
    let site = site();
    site.shell("cp -r site stock").exits(0);
    site.ok("apply a.toml");
    let before = key(&site);
    site.edit("config/vllm.py", "LIMIT = 1", "LIMIT = 5");
    site.ok("capture --name c --output c.toml --against stock");
    site.ok("refresh a.toml --against stock");
    for file in ["a.toml", "c.toml"] {
        assert!(site.read(file).contains("LIMIT = 5") && !site.read(file).contains("_vpatch"));
    }
    assert_ne!(key(&site), before);
}

#[test]
fn each_release_is_asked_for_itself() {
    let site = site();
    site.release("0.6.3", &[("a.py", "A = 1\n")]);
    site.release("0.35.0", &[("a.py", "A = 1\n"), ("config/vllm.py", VLLM_CONFIG)]);
    let report = site.bare("check a.toml --release 0.6.3 --release 0.35.0 --json").exits(0).json();
    let count = |index: usize| report["packages"][index]["patches"].as_array().unwrap().len();
    assert_eq!([count(0), count(1)], [1, 2]);
}

#[test]
fn only_if_skips_an_edit_by_what_upstream_has() {
    let site = Site::new();
    let only_if = |text| format!("only-if = {{ file = 'config.py', contains = '{text}' }}\n");
    let edits = [
        replace("config.py", "MAX_SEQS", "RENAMED") + &only_if("BLOCK_SIZE"),
        replace("config.py", "nowhere", "") + &only_if("RENAMED"),
    ];
    site.manifest("p", &edits.concat());
    assert_eq!(site.ok("apply p.toml --json").outcomes(), "applied skipped");
}
