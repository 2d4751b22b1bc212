//! Every `op` and key, and manifests that are wrong.

use crate::site::*;

/// Applies one edit to the engine, whose table has `keys`, and returns the file.
#[track_caller]
fn engine_after(keys: &str) -> String {
    let site = Site::new();
    site.write("long.txt", "timeout=60");
    site.manifest("p", &format!("[[edit]]\nfile = [\"gone.py\", \"core/engine.py\"]\n{keys}"));
    site.ok("apply p.toml");
    site.file("core/engine.py")
}

#[test]
fn ways_to_pick_one_of_two_matches() {
    let second = ENGINE.replace(
        "drain(self):\n        self.poll(timeout=5",
        "drain(self):\n        self.poll(timeout=60",
    );
    for keys in [
        "op = 'replace-once'\nwithin = 'Engine.drain'\nold = 'timeout=5'\nnew = 'timeout=60'",
        "op = 'replace-once'\nwithin = ['gone', 'drain']\nold = 'timeout=5'\nnew-file = 'long.txt'",
        "op = 'replace-once'\noccurrence = 2\nold = 'timeout=5'\nnew = 'timeout=60'",
        "op = 'replace-regex'\nwithin = 'drain'\npattern = '(\\w+)=\\d'\nnew = '${1}=60'",
        "op = 'replace-one-of'\none-of = [{ old = 'gone', new = 'x' }, \
         { within = 'drain', old = '=5', new = '=60' }, { old = 'sleep', new = 'x' }]",
    ] {
        assert_eq!(engine_after(keys), second, "{keys}");
    }
}

#[test]
fn ways_to_replace_every_match() {
    for keys in [
        "op = 'replace-all'\nold = '=5'\nnew = '=60'",
        "op = 'replace-all'\ncount = 2\nold = '=5'\nnew = '=60'",
        "op = 'replace-regex'\ncount = 2\npattern = '=\\d\\)$'\nnew = '=60)'",
    ] {
        assert_eq!(engine_after(keys), ENGINE.replace("=5", "=60"), "{keys}");
    }
}

#[test]
fn insertions_and_decorators() {
    assert_eq!(
        engine_after("op = 'insert-before'\nanchor = 'import time'\ntext = \"import os\\n\""),
        format!("import os\n{ENGINE}")
    );
    assert_eq!(
        engine_after("op = 'insert-after'\nanchor = 'import time'\ntext = \"import os\\n\""),
        ENGINE.replace("time\n", "time\nimport os\n")
    );
    assert_eq!(
        engine_after(
            "op = 'decorate'\ntarget = ['Old.poll', 'Engine.poll']\ndecorator = 'classmethod'"
        ),
        ENGINE.replace("    def poll", "    @classmethod\n    def poll")
    );
}

#[test]
fn decorators_share_one_import_across_patches() {
    let site = Site::new();
    let decorate = |def: &str| {
        format!("[[edit]]\nop = 'decorate'\nfile = 'core/engine.py'\ntarget = '{def}'\n")
            + "decorator = 'cache'\nimport = 'from functools import cache'\n"
    };
    site.manifest("a", &(decorate("poll") + &decorate("step")));
    site.manifest("b", &decorate("drain"));
    let imported = ENGINE.replacen("time\n", "time\nfrom functools import cache\n", 1);
    site.ok("apply a.toml b.toml");
    assert_eq!(site.file("core/engine.py"), imported.replace("    def", "    @cache\n    def"));
    site.ok("rollback a");
    assert_eq!(site.file("core/engine.py"), imported.replace("    def d", "    @cache\n    def d"));
    site.manifest("c", &decorate("poll").replace("from functools import cache", "cache"));
    site.untouched("apply c.toml", 2).says("c.toml:7").says("an import is one line");
}

