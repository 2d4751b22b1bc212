//! `rebase` of folders and series: the table, the copies, and conflicts in a workdir.

use crate::site::*;

const REBASE: &str = "rebase set --from 0.34.0 --to 0.35.0";

/// A module of defs `f0` to `f5`, each of which returns its number, but for these changes.
fn module(changes: &[(&str, &str)]) -> String {
    let def = |n| {
        format!(
            "def f{n}(request):\n    first_of_{n} = request.tokens\n    second_of_{n} = request.blocks\n    return {n}\n\n\n"
        )
    };
    changes
        .iter()
        .fold((0..6).map(def).collect(), |text: String, (old, new)| text.replace(old, new))
}

/// A diff that fits, one to carry, a manifest on top of that, and one that upstream has.
fn site(upstream: &[(&str, &str)]) -> Site {
    let site = Site::empty();
    let drift = [
        ("first_of_2 = request.tokens", "first_of_2 = request.ids"),
        ("return 4", "return 40"),
        ("first_of_4", "renamed"),
    ];
    site.release("0.34.0", &[("m.py", &module(&[]))]);
    site.release("0.35.0", &[("m.py", &module(&[&drift, upstream].concat()))]);
    for (name, n) in [("fits", 0), ("sub/carried", 2), ("merged", 4)] {
        let change = (&*format!("return {n}"), &*format!("return {n}0"));
        site.git_diff(
            &format!("set/{name}.patch"),
            "Subject: Why\n\n",
            "m.py",
            &module(&[]),
            &module(&[change]),
        );
    }
    site.write("set/new.txt", "return 21");
    site.write("set/top.toml", "name = 'top'\n[[edit]]\nop = 'replace-once'\nfile = 'm.py'\nold = 'return 20'\nnew-file = 'new.txt'\n");
    site.write(
        "set/series",
        "# Ours.\nfits.patch\nsub/carried.patch -p1\ntop.toml\nmerged.patch\n",
    );
    site
}

fn outcomes(run: &Run) -> String {
    let patches = run.json()["patches"].as_array().unwrap().clone();
    Vec::from_iter(patches.iter().map(|patch| patch["outcome"].as_str().unwrap())).join(" ")
}

fn result(site: &Site, set: &str) -> String {
    site.bare(&format!("diff {set} --release 0.35.0")).exits(0).stdout
}

#[test]
fn a_series_is_carried_in_order_into_copies_or_in_place() {
    let site = site(&[]);
    let originals = snapshot(&site.path("set"));
    assert_eq!(
        outcomes(&site.bare(&format!("{REBASE} --json")).exits(0)),
        "fits carried fits merged-upstream"
    );
    site.bare(&format!("{REBASE} --output set")).exits(2).says("one of the originals");
    site.bare(&format!("{REBASE} --output out"))
        .exits(0)
        .says("merged   merged upstream  dropped\nIn all: 2 fit, 1 carried, 1 merged upstream.");
    assert_eq!(snapshot(&site.path("set")), originals);
    assert!(result(&site, "out").contains("+    return 21\n"));
    assert_eq!(site.read("out/fits.patch"), site.read("set/fits.patch"));
    assert!(
        site.read("out/sub/carried.patch")
            .starts_with("Subject: Why\n\ndiff --git a/vllm/m.py b/vllm/m.py\nindex ")
    );
    assert!(
        site.read("out/series").ends_with("top.toml\n# merged upstream: merged.patch\n")
            && !site.path("out/merged.patch").exists()
    );

    site.bare(&format!("{REBASE} --write")).exits(0);
    site.shell("rm set/merged.patch; diff -r set out").exits(0);
}

#[test]
fn a_conflict_is_in_the_table_and_nothing_is_written() {
    let site = site(&[("return 0", "return None")]);
    let run = site.bare(&format!("{REBASE} --output out --json")).exits(1);
    assert_eq!(outcomes(&run), "in-conflict carried fits merged-upstream");
    assert!(!site.path("out").exists());
    site.bare(REBASE)
        .exits(1)
        .says("fits: upstream has changed the same lines of m.py")
        .says("--workdir");
}

/// Keeps the new release's side of each conflict, and then makes a change.
fn resolve(site: &Site, path: &str, old: &str, new: &str) {
    site.shell(&format!("sed -i '/^<<<<<<< /,/^=======$/d; /^>>>>>>> /d; s/{old}/{new}/' {path}"))
        .exits(0);
}

