"""Bind mounts, a file system with no flock, and a container that can start no thread."""

import shutil
import subprocess

import pytest
from harness import VPATCH_BIN
from install_rig import run, snapshot, tool, unpack
from needs import UNSHARE, need


@pytest.fixture
def site(wheel, tmp_path):
    return unpack(wheel, tmp_path / "site")


def lacking(faults, *arguments):
    need("tracing")
    injected = [f"--inject={fault}" for fault in faults.split()]
    return ["strace", "-fo", "/dev/null", *injected, VPATCH_BIN, *arguments]


@pytest.mark.parametrize("mounted", ["vllm/config.py", "vllm"])
def test_a_bind_mount_is_refused_with_the_cause(site, patch, mounted):
    run("cp", "-a", site / mounted, site.parent / "host")
    original = snapshot(site.parent)
    script = f'mount --bind host site/{mounted} && exec "$0" apply "$1" --root site'
    done = run(*UNSHARE, "sh", "-c", script, VPATCH_BIN, patch, cwd=site.parent, code=None)
    assert done.returncode in (1, 3) and " mount" in done.stderr, done.said
    assert snapshot(site.parent) == original


@pytest.mark.parametrize(
    "fault", ["flock:error=ENOSYS", "flock:error=ENOLCK", "clone,clone3:error=EAGAIN"]
)
def test_everything_works_without(site, patch, fault):
    original, root = snapshot(site), ["--root", site]
    run(*lacking(fault, "apply", patch, "--no-python-check", *root))
    patched = snapshot(site)
    run(*lacking(fault, "verify", "--all", patch, *root))
    run(*lacking(fault, "rollback", *root))
    assert snapshot(site) == original
    tool("apply", patch, "--no-python-check", *root)
    assert snapshot(site) == patched


def test_a_no_op_needs_neither_flock_nor_the_right_to_write(site, patch):
    tool("apply", patch, "--root", site)
    command = lacking("flock:error=ENOLCK /^mkdir:error=EROFS", "apply", patch, "--root", site)
    assert "Nothing to do" in run(*command).stdout


def test_writers_take_turns_without_flock(site, patch):
    alone = shutil.copytree(site, site.parent / "alone")
    tool("apply", patch, "--root", alone)
    command = lacking("flock:error=ENOLCK", "apply", patch, "--root", site)
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    outputs = [one.communicate()[0] for one in runs]
    assert [one.returncode for one in runs] == [0] * 4
    assert sum("Nothing to do" in output for output in outputs) == 3
    assert snapshot(site) == snapshot(alone)
