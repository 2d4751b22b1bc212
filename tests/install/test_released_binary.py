"""What the released vllm-patch applied and locked, on a real vLLM, holds for this one."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import CACHE, REPO, VPATCH_BIN
from install_rig import add, manifest, release, replace, run, snapshot, tool, unpack

RELEASED = "0c349ed"
DIFF = "--- /dev/null\n+++ b/vllm/from_diff.py\n@@ -0,0 +1 @@\n+X = 1\n"


@pytest.fixture(scope="module")
def released():
    """That commit's binary. It needs the repository's history, and is built once."""
    binary = CACHE / f"released/vllm-patch-{RELEASED}"
    if not binary.exists():
        binary.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=binary.parent) as source:
            run("git", "archive", "--output", f"{source}/tar", RELEASED, cwd=REPO)
            run("tar", "-xf", "tar", cwd=source)
            target = Path(source, "target")
            if (REPO / "target").is_dir():  # most dependencies are compiled there already
                run("cp", "-a", REPO / "target", target)
            for ours in target.glob("**/debug/vllm-patch"):
                ours.unlink()
            run("find", "src", "build.rs", "-exec", "touch", "{}", "+", cwd=source)
            run("cargo", "build", "--locked", "--target-dir", target, cwd=source)
            os.rename(next(target.glob("**/debug/vllm-patch")), binary)
    return binary


@pytest.fixture
def own_patches(scratch):
    decorate = {"op": "decorate", "file": "v1/request.py", "target": "Request.is_finished"}
    edits = [
        replace("logger.py", "import logging\n", "import logging  # patched\n"),
        {**decorate, "decorator": "@(lambda f: f)"},
        add("mine.py", "Y = 2\n"),
    ]
    manifest(scratch / "own/mine.toml", *edits)
    (scratch / "own/more.diff").write_text(DIFF)
    return scratch / "own"


def test_its_patches_and_lock_verify_and_roll_back(released, own_patches, scratch):
    site, lock = unpack(release(), scratch / "site"), scratch / "lock"
    original, root = snapshot(site), ["--root", site]
    patches = ["cache-trace", "precache-gate", "step-timing", own_patches]
    run(released, "lock", *patches, *root, "--output", lock)
    run(released, "apply", *patches, *root, "--locked", lock)
    patched = snapshot(site)

    tool("verify", own_patches, *root, "--locked", lock)
    tool("verify", "cache-trace", "step-timing", *root)  # a bare name is any revision
    refused = tool("apply", *patches, *root, "--locked", lock, code=1).stderr
    assert "`cache-trace` has revision" in refused
    assert "run `vllm-patch lock` again" in refused
    assert snapshot(site) == patched

    tool("rollback", "precache-gate", *root)
    renewed = tool("apply", "precache-gate", *root).said  # the other two share code with it
    assert all(
        f"`{name}` replaces its earlier" in renewed for name in ["cache-trace", "step-timing"]
    )
    tool("verify", *patches, *root)
    tool("rollback", *root)
    assert snapshot(site) == original


def test_a_users_patches_give_the_same_lock_and_files(released, own_patches, scratch):
    results = []
    for binary, flags in [(released, []), (VPATCH_BIN, ["--no-cache-key"])]:
        shutil.rmtree(scratch / "site", ignore_errors=True)
        root = ["--root", unpack(release(), scratch / "site")]
        run(binary, "lock", own_patches, *root, "--output", scratch / "lock")
        run(binary, "apply", own_patches, *root, *flags)
        results.append([(scratch / "lock").read_text(), snapshot(scratch / "site", books=False)])
    assert results[0] == results[1]
    assert (
        "compile-cache-key" in tool("sync", own_patches, *root, "--locked", scratch / "lock").said
    )