#[test]
fn a_folder_is_added_file_by_file() {
    let site = Site::new();
    let original = site.snapshot();
    let edit = "[[edit]]\nop = 'add-file'\nfile = 'core/'\nsource = 'src'\n";
    site.manifest("p", edit);
    site.write("src/.hidden.py.swp", [0xff]);
    site.write("src/__pycache__/a.pyc", [0xff]);
    site.untouched("apply p.toml", 2).says("src holds no file");
    site.write("src/a.py", "A = 1\r\n");
    site.write("src/deep/b.json", "{}");
    assert_eq!(site.ok("apply p.toml --json").outcomes(), "applied applied");
    assert_eq!([site.file("core/a.py"), site.file("core/deep/b.json")], ["A = 1\n", "{}"]);
    site.write("src/new.py", "");
    site.untouched("verify p.toml", 1).says("is applied in revision");
    site.ok("rollback p.toml");
    assert_eq!(site.snapshot(), original);

    site.write("src/engine.py", "");
    site.untouched("apply p.toml", 1).says("core/engine.py exists already");
    site.manifest("p", &format!("{edit}required = false"));
    assert_eq!(site.ok("apply p.toml --json").outcomes(), ["skipped"; 4].join(" "));
    site.ok("rollback p");
    assert_eq!(site.snapshot(), original);
    site.manifest("p", &format!("{edit}must-contain = 'x'"));
    site.untouched("apply p.toml", 2).says("no meaning where `source` is a folder");
    site.manifest("p", edit);
    site.write("src/c.bin", [0xff]);
    site.untouched("apply p.toml", 2).says("src/c.bin:1: not UTF-8");
}

#[test]
fn whole_files() {
    let site = Site::new();
    let original = site.snapshot();
    site.write("patches/src/config.py", "BLOCK_SIZE = 1\n");
    let manifest = format!(
        "name = 'p'\n\
         [[edit]]\nop = 'replace-file'\nfile = 'config.py'\nsource = 'src/config.py'\nsha256 = ['{}', '{}']\n\
         [[edit]]\nop = 'delete-file'\nfile = 'core/engine.py'\nsha256 = '{}'\n\
         [[edit]]\nop = 'add-file'\nfile = 'a/b/c.py'\nsource = 'src/config.py'\n",
        sha256("older"),
        sha256(CONFIG),
        sha256(ENGINE)
    );
    site.write("patches/p.toml", manifest);
    site.ok("apply patches");
    assert_eq!([site.file("config.py"), site.file("a/b/c.py")], ["BLOCK_SIZE = 1\n"; 2]);
    assert!(!site.path("site/vllm/core").exists());
    site.ok("rollback");
    assert_eq!(site.snapshot(), original);
    site.edit("config.py", "16", "17");
    site.untouched("apply patches", 1).says("which `sha256` does not list");
}

#[test]
fn edits_that_are_skipped_or_present() {
    let site = Site::new();
    let original = site.snapshot();
    let edits = [
        replace("config.py", "gone", "x") + "required = false\n",
        replace("gone.py", "gone", "x") + "versions = '<0.35'\n",
        replace("config.py", "= 16", "= 32") + "must-contain = 'MAX_SEQS'\n",
        replace("config.py", "gone", "x") + "already-contains = 'SIZE = 32'\n",
    ];
    site.manifest("p", &edits.concat());
    site.untouched("check p.toml", 0).says("not required; anchor missing");
    assert_eq!(
        site.ok("apply p.toml --json").outcomes(),
        "skipped skipped applied already-present"
    );
    site.ok("rollback");
    assert_eq!(site.snapshot(), original);
}

#[test]
fn a_name_may_be_in_any_script_and_form() {
    let site = Site::new();
    site.write("p.toml", format!("name = 'e\u{301}té-補丁-№1'\n{}", add("x.py", "")));
    site.ok("apply p.toml");
    site.ok("rollback e\u{301}té-補丁-№1").says("rolled back");
}

#[test]
fn an_untested_release_gets_a_note() {
    let site = Site::new();
    site.manifest("p", &format!("tested = '<0.35'\n{}", add("x.py", "")));
    site.ok("apply p.toml").says("`p` is untested on this release");
}

