//! Patches that fit, and would not run: imports, and names that are used too soon.

use insta::assert_snapshot;
use serde_json::json;

use crate::diffs::section;
use crate::site::*;

const MAIN: &str = "X = 1\n\n\ndef f():\n    return 2\n";
const ENVS: &str = "KNOWN = {'VLLM_A': 1}\ndef __getattr__(name):\n    if name in KNOWN:\n        return KNOWN[name]\n    raise AttributeError(name)\n";
const MATH: &str = "def cdiv(a, b):\n    return -(a // -b)\n";
pub const PACKAGE: &[(&str, &str)] = &[
    ("__init__.py", ""),
    ("core/__init__.py", ""),
    ("core/main.py", MAIN),
    ("envs.py", ENVS),
    ("proxy.py", "import os\ndef __getattr__(name):\n    return getattr(os, name)\n"),
    (
        "utils/__init__.py",
        "from typing import TYPE_CHECKING\nfrom .text import *\nif TYPE_CHECKING:\n    from vllm.core import main\n",
    ),
    ("utils/math_utils.py", MATH),
    ("utils/text.py", "def shout(): ...\ndef _mumble(): ...\n"),
    ("listed.py", "__all__ = ['a']\na = b = 1\n"),
    ("all_listed.py", "from vllm.listed import *\n"),
    ("foreign.py", "from os.path import *\n"),
    ("plain/data.py", ""),
    ("fast.abi3.so", "\0"),
    (
        "user.py",
        "from vllm.utils import shout\nfrom .utils.math_utils import cdiv\nfrom vllm.long_gone import x\n",
    ),
];

/// The findings of `p.toml` with these edits, without their places.
fn findings(edits: &str) -> Vec<String> {
    let site = Site::with(PACKAGE);
    site.manifest("p", edits);
    let json = site.run("check p.toml --json --no-python-check").json();
    let all = json["findings"].as_array().unwrap();
    all.iter()
        .filter(|one| one["severity"] != "note")
        .map(|one| one["message"].as_str().unwrap().to_owned())
        .collect()
}

pub fn adding(code: &str) -> String {
    replace("core/main.py", "X = 1\n", &format!("X = 1\n{code}\n"))
}

pub fn delete(file: &str, text: &str) -> String {
    format!("[[edit]]\nop = 'delete-file'\nfile = {file:?}\nsha256 = '{}'\n", sha256(text))
}

#[test]
fn an_added_import_must_resolve() {
    for (code, wanted) in [
        ("from vllm.utils import cdiv", "`vllm.utils` has no `cdiv`"),
        ("from ..utils import (shout,\n    cdiv as c)", "`vllm.utils` has no `cdiv`"),
        ("import os, vllm.gone as g", "there is no module `vllm.gone`"),
        ("from vllm.gone import a, b", "there is no module `vllm.gone`"),
        ("from .gone import *", "there is no module `vllm.core.gone`"),
        ("import vllm.envs.KNOWN", "there is no module `vllm.envs.KNOWN`"),
        ("from ... import a", "`...` leads out of the package"),
        ("from vllm.envs import VLLM_B", "`vllm.envs` has no `VLLM_B`"),
        ("from vllm.utils import _mumble", "`vllm.utils` has no `_mumble`"),
        ("from vllm.all_listed import b", "`vllm.all_listed` has no `b`"),
        ("from vllm.utils import main", "`vllm.utils` has no `main`"),
        ("from vllm.plain import other", "`vllm.plain` has no `other`"),
        ("def g():\n    import vllm.gone", "there is no module `vllm.gone`"),
        (
            "try:\n    import vllm.gone\nexcept KeyError:\n    pass",
            "there is no module `vllm.gone`",
        ),
        (
            "try:\n    import vllm.new\nexcept ImportError:\n    import vllm.old",
            "there is no module `vllm.old`",
        ),
    ] {
        assert_eq!(findings(&adding(code)), [wanted], "{code}");
    }
    assert_eq!(
        findings(&add("new/__init__.py", "from . import gone\n")),
        ["`vllm.new` has no `gone`"]
    );
}

