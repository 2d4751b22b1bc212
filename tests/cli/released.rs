//! What users stored with format 1 opens in every later release. Never refresh these fixtures.

use crate::site::*;

fn stored() -> Site {
    let site = Site::empty();
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
    site.shell(&format!("cp -r '{fixtures}'/. .; chmod -R u=rwX,go=rX .; cp -r patched site"))
        .exits(0);
    site
}

#[test]
fn saved_state_verifies_and_rolls_back() {
    let site = stored();
    site.untouched("verify patches --all --locked vllm-patch.lock", 0);
    site.untouched("apply patches", 0);
    site.ok("rollback series");
    site.untouched("verify patches/every-op.toml --all", 0);
    site.ok("rollback");
    assert_eq!(site.snapshot(), snapshot(&site.path("original")));
}

#[test]
fn manifests_and_a_lock_give_the_same_files() {
    let site = stored();
    site.shell("rm -r site; cp -r original site").exits(0);
    site.ok("apply patches --locked vllm-patch.lock");
    site.shell("diff -r -x .vllm-patch site/vllm patched/vllm").exits(0);
}

#[test]
fn an_interrupted_run_is_recovered() {
    let site = stored();
    site.shell("rm -r site; cp -r interrupted site").exits(0);
    site.untouched("verify", 1).says("interrupted");
    site.ok("rollback").says("recovered");
    assert_eq!(site.snapshot(), snapshot(&site.path("original")));
}