#[test]
fn a_deletion_is_made() {
    let site = Site::new();
    site.manifest("p", &replace("config.py", CONFIG, "BLOCK_SIZE = 16\n"));
    site.ok("apply p.toml");
    assert_eq!(site.file("config.py"), "BLOCK_SIZE = 16\n");
}

#[test]
fn a_merged_patch_does_not_block_the_rest() {
    let site = Site::new();
    site.manifest(
        "merged",
        &(replace("config.py", "= 8", "= 16") + "already-contains = 'SIZE = 16'\n"),
    );
    site.manifest("few", &replace("config.py", "256", "8"));
    site.ok("apply merged.toml few.toml").says("already present   merged");
    site.untouched("verify merged.toml few.toml", 0);
    site.ok("rollback");
    assert_eq!(site.file("config.py"), CONFIG);
}

#[test]
fn a_manifest_saved_on_windows_is_the_same_patch() {
    let manifest = "name = 'p'\n[[edit]]\nop = 'replace-once'\nfile = 'config.py'\n\
                    old = '''\n16\nMAX'''\nnew-file = 'new.txt'\n";
    for target in ["\n", "\r\n"] {
        let results = ["clean", "bom", "utf-16"].map(|form| {
            let site = Site::with(&[("config.py", &CONFIG.replace('\n', target))]);
            for (name, text) in [("p.toml", manifest), ("new.txt", "16\nÉ = 1\nMAX")] {
                let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
                match form {
                    "clean" => site.write(name, text),
                    "bom" => site.write(name, windows),
                    _ => site.write(
                        name,
                        Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes)),
                    ),
                }
            }
            site.ok("apply p.toml");
            assert_eq!(
                site.file("config.py"),
                "BLOCK_SIZE = 16\nÉ = 1\nMAX_SEQS = 256\n".replace('\n', target)
            );
            site.snapshot()
        });
        assert!(results.iter().all(|result| *result == results[0]));
    }
}

#[test]
fn a_bad_manifest_gets_its_line_and_the_cause() {
    let good = replace("config.py", "16", "32");
    let regex = good.replace("replace-once", "replace-regex").replace("old", "pattern");
    let cases = [
        (format!("{good}witin = 'x'"), 7, "unknown field `witin`"),
        (format!("{good}anchor = 'x'"), 7, "`anchor` has no meaning for this `op`"),
        (format!("{good}occurrence = 0"), 7, "nonzero"),
        (format!("{good}versions = '0.35'"), 7, "not a version range"),
        (format!("{good}within = 'def step'"), 7, "not the name of a class or def"),
        (format!("{good}new-file = 'x'"), 7, "`new` is given twice"),
        (format!("{good}already-contains = ''"), 7, "`already-contains` is empty"),
        (good.replace("new = \"32\"", "new-file = 'absent.txt'"), 6, "absent.txt"),
        (good.replace("new = \"32\"", ""), 2, "this edit needs `new`"),
        (good.replace("\"16\"", "\"\""), 5, "`old` is empty"),
        (good.replace("\"16\"", "\"16"), 5, "string"),
        (good.replace("\"16\"", "“16”"), 5, "retype U+201C"),
        (good.replace("old = ", "old =\u{a0}"), 5, "retype U+00A0"),
        (good.replace("replace-once", "replace_once"), 3, "unknown variant"),
        (regex.replace("16", "(16"), 5, "unclosed group"),
        (regex.replace("16", "(16)").replace("32", "\\\\1"), 6, "write `${1}`"),
        (regex.replace("32", "$2"), 6, "no group of the pattern"),
        (format!("schema = 2\nfuture = 1\n{good}"), 2, "upgrade vllm-patch"),
        (String::new(), 1, "missing field `edit`"),
    ];
    let site = Site::new();
    for (body, line, cause) in cases {
        site.manifest("p", &body);
        site.untouched("apply p.toml", 2).says(&format!("p.toml:{line}\n")).says(cause);
    }
    site.write("p.toml", b"name = 'p'\n# caf\xe9\n");
    site.untouched("apply p.toml", 2).says("p.toml:2").says("not UTF-8");
    site.untouched("apply cache-tracer", 2).says("a built-in: cache-trace");
}