#[test]
fn no_false_alarms() {
    for code in [
        "import numpy.gone\nfrom torch import gone\nimport vllm_ascend.gone",
        "from vllm import envs, utils, plain, fast, __file__\nfrom . import main\nimport vllm.plain.data",
        "from vllm.envs import VLLM_A\nfrom vllm.proxy import anything",
        "from vllm.utils import shout, math_utils\nfrom vllm.foreign import join\nfrom vllm.all_listed import a",
        "from vllm.fast import anything\nimport vllm._rocm_C",
        "try:\n    from vllm.utils import cdiv\nexcept ImportError:\n    from vllm.utils.math_utils import cdiv",
        "try:\n    from vllm.utils.math_utils import cdiv\nexcept ImportError:\n    from vllm.utils import cdiv",
        "try:\n    import vllm.new\n    HAS = True\nexcept Exception:\n    HAS = False\nif HAS:\n    from vllm.new import a",
        "if typing.TYPE_CHECKING:\n    from vllm.gone import A",
        "if vllm.__version__ < '0.9':\n    from vllm.utils import cdiv",
        "'''\nimport vllm.gone\n'''\n# import vllm.gone",
    ] {
        assert_eq!(findings(&adding(code)), [""; 0], "{code}");
    }
    let needed = add("hooks/a.py", "A = 1\n") + &replace("listed.py", "a = b", "c = a = b");
    assert!(
        findings(&(adding("from vllm.hooks.a import A\nfrom vllm.listed import c") + &needed))
            .is_empty()
    );
}

#[test]
fn a_library_that_a_cached_release_leaves_out_is_known_by_its_record() {
    let site = Site::empty();
    site.wheel("0.35.0", &[("__init__.py", ""), ("core/main.py", MAIN)], "vllm/fast.abi3.so,,\n");
    site.manifest("p", &adding("from vllm.fast import go"));
    site.bare("check p.toml --strict --release 0.35.0").exits(0);
    site.manifest("p", &adding("from vllm.slow import go"));
    site.bare("check p.toml --strict --release 0.35.0").exits(1);
}

#[test]
fn only_faults_that_the_original_lacks_count() {
    assert!(findings(&replace("user.py", "import x\n", "import x\ny = 1\n")).is_empty());
    let user = PACKAGE.last().unwrap().1;
    assert!(findings(&(delete("user.py", user) + &add("moved.py", user))).is_empty());
}

#[test]
fn what_other_modules_import_must_stay() {
    for (edits, wanted) in [
        (
            replace("utils/math_utils.py", "cdiv", "ceil_div"),
            "`vllm.utils.math_utils` loses `cdiv`, and vllm/user.py:2 imports it",
        ),
        (
            replace("utils/text.py", "shout", "yell"),
            "`vllm.utils.text` loses `shout`, and vllm/user.py:1 imports it",
        ),
        (
            replace("utils/__init__.py", "from .text import *\n", ""),
            "`vllm.utils` loses `shout`, and vllm/user.py:1 imports it",
        ),
        (
            delete("utils/math_utils.py", MATH),
            "vllm/user.py:2 imports what is no longer in `vllm.utils.math_utils`",
        ),
    ] {
        assert_eq!(findings(&edits), [wanted]);
    }
    let both = replace("utils/math_utils.py", "cdiv", "up") + &replace("user.py", "cdiv", "up");
    for edits in [both, replace("core/main.py", "X", "Y"), delete("envs.py", ENVS)] {
        assert_eq!(findings(&edits), [""; 0], "{edits}");
    }
}

#[test]
fn a_module_that_hides_another_or_is_hidden() {
    for (file, wanted) in [
        ("utils.py", "it is hidden by utils/__init__.py, so `vllm.utils` never imports it"),
        ("fast.py", "it is hidden by fast.abi3.so, so `vllm.fast` never imports it"),
        ("envs/extra.py", "it is hidden by envs.py, so `vllm.envs.extra` never imports it"),
        ("envs/__init__.py", "as `vllm.envs` it hides envs.py, which can no longer be imported"),
        ("plain.py", "as `vllm.plain` it hides plain/data.py, which can no longer be imported"),
    ] {
        assert_eq!(findings(&add(file, "")), [wanted]);
    }
    assert!(findings(&(delete("envs.py", ENVS) + &add("envs/__init__.py", ENVS))).is_empty());
}

#[test]
fn another_package_is_judged_once_it_is_patched() {
    let site = Site::with(PACKAGE);
    site.install("site/kernels", "1.0", &[("__init__.py", "A = 1\n")]);
    site.manifest("p", &adding("from kernels import A"));
    site.manifest("k", &format!("package = 'kernels'\n{}", replace("__init__.py", "A", "B")));
    site.ok("check p.toml --strict");
    site.untouched("check p.toml k.toml --strict", 1).says("`kernels` has no `A`");
}

