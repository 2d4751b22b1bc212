//! `rebase --skip`, `--abort` and `--keep-old`.

use crate::site::*;

const REBASE: &str = "rebase series --from 0.34.0 --to 0.35.0";

fn feature(title: &str, scale: u32) -> String {
    format!(
        "{ENGINE}\n\ndef draft(x):\n    '''{title}'''\n    a = 4\n    b = 2\n    c = 3\n    scale = {scale}\n    return x * scale\n"
    )
}

/// A backport that upstream has in another form, and a patch that rests on it.
fn stopped() -> Site {
    let site = Site::with(&[("a.py", &feature("Upstream", 1))]);
    site.release("0.34.0", &[("a.py", ENGINE)]);
    site.release("0.35.0", &[("a.py", &feature("Upstream", 1))]);
    site.git_diff("backport.patch", "", "a.py", ENGINE, &feature("Backport", 1));
    site.git_diff("tune.patch", "", "a.py", &feature("Backport", 1), &feature("Backport", 8));
    site.write("series", "backport.patch\ntune.patch\n");
    site.bare(&format!("{REBASE} --write --workdir work")).exits(1).says("--skip");
    site
}

#[test]
fn a_patch_is_skipped_by_flag_or_by_taking_it_out_of_the_series() {
    for (flag, before, after) in [("--skip", "", "# given up: "), ("--continue", "# ", "# ")] {
        let site = stopped();
        site.write("series", format!("{before}backport.patch\ntune.patch\n"));
        site.bare(&format!("rebase {flag} --workdir work")).exits(0).says("given up");
        assert_eq!(site.read("series"), format!("{after}backport.patch\ntune.patch\n"));
        site.ok("sync series");
        assert_eq!(site.file("a.py"), feature("Upstream", 8));
    }
}

#[test]
fn an_aborted_rebase_leaves_the_patches_and_frees_the_workdir() {
    let site = stopped();
    site.bare("rebase --abort --workdir work").exits(0);
    assert_eq!(site.read("series"), "backport.patch\ntune.patch\n");
    assert_eq!(snapshot(&site.path("work")).len(), 1);
    site.bare("rebase --skip --workdir work").exits(2).says("no rebase is under way");
}

#[test]
fn one_series_of_diffs_serves_two_releases() {
    let site = Site::empty();
    let (drifted, merged) = (
        ENGINE.replace("def poll(self, timeout)", "def poll(self, timeout=1)"),
        CONFIG.replace("16", "32"),
    );
    site.release("0.34.0", &[("a.py", ENGINE), ("c.py", CONFIG)]);
    site.release("0.35.0", &[("a.py", &drifted), ("c.py", &merged)]);
    site.git_diff("sleep.patch", "", "a.py", ENGINE, &ENGINE.replace("sleep(timeout)", "sleep(0)"));
    site.git_diff("size.patch", "", "c.py", CONFIG, &merged);
    site.write("series", "sleep.patch -p1  # Why.\nsize.patch\n");
    let old = site.read("sleep.patch");
    site.bare(&format!("{REBASE} --keep-old --output out")).exits(0);
    site.bare(&format!("{REBASE} --keep-old --write")).exits(0);
    let series = "sleep.patch -p1 --versions '<0.35.0' # Why.\nsleep-0.35.0.patch -p1 --versions '>=0.35.0'\nsize.patch --versions '<0.35.0'\n";
    assert_eq!([site.read("series"), site.read("sleep.patch")], [series.into(), old]);
    for (set, release) in [("series", "0.34.0"), ("series", "0.35.0"), ("out", "0.35.0")] {
        site.bare(&format!("diff {set} --release {release} --strict"))
            .exits(0)
            .says("+        time.sleep(0)");
    }
    site.bare(&format!("{REBASE} --write")).exits(0).says("Nothing to change");
}
