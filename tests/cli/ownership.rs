//! A patch owns its lines, also where they were first made by hand.

use crate::site::*;

fn site() -> Site {
    let site = Site::new();
    site.release("0.35.0", FILES);
    site
}

fn capture(site: &Site, name: &str) -> Run {
    site.ok(&format!("capture --name {name} --output {name}.toml"))
}

#[test]
fn edit_capture_sync_refresh_and_drop() {
    let site = site();
    let original = site.snapshot();
    site.edit("config.py", "16", "32");
    site.write("site/vllm/new.py", "NEW = 1\n");
    capture(&site, "one");
    assert_eq!(site.ok("sync one.toml --json").outcomes(), "applied applied");

    site.edit("core/engine.py", "sleep(timeout)", "sleep(0)");
    capture(&site, "two");
    assert!(!site.read("two.toml").contains("config.py"));
    site.ok("sync one.toml two.toml");
    site.edit("config.py", "32", "64");
    site.ok("refresh one.toml");
    site.untouched("verify --all --exact one.toml two.toml", 0);

    site.ok("sync two.toml");
    assert_eq!(site.file("config.py"), CONFIG);
    site.ok("rollback");
    assert_eq!(site.snapshot(), original);
}

#[test]
fn a_hand_edit_that_no_patch_makes_stays() {
    let site = site();
    site.edit("core/engine.py", "sleep(timeout)", "sleep(0)");
    site.edit("core/engine.py", "import time", "import time  # mine");
    let old = "timeout):\n        time.sleep(timeout)\n";
    site.manifest("p", &replace("core/engine.py", old, &old.replace("(timeout)", "(0)")));
    site.ok("apply p.toml");
    site.ok("rollback");
    assert_eq!(site.file("core/engine.py"), ENGINE.replace("import time", "import time  # mine"));
}

#[test]
fn an_original_that_cannot_be_found_is_a_warning_and_the_install_can_be_repaired() {
    let site = Site::new();
    site.edit("config.py", "16", "32");
    let edit = "[[edit]]\nop = 'replace-regex'\nfile = 'config.py'\npattern = 'SIZE = 1\\d'\nnew = 'SIZE = 32'";
    site.manifest("p", &format!("{edit}\nalready-contains = 'SIZE = 32'"));
    let run = site.ok("apply p.toml --json").says("hand-edit");
    assert_eq!(run.outcomes(), "already-present");
    site.release("0.35.0", FILES);
    site.ok("rollback");
    assert_eq!(site.snapshot(), Site::new().snapshot());
}

#[test]
fn a_capture_that_builds_on_a_patch_requires_it_and_gives_the_same_files() {
    let site = site();
    let line = "        time.sleep(timeout)\n";
    site.manifest("clock", &replace("core/engine.py", "import time\n", "import os\nimport time\n"));
    site.manifest(
        "timer",
        &replace("core/engine.py", line, &format!("{line}        self.n = 1\n")),
    );
    site.manifest("other", &replace("config.py", "16", "32"));
    site.ok("sync clock.toml timer.toml other.toml");
    site.edit("core/engine.py", "n = 1\n", "n = 1\n        print(self.n, os.getpid())\n");
    let edited = site.file("core/engine.py");
    capture(&site, "log");
    assert!(site.read("log.toml").contains(r#"requires = ["clock", "timer"]"#));
    site.install("clean/vllm", "0.35.0", FILES);
    site.bare("sync clock.toml timer.toml log.toml --root clean --strict").exits(0);
    assert_eq!(site.read("clean/vllm/core/engine.py"), edited);
}

#[test]
fn a_captured_insertion_is_not_made_again_where_upstream_went_on_from_it() {
    let site = site();
    let (line, ours) = ("        time.sleep(timeout)\n", "        timeout += 1\n");
    site.edit("core/engine.py", line, &format!("{ours}{line}"));
    capture(&site, "p");
    let next = ENGINE.replace(line, &format!("{ours}        timeout = min(timeout, 9)\n{line}"));
    site.install("site/vllm", "0.36.0", &[("core/engine.py", &next)]);
    site.run("apply p.toml");
    assert_eq!(site.file("core/engine.py"), next);
}
