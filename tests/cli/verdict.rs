//! Every command gives one verdict: what is sure to raise is an error, and what may raise is a warning.

use insta::assert_snapshot;

use crate::imports::{PACKAGE, adding};
use crate::site::*;

const COMMANDS: [&str; 5] = ["check", "diff", "lock", "apply", "sync"];

/// A site with `p.toml`, which adds this code to a module.
fn site_adding(code: &str) -> Site {
    let site = Site::with(PACKAGE);
    site.manifest("p", &adding(code));
    site
}

/// The severity and the code of each finding that is no note.
pub fn verdict(run: Run) -> Vec<String> {
    let json = run.json();
    let findings = json["findings"].as_array().unwrap().iter();
    let words =
        |one: &serde_json::Value| format!("{} {}", one["severity"], one["code"]).replace('"', "");
    findings.filter(|one| one["severity"] != "note").map(words).collect()
}

#[test]
fn what_is_sure_to_raise_fails_every_command_until_it_is_allowed() {
    for (code, check) in [
        ("from vllm.utils import cdiv", "import"),
        ("def g():\n    import vllm.gone", "import"),
        ("def g():\n    return nowhere", "undefined-name"),
        ("return 1", "syntax"),
    ] {
        for command in COMMANDS {
            let (site, line) = (site_adding(code), format!("{command} p.toml --json"));
            assert_eq!(verdict(site.untouched(&line, 1)), [format!("error {check}")], "{line}");
            site.untouched(&format!("{line} --allow type"), 1);
            let allowed = site.ok(&format!("{line} --strict --allow {check}"));
            assert_eq!(verdict(allowed), [format!("warning {check}")], "{line}");
        }
    }
}

#[test]
fn what_may_raise_fails_every_command_only_with_strict() {
    for command in COMMANDS {
        let (site, line) = (Site::with(PACKAGE), format!("{command} p.toml --json"));
        site.manifest("p", &add("utils.py", ""));
        assert_eq!(
            verdict(site.untouched(&format!("{line} --strict"), 1)),
            ["error hidden-module"]
        );
        assert_eq!(verdict(site.ok(&line)), ["warning hidden-module"]);
    }
}

