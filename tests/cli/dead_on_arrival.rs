//! Patches whose code never runs, or whose data cannot be read.

use insta::assert_snapshot;

use crate::imports::{PACKAGE, adding};
use crate::site::*;
use crate::verdict::verdict;

/// Every finding, a line each.
fn findings(files: &[(&str, &str)], edits: &str) -> String {
    let site = Site::with(&[PACKAGE, files].concat());
    site.manifest("p", edits);
    let json = site.run("check p.toml --json").json();
    let line = |one: &serde_json::Value| {
        let [severity, code, message] =
            ["severity", "code", "message"].map(|key| one[key].as_str().unwrap());
        format!("{severity} {code}, line {}: {message}\n", one["line"])
    };
    json["findings"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_definition_or_a_key_that_another_replaces() {
    const POOL: &str = "SIZES = {\n    'a': 1,\n}\nclass Pool:\n    def take(self): ...\n    def give(self): ...\ndef old(): ...\ndef old(): ...\n";
    let found = [
        ("class Pool:\n", "class Pool:\n    def give(self): 1\n"),
        (
            "    def give(self): ...\n",
            "    def give(self): ...\n    @staticmethod\n    def take(): 1\n",
        ),
        ("SIZES = {\n", "SIZES = {\n    \"a\": 2,\n"),
        ("class Pool:", "def Pool(): ...\nclass Pool:"),
    ]
    .map(|(old, new)| findings(&[("pool.py", POOL)], &replace("pool.py", old, new)));
    assert_snapshot!(found.concat(), @r"
    warning duplicate, line 5: `Pool.give` is dead, since line 7 replaces it
    warning duplicate, line 8: `Pool.take` replaces the one at line 5, which is now dead
    warning duplicate, line 2: the key 'a' is dead, since line 3 replaces it
    warning duplicate, line 4: `Pool` is dead, since line 5 replaces it
    ");
    for code in [
        "import typing\n@typing.overload\ndef g(a: int): ...\n@typing.overload\ndef g(a: str): ...\ndef g(a): ...",
        "class A:\n    @property\n    def x(self): ...\n    @x.setter\n    def x(self, value): ...",
        "if X:\n    def g(): ...\nelse:\n    def g(): ...\ntry:\n    def h(): ...\nexcept OSError:\n    def h(): ...",
        "def g(): ...\noriginal = g\ndef g(): original()",
        "@X.register('a')\ndef g(): ...\n@X.register('b')\ndef g(): ...\ndef _(): ...\ndef _(): ...",
        "class A:\n    def g(self): ...\nclass B:\n    def g(self): ...\nY = {**{'a': 1}, 'a': 2, str(): 1, str(): 2}",
    ] {
        assert_eq!(findings(&[], &adding(code)), "", "{code}");
    }
}

#[test]
fn a_guarded_import_that_never_succeeds_gets_a_note() {
    let found = [
        "try:\n    from vllm.utils import cdiv\nexcept ImportError:\n    cdiv = None",
        "import vllm\nif hasattr(vllm, 'new'):\n    import vllm.new",
        "try:\n    from vllm.utils import shout\n    import numpy\nexcept ImportError:\n    pass",
    ]
    .map(|code| findings(&[], &adding(code)));
    assert_snapshot!(found.concat(), @r"
    note dead-code, line 3: `vllm.utils` has no `cdiv`, so this import never succeeds here, and the code that needs it is dead
    note dead-code, line 4: there is no module `vllm.new`, so this import fails here unless its guard skips it
    ");
}

#[test]
fn upstreams_handler_for_every_error_is_no_guard() {
    const BODY: &str = "        a = 1\n        b = 2\n        c = 3\n        return a + b + c\n";
    let stream =
        format!("def stream():\n    try:\n{BODY}    except Exception:\n        return 500\n");
    let site = Site::with(&[PACKAGE, &[("chat.py", &stream)]].concat());
    let broken = "        from vllm.utils import gone\n";
    site.manifest("p", &replace("chat.py", "        b = 2\n", &format!("        b = 2\n{broken}")));
    assert_eq!(verdict(site.run("check p.toml --json")), ["error import"]);
    site.manifest("p", &adding(&stream.replace(BODY, &format!("{broken}{BODY}"))));
    site.ok("check p.toml --strict").says("never succeeds");
}

#[test]
fn code_for_another_release_is_no_error() {
    const OLD: &str = "from vllm.utils import cdiv";
    const NEW: &str = "from vllm.utils.math_utils import cdiv";
    let warning = "warning import";
    for (code, wanted) in [
        (format!("if X:\n    {OLD}\nelse:\n    {NEW}"), warning),
        (format!("try:\n    import numpy\n    {NEW}\nexcept ImportError:\n    {OLD}"), warning),
        (
            format!(
                "try:\n    {NEW}\nexcept ImportError:\n    cdiv = None\nif not cdiv:\n    {OLD}"
            ),
            "",
        ),
        (format!("def _old():\n    {OLD}\nif X.version < 1:\n    _old()"), ""),
        (format!("def old():\n    {OLD}\ntry:\n    old()\nexcept ImportError:\n    pass"), warning),
        (format!("def _old():\n    {OLD}\nif X.version < 1:\n    _old()\n_old()"), "error import"),
        (format!("if X._has_module('vllm.old'):\n    {OLD}"), ""),
        (format!("{NEW}\ndef g():\n    {OLD}"), "error import"),
        (
            format!("try:\n    {OLD}\nexcept ImportError:\n    pass\ncdiv(1, 2)"),
            "error undefined-name",
        ),
        ("import vllm.utils as u\nY = getattr(u, 'cdiv', None)\nif Y:\n    u.cdiv()".into(), ""),
    ] {
        let site = Site::with(PACKAGE);
        site.manifest("p", &adding(&code));
        assert_eq!(verdict(site.run("check p.toml --json")).concat(), wanted, "{code}");
    }
    // Upstream's own test was not written for the patch's import.
    let site = Site::with(
        &[PACKAGE, &[("a.py", "def g(x):\n    if hasattr(x, 'y'):\n        pass\n")]].concat(),
    );
    site.manifest("p", &replace("a.py", "pass", OLD));
    assert_eq!(verdict(site.run("check p.toml --json")), [warning]);
}

#[test]
fn a_data_file_must_parse_unless_its_original_did_not() {
    let found = [
        ("a.json", "{}\n{}\n"),
        ("a.json", "{\"a\": 1,\n}\n"),
        ("a.json", ""),
        ("a.toml", "a = 1\na = 2\n"),
        ("a.yaml", "a: 1\nb: [\n"),
        ("a.yml", "a: 1\n---\nb: *unknown\n"),
    ]
    .map(|(file, text)| findings(&[], &add(file, text)));
    assert_snapshot!(found.concat(), @r"
    error data-file, line 2: it is not valid JSON: trailing characters
    error data-file, line 2: it is not valid JSON: key must be a string
    error data-file, line 1: it is not valid JSON: EOF while parsing a value
    error data-file, line 2: it is not valid TOML: duplicate key
    error data-file, line 2: it is not valid YAML: did not find expected node content
    error data-file, line 3: it is not valid YAML: unknown anchor
    ");
    for (file, text) in [
        ("a.json", "{\"a\": [NaN, -Infinity, 1e999, \"\\ud800\"]}"),
        ("a.toml", ""),
        ("a.yaml", "a: !!python/name:os.sep\nb: [1,\n2]\n---\nc: |\n  text"),
        ("a.jsonl", "{}\n{}\n"),
    ] {
        assert_eq!(findings(&[], &add(file, text)), "", "{text}");
    }
    let files = [("good.json", "{\"a\": 1}"), ("notes.json", "// A comment.\n{\"a\": 1}")];
    assert_eq!(findings(&files, &replace("notes.json", "1", "one")), "");
    assert!(findings(&files, &replace("good.json", "1", "one")).starts_with("error data-file"));
}
