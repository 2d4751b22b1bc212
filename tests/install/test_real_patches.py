"""Diffs, `capture` and `rebase` on the changes between real releases."""

import collections
import json
import random
import re
import shutil
import sys

import pytest
from harness import NEWEST, RELEASES, REPO, VPATCH_BIN
from install_rig import PREVIOUS, add, manifest, release, run, snapshot, tool, unpack
from needs import need

# Two modules of this release do fail as the first import, and a third calls an op that is gone.
UPSTREAMS_FAULTS = {
    "0.11.2": {
        "model_executor/layers/fused_moe/layer.py",
        "model_executor/models/vision.py",
        "_custom_ops.py",
    }
}


def diff_between(folder, old, new, *flags):
    """Leaves the two releases in `a` and `b`."""
    unpack(release(old), folder / "a")
    unpack(release(new), folder / "b")
    script = """
        export GIT_DIR="$PWD/git"; git init -q; git config core.compression 0
        tree() { git --work-tree="$1" add --all --force vllm; git write-tree; }
        git diff "$@" "$(tree a)" "$(tree b)" >p.diff"""
    run("sh", "-ec", script, "sh", *flags, cwd=folder)
    return folder / "p.diff"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.6.3", "0.7.3"),
        ("0.11.0", "0.11.2"),
        pytest.param(PREVIOUS, NEWEST, marks=pytest.mark.full),
    ],
)
def test_a_whole_release_as_a_diff(scratch, old, new):
    diff = diff_between(scratch, old, new, "--binary", "--find-renames")
    ours, gits = scratch / "a", shutil.copytree(scratch / "a", scratch / "gits")
    original = snapshot(ours)
    run("git", "apply", "--whitespace=nowarn", "--exclude=*.jpg", diff, cwd=gits)
    flags = ["--exclude=*.jpg", "--root", ours, "--allow=attribute,import-cycle", "--json"]
    findings = json.loads(tool("apply", diff, *flags, "--no-cache-key").stdout)["findings"]
    faults = {one["file"] for one in findings if one.get("allowed")}
    assert faults == UPSTREAMS_FAULTS.get(new, set()) or new == NEWEST
    assert snapshot(ours, books=False) == snapshot(gits, books=False)
    assert "compile-cache-key" in tool("apply", diff, *flags).stdout or old == "0.6.3"
    tool("rollback", "--root", ours)
    assert snapshot(ours) == original
    check = tool("check", diff, "--exclude=*.jpg", "--wheel", release(new), "--json")
    merged = json.loads(check.stdout)["merged"]
    assert merged == [{"patch": "p", "releases": [f"vllm {new}"]}]


@pytest.mark.full
def test_diffs_that_have_drifted_give_gits_bytes(scratch):
    """Each file's changes in one release are undone in the next, where its lines have moved."""
    diff = diff_between(scratch, PREVIOUS, RELEASES[-3], "--diff-filter=M", "--no-renames")
    ours, gits = (unpack(release(NEWEST), scratch / name) for name in ("ours", "gits"))
    sections = diff.read_text().split("\ndiff --git ")[1:-1]
    counts = collections.Counter()
    for section in random.Random(1).sample(sections, 200):
        diff.write_text(f"diff --git {section}\n")
        fits_git = run("git", "apply", diff, cwd=gits, code=None).returncode == 0
        flags = ["--no-python-check", "--no-cache-key", "--json"]
        report = tool("apply", diff, "--root", ours, *flags, code=None)
        report = json.loads(report.stdout)
        edits = report["packages"][0]["patches"][0]["edits"]
        outcomes = {edit["outcome"] for edit in edits}
        if outcomes & {"ambiguous", "already-present"}:
            counts["told apart"] += 1  # Git takes the nearest match, and knows no "present".
        else:
            assert report["ok"] == fits_git, section
            counts["offset" if fits_git and any("offset" in e for e in edits) else fits_git] += 1
        if report["ok"] and fits_git:
            path = f"vllm/{edits[0]['file']}"
            assert (ours / path).read_bytes() == (gits / path).read_bytes(), section
        tool("rollback", "--root", ours)
    print(counts)
    assert counts["offset"] > 20 and counts["told apart"] < 30, counts


def test_a_releases_scheduler_and_engine_are_captured(scratch):
    edited, newer, clean = (
        unpack(release(version), scratch / name)
        for version, name in [(PREVIOUS, "edited"), (NEWEST, "newer"), (PREVIOUS, "clean")]
    )
    for folder in ("vllm/v1/core", "vllm/v1/engine"):
        shutil.rmtree(edited / folder)
        shutil.copytree(newer / folder, edited / folder)
    output = scratch / "next.toml"
    # These two folders need others of their release.
    allow = "--allow=import,attribute,name-in-string"
    tool("capture", "--name=next", "--output", output, "--root", edited, allow)
    assert output.read_text().count("[[edit]]") > 100
    assert "replace-file" not in output.read_text()
    tool("apply", output, "--root", clean, allow, "--no-cache-key")
    assert snapshot(clean, books=False) == snapshot(edited, books=False)


@pytest.mark.parametrize("version", ["0.6.3", "0.11.2", NEWEST])
def test_vllms_lazy_modules_have_only_their_own_names(tmp_path, version):
    code = "import vllm.envs as envs\nenvs.VLLM_PORT, envs.VLLM_GONE\n"
    code += "from vllm import LLM, Gone\nfrom vllm.platforms import current_platform, gone\n"
    patch = manifest(tmp_path / "p.toml", add("mine.py", code))
    report = json.loads(tool("check", patch, "--release", version, "--json", code=1).stdout)
    assert {one["name"] for one in report["findings"]} == {"VLLM_GONE", "Gone", "gone"}


def test_the_manuals_warning_is_what_check_says(tmp_path):
    command, *shown = re.search(
        r"\$ vllm-patch (.*?)```", (REPO / "docs/checks.md").read_text(), re.S
    )[1].splitlines()
    edit = {
        "op": "insert-before",
        "file": "v1/core/sched/scheduler.py",
        "anchor": "import itertools\n",
    }
    manifest(tmp_path / "round-up.toml", {**edit, "text": "from vllm.utils import cdiv\n"})
    assert "\n".join(shown) in tool(*command.split(), cwd=tmp_path, code=1).stderr


@pytest.mark.full
def test_rebase_carries_more_than_git():
    need("downloads")
    bench = [sys.executable, REPO / "benches/rebase_diffs.py", "--diffs=12", "--pairs=2", "--json"]
    rows = json.loads(run(*bench, env={"VPATCH_BIN": VPATCH_BIN}).stdout)
    assert sum(row["ours"] for row in rows) >= sum(row["git"] for row in rows) > 3
    assert sum(row["flagged"] for row in rows) == 0


@pytest.mark.full
def test_rebase_rescues_edits_and_misplaces_none():
    need("downloads")
    bench = [sys.executable, REPO / "benches/rebase.py", "--edits=60", "--json"]
    rows = json.loads(run(*bench, env={"VPATCH_BIN": VPATCH_BIN}).stdout)
    assert sum(row["rescued"] for row in rows) > 5
    assert sum(row["wrong"] for row in rows) == 0
