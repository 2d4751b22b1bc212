"""`import vllm_patch`, in a virtualenv that has a small vLLM."""

import json
import textwrap

import pytest
from install_rig import (
    FILES,
    add,
    build_wheel,
    manifest,
    python_package,
    replace,
    run,
    snapshot,
    unpack,
)

SIZE = "from vllm.config import BLOCK_SIZE; print(BLOCK_SIZE)"


@pytest.fixture
def python(venv, wheel, patch, tmp_path):
    """Runs code beside `double.toml`, and returns what it left in `result`."""
    unpack(wheel, venv.site)
    manifest(tmp_path / "eight.toml", replace("config.py", "16", "8"))
    manifest(tmp_path / "misfit.toml", replace("config.py", "nowhere", ""))
    manifest(tmp_path / "broken.toml", add("broken.py", "import vllm.gone\n"))
    env = {"PYTHONPATH": python_package(tmp_path / "tool"), "PYTHONDONTWRITEBYTECODE": 1}
    env["VPATCH_CACHE_DIR"] = tmp_path / "cache"

    def python(code):
        start = "import json, pathlib, pickle, subprocess, sys, vllm_patch\n"
        code = f"{start}{textwrap.dedent(code)}\nprint(json.dumps(result))"
        done = run(venv.python, "-c", code, env=env, cwd=tmp_path)
        python.stderr = done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return python


def test_each_command_reports_on_the_running_interpreters_install(python, venv):
    original = snapshot(venv.site)
    assert python("""
        reports = [
            vllm_patch.check("double.toml", strict=True),
            vllm_patch.apply("double.toml", dry_run=True),
            vllm_patch.apply([pathlib.Path("double.toml")]),
            vllm_patch.apply(iter(["double.toml"])),
            vllm_patch.verify(["double.toml"], exact=True, all=True),
            vllm_patch.sync("eight.toml"),
            vllm_patch.status(),
            vllm_patch.rollback(),
        ]
        result = [[one.ok, one.changed, *one.outcomes] for one in reports]
    """) == [
        [True, True, "double"],
        [True, True, "double"],
        [True, True, "double"],
        [True, False, "double"],
        [True, False, "double"],
        [True, True, "eight", "double"],
        [True, False, "eight"],
        [True, True, "eight"],
    ]
    assert (snapshot(venv.site), python.stderr) == (original, "")


@pytest.mark.parametrize(
    ("call", "code", "cause"),
    [
        ("apply('misfit.toml')", 1, "misfit, edit 1: "),
        ("check('misfit.toml', wheel=pathlib.Path('wheels').glob('*'))", 1, "misfit, edit 1: "),
        ("verify()", 1, "no patch"),
        ("activate('broken.toml')", 1, "vllm.gone"),
        ("apply('absent.toml')", 2, "absent.toml"),
        ("apply('--force')", 2, "is not a patch"),
        ("apply(colour=True)", 2, "--colour"),
    ],
)
def test_an_error_carries_the_report_and_survives_pickling(python, call, code, cause):
    ok, exit_code, message = python(f"""
        try:
            vllm_patch.{call}
        except vllm_patch.PatchError as error:
            error = pickle.loads(pickle.dumps(error))
            result = error.report.ok, error.exit_code, str(error)
    """)
    assert (ok, exit_code) == (False, code)
    assert cause in message


def test_tests_run_on_this_interpreter_and_coverage_is_read(python, tmp_path):
    code = "import sys, vllm.config as c; sys.exit(c.BLOCK_SIZE != 8)"
    manifest(tmp_path / "eight.toml", replace("config.py", "16", "8"), test=["python", "-c", code])
    assert python("""
        record = ["run", "eight.toml", "--python", sys.executable, "--coverage", "lines", "--"]
        subprocess.run([vllm_patch.find_binary(), *record, sys.executable, "-c", "import vllm"])
        tested = vllm_patch.test("eight.toml", timeout=60, strict=True)
        result = [tested.outcomes, vllm_patch.coverage("lines").outcomes]
    """) == [{"eight": "passes"}, {"eight": "never-imported"}]
    assert "PatchWarning: eight: no process imported its code" in python.stderr


def test_an_empty_list_is_not_taken_for_all(python):
    assert python("""
        vllm_patch.apply("double.toml")
        try:
            vllm_patch.rollback([])
        except ValueError:
            result = vllm_patch.verify("double").ok
    """)


def test_a_warning_of_the_tool_is_a_warning_in_python(python):
    (warning,), (finding,) = python("""
        report = vllm_patch.apply("broken.toml", allow=["import", "type"])
        result = report.warnings, report.findings
    """)
    assert f"PatchWarning: {warning}" in python.stderr
    assert (finding["code"], finding["allowed"]) == ("import", True)


def test_absolute_paths_work_in_a_deleted_folder(python):
    assert (
        python("""
        import os
        patch = os.path.abspath("double.toml")
        os.mkdir("gone"), os.chdir("gone"), os.rmdir("../gone")
        vllm_patch.activate(patch)
        from vllm.config import BLOCK_SIZE as result
    """)
        == 32
    )


def test_the_install_is_the_one_on_sys_path_and_only_its_modules_count(python, tmp_path):
    unpack(build_wheel(tmp_path / "other", files=FILES), tmp_path / "vendored")
    assert python("""
        sys.path.insert(0, "vendored")
        import vllm.config
        elsewhere = vllm_patch.apply("double.toml", python=sys.executable)
        here = vllm_patch.apply("eight.toml")
        result = elsewhere.already_imported, here.already_imported
    """) == [[], ["vllm.config"]]
    assert "AlreadyImportedWarning" in python.stderr
    assert (tmp_path / "vendored/vllm/config.py").read_text() == "BLOCK_SIZE = 8\n"


def test_activate_holds_for_this_process_and_its_children(python, venv, tmp_path):
    original = snapshot(venv.site)
    (tmp_path / "size.py").write_text("def size():\n    " + SIZE.replace("print", "return "))
    assert python(f"""
        import multiprocessing, size
        vllm_patch.activate("eight.toml")
        report = vllm_patch.activate("double.toml", strict=True)
        child = subprocess.check_output([sys.executable, "-c", {SIZE!r}])
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            result = [size.size(), int(child), pool.apply(size.size)]
        result += [sum("overlays" in one for one in sys.path), sys.path[0] == report.overlay]
        result += [vllm_patch.verify("double.toml", exact=True).overlay == report.overlay]
        result += [vllm_patch.activate("double.toml", strict=True).changed]
    """) == [32, 32, 32, 1, True, True, False]
    assert (snapshot(venv.site), python.stderr) == (original, "")


def test_activate_after_an_import_patches_the_rest_and_names_what_it_cannot(python):
    assert python("""
        import vllm.config
        report = vllm_patch.activate("double.toml", overlay="over")
        import vllm.core.engine
        result = report.already_imported, "vllm.hooks" in sys.modules, vllm.config.BLOCK_SIZE
    """) == [["vllm", "vllm.config"], True, 16]  # `vllm` would look for data/ in the install
    assert "AlreadyImportedWarning" in python.stderr
    assert python("""
        import vllm.core.engine
        result = vllm_patch.activate("eight.toml", strict=True).already_imported
        from vllm.config import BLOCK_SIZE
        try:
            vllm_patch.activate("double.toml", strict=True)
        except vllm_patch.PatchError as error:
            result = result, BLOCK_SIZE, error.report.already_imported
    """) == [[], 8, ["vllm", "vllm.config", "vllm.core.engine"]]
