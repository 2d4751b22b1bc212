"""A run is killed, or gets an error, at each system call that touches the packages."""

import collections
import os
import re
import tempfile
from pathlib import Path

import pytest
from harness import VPATCH_BIN
from install_rig import (
    FILES,
    MEMORY,
    add,
    build_wheel,
    manifest,
    replace,
    run,
    snapshot,
    tool,
    unpack,
)
from kill_points import CALLS, ERRORS, KILL, TRACE_LINE, for_each


class Stage:
    """Two packages, and the commands that change, add, delete and unlink files in both."""

    def __init__(self, folder):
        self.folder, self.stock = folder, folder / "stock"
        unpack(build_wheel(folder, files={**FILES, "old/gone.py": ""}), self.stock)
        unpack(build_wheel(folder, package="transformers"), self.stock)
        (self.stock / "vllm/core/engine.py").rename(folder / "cached.py")
        (self.stock / "vllm/core/engine.py").symlink_to(folder / "cached.py")
        delete = {"op": "diff", "text": "diff --git a/old/gone.py b/old/gone.py\n"}
        delete["text"] += "deleted file mode 100644\n"
        first = [replace("core/engine.py", "1", "2"), add("new/deep/hook.py", "X = 1\n"), delete]
        self.commands = {"rollback": ["rollback"]}
        for name, size, edits in [("apply", "32", first), ("revise", "64", [add("a.py", "")])]:
            edit = replace("config.py", "16", size)
            manifest(folder / name / "one.toml", edit, *edits)
            manifest(folder / name / "two.toml", edit, package="transformers")
            self.commands[name] = ["apply", folder / name]
        # It drops the patch of one package, and takes another for the other.
        self.commands["sync"] = ["sync", manifest(folder / "other.toml", add("b.py", ""))]
        self.trees = {"rollback": self.stock}
        for name in ("apply", "revise", "sync"):
            self.trees[name] = self.copy(self.stock)
            self.tool(name, self.trees[name])
        self.wanted = {name: snapshot(tree) for name, tree in self.trees.items()}

    def copy(self, site):
        copy = Path(tempfile.mkdtemp(dir=self.folder), "site")
        run("cp", "-a", site, copy)
        return copy

    def tool(self, name, site, *strace, code=0):
        command = [VPATCH_BIN, *self.commands[name], "--no-python-check", "--root", site]
        if strace:
            command = ["strace", "-fqy", "-o", site.parent / "log", *strace, *command]
        return run(*command, code=code)

    def trace(self, name, start):
        """The thread, name and arguments of each call of a run, with SITE for the folder."""
        site = self.copy(start)
        self.tool(name, site, "-e", f"trace={CALLS}")
        return TRACE_LINE.findall((site.parent / "log").read_text().replace(str(site), "SITE"))

    def points(self, name, start, reads):
        """Each call as its name, its count in its thread, and for a sync its path."""
        counts, points, trace = collections.Counter(), [], self.trace(name, start)
        for thread, call, arguments in trace:
            path = re.search("<(.*)>", arguments)[1] if "sync" in call else ""
            counts[thread, call, path] += 1
            is_read = call.startswith("open") and "O_CREAT" not in arguments
            # strace counts by thread, so another thread's call can be singled out only by path.
            if "SITE" in arguments and (reads or not is_read) and (path or thread == trace[0][0]):
                points.append((call, counts[thread, call, path], path))
        return list(dict.fromkeys(points))

    def renames(self, name, start):
        return [p for p in self.points(name, start, reads=False) if p[0].startswith("rename")]

    def fail(self, name, start, point, fault):
        """Runs a command on a copy of `start` with `fault` at `point`."""
        (call, when, path), site = point, self.copy(start)
        only = ["-P", path.replace("SITE", str(site))] if path else []
        inject = ["-e", f"trace={call}", "-e", f"inject={call}:{fault}:when={when}"]
        done = self.tool(name, site, *only, *inject, code=None)
        assert re.search("INJECTED|killed by SIGKILL", (site.parent / "log").read_text()), point
        return site, done

    def check_after_kill(self, site, name, versions):
        files = {path: file for path, file in snapshot(site).items() if "-txn" not in path}
        for path in {*files, *versions[0], *versions[1]}:
            assert files.get(path) in [version.get(path) for version in versions], path
        if snapshot(site) not in versions:
            tool("verify", "--root", site, code=1)
        for following in {"apply" if name == "rollback" else name, "rollback"}:
            copy = self.copy(site)
            self.tool(following, copy)
            assert snapshot(copy) == self.wanted[following]