#[test]
fn conflicts_are_resolved_one_patch_at_a_time() {
    let site = site(&[("return 0", "return None"), ("return 2", "return request")]);
    let originals = snapshot(&site.path("set"));
    let (first, resume) = ("work/fits/vllm/m.py", "rebase --continue --workdir work");
    site.bare(resume).exits(2).says("no rebase is under way");
    site.bare(&format!("{REBASE} --write --workdir work")).exits(1).says(first);
    let marked = "<<<<<<< the patch\n    return 00\n||||||| the old release\n    return 0\n=======\n    return None\n>>>>>>> the new release\n";
    assert!(site.read(first).contains(marked) && !site.path("work/carried").exists());
    site.bare(resume).exits(1).says("m.py:4 still has a conflict marker");
    site.write(first, site.read(first).replace(marked, "    return 7\n=======\n"));
    site.bare(resume).exits(1).says("m.py:5 still has a conflict marker");
    site.write(first, site.read(first).replace("=======\n", "").replace('\n', "\r\n"));
    site.bare("rebase set --from 0.34.0 --to 0.34.0 --workdir work").exits(2).says("--continue");

    site.bare(resume).exits(1).says("work/carried/vllm/m.py");
    resolve(&site, "work/carried/vllm/m.py", "return request", "return request.size");
    site.bare(resume).exits(1).says("work/top/edit-1/vllm/m.py");
    resolve(&site, "work/top/edit-1/vllm/m.py", "request.size", "request.size + 1");
    // A second thought on the first resolution is not undone by the later ones.
    resolve(&site, first, "return 7", "return 8");
    assert_eq!(snapshot(&site.path("set")), originals);
    site.shell("mkdir elsewhere; cd elsewhere; $0 rebase --continue --workdir ../work").exits(0);
    let diff = result(&site, "set");
    assert!(
        diff.contains("+    return 8\n") && diff.contains("+    return request.size + 1\n"),
        "{diff}"
    );
    assert_eq!(snapshot(&site.path("work")).len(), 1);
}

#[test]
fn a_result_that_fails_a_check_is_handed_over_too() {
    let site = Site::empty();
    let old = format!("LIMIT = 1\n\n\n{}", module(&[]));
    site.release("0.34.0", &[("m.py", &old)]);
    site.release("0.35.0", &[("m.py", &old.replace("LIMIT", "MOST"))]);
    site.git_diff("set/p.patch", "", "m.py", &old, &old.replace("return 3", "return LIMIT"));
    site.bare(&format!("{REBASE} --workdir work"))
        .exits(1)
        .says("`LIMIT` is not defined")
        .says("work/p/vllm/m.py");
    resolve(&site, "work/p/vllm/m.py", "LIMIT", "MOST");
    site.bare("rebase --continue --workdir work").exits(0).says("--write or --output");
    site.bare("rebase --continue --workdir work --output out").exits(0);
    assert!(result(&site, "out").contains("+    return MOST\n"));
}

#[test]
fn a_file_that_is_gone_is_resolved_by_emptying_it_and_editing_another() {
    let site = Site::empty();
    site.release("0.34.0", &[("m.py", &module(&[]))]);
    site.release("0.35.0", &[("n.py", "A = 1\n")]);
    site.git_diff("set/p.patch", "", "m.py", &module(&[]), &module(&[("return 3", "return 9")]));
    site.bare(&format!("{REBASE} --workdir work --output out")).exits(1).says("m.py is gone");
    site.shell("cd work/p/vllm; : >m.py; echo 'A = 9' >n.py; cp n.py n.py~").exits(0);
    site.bare("rebase --continue --workdir work").exits(0);
    assert_eq!(
        result(&site, "out"),
        "--- a/vllm/n.py\n+++ b/vllm/n.py\n@@ -1,1 +1,1 @@\n-A = 1\n+A = 9\n"
    );
}

#[test]
fn patch_keys_hold_in_a_rebase() {
    let site = site(&[("return 0", "return None")]);
    let context = |n: usize| {
        replace(
            "m.py",
            &format!("tokens\n    second_of_{n} = request.blocks\n    return {n}"),
            &format!("tokens\n    second_of_{n} = request.blocks\n    return 9"),
        )
    };
    site.manifest("off", &format!("when-env = 'NOT_SET'\n{}", context(2)));
    site.manifest("optional", &format!("optional = true\n{}", context(0)));
    site.manifest(
        "retired",
        &format!("obsolete-if = {{ file = 'm.py', contains = 'renamed' }}\n{}", context(4)),
    );
    site.manifest("other", &format!("package = 'other'\n{}", add("x.py", "")));
    let run = site.bare("rebase off.toml optional.toml retired.toml other.toml --from 0.34.0 --to 0.35.0 -o out --json");
    assert_eq!(outcomes(&run.exits(0)), "carried skipped merged-upstream skipped");
    site.shell(
        "NOT_SET=1 $0 diff out/off.toml out/optional.toml out/retired.toml --release 0.35.0",
    )
    .exits(0)
    .says("+    return 9\n");
}

#[test]
fn two_builds_with_one_release_number_are_told_apart_or_need_not_be() {
    for (from, to, fits_both) in [
        ("0.35.0rc1.dev1+ga", "0.35.0rc1.dev9+gb", true),
        ("0.35.0rc1", "0.35.0", true),
        ("0.35.0+ga", "0.35.0+gb", false),
    ] {
        let site = site(&[]);
        site.install("old/vllm", from, &[("m.py", &module(&[]))]);
        site.install("new/vllm", to, &[("m.py", &module(&[("first_of_2", "renamed")]))]);
        site.manifest("p", "[[edit]]\nop = 'diff'\nsource = 'set/sub/carried.patch'\n");
        for patch in ["p.toml", "set/sub/carried.patch"] {
            site.bare(&format!("rebase {patch} --from old --to new --write")).exits(0);
            site.bare(&format!("diff {patch} --root new")).exits(0).says("+    return 20\n");
            assert_eq!(
                site.bare(&format!("check {patch} --root old")).code == Some(0),
                fits_both && patch == "p.toml"
            );
        }
    }
}
