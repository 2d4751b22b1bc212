"""The built-in patches on real releases. `tests/live` runs the patched servers."""

import itertools
import json
import os

import pytest
from harness import NEWEST, OLDEST, RELEASES
from install_rig import release, run, snapshot, tool, unpack

BUILT_INS = ["cache-trace", "precache-gate", "step-timing"]
CACHE_KEY = "compile-cache-key"


def applies_and_rolls_back(version, site):
    original = snapshot(unpack(release(version), site))
    report = json.loads(tool("apply", "--strict", "--json", "--root", site).stdout)
    (package,) = report["packages"]
    assert [patch["outcome"] for patch in package["patches"]] == ["applied"] * 3
    assert not [note for note in package["notes"] if "untested" not in note]
    patched = b"".join(file.read_bytes() for file in site.glob("vllm/entrypoints/**/*.py"))
    for hook in [b"build_app", b"init_app_state"]:  # which are not required
        assert b"@_vpatch_gate." + hook in patched
    keyed = tool("apply", CACHE_KEY, "--strict", "--root", site).stdout
    has_cache = any(b"torch_compile_cache" in file[1] for file in original.values() if file)
    assert ("Changed" in keyed) == has_cache
    has_model_info = b"modelinfos" in original["vllm/model_executor/models/registry.py"][1]
    assert (
        "_vpatch" in (site / "vllm/model_executor/models/registry.py").read_text()
    ) == has_model_info
    for file, sign in [
        ("compilation/backends.py", b"def initialize_cache("),
        ("snapshot/runtime.py", b"def _environment_identity("),
        ("protocol.py", b"class WeightCacheKey"),
    ]:
        texts = [path.read_bytes() for path in site.glob(f"vllm/**/{file}")]
        assert all(b"@_vpatch_cache_key" in text for text in texts if sign in text)
    tool("verify", *BUILT_INS, CACHE_KEY, "--root", site)
    tool("rollback", "--root", site)
    assert snapshot(site) == original


@pytest.mark.parametrize("version", RELEASES)
def test_a_listed_release(version, scratch):
    applies_and_rolls_back(version, scratch)


@pytest.mark.full
def test_the_releases_between(scratch):
    report = tool("check", "--json", "--release", f">={OLDEST},<={NEWEST}").stdout
    between = {package["version"] for package in json.loads(report)["packages"]} - set(RELEASES)
    assert len(between) >= 30
    for version in between:
        applies_and_rolls_back(version, scratch / version)
        run("rm", "-r", scratch / version)


def test_diff_apply_and_rollback_agree_to_the_byte(scratch):
    ours, twin, gits = (unpack(release(), scratch / name) for name in ("ours", "twin", "gits"))
    original = snapshot(ours)
    run("git", "apply", input=tool("diff", "--root", gits).stdout, cwd=gits)
    tool("apply", "--root", ours)
    tool("apply", "--root", twin)
    assert snapshot(ours, books=False) == snapshot(gits, books=False)
    assert snapshot(ours) == snapshot(twin) != original

    def changes():
        return {path: os.stat(path).st_ctime_ns for path in ours.rglob("*")}

    before = changes()
    assert "Nothing to do" in tool("apply", "--root", ours).stdout
    assert changes() == before
    tool("rollback", "--root", ours)
    assert snapshot(ours) == original


@pytest.mark.parametrize("version", ["0.9.2", NEWEST])
def test_any_order_and_any_one_rolls_back_alone(version, scratch):
    root = ["--root", unpack(release(version), scratch), "--no-python-check"]

    def patched_files():
        (package,) = json.loads(tool("status", "--json", *root[:2]).stdout)["packages"]
        return package["files"]

    for first, *others in itertools.permutations(BUILT_INS):
        tool("apply", *others, *root[:2])
        wanted = patched_files()
        tool("rollback", *root)
        tool("apply", first, *others, *root)
        tool("rollback", first, *root)
        assert patched_files() == wanted
        tool("rollback", *root)