#[test]
fn an_error_names_its_line_and_where_the_name_lives() {
    let site = site_adding("from vllm.utils import cdiv");
    assert_snapshot!(site.untouched("apply p.toml", 1).shown(), @r#"
    ----- stdout -----
    vllm 0.35.0 at site/vllm
      would not run     p (1 fits)
    ----- stderr -----
    error: p, edit 1: core/main.py:2: `vllm.utils` has no `cdiv`; `cdiv` is in `vllm.utils.math_utils`
       --> p.toml:6
        6 | new = "X = 1\nfrom vllm.utils import cdiv\n"
    note: if that is a false alarm, pass `--allow import`
    1 failure. Nothing was written.
    "#);
    assert_snapshot!(site.ok("apply p.toml --allow import").shown(), @r#"
    ----- stdout -----
    vllm 0.35.0 at site/vllm
      applied           p (1 applied, 1 warning)
    Changed 1 file.
    ----- stderr -----
    warning: p, edit 1: core/main.py:2: `vllm.utils` has no `cdiv`; `cdiv` is in `vllm.utils.math_utils` (allowed)
       --> p.toml:6
        6 | new = "X = 1\nfrom vllm.utils import cdiv\n"
    "#);
    site.untouched("apply p.toml --allow imports", 2).says("possible values");
}

#[test]
fn a_patch_allows_a_check_for_itself_alone_and_keeps_that_while_it_stays() {
    let site = Site::with(PACKAGE);
    site.manifest("p", &format!("allow = ['import']\n{}", adding("import vllm.gone")));
    site.manifest("q", &add("q.py", "import vllm.gone\n"));
    site.manifest("sound", &add("sound.py", ""));
    site.untouched("apply p.toml q.toml", 1).says("error: q, edit 1");
    site.write("series", "p.toml\nq.toml --allow import\n");
    site.ok("sync series --strict");
    site.ok("apply sound.toml --strict");
    site.untouched("sync p.toml q.toml", 1).says("error: q, edit 1");
}

#[test]
fn a_check_that_was_skipped_has_not_passed() {
    for target in ["", "--overlay over"] {
        for command in ["apply", "sync"] {
            let (site, line) = (site_adding("Y = nowhere"), format!("{command} p.toml {target}"));
            site.ok(&format!("{line} --no-python-check"));
            site.untouched(&line, 1).says("`nowhere` is not defined");
        }
    }
}

#[test]
fn a_rollback_is_stopped_only_by_a_fault_that_it_would_make() {
    let site = site_adding("from vllm.hooks import A");
    site.manifest("base", &add("hooks.py", "A = 1\n"));
    site.manifest("broken", &add("broken.py", "Y = nowhere\n"));
    site.manifest("sound", &add("sound.py", ""));
    site.ok("apply base.toml p.toml broken.toml sound.toml --no-python-check");
    assert_eq!(verdict(site.ok("rollback sound --json")), ["warning undefined-name"]);
    assert_snapshot!(site.untouched("rollback base", 1).shown(), @r"
    ----- stdout -----
    vllm 0.35.0 at site/vllm
      would not run     p (1 fits)
      unchanged         broken (1 unchanged, 1 warning)
      In all: 1 would not run, 1 unchanged.
    ----- stderr -----
    error: p, edit 1: core/main.py:2: there is no module `vllm.hooks`
    warning: broken, edit 1: broken.py:1: the name `nowhere` is not defined
    error: `p` needs a patch that would be removed; roll it back too
    note: if that is a false alarm, pass `--allow import`
    2 failures. Nothing was written.
    ");
    site.ok("rollback base --allow import");
    site.ok("rollback");
}

#[test]
fn capture_refresh_and_rebase_give_the_same_verdict() {
    let site = site_adding("Y = 1");
    site.release("0.35.0", PACKAGE);
    site.edit("core/main.py", "X = 1", "import vllm.gone");
    let capture = "capture --name mine --output mine.toml --json";
    assert_eq!(verdict(site.untouched(capture, 1)), ["error import"]);
    assert!(!site.path("mine.toml").exists());
    assert_eq!(verdict(site.ok(&format!("{capture} --allow import"))), ["warning import"]);

    let site = site_adding("Y = 1");
    site.ok("apply p.toml");
    site.edit("core/main.py", "Y = 1", "import vllm.gone");
    assert_eq!(verdict(site.untouched("refresh p.toml --json", 1)), ["error import"]);

    let site = site_adding("from vllm.utils.text import shout");
    site.release("0.34.0", PACKAGE);
    site.release("0.35.0", &PACKAGE[..3]);
    let rebase = "rebase p.toml --from 0.34.0 --to 0.35.0 --json";
    site.bare(rebase).exits(1).says("there is no module `vllm.utils.text`");
    assert_eq!(
        verdict(site.bare(&format!("{rebase} --allow import")).exits(0)),
        ["warning import"]
    );
}

#[test]
fn the_targets_python_decides_what_is_valid_syntax() {
    for (python, code) in [("3.11", 1), ("3.12", 0)] {
        let site = Site::empty();
        site.install(&format!("lib/python{python}/site-packages/vllm"), "0.35.0", PACKAGE);
        site.manifest("p", &adding("type Pair[T] = tuple[T, T]"));
        site.bare(&format!("check p.toml --root lib/python{python}/site-packages")).exits(code);
    }
}

#[test]
fn a_file_that_does_not_parse_can_be_patched_and_mended() {
    let site = Site::with(&[("a.py", "class A:\n    def f(self):\n        return = 1\n")]);
    site.manifest("p", &(replace("a.py", "1", "2") + "within = 'A.f'\n"));
    assert_eq!(verdict(site.untouched("check p.toml --json", 0)), ["warning unchecked"]);
    site.manifest("p", &(replace("a.py", "= 1", "1") + "within = 'A.f'\n"));
    site.ok("apply p.toml --strict");
}

#[test]
fn the_flag_excuses_later_only_the_findings_that_it_was_given_for() {
    let site = site_adding("from vllm.listed import a\ndef g():\n    import vllm.gone");
    site.ok("apply p.toml --allow import");
    site.manifest("sound", &add("sound.py", ""));
    site.ok("apply sound.toml --strict");
    site.manifest("rename", &replace("listed.py", "['a']\na =", "['c']\nc ="));
    site.untouched("apply rename.toml", 1)
        .says("error: rename, edit 1: core/main.py:2: `vllm.listed` has no `a`");
}

#[test]
fn one_patchs_allow_hides_nothing_of_anothers() {
    let site = Site::with(PACKAGE);
    site.manifest(
        "p",
        &format!(
            "allow = ['undefined-name', 'syntax']\n{}",
            adding("def g():\n    nowhere\nreturn")
        ),
    );
    site.manifest("q", &replace("core/main.py", "return 2", "return nowhere"));
    site.untouched("apply p.toml q.toml", 1).says("error: q, edit 1");
    site.manifest("p", &format!("allow = ['syntax']\n{}", adding("def (")));
    assert_eq!(
        verdict(site.untouched("apply p.toml --strict --json", 1)),
        ["warning syntax", "error unchecked"]
    );
}

#[test]
fn an_optional_patch_is_taken_once_it_is_allowed_and_never_leaves_in_silence() {
    let site = Site::with(PACKAGE);
    site.manifest("p", &format!("optional = true\n{}", adding("import vllm.gone")));
    site.ok("apply p.toml").says("it is optional, and does not fit");
    site.ok("apply p.toml --allow import");
    assert!(site.file("core/main.py").contains("vllm.gone"));
    assert_eq!(verdict(site.untouched("sync p.toml --strict --json", 1)), ["error taken-out"]);
    assert_eq!(verdict(site.ok("sync p.toml --json")), ["warning taken-out"]);
}

#[test]
fn rebase_does_not_say_that_an_optional_patch_fits_if_a_check_skips_it() {
    let site = Site::empty();
    site.release("0.34.0", &[PACKAGE, &[("gone.py", "")]].concat());
    site.release("0.35.0", PACKAGE);
    site.manifest("p", &format!("optional = true\n{}", adding("import vllm.gone")));
    let line = "rebase p.toml --from 0.34.0 --to 0.35.0";
    assert_eq!(site.bare(&format!("{line} --json")).json()["patches"][0]["outcome"], "skipped");
    site.bare(line).says("the patches that are not skipped fit 0.35.0");
}

#[test]
fn a_name_is_an_error_only_if_it_is_sure_to_be_unbound() {
    let (error, warning) = ("error undefined-name", "warning undefined-name");
    for (code, wanted) in [
        ("try:\n    pass\nexcept OSError as e:\n    pass\nprint(e)", error),
        ("__x = 1\nclass A:\n    def g(self):\n        return __x", error),
        ("def g():\n    return f\ng()", error),
        ("import sys\nif sys.version_info >= (3, 0):\n    nowhere", error),
        ("def g():\n    if X:\n        return 1\n    return f\ng()", ""),
        ("def g():\n    yield f\ng()", ""),
        ("e = 1\ntry:\n    pass\nexcept OSError as e:\n    pass\nprint(e)", ""),
        ("from typing import TYPE_CHECKING as TC\nif TC:\n    import vllm.gone", ""),
        ("import sys\nif sys.platform == 'win32':\n    nowhere", warning),
        ("import sys\nif sys.version_info[0] < 3:\n    unicode", warning),
        ("try:\n    get_ipython()\nexcept Exception:\n    pass", warning),
        (
            "def g():\n    try:\n        y\n    except NameError:\n        return\n    return y",
            warning,
        ),
        ("import os\ndef g(x):\n    if x:\n        import os\n    os.getpid()", warning),
        ("def g(a: 'A' | None): ...", "error type"),
        ("import builtins\nbuiltins.y = 1\nprint(y)", warning),
    ] {
        assert_eq!(
            verdict(site_adding(code).run("check p.toml --json")).concat(),
            wanted,
            "{code}"
        );
    }
    // Importing a submodule binds its name in the package.
    let site = Site::with(PACKAGE);
    let user = adding("from vllm.utils import *\ntext.shout()");
    site.manifest(
        "p",
        &(replace("utils/__init__.py", "import *\n", "import *\ntext.shout()\n") + &user),
    );
    site.ok("check p.toml --strict");
}
