//! `blame` and `show`, in an install whose patches' files are gone.

use crate::site::*;

fn site() -> Site {
    let site = Site::new();
    let first = replace("core/engine.py", "import time\n", "import os\nimport sys\nimport time\n");
    site.manifest("first", &(add("new.py", "A = 1\n") + &first + "id = 'imports'\n"));
    site.manifest("second", &replace("core/engine.py", "import sys\n", "import re\n"));
    site.git_diff("third.patch", "", "core/engine.py", ENGINE, &ENGINE.replace("sleep", "wait"));
    site.ok("apply first.toml second.toml third.patch");
    site.shell("rm *.toml *.patch").exits(0);
    site
}

#[test]
fn a_tracebacks_line_leads_to_its_patch() {
    let site = site();
    let here = site.path("site/vllm/core/engine.py").display().to_string();
    for file in [
        &here,
        "core/engine.py",
        "vllm/core/engine.py",
        "/opt/vllm/lib/site-packages/vllm/core/engine.py",
    ] {
        let said = site.untouched(&format!("blame {file}:1"), 0).stdout;
        assert_eq!(said, "vllm/core/engine.py:1: first, edit 2 (imports)\n    1 | import os\n");
    }
    site.ok("blame core/engine.py:3").says("no patch; it is line 1 of the original");
    site.ok("blame core/engine.py:16").says("third, hunk 1");
    site.ok("blame config.py").says("No patch wrote a line");
    site.untouched("blame core/engine.py:17", 2).says("it has 16");
    site.untouched("blame gone.py", 2).says("is no file of");
}

#[test]
fn lines_are_those_on_disk_even_after_a_hand_edit() {
    let site = site();
    site.edit("core/engine.py", "import os\n", "import pdb\nimport os\n");
    let json = site.ok("blame core/engine.py --json").json();
    let lines = json["lines"]
        .as_array()
        .unwrap()
        .iter()
        .map(|line| format!("{} {}", line["line"], line["patch"]));
    assert_eq!(Vec::from_iter(lines), ["1 null", "2 \"first\"", "3 \"second\"", "17 \"third\""]);
    site.ok("blame core/engine.py:1").says("edited by hand");
}

#[test]
fn each_patch_is_shown_on_top_of_those_before_it() {
    let (site, clean) = (site(), Site::new());
    for name in ["first", "second", "third"] {
        clean.write("p.diff", site.untouched(&format!("show {name}"), 0).stdout);
        clean.shell("cd site; git apply ../p.diff").exits(0);
    }
    assert_eq!(
        [clean.file("core/engine.py"), clean.file("new.py")],
        [site.file("core/engine.py"), site.file("new.py")]
    );
    assert!(!site.ok("show second").says("-import sys\n+import re\n").stdout.contains("wait"));
    site.untouched("show fourth", 1).says("not applied");
}
