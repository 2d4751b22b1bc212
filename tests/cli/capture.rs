//! `capture`.

use crate::site::*;

const CAPTURE: &str = "capture --name mine --output mine.toml";

fn site() -> Site {
    let site = Site::new();
    site.release("0.35.0", FILES);
    site
}

#[test]
fn edits_become_the_shortest_anchors() {
    let site = site();
    site.edit("core/engine.py", "import time\n", "import os\nimport time\n");
    site.edit("core/engine.py", "timeout=5", "timeout=os.cpu_count()");
    site.write("site/vllm/new/hook.py", "print(\"\\n\")\n");
    site.shell("cd site/vllm; mv config.py config.py.orig").exits(0);
    site.untouched(CAPTURE, 0).says("config.py.orig looks like a backup");
    let wanted = r#"schema = 1
name = "mine"
tested = "==0.35.0"

[[edit]]
op = "delete-file"
file = "config.py"
sha256 = "HASH"

[[edit]]
op = "insert-before"
file = "core/engine.py"
anchor = """
import time
"""
text = """
import os
"""

[[edit]]
op = "replace-once"
file = "core/engine.py"
within = "Engine.step"
old = """
        self.poll(timeout=5)
"""
new = """
        self.poll(timeout=os.cpu_count())
"""
already-contains = """
    def step(self):
        self.poll(timeout=os.cpu_count())
        return self.result
"""

[[edit]]
op = "add-file"
file = "new/hook.py"
text = '''
print("\n")
'''
"#;
    assert_eq!(site.read("mine.toml"), wanted.replace("HASH", &sha256(CONFIG)));
}

#[test]
fn applied_patches_are_left_out() {
    let site = site();
    site.manifest(
        "ours",
        &(replace("config.py", "16", "32")
            + &replace("core/engine.py", "time.sleep", "print")
            + &add("hook.py", "X = 1\n")),
    );
    site.edit("core/engine.py", "import time", "import time as time");
    site.ok("apply ours.toml");
    site.edit("config.py", "256", "8");
    site.untouched(CAPTURE, 0).says("2 edits");

    let clean = Site::new();
    clean.write("mine.toml", site.read("mine.toml"));
    clean.ok("apply mine.toml");
    assert_eq!(clean.file("config.py"), CONFIG.replace("256", "8"));
    assert_eq!(clean.file("core/engine.py"), ENGINE.replace("import time", "import time as time"));

    site.edit("config.py", "32", "64");
    site.untouched(&format!("{CAPTURE} --force"), 1).says("in lines that an applied patch wrote");
}

#[test]
fn record_must_vouch_for_the_published_wheel() {
    let site = site();
    let other_build = [("config.py", "BLOCK_SIZE = 16\n"), FILES[0], FILES[2]];
    site.install("site/vllm", "0.35.0+cu118", &other_build);
    site.install("original/vllm", "0.35.0+cu118", &other_build);
    site.edit("config.py", "16", "32");
    site.untouched(CAPTURE, 1).says("by RECORD it did not come from");
    site.untouched(&format!("{CAPTURE} --against original"), 0).says("1 edit,");
    let against_wheel = format!("{CAPTURE} --force --against cache/releases/vllm-0.35.0.whl");
    site.untouched(&against_wheel, 0);
    assert!(site.read("mine.toml").contains("MAX_SEQS"));
}

#[test]
fn what_no_manifest_gives_is_refused() {
    let cases: [(&[u8], &str); 3] =
        [(b"\xff", "not UTF-8"), (b"x = 1\r\n", "line ends"), (b"def", "SyntaxError")];
    for (bytes, cause) in cases {
        let site = site();
        site.edit("config.py", "16", "32");
        site.write("site/vllm/odd.py", bytes);
        site.untouched(CAPTURE, 1).says("odd.py").says(cause);
        assert!(!site.path("mine.toml").exists());
        site.untouched(&format!("{CAPTURE} --exclude odd.*"), 0);
    }
}

#[test]
fn nothing_is_overwritten_and_nothing_is_no_manifest() {
    let site = site();
    site.untouched(CAPTURE, 1).says("nothing to capture");
    site.write("mine.toml", "# mine");
    site.edit("config.py", "16", "32");
    site.untouched(CAPTURE, 2).says("--force");
    assert_eq!(site.read("mine.toml"), "# mine");
    assert_eq!(
        site.untouched(&format!("{CAPTURE} --force --json"), 0).json()["files"][0],
        "config.py"
    );
}

#[test]
fn what_was_captured_applies_to_the_install_it_came_from() {
    let site = site();
    site.edit("config.py", "16", "32");
    site.edit("core/engine.py", "        return self.result\n", "");
    site.write("site/vllm/hook.py", "X = 1\n");
    let edited = ["config.py", "core/engine.py", "hook.py"].map(|path| site.file(path));
    site.ok(CAPTURE);
    site.ok("apply mine.toml");
    site.untouched("verify mine.toml", 0);
    assert_eq!(["config.py", "core/engine.py", "hook.py"].map(|path| site.file(path)), edited);
}

#[test]
fn the_name_of_an_applied_patch_is_refused() {
    let site = site();
    site.manifest("mine", &replace("config.py", "16", "32"));
    site.ok("apply mine.toml");
    site.edit("core/engine.py", "import time", "import time as time");
    site.untouched(&format!("{CAPTURE} --force"), 1).says("`mine` is applied");
    assert!(site.read("mine.toml").contains("config.py"));
}

#[test]
fn no_other_run_writes_while_it_reads() {
    let site = site();
    site.edit("config.py", "16", "32");
    // The Python check is the last thing that it does before it writes.
    site.write("python", "#!/bin/sh\nflock -n site/vllm true || touch held\nexec python3 \"$@\"\n");
    site.shell("chmod +x python").exits(0);
    site.ok(&format!("{CAPTURE} --python ./python"));
    assert!(site.path("held").exists());
}

#[test]
fn a_large_program_that_a_slim_image_lacks_is_no_edit() {
    let site = site();
    let record = "site/vllm-0.35.0.dist-info/RECORD";
    site.write(record, site.read(record) + "vllm/vllm-rs,sha256=abc,50000000\r\n");
    site.edit("config.py", "16", "32");
    site.untouched(CAPTURE, 0);
    assert!(!site.read("mine.toml").contains("vllm-rs"));
}
