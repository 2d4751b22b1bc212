//! What is printed for many patches and many releases.

use crate::site::*;

#[test]
fn check_has_a_line_for_each_patch_and_verbose_has_the_rest() {
    let site = Site::new();
    let other = add("old.py", "") + "versions = '<0.30'\n";
    site.manifest("p", &(other.repeat(20) + &replace("config.py", "16", "32")));
    site.manifest(
        "q",
        &(add("x.py", "") + &replace("config.py", "gone", "x") + "required = false\n"),
    );
    let said = site
        .ok("check p.toml q.toml")
        .says("p (1 fits, 20 skipped)")
        .says("not required")
        .says("In all: 2 fit.");
    assert_eq!(said.stdout.lines().count(), 6);
    assert_eq!(site.ok("check p.toml q.toml --verbose").stdout.lines().count(), 28);
    assert_eq!(site.ok("check p.toml --json").outcomes().split(' ').count(), 21);
}

#[test]
fn the_matrix_has_a_row_for_each_patch_and_folds_equal_releases() {
    let site = Site::empty();
    for minor in 30..36 {
        site.release(
            &format!("0.{minor}.0"),
            &[("config.py", if minor < 33 { CONFIG } else { "" })],
        );
    }
    (0..100).for_each(|n| {
        site.write(
            &format!("set/{n:03}.toml"),
            format!("name = 'patch-{n}'\n{}", add(&format!("{n}.txt"), "")),
        )
    });
    site.manifest("size", &replace("config.py", "16", "32"));
    let line = "check set size.toml --release >=0.30 --offline";
    let run = site.bare(line).exits(1).says("vllm 0.33.0 to 0.35.0: size: edit 1: anchor missing");
    let rows =
        Vec::from_iter(run.stdout.lines().map(|row| {
            Vec::from_iter(row.split("  ").map(str::trim).filter(|cell| !cell.is_empty()))
        }));
    let table = &rows[rows.len() - 103..];
    assert_eq!(table[0], ["vllm 0.30.0 to 0.32.0", "vllm 0.33.0 to 0.35.0"]);
    assert_eq!(
        table[101..],
        [["size", "fits", "anchor missing"], ["Total", "0 of 101 fail", "1 of 101 fail"]]
    );
    assert_eq!(run.stdout.matches("anchor missing").count(), 2);
    assert_eq!(site.bare(&format!("{line} --verbose")).stdout.matches("anchor missing").count(), 6);
    assert_eq!(
        site.bare(&format!("{line} --json")).json()["packages"].as_array().unwrap().len(),
        6
    );
}
