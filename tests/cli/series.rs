//! Sets: series files, `sync`, `verify --exact`, `lock --check`, and a diff on standard input.

use crate::diffs::{HUNK, section};
use crate::site::*;

/// A site with the manifests `a`, `b` and `c` in `set/`, each of which adds its line to one place.
fn site() -> Site {
    let site = Site::new();
    for name in ["a", "b", "c"] {
        let keys = format!(
            "op = 'insert-before'\nfile = 'config.py'\nanchor = 'MAX_SEQS'\ntext = \"{name} = 1\\n\""
        );
        site.write(&format!("set/{name}.toml"), format!("name = '{name}'\n[[edit]]\n{keys}\n"));
    }
    site
}

fn added(site: &Site) -> String {
    site.file("config.py").lines().filter_map(|line| line.strip_suffix(" = 1")).collect()
}

#[test]
fn a_folder_with_a_series_means_that_file_however_it_was_saved() {
    for series in
        ["# Order.\nc.toml\n\n#b.toml\na.toml  # don't drop\n", "\u{feff}c.toml \r\n\t./a.toml"]
    {
        let site = site();
        site.write("set/series", series);
        site.ok("apply set");
        assert_eq!(added(&site), "ca");
        site.untouched("verify --exact set/series", 0);
    }
}

#[test]
fn a_line_gives_its_diff_options_and_may_name_any_patch() {
    let site = site();
    let loose = HUNK.replace("MAX_SEQS = 256", "MAX_SEQS = 1");
    site.write(
        "diffs/no extension",
        section("x/y/config.py", &loose) + &section("x/y/csrc/k.cu", HUNK),
    );
    site.write("set/base.series", "b.toml\n");
    site.write(
        "set/prod.series",
        "'../diffs/no extension' -p3 --fuzz=1 --exclude csrc/**\nbase.series\n",
    );
    site.ok("sync set/prod.series").says("no extension").says("with fuzz 1");
    assert_eq!(site.file("config.py"), "BLOCK_SIZE = 32\nb = 1\nMAX_SEQS = 256\n");
    site.write("set/built-in.series", "step-timing\n");
    site.bare("list set/built-in.series").exits(0).says("step-timing (vllm");
    site.ok("check set/a.toml set").says("has no `series`");
}

#[test]
fn a_bad_series_is_refused_at_its_line() {
    let site = site();
    for (line, said) in [
        ("gone.patch", "does not exist"),
        ("b.toml -p1", "options are for a diff"),
        ("x.patch -R", "reverse"),
        ("x.patch --fuzz", "needs a value"),
        ("x.patch -pone", "takes a number"),
        ("my file.patch", "in quotes if it has a space"),
        ("series", "names itself"),
    ] {
        site.write("set/series", format!("a.toml\n{line}\n"));
        site.untouched("sync set", 2).says(said).says("set/series:2");
    }
}

#[test]
fn sync_gives_exactly_what_a_clean_install_gets() {
    let (site, original) = (site(), Site::new().snapshot());
    for set in ["abc", "cb", "ac", "ca", "b"] {
        let series = String::from_iter(set.chars().map(|name| format!("{name}.toml\n")));
        let clean = self::site();
        [&site, &clean].iter().for_each(|site| site.write("set/series", &series));
        site.untouched("verify --exact set", 1);
        site.untouched("sync set --dry-run", 0).says("+++ b/vllm/config.py");
        site.ok("sync set");
        clean.ok("apply set");
        assert_eq!((added(&site), site.snapshot()), (set.into(), clean.snapshot()));
        site.untouched("verify --exact set", 0);
        site.untouched("sync set", 0).says("Nothing to do");
    }
    site.untouched("sync", 2);
    site.untouched("verify --exact", 2);
    site.write("none.series", "# set/a.toml\n");
    site.untouched("verify --exact none.series", 1).says("`b` is applied, and is not among these");
    site.ok("sync none.series").says("rolled back");
    assert_eq!(site.snapshot(), original);
    site.untouched("verify --exact none.series", 0);
}

#[test]
fn the_order_counts_even_where_the_files_are_the_same() {
    let site = site();
    site.manifest("x", &add("x.py", ""));
    site.ok("sync x.toml set/a.toml");
    site.untouched("verify set/a.toml x.toml", 0);
    site.untouched("verify --exact set/a.toml x.toml", 1).says("another order");
    site.ok("sync set/a.toml x.toml");
    site.untouched("verify --exact set/a.toml x.toml", 0);
}

#[test]
fn sync_changes_nothing_if_a_patch_misses_or_would_not_run() {
    let site = site();
    site.ok("sync set/a.toml");
    site.manifest("miss", &replace("config.py", "gone", "x"));
    site.manifest("load", &add("x.py", "import vllm.gone\n"));
    site.manifest("later", &add("x.py", "def f():\n    import vllm.gone\n"));
    site.untouched("sync set/b.toml miss.toml", 1);
    site.untouched("sync set/b.toml load.toml", 1).says("error: load, edit 1");
    site.untouched("sync later.toml", 1).says("error: later, edit 1");
}

#[test]
fn sync_reaches_every_patched_package() {
    let site = site();
    site.install("site/other", "1.0", FILES);
    site.manifest("theirs", &format!("package = 'other'\n{}", replace("config.py", "16", "32")));
    site.ok("sync theirs.toml set/a.toml");
    site.ok("sync set/a.toml");
    assert_eq!(site.read("site/other/config.py"), CONFIG);
    site.untouched("verify --exact set/a.toml", 0);
}

#[test]
fn lock_check_finds_a_stale_lock_and_writes_nothing() {
    let site = site();
    site.untouched("lock set --check", 1).says("no such file");
    assert!(!site.path("vllm-patch.lock").exists());
    site.ok("lock set");
    let lock = site.read("vllm-patch.lock").replace('\n', "\r\n");
    site.write("vllm-patch.lock", &lock);
    site.ok("lock set --check").says("up to date");
    site.untouched("lock set/a.toml set/b.toml --check", 1).says("`c` is in the lock");
    site.untouched("lock set/b.toml set/a.toml set/c.toml --check", 1).says("vllm/config.py is");
    site.release("0.36.0", FILES);
    site.bare("lock set --check --release 0.36.0")
        .exits(1)
        .says("vllm 0.36.0 is not in the lock")
        .says("vllm 0.35.0 is in the lock");
    site.write("set/a.toml", site.read("set/a.toml").replace("a = 1", "a = 2"));
    site.untouched("lock set --check", 1).says("`a` has revision");
    assert_eq!(site.read("vllm-patch.lock"), lock);
}

#[test]
fn a_diff_may_come_on_standard_input() {
    let site = Site::new();
    site.write("p.diff", section("vllm/config.py", HUNK));
    site.shell("$0 apply - --root site <p.diff").exits(2).says("--name");
    site.untouched("apply p.diff --name pr", 2).says("standard input");
    site.shell("$0 apply - --name pr --root site </dev/null").exits(2).says("no unified diff");
    site.shell("cat p.diff | $0 apply - --name pr-1 --root site")
        .exits(0)
        .says("applied           pr-1");
    site.shell("$0 verify - --name pr-1 --exact --root site <p.diff").exits(0);
    site.ok("rollback pr-1");
    assert_eq!(site.file("config.py"), CONFIG);
}