#[test]
fn a_finding_points_at_the_line_that_the_user_wrote() {
    let site = Site::with(PACKAGE);
    site.write(
        "p.diff",
        section("core/main.py", "@@ -1,2 +1,4 @@\n X = 1\n+import os\n+import vllm.gone\n \n"),
    );
    site.write(
        "q.diff",
        section("utils/text.py", "@@ -1,2 +1 @@\n-def shout(): ...\n def _mumble(): ...\n"),
    );
    site.write("src/a.py", "\nimport vllm.gone\n");
    site.write("src/b.py", "\nimport vllm.gone\n");
    site.manifest("folder", "[[edit]]\nop = 'add-file'\nfile = 'hooks'\nsource = 'src'\n");
    site.manifest("text", &(add("one.py", "# import vllm.gone") + "[[edit]]\nop = 'add-file'\nfile = 'two.py'\ntext = '''\nA = 1\nimport vllm.gone\n'''\n"));
    let run = site.untouched("check p.diff q.diff folder.toml text.toml", 1);
    let places = run.stderr.lines().filter_map(|line| line.trim().strip_prefix("--> "));
    assert_eq!(
        Vec::from_iter(places),
        ["p.diff:7", "q.diff:5", "src/a.py:2", "src/b.py:2", "text.toml:11"]
    );
}

#[test]
fn findings_are_in_the_matrix_and_in_json() {
    let site = Site::empty();
    site.release("0.10.0", &[("__init__.py", ""), ("core/main.py", MAIN), ("utils.py", MATH)]);
    site.release("0.35.0", PACKAGE);
    site.manifest("p", &(adding("from vllm.utils import cdiv") + "id = 'round'\n"));
    let line = "check p.toml --release 0.10.0 --release 0.35.0";
    assert_snapshot!(site.bare(line).exits(1).shown(), @r"
    ----- stdout -----
    vllm 0.35.0: p: edit 1 (round): core/main.py:2: `vllm.utils` has no `cdiv`; `cdiv` is in `vllm.utils.math_utils`
           vllm 0.10.0  vllm 0.35.0
    p      fits         would not run
    Total  0 of 1 fail  1 of 1 fail
    ");
    site.bare(&format!("{line} --allow import")).exits(0).says("fits, 1 warning");
    site.bare(&format!("{line} --markdown")).exits(1).says("**would not run**");
    let json = site.bare(&format!("{line} --json")).json();
    assert_eq!(json["packages"][0]["patches"][0].get("warnings"), None);
    let mut wanted = json!({
        "severity": "error", "code": "import", "message": "`vllm.utils` has no `cdiv`",
        "patch": "p", "edit": 1, "id": "round", "at": { "file": "p.toml", "line": 6 },
        "file": "core/main.py", "line": 2, "breaks_at_load": true,
        "name": "cdiv", "module": "vllm.utils", "found_in": ["vllm.utils.math_utils"],
    });
    let mut of_patch = wanted.clone();
    (wanted["release"], of_patch["kind"], of_patch["fatal"]) =
        ("vllm 0.35.0".into(), "import".into(), true.into());
    assert_eq!(json["findings"], json!([wanted]));
    assert_eq!(json["packages"][1]["patches"][0]["warnings"], json!([of_patch]));
}

#[test]
fn a_name_that_is_used_above_its_import_fails() {
    let site = Site::with(PACKAGE);
    for (code, line) in [
        ("@cache\ndef g(): ...\nfrom functools import cache", 2),
        (
            "class A:\n    class B:\n        @cache\n        def g(self): ...\nfrom functools import cache",
            4,
        ),
        ("Y = [f() for _ in range(2)]", 2),
        ("def g(a=f): ...", 2),
        ("class A:\n    child = A", 3),
        ("Y = Y + 1", 2),
    ] {
        site.manifest("p", &adding(code));
        site.untouched("apply p.toml", 1)
            .says(&format!("core/main.py:{line}: the name `"))
            .says("is used before line");
    }
    for code in [
        "def g():\n    return f()\nY = lambda: f()",
        "try:\n    Y\nexcept NameError:\n    Y = 1",
        "try:\n    import a\nexcept ImportError:\n    Y = 1\nif X == 2:\n    print(Y)",
        "for i in range(2):\n    if i:\n        print(Y)\n    Y = i",
        "if 'Y' in globals():\n    print(Y)\nY = 1",
        "globals().update(Y=1)\nprint(Y)",
        "print = print\nclass A:\n    f = 1\n    g = f",
        "def g():\n    global Y\n    Y = 1\ng()\nprint(Y)\nY = 2",
    ] {
        site.manifest("p", &adding(code));
        site.ok("check p.toml --strict");
    }
}

#[test]
fn an_undefined_name_is_told_where_it_lives() {
    let site = Site::with(PACKAGE);
    site.manifest("p", &adding("Y = cdiv(1, 2)"));
    site.untouched("apply p.toml", 1)
        .says("`cdiv` is not defined; `cdiv` is in `vllm.utils.math_utils`");
}

#[test]
fn types_without_ty_is_an_error_that_says_what_to_install() {
    let site = Site::with(PACKAGE);
    site.manifest("p", &adding("Y = 1"));
    site.shell("PATH=/nowhere $0 apply p.toml --types --root site")
        .exits(2)
        .says("vllm-patch[types]");
}
