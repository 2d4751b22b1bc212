//! Import cycles. `tests/differential` compares many more with real interpreters.

use insta::assert_snapshot;

use crate::site::*;
use crate::verdict::verdict;

const PACKAGE: &[(&str, &str)] = &[
    (
        "__init__.py",
        "TABLE = {'Model': '.config.model:Model'}\ndef __getattr__(name):\n    if name in TABLE:\n        return load(name)\n    raise AttributeError(name)\n",
    ),
    ("config/__init__.py", "from vllm.config.model import Model\n"),
    ("config/model.py", "from vllm.hub import Format\nclass Model: ...\n"),
    ("config/utils.py", "def pick(): ...\n"),
    ("gpu.py", "import os\nif os.environ.get('GPU'):\n    from vllm.hub import Format\nX = 1\n"),
    ("hub.py", "import json\nclass Format: ...\n"),
    ("leaf.py", "X = 1\n"),
];

fn check(old: &str, new: &str) -> Run {
    let site = Site::with(PACKAGE);
    site.manifest("p", &replace("hub.py", old, new));
    site.run("check p.toml --json")
}

#[test]
fn a_cycle_is_told_with_its_first_import_and_its_chain() {
    let site = Site::with(PACKAGE);
    site.manifest(
        "p",
        &replace("hub.py", "import json\n", "import json\nfrom vllm.config.utils import pick\n"),
    );
    assert_snapshot!(site.untouched("apply p.toml", 1).shown(), @r#"
    ----- stdout -----
    vllm 0.35.0 at site/vllm
      would not run     p (1 fits)
    ----- stderr -----
    error: p, edit 1: hub.py:2: `import vllm.hub` now fails: vllm/config/model.py:1 needs `Format` of `vllm.hub`, which is still loading (vllm.hub -> vllm.config -> vllm.config.model -> vllm.hub)
       --> p.toml:6
        6 | new = "import json\nfrom vllm.config.utils import pick\n"
    help: move the import into the function that uses it
    note: if that is a false alarm, pass `--allow import-cycle`
    1 failure. Nothing was written.
    "#);
    site.ok("apply p.toml --strict --allow import-cycle");
}

#[test]
fn only_a_cycle_that_makes_a_module_fail_is_an_error() {
    let (error, warning) = (&["error import-cycle"][..], &["warning import-cycle"][..]);
    for (code, wanted) in [
        ("import vllm.config", error),
        ("from vllm import Model", error),
        ("import importlib\nimportlib.import_module('vllm.config')", error),
        ("class Holder:\n    import vllm.config.utils", error),
        ("if json.fast:\n    import vllm.config", error),
        ("from vllm.gpu import X", warning),
        ("from vllm.leaf import X", &[]),
        ("def f():\n    import vllm.config", &[]),
        ("import typing\nif typing.TYPE_CHECKING:\n    import vllm.config", &[]),
        ("try:\n    import vllm.config\nexcept ImportError:\n    pass", &[]),
    ] {
        assert_eq!(
            verdict(check("import json\n", &format!("import json\n{code}\n"))),
            wanted,
            "{code}"
        );
    }
}

#[test]
fn what_counts_is_the_place_of_the_import() {
    let end = "class Format: ...\n";
    assert!(verdict(check(end, &format!("{end}import vllm.config\n"))).is_empty());
    // With `vllm.config` first, it is still loading when `hub` asks it for `Model`.
    assert_eq!(
        verdict(check(end, &format!("{end}from vllm.config import Model\n"))),
        ["error import-cycle"]
    );

    let site =
        Site::with(&[PACKAGE, &[("hub.py", "class Format: ...\nimport vllm.config\n")]].concat());
    site.manifest(
        "p",
        &replace(
            "hub.py",
            "class Format: ...\nimport vllm.config\n",
            "import vllm.config\nclass Format: ...\n",
        ),
    );
    assert_eq!(verdict(site.run("check p.toml --json")), ["error import-cycle"]);
}

#[test]
fn a_module_that_already_failed_as_the_first_is_not_the_patchs_fault() {
    let site = Site::with(&[
        ("__init__.py", ""),
        ("a.py", "import vllm.b\nA = 1\n"),
        ("b.py", "from vllm.a import A\n"),
        ("c.py", "C = 1\n"),
    ]);
    site.manifest("p", &replace("c.py", "C = 1", "import vllm.b\nC = 1"));
    site.ok("check p.toml --strict");
    site.manifest("p", &replace("c.py", "C = 1", "import vllm.a\nC = 1"));
    site.untouched("check p.toml", 1).says("c.py:1: `import vllm.c` now fails");
}
