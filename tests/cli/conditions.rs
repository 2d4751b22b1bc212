//! `when-env`, `optional`, `obsolete-if` and `upstream`, in every command that tells of them.

use crate::site::*;

fn edit() -> String {
    replace("config.py", "16", "32")
}

/// The outcome of the first patch, which `apply`, `status`, `verify`, `lock` and the matrix agree on.
#[track_caller]
fn outcome(site: &Site, variables: &str, patches: &str) -> String {
    site.release("0.35.0", FILES);
    let first = |line: &str| {
        let json = site.shell(&format!("{variables} $0 {line} --json")).exits(0).json();
        json["packages"][0]["patches"][0]["outcome"].as_str().unwrap().to_owned()
    };
    let wanted = first(&format!("lock {patches} --release 0.35.0"));
    for line in [
        format!("check {patches} --release 0.35.0"),
        format!("apply {patches} --locked vllm-patch.lock --root site"),
        format!("verify {patches} --exact --locked vllm-patch.lock --root site"),
        "status --root site".into(),
    ] {
        assert_eq!(first(&line), wanted, "{line}");
    }
    site.untouched("verify --locked vllm-patch.lock", 0);
    site.shell(&format!("{variables} $0 sync {patches} --root site")).says("Nothing to do");
    wanted
}

#[test]
fn when_env_is_read_when_a_patch_is_named() {
    let site = Site::new();
    site.manifest("p", &format!("when-env = 'WITH_P'\n{}", edit()));
    site.manifest("other", &add("x.py", ""));
    for off in ["", "WITH_P=", "WITH_P=0", "WITH_P=False"] {
        assert_eq!(outcome(&site, off, "p.toml"), "skipped");
    }
    site.ok("status").says("WITH_P is not on");
    site.shell("WITH_P=1 $0 verify p.toml --root site").exits(1).says("would be applied now");
    site.shell("WITH_P=1 $0 apply p.toml --locked vllm-patch.lock --root site")
        .exits(1)
        .says("`p` is taken, and the lock has it skipped");
    site.shell("WITH_P=maybe $0 apply p.toml --root site").exits(2).says("WITH_P is \"maybe\"");
    assert_eq!(site.file("config.py"), CONFIG);

    assert_eq!(outcome(&site, "WITH_P=on", "p.toml"), "applied");
    site.ok("apply other.toml");
    assert!(site.file("config.py").contains("32"));
    site.untouched("verify p.toml", 1).says("would be skipped now: WITH_P is not on");
    site.ok("apply p.toml");
    assert_eq!(site.file("config.py"), CONFIG);
    site.shell("WITH_P=1 $0 rollback other --root site").exits(0);
    assert_eq!(site.file("config.py"), CONFIG);
}

#[test]
fn an_optional_patch_is_taken_whole_or_not_at_all() {
    for (fault, why) in [
        (replace("core/engine.py", "gone", "x"), "anchor missing"),
        (add("x.py", "print(undefined)"), "`undefined` is not defined"),
        (add("x.py", "import vllm.gone"), "no module `vllm.gone`"),
    ] {
        let site = Site::new();
        site.manifest("p", &format!("optional = true\n{}{fault}", edit()));
        site.manifest("q", &replace("config.py", "16", "64"));
        assert_eq!(outcome(&site, "", "p.toml q.toml"), "skipped");
        site.untouched("apply p.toml --strict", 0)
            .says("it is optional, and does not fit")
            .says(why);
        assert_eq!(site.file("config.py"), CONFIG.replace("16", "64"));
    }
    let site = Site::new();
    site.manifest("p", &format!("optional = true\n{}", edit()));
    assert_eq!(outcome(&site, "", "p.toml"), "applied");
}

#[test]
fn a_patch_that_is_not_taken_meets_no_requirement_and_makes_no_conflict() {
    let site = Site::new();
    site.manifest("old", &format!("optional = true\nversions = '<0.35'\n{}", edit()));
    site.manifest("needs", &format!("requires = 'old'\n{}", add("x.py", "")));
    site.manifest("may", &format!("optional = true\nrequires = 'old'\n{}", add("y.py", "")));
    site.manifest("rival", &format!("conflicts = 'old'\n{}", add("z.py", "")));
    site.untouched("apply old.toml needs.toml", 1).says("requires `old`");
    site.ok("apply rival.toml old.toml may.toml").says("In all: 1 applied, 2 skipped.");
}

#[test]
fn a_patch_retires_when_upstream_has_its_text() {
    let site = Site::new();
    let keys = "versions = '<0.35'\nupstream = 'https://example.com/pull/1'\n\
                obsolete-if = [{ file = 'gone.py', contains = 'x' }, { file = 'config.py', contains = 'MAX_SEQS = 256' }]\n";
    site.manifest("p", &format!("{keys}{}", replace("config.py", "gone", "x")));
    site.manifest("q", &format!("requires = 'p'\n{}", replace("config.py", "256", "8")));
    assert_eq!(outcome(&site, "", "p.toml q.toml"), "obsolete");
    for line in ["status", "show p", "check p.toml"] {
        site.ok(line).says("https://example.com/pull/1");
    }
    site.release("0.34.0", &[("config.py", "gone = x = 1\nMAX_SEQS = 2560\n")]);
    site.bare("check p.toml --release 0.34.0 --release 0.35.0")
        .exits(0)
        .says("can be dropped for vllm 0.35.0 (https://example.com/pull/1)");
    site.manifest("bad", &format!("obsolete-if = 'text'\n{}", edit()));
    site.untouched("apply bad.toml", 2).says("contains = ").says("bad.toml:2");
}

#[test]
fn a_link_is_no_part_of_the_revision() {
    let site = Site::new();
    site.manifest("p", &edit());
    site.ok("lock p.toml");
    site.ok("apply p.toml");
    site.manifest("p", &format!("upstream = 'https://example.com/2'\n{}", edit()));
    site.untouched("verify p.toml --locked vllm-patch.lock", 0);
    site.ok("apply p.toml").says("Only the record changed");
    site.ok("blame config.py:1").says("https://example.com/2");
}
