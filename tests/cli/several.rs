//! Several patches, packages and runs at once.

use crate::site::*;

#[test]
fn two_patches_of_the_same_lines_conflict() {
    let site = Site::new();
    site.manifest("a", &replace("config.py", "= 16", "= 32"));
    site.manifest("b", &replace("config.py", "= 16", "= 64"));
    site.manifest("c", &replace("config.py", "BLOCK_SIZE", "PAGE_SIZE"));
    site.untouched("apply a.toml b.toml", 1)
        .says("`b` and `a` both change the same lines of config.py");
    site.ok("apply a.toml");
    site.untouched("apply c.toml", 1).says("`c` and `a` both change");
}

#[test]
fn runs_take_turns() {
    let lines: String = (0..12).map(|n| format!("V{n}_ = 0\n")).collect();
    let site = Site::with(&[("values.py", &lines)]);
    for n in 0..12 {
        site.manifest(
            &format!("p{n}"),
            &replace("values.py", &format!("V{n}_ = 0"), &format!("V{n}_ = 1")),
        );
    }
    std::thread::scope(|scope| {
        for n in 0..12 {
            let site = &site;
            scope.spawn(move || site.ok(&format!("apply p{n}.toml")));
        }
    });
    assert_eq!(site.file("values.py"), lines.replace("= 0", "= 1"));
    site.untouched("verify . --all", 0);
}

#[test]
fn two_patches_may_add_the_same_file() {
    let site = Site::new();
    for (name, text) in [("a", "X = 1\n"), ("b", "X = 1\n"), ("c", "X = 2\n")] {
        site.manifest(name, &add("shared.py", text));
    }
    site.ok("apply a.toml b.toml");
    site.untouched("apply c.toml", 1).says("conflict");
    site.ok("rollback a");
    assert_eq!(site.file("shared.py"), "X = 1\n");
}

#[test]
fn requires_orders_patches_and_holds_them() {
    let site = Site::new();
    site.manifest("a", &format!("requires = ['b']\n{}", replace("config.py", "= 32", "= 64")));
    site.manifest("b", &replace("config.py", "= 16", "= 32"));
    site.untouched("apply a.toml", 1).says("`a` requires `b`");
    site.ok("apply a.toml b.toml");
    assert_eq!(site.file("config.py"), CONFIG.replace("16", "64"));
    site.untouched("rollback b", 1).says("`a` needs a patch that would be removed");
    site.ok("rollback b a");
}

#[test]
fn cycles_conflicts_and_shared_names_are_named() {
    let site = Site::new();
    for (name, key) in [
        ("a", "requires = ['b']"),
        ("b", "requires = ['a']"),
        ("c", "conflicts = ['d']"),
        ("d", ""),
    ] {
        site.manifest(name, &format!("{key}\n{}", add(name, "")));
    }
    site.untouched("apply a.toml b.toml", 2).says("a -> b -> a");
    site.ok("apply c.toml");
    site.untouched("apply d.toml", 1).says("`c` declares that it conflicts with `d`");
    site.write("twin.toml", format!("name = 'd'\n{}", add("twin", "")));
    site.untouched("apply d.toml twin.toml", 2).says("two patches are named `d`");
}

#[test]
fn two_packages_are_patched_together_or_not_at_all() {
    let site = Site::new();
    site.install("site/transformers", "5.0.0", &[("__init__.py", "FAST = False\n")]);
    let original = site.snapshot();
    let other = |old| format!("package = 'transformers'\n{}", replace("__init__.py", old, "True"));
    site.manifest("a", &format!("requires = ['b']\n{}", replace("config.py", "16", "32")));
    site.manifest("b", &other("gone"));
    site.untouched("apply a.toml b.toml", 1);
    site.manifest("b", &other("False"));
    site.ok("apply a.toml b.toml");
    assert_eq!(site.read("site/transformers/__init__.py"), "FAST = True\n");
    site.untouched("verify --all", 0).says("transformers 5.0.0").says("vllm 0.35.0");
    site.untouched("rollback b", 1);
    site.ok("rollback");
    assert_eq!(site.snapshot(), original);
}
