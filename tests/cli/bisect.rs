//! `bisect`.

use crate::site::*;

/// A series of `p1` to `pCOUNT`, each of which adds a module of its name.
fn site(count: usize) -> Site {
    let site = Site::new();
    for number in 1..=count {
        site.manifest(&format!("p{number}"), &add(&format!("p{number}.py"), ""));
    }
    site.write("series", String::from_iter((1..=count).map(|number| format!("p{number}.toml\n"))));
    site
}

/// In `script`, `has NAME` tells whether that patch is in force.
fn bisect(site: &Site, flags: &str, script: &str) -> Run {
    site.write("try.sh", format!("has() {{ test -e \"$PYTHONPATH/vllm/$1.py\"; }}\n{script}\n"));
    // The tests themselves may run under `nohup`.
    site.shell(&format!("env --default-signal $0 bisect series --root site {flags} -- sh try.sh"))
}

#[test]
fn a_hundred_patches_take_nine_runs_at_most() {
    let site = site(100);
    let before = site.snapshot();
    for bad in ["p1", "p37", "p100"] {
        let run = bisect(&site, "--json", &format!("echo >>{bad}.runs; ! has {bad}")).exits(0);
        assert_eq!(run.json()["first_bad"], bad);
        assert!(site.read(&format!("{bad}.runs")).len() <= 9);
    }
    assert_eq!(site.snapshot(), before);
}

#[test]
fn the_printed_command_reproduces_the_failure() {
    let site = site(5);
    let run = bisect(&site, "--timeout 60", "if has p3; then has p4 || echo up to p3; exit 7; fi");
    let run = run.exits(0).says("The first bad patch is p3.").says("  up to p3\n");
    let again = site.shell(run.stdout.lines().last().unwrap()).exits(7);
    assert_eq!(again.stdout, "up to p3\n");
}

#[test]
fn both_ends_are_confirmed() {
    let site = site(3);
    bisect(&site, "", "true").exits(1).says("passes with all the patches");
    bisect(&site, "", "echo no GPU; false")
        .exits(1)
        .says("also fails with no patch")
        .says("no GPU");
    bisect(&site, "", "exit 125").exits(1).says("cannot be judged");
    let run = bisect(&site, "--json", "! has p2 || kill -SEGV $$").exits(1).says("128 or more");
    assert!(run.json()["first_bad"].is_null());
}

#[test]
fn steps_that_cannot_be_judged_are_skipped() {
    let site = site(8);
    let skip = "if has p4 && ! has p6; then exit 125; fi";
    assert_eq!(bisect(&site, "--json", &format!("{skip}; ! has p2")).json()["first_bad"], "p2");
    let json = bisect(&site, "--json", &format!("{skip}; ! has p5")).exits(1).json();
    assert_eq!(json["candidates"], serde_json::json!(["p4", "p5", "p6"]));
    assert!(json["first_bad"].is_null());

    site.manifest("p4", &add("p4.py", "import vllm.p5\n"));
    bisect(&site, "", "! has p2").exits(0).says("up to p4: skipped (they do not load: p4");
}

#[test]
fn a_hang_is_bad_and_no_process_outlives_its_run() {
    let site = site(2);
    let servers = "sleep 600 & echo $! >>pids; setsid sleep 600 & echo $! >>pids";
    let check = "for pid in $(cat pids); do test ! -e /proc/$pid || exit 200; done";
    site.write("pids", "");
    let script = format!("{check}; {servers}; ! has p2 || sleep 600");
    bisect(&site, "--timeout 2", &script).exits(0).says("is p2").says("timed out");
    site.shell(check).exits(0);
}

#[test]
fn an_interrupt_ends_the_command_and_removes_the_overlay() {
    let site = site(2);
    for signal in ["INT", "TERM", "HUP", "QUIT"] {
        let script = format!("sleep 600 & echo $! >pid; kill -{signal} $PPID; wait");
        bisect(&site, "", &script).exits(130).says("interrupted");
        site.shell("test ! -e /proc/$(cat pid); test -z \"$(ls | grep vllm-patch-)\"").exits(0);
    }
}

#[test]
fn neither_the_installs_patches_nor_an_earlier_runs_files_count() {
    let site = site(4);
    site.ok("apply p1.toml p2.toml");
    let script = "has made && exit 200; touch $PYTHONPATH/vllm/made.py; ! has p2";
    assert_eq!(bisect(&site, "--json", script).exits(0).json()["first_bad"], "p2");
}

#[test]
fn a_step_that_loses_an_optional_patch_is_skipped() {
    let site = site(2);
    site.manifest("p1", &format!("optional = true\n{}", add("p1.py", "import vllm.p2\n")));
    let json = bisect(&site, "--json", "! has p1").exits(1).json();
    assert_eq!(json["candidates"], serde_json::json!(["p1", "p2"]));
}
