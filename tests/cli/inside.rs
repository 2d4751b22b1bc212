//! Nothing makes the tool write outside the package and its dist-info.

use crate::site::*;

const WAYS_OUT: &[&str] = &["../outside/x.py", "core/../../outside/x.py", "ABSOLUTE"];

/// Runs `attempt` with each path that leads to `site/outside/x.py`, which must stay as it is.
fn with_each_way_out(attempt: impl Fn(&Site, &str)) {
    for path in WAYS_OUT {
        let site = Site::new();
        site.write("site/outside/x.py", "X = 1\n");
        site.manifest("p", &add("hook.py", "X = 1\n"));
        let before = snapshot(&site.path("site/outside"));
        attempt(&site, &path.replace("ABSOLUTE", site.path("site/outside/x.py").to_str().unwrap()));
        assert_eq!(snapshot(&site.path("site/outside")), before);
    }
}

/// Saved state with a hash that is right for its content.
fn sealed(content: &str) -> String {
    format!(r#"{{"format": 1, "sha256": "{}", "content": {content}}}"#, sha256(content))
}

#[test]
fn not_by_a_manifest_or_a_diff() {
    with_each_way_out(|site, path| {
        site.manifest("p", &replace(path, "1", "2"));
        site.untouched("apply p.toml", 2).says("p.toml:4");
        site.write("p.diff", format!("--- {path}\n+++ {path}\n@@ -1 +1 @@\n-X = 1\n+X = 2\n"));
        site.untouched("apply p.diff", 2);
        site.manifest("p", &format!("package = {path:?}\n{}", add("y.py", "")));
        site.untouched("apply p.toml", 2).says("p.toml:2");
    });
    let site = Site::new();
    site.manifest("p", &add(".vllm-patch/state.json", ""));
    site.untouched("apply p.toml", 2).says("where vllm-patch keeps its state");
}

#[test]
fn not_by_saved_state() {
    with_each_way_out(|site, path| {
        site.ok("apply p.toml");
        let state = site.file(".vllm-patch/state.json");
        let content =
            state.split_once("\"content\": ").unwrap().1.trim_end().strip_suffix('}').unwrap();
        site.write("site/vllm/.vllm-patch/state.json", sealed(content));
        site.untouched("verify", 0);
        site.write("site/vllm/.vllm-patch/state.json", sealed(&content.replace("hook.py", path)));
        site.untouched("rollback --force", 1).says("the path");
    });
}

#[test]
fn not_by_a_journal() {
    with_each_way_out(|site, path| {
        let step = format!(
            r#"{{"entry": {{"file": "{path}"}}, "before": null, "after": "{}"}}"#,
            sha256("X = 1\n")
        );
        let journal = format!(r#"{{"version": "0.35.0", "steps": [{step}], "empty_folders": []}}"#);
        site.write("site/vllm/.vllm-patch-txn/journal", sealed(&journal));
        site.untouched("rollback", 1).says("the path");
    });
}

#[test]
fn not_by_a_row_of_record() {
    with_each_way_out(|site, path| {
        let record = "site/vllm-0.35.0.dist-info/RECORD";
        site.write(
            record,
            format!("{}{path},sha256=x,1\r\nvllm/{path},sha256=x,1\r\n", site.read(record)),
        );
        let before = site.snapshot();
        site.ok("apply p.toml");
        site.ok("verify --all");
        site.ok("rollback");
        assert_eq!(site.snapshot(), before);
    });
}

#[test]
fn not_through_a_linked_folder() {
    for folder in [
        "vllm/core",
        "vllm/core/__pycache__",
        "vllm/.vllm-patch",
        "vllm/.vllm-patch-txn",
        "vllm-0.35.0.dist-info",
    ] {
        let site = Site::new();
        site.manifest("p", &replace("core/engine.py", "time.sleep", "print"));
        site.shell(&format!(
            "cd site; mkdir -p {folder}; mv {folder} outside; ln -s $PWD/outside {folder}"
        ))
        .exits(0);
        site.untouched("apply p.toml", 1).says("is a linked folder");
    }
}

#[test]
fn not_through_a_linked_file() {
    with_each_way_out(|site, path| {
        site.shell(&format!(
            "ln -s {path} site/vllm/soft.py; ln site/outside/x.py site/vllm/hard.py"
        ))
        .exits(0);
        let before = site.snapshot();
        site.manifest("p", &(replace("soft.py", "1", "2") + &replace("hard.py", "1", "3")));
        site.ok("apply p.toml");
        assert_eq!(
            [site.file("soft.py"), site.file("hard.py"), site.read("site/outside/x.py")],
            ["X = 2\n", "X = 3\n", "X = 1\n"]
        );
        site.ok("rollback");
        assert_eq!(site.snapshot(), before);
    });
}