@pytest.fixture(scope="module")
def stage():
    with tempfile.TemporaryDirectory(dir=MEMORY) as at:
        yield Stage(Path(at))


RUNS = [("apply", "rollback"), ("revise", "apply"), ("rollback", "apply")]


@pytest.mark.parametrize(("name", "start"), [*RUNS, ("sync", "apply")])
def test_killed_anywhere(stage, name, start):
    def check(point):
        site, _ = stage.fail(name, stage.trees[start], point, KILL)
        stage.check_after_kill(site, name, [stage.wanted[start], stage.wanted[name]])

    for_each(stage.points(name, stage.trees[start], reads=False), check)


@pytest.mark.parametrize(("name", "start"), RUNS)
@pytest.mark.parametrize("fault", ERRORS)
def test_an_error_anywhere(stage, name, start, fault):
    def check(point):
        site, done = stage.fail(name, stage.trees[start], point, fault)
        assert done.returncode in (0, 3), done.said
        assert snapshot(site) == stage.wanted[start if done.returncode else name], done.said
        for following in ("apply", "rollback"):
            stage.tool(following, site)
            assert snapshot(site) == stage.wanted[following]

    points = stage.points(name, stage.trees[start], reads=fault == "error=EIO")
    for_each(points, check)


def test_a_commit_that_was_taken_back_is_no_success(stage):
    # The first sync of this folder is the journal's. That of the commit fails, and all after it.
    folders = [path for _, _, path in stage.points("apply", stage.stock, reads=False)]
    first = next(path for path in folders if path.endswith("-txn"))
    site, done = stage.fail("apply", stage.stock, ("fsync", "2+", first), "error=EIO")
    assert done.returncode == 3, done.said
    stage.tool("rollback", site)
    assert snapshot(site) == stage.wanted["rollback"]


def test_recovery_names_only_a_file_that_was_changed_since_the_crash(stage):
    renames = stage.renames("apply", stage.stock)
    site, _ = stage.fail("apply", stage.stock, renames[3], KILL)
    (site / "vllm/config.py").write_text("mine\n")
    left = re.findall(r"(\S+) has changed since", stage.tool("rollback", site).said)
    assert left == [str(site / "vllm/config.py")]
    assert (site / "vllm/config.py").read_text() == "mine\n"


@pytest.mark.parametrize("which", ["some", pytest.param("all", marks=pytest.mark.full)])
def test_the_recovery_is_killed_too(stage, which):
    start, versions = stage.trees["apply"], [stage.wanted["apply"], stage.wanted["revise"]]
    renames = stage.renames("revise", start)
    # The last two find everything swapped: before the commit, and with one package told of it.
    crashes = renames if which == "all" else [renames[4], *renames[-2:]]
    points = []
    for crash in crashes:
        crashed, _ = stage.fail("revise", start, crash, KILL)
        points += [(crashed, point) for point in stage.points("revise", crashed, reads=False)]

    def check(point):
        site, _ = stage.fail("revise", *point, KILL)
        stage.check_after_kill(site, "revise", versions)

    for_each(points, check)


@pytest.mark.parametrize(("name", "start"), RUNS)
def test_data_is_synced_before_a_rename_exposes_it(stage, name, start):
    unsynced, renames = set(), 0
    for _, call, arguments in stage.trace(name, stage.trees[start]):
        paths = re.findall(r'[<"](SITE[^>"]*)', arguments)
        if paths and call.startswith("open") and "O_CREAT" in arguments:
            unsynced.add(paths[0])
        elif "sync" in call:
            unsynced.discard(paths[0])
        elif call.startswith("rename"):
            source, destination = paths[-2:]
            assert source not in unsynced
            if "-txn" not in destination:
                assert not any("-txn" in path for path in unsynced), "the journal is not durable"
            elif destination.endswith("committed"):
                assert not unsynced, "the swap is not durable"
            unsynced.add(os.path.dirname(destination))
            renames += 1
    assert renames > 5


def test_files_change_in_an_order_that_suits_a_starting_server(stage):
    start = stage.copy(stage.stock)
    (start / "vllm/__pycache__").mkdir()
    (start / "vllm/__pycache__/config.cpython-312.pyc").touch()
    changed = [
        name
        for _, call, arguments in stage.trace("apply", start)
        if call.startswith(("rename", "unlink"))
        for name in re.findall(r'"SITE/vllm/(?:[^"]*/)?([^"/]*\.pyc?)"', arguments)
    ]
    assert changed == ["config.cpython-312.pyc", "hook.py", "config.py", "engine.py", "gone.py"]
