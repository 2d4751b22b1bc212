//! `rebase` of several sets at once, and of a workdir that has been used before.

use crate::site::*;

const RELEASES: &str = "--from 0.34.0 --to 0.35.0";

/// Thirty settings, with these lines replaced.
fn settings(changes: &[(u32, &str)]) -> String {
    let line = |n| match changes.iter().find(|(own, _)| *own == n) {
        Some((_, text)) => text.to_string(),
        None => format!("SETTING_NUMBER_{n} = {n}\n"),
    };
    (1..=30).map(line).collect()
}

fn site(upstream: &[(u32, &str)]) -> Site {
    let site = Site::empty();
    site.release("0.34.0", &[("k.py", &settings(&[])), ("u.py", "UP = 1\n")]);
    site.release("0.35.0", &[("k.py", &settings(upstream)), ("u.py", "UP = 1\n")]);
    site
}

fn diff(site: &Site, path: &str, line: u32, value: u32) {
    let text = format!("SETTING_NUMBER_{line} = {value}\n");
    site.git_diff(path, "", "k.py", &settings(&[]), &settings(&[(line, &text)]));
}

#[test]
fn sets_that_share_patches_and_exclude_each_other_each_fit_alone() {
    let site = site(&[(6, "SETTING_NUMBER_6 = 60\n"), (22, ""), (12, "")]);
    diff(&site, "common/up.patch", 6, 60);
    diff(&site, "common/mine.patch", 14, 140);
    for (set, value) in [("prod", 0), ("debug", 9)] {
        diff(&site, &format!("{set}/level.patch"), 20, value);
        site.write(
            &format!("{set}/series"),
            "../common/up.patch\n../common/mine.patch\nlevel.patch\n",
        );
    }
    site.bare(&format!("rebase prod debug {RELEASES} --output out")).exits(0);
    site.bare(&format!("rebase prod debug {RELEASES} --write")).exits(0);
    for (set, value) in [("prod", 0), ("debug", 9), ("out/prod", 0), ("out/debug", 9)] {
        assert!(site.read(&format!("{set}/series")).starts_with("# merged upstream: "));
        let run = site.bare(&format!("diff {set} --release 0.35.0 --strict")).exits(0);
        run.says("+SETTING_NUMBER_14 = 140").says(&format!("+SETTING_NUMBER_20 = {value}"));
    }
}

#[test]
fn a_shared_patch_that_needs_two_forms_is_a_conflict() {
    let site = site(&[(21, ""), (22, "")]);
    diff(&site, "shared.patch", 19, 190);
    diff(&site, "first.patch", 23, 230);
    site.write("a.series", "first.patch\nshared.patch\n");
    site.write("b.series", "shared.patch\n");
    let before = site.read("shared.patch");
    site.bare(&format!("rebase a.series b.series {RELEASES} --write"))
        .exits(1)
        .says("another form");
    assert_eq!(site.read("shared.patch"), before);
}

#[test]
fn neither_leftovers_nor_backups_are_taken_up() {
    let site = site(&[(20, "SETTING_NUMBER_20 = 21\n")]);
    diff(&site, "set/fix.patch", 20, 200);
    let rebase = format!("rebase set {RELEASES} --write --workdir work");
    site.write("work/fix/vllm/u.py", "OLD = 1\n");
    site.bare(&rebase).exits(2).says("no part of this rebase");
    site.shell("rm -r work").exits(0);

    site.bare(&rebase).exits(1);
    site.write("work/fix/vllm/k.py", settings(&[(20, "SETTING_NUMBER_20 = 200\n")]));
    site.write("work/fix/vllm/u.py", "MINE = 0\nUP = 1\n");
    for backup in ["k.py~", "#k.py#", "k_BACKUP_12.py", ".ipynb_checkpoints/k-checkpoint.py"] {
        site.write(&format!("work/fix/vllm/{backup}"), "BACKUP = 1\n");
    }
    site.bare("rebase --continue --workdir work").exits(0);
    let patch = site.read("set/fix.patch");
    assert!(patch.contains("+MINE") && !patch.contains("BACKUP"), "{patch}");
    assert!(!site.path("work/fix/vllm/u.py").exists());
}
