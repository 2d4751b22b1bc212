//! Lock files, and the pre-flight on releases that they can be made from.

use serde_json::json;

use crate::site::*;

fn locked() -> Site {
    let site = Site::new();
    site.manifest("p", &(replace("config.py", "= 16", "= 32") + &add("hook.py", "")));
    site.manifest("extra", &add("extra.py", ""));
    site.untouched("lock p.toml --output p.lock", 0);
    site
}

#[test]
fn a_lock_has_the_hashes_and_admits_what_was_reviewed() {
    let site = locked();
    let [before, after] = [CONFIG, &CONFIG.replace("16", "32")].map(sha256);
    let lock = site.read("p.lock");
    assert!(
        lock.contains(&format!("\"config.py\" = {{ before = \"{before}\", after = \"{after}\" }}"))
    );
    site.untouched("verify --locked p.lock", 1).says("`p` is in the lock, and is not applied");
    site.write("p.toml", format!("# A comment is no revision.\n{}", site.read("p.toml")));
    site.ok("apply p.toml --locked p.lock");
    site.untouched("apply p.toml --locked p.lock", 0);
    site.untouched("verify --locked p.lock", 0);
    site.untouched("lock p.toml --output p.lock", 0);
    assert_eq!(site.read("p.lock"), lock);
}

#[test]
fn anything_else_is_refused() {
    let refuses = |site: Site, patches: &str, why: &str| {
        site.untouched(&format!("apply {patches} --locked p.lock"), 1).says(why);
        site.ok(&format!("apply {patches}"));
        site.untouched("verify --locked p.lock", 1).says(why);
    };
    refuses(locked(), "p.toml extra.toml", "`extra` is not in the lock");
    let site = locked();
    site.manifest("p", &replace("config.py", "= 16", "= 64"));
    refuses(site, "p.toml", "`p` has revision");
    let site = locked();
    site.edit("config.py", "256", "255");
    refuses(site, "p.toml", "before patching, and the lock has");
    let site = locked();
    site.install("site/vllm", "0.36.0", FILES);
    refuses(site, "p.toml", "vllm 0.36.0 is not in the lock");
}

#[test]
fn other_files_are_not_taken_for_a_lock() {
    let site = locked();
    site.untouched("lock p.toml --output extra.toml", 2).says("is not a lock file");
    site.write("p.lock", site.read("p.lock").replace("format = 1", "format = 2"));
    site.untouched("apply p.toml --locked p.lock", 2).says("upgrade vllm-patch");
}

fn with_releases() -> Site {
    let site = Site::new();
    site.release("0.9.0", &[("settings.py", CONFIG)]);
    site.release("0.35.0", FILES);
    site.release("0.36.0", &[("config.py", "BLOCK_SIZE = 32\n")]);
    site.manifest(
        "p_1",
        &(replace("config.py", "= 16", "= 32") + "already-contains = 'SIZE = 32'"),
    );
    site
}

#[test]
fn a_lock_from_releases_holds_for_an_install() {
    let site = with_releases();
    site.bare("lock p_1.toml --release >=0.35 --offline").exits(0);
    assert_eq!(site.read("vllm-patch.lock").matches("[[release]]").count(), 2);
    site.ok("apply p_1.toml --locked vllm-patch.lock");
    site.bare("lock p_1.toml --release 0.9.0 --output failed.lock").exits(1);
    assert!(!site.path("failed.lock").exists());
}

#[test]
fn the_matrix_gives_reasons_and_what_can_be_dropped() {
    let site = with_releases();
    let check = |format: &str| {
        site.bare(&format!("check p_1.toml --release >=0.9 --offline {format}")).exits(1)
    };
    check("")
        .says("p_1    file missing  fits         already present\n")
        .says("p_1 is merged upstream, and can be dropped for vllm 0.36.0");
    check("--markdown")
        .says("| Patch | vllm 0.9.0 | vllm 0.35.0 | vllm 0.36.0 |\n|---|---|---|---|\n| p\\_1 | **file missing** | fits |")
        .says("there is no config.py");
    assert_eq!(
        check("--json").json()["merged"],
        json!([{ "patch": "p_1", "releases": ["vllm 0.36.0"] }])
    );
    site.bare("check p_1.toml --release latest --offline").exits(0).says("vllm 0.36.0");
    site.bare("check p_1.toml --release 0.1.0 --offline").exits(2).says("with --offline");
}

#[test]
fn a_wheel_gives_the_diff_of_an_install() {
    let site = with_releases();
    let from_wheel = site.bare("diff p_1.toml --wheel cache/releases/vllm-0.35.0.whl").exits(0);
    assert_eq!(from_wheel.says("+BLOCK_SIZE = 32").stdout, site.ok("diff p_1.toml").stdout);
    site.bare("check p_1.toml --wheel p_1.toml").exits(2).says("not a readable wheel");
}
