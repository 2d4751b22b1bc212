"""`refresh` and `rebase` are killed at each system call that writes, and then run again."""

import difflib
import re
import tempfile
from pathlib import Path

import pytest
from harness import VPATCH_BIN
from install_rig import MEMORY, build_wheel, manifest, replace, run, snapshot, tool, unpack
from kill_points import in_place, kill_everywhere

QUICK = "--no-python-check"


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(dir=MEMORY) as at:
        yield Path(at)


def without_debris(stage):
    """A killed run may leave a hidden temporary file beside the user's."""
    return {
        path: file for path, file in snapshot(stage).items() if not re.search(r"\.tmp\w{6}$", path)
    }


def finished(stage, command):
    copy = Path(tempfile.mkdtemp(dir=stage.parent), "stage")
    run("cp", "-a", stage, copy)
    in_place(copy, stage, VPATCH_BIN, *command)
    return snapshot(copy)


def test_a_killed_refresh_loses_no_edit(folder):
    stage, wheel = folder / "stage", build_wheel(folder)
    site = unpack(wheel, stage / "site")
    (stage / "hook.py").write_text("X = 1\n")
    hook = {"op": "add-file", "file": "hook.py", "source": "hook.py"}
    tool(
        "apply", manifest(stage / "p.toml", replace("config.py", "16", "32"), hook), "--root", site
    )
    for file, old, new in [
        ("config.py", "32", "64"),
        ("hook.py", "1", "2"),
        ("core/engine.py", "1", "3"),
    ]:
        (site / "vllm" / file).write_text((site / "vllm" / file).read_text().replace(old, new))
    command = ["refresh", "p.toml", QUICK, "--root=site", "--against", wheel]
    wanted = finished(stage, command)
    assert wanted["hook.py"][1] == b"X = 2\n"

    def check(copy):
        in_place(copy, stage, VPATCH_BIN, *command)
        assert without_debris(copy) == wanted

    kill_everywhere(stage, command, check)


@pytest.fixture
def conflicts(folder):
    """Two diffs in conflict, of which the first is resolved and not yet taken up."""
    stage = folder / "stage"
    (stage / "set").mkdir(parents=True)
    wheels = [
        build_wheel(folder, v, {"a.py": t, "b.py": t})
        for v, t in [("1", "A = 1\n"), ("2", "A = 2\n")]
    ]
    for name in "ab":
        diff = difflib.unified_diff(
            ["A = 1\n"], ["A = 10\n"], f"a/vllm/{name}.py", f"b/vllm/{name}.py"
        )
        (stage / f"set/{name}.patch").write_text("".join(diff))
    tool(
        "rebase",
        "set",
        "--from",
        wheels[0],
        "--to",
        wheels[1],
        "--write",
        "--workdir=work",
        QUICK,
        cwd=stage,
        code=1,
    )
    (stage / "work/a/vllm/a.py").write_text("A = 20\n")
    return stage


CONTINUE = ["rebase", "--continue", "--workdir=work"]


def test_a_rebase_that_is_killed_between_conflicts_keeps_its_resolution(conflicts):
    originals = snapshot(conflicts / "set")

    def check(copy):
        assert "work/b/vllm/b.py" in in_place(copy, conflicts, VPATCH_BIN, *CONTINUE, code=1).said
        assert (copy / "work/a/vllm/a.py").read_text() == "A = 20\n"
        assert "<<<<<<<" in (copy / "work/b/vllm/b.py").read_text()
        assert snapshot(copy / "set") == originals

    kill_everywhere(conflicts, CONTINUE, check)


def test_a_rebase_that_is_killed_as_it_writes_is_finished_by_the_next(conflicts):
    tool(*CONTINUE, cwd=conflicts, code=1)
    (conflicts / "work/b/vllm/b.py").write_text("A = 30\n")
    wanted = {
        path[4:]: file
        for path, file in finished(conflicts, CONTINUE).items()
        if path.startswith("set/")
    }
    assert b"+A = 20" in wanted["a.patch"][1] and b"+A = 30" in wanted["b.patch"][1]

    def check(copy):
        done = in_place(copy, conflicts, VPATCH_BIN, *CONTINUE, code=None)
        assert done.returncode == 0 or "no rebase is under way" in done.said
        assert without_debris(copy / "set") == wanted

    kill_everywhere(conflicts, CONTINUE, check)
