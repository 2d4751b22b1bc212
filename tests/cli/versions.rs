//! Which version an install has, and which bounds hold for it.

use crate::site::*;

fn bounded(version: &str, bound: &str) -> Site {
    let site = Site::empty();
    site.install("site/vllm", version, FILES);
    site.manifest("p", &format!("{}versions = '{bound}'", replace("config.py", "16", "32")));
    site
}

#[test]
fn a_bound_with_a_suffix_compares_nightlies() {
    for (version, bound, outcome) in [
        ("0.22.1rc1.dev100+gabc", "<0.22.1rc1.dev259", "applied"),
        ("0.22.1rc1.dev259+gabc", "<0.22.1rc1.dev259", "skipped"),
        ("0.22.1rc1.dev300", ">0.22.1rc1.dev259", "applied"),
        ("0.22.1rc1.dev100", ">=0.22.1rc1.dev259", "skipped"),
        ("0.22.1", "<0.22.1rc1.dev259", "skipped"),
        ("0.22.1rc1.dev100", ">=0.22.1", "applied"),
    ] {
        assert_eq!(
            bounded(version, bound).ok("check p.toml --json").outcomes(),
            outcome,
            "{version} {bound}"
        );
    }
}

#[test]
fn a_build_with_no_tags_is_asked_for_its_version() {
    let site = bounded("0.1.dev7+g0123abcde", ">=0.10");
    site.untouched("apply p.toml", 1).says("--assume-version");
    assert_eq!(site.ok("apply p.toml --assume-version 0.35.0 --json").outcomes(), "applied");
}

#[test]
fn an_editable_install_has_one_version_however_it_is_found() {
    let site = Site::empty();
    site.write("site/vllm/__init__.py", "");
    site.write("site/vllm/_version.py", "__version__ = '0.35.0'\n");
    site.write("site/vllm/config.py", CONFIG);
    site.shell(
        r#"python3 -m venv --without-pip venv; cd venv/lib/*/site-packages; echo "$OLDPWD/site" >vllm.pth
           mkdir vllm-0.35.0+precompiled.dist-info
           echo "{\"url\": \"file://$OLDPWD/site\", \"dir_info\": {\"editable\": true}}" >vllm-0.35.0+precompiled.dist-info/direct_url.json"#,
    )
    .exits(0);
    site.manifest("p", &replace("config.py", "16", "32"));
    site.bare("apply p.toml --python venv/bin/python").exits(0);
    site.untouched("verify p.toml", 0);
    site.untouched("apply p.toml", 0).says("unchanged");
}

#[test]
fn an_upgrade_is_known_by_the_record_whatever_the_distribution_is_called() {
    let site = Site::empty();
    let install = |version: &str| {
        site.shell("rm -rf site/*.dist-info").exits(0);
        site.install(
            "site/trainer",
            version,
            &[("core/config.py", &format!("{CONFIG}# {version}\n"))],
        );
        site.shell(&format!(
            "cd site; mv trainer-{version}.dist-info other_name-{version}.dist-info"
        ))
        .exits(0);
    };
    site.manifest("p", &format!("package = 'trainer'\n{}", replace("core/config.py", "16", "32")));
    for version in ["1.0", "2.0"] {
        install(version);
        site.ok("apply p.toml");
        let wanted = format!("{}# {version}\n", CONFIG.replace("16", "32"));
        assert_eq!(site.read("site/trainer/core/config.py"), wanted);
    }
}
