"""A stack of 100 patches in two sets, from its first `sync` on a real release to the next one."""

import ast
import collections
import difflib
import json
import re
import shutil

import pytest
from harness import NEWEST
from install_rig import PREVIOUS, manifest, release, replace, run, snapshot, tool, unpack

OLD, SCHEDULER = PREVIOUS, "vllm/v1/core/sched/scheduler.py"


def assignments(text):
    """The index of each line that is a whole assignment in a def, and stands once."""
    lines = text.splitlines()
    nodes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Assign)]
    whole = [
        node.lineno - 1 for node in nodes if node.lineno == node.end_lineno and node.col_offset
    ]
    return sorted(n for n in whole if text.count(lines[n].strip()) == 1 and "#" not in lines[n])


def write_patch(path, file, lines, at):
    """Marks a line with the patch's name."""
    marked = [*lines[:at], f"{lines[at].rstrip()}  # {path.stem}\n", *lines[at + 1 :]]
    if path.suffix == ".toml":
        old, new = ("".join(side[at - 3 : at + 4]) for side in (lines, marked))
        manifest(path, replace(file[len("vllm/") :], old, new))
    else:
        diff = difflib.unified_diff(lines, marked, f"a/{file}", f"b/{file}")
        path.write_text(f"Subject: {path.stem}\n\n{''.join(diff)}")


def write_stack(folder, old, new):
    """99 patches on lines that the new release keeps, beside one that it changed where there is
    such a line, and one on a line that it lacks."""
    folder.mkdir()
    names = []
    for path in sorted((old / "vllm/v1").rglob("*.py")):
        file, text = str(path.relative_to(old)), path.read_text()
        if file == SCHEDULER or not (new / file).exists() or len(names) == 99:
            continue
        lines, later = text.splitlines(keepends=True), (new / file).read_text()
        kept = [n for n in assignments(text) if later.count("".join(lines[n - 1 : n + 2])) == 1]
        kept.sort(key=lambda n: "".join(lines[n - 3 : n + 4]) in later)
        if kept and text != later:
            names.append(f"p{len(names):02}.{'toml' if len(names) % 2 else 'patch'}")
            write_patch(folder / names[-1], file, lines, kept[0])
    text, later = (old / SCHEDULER).read_text(), (new / SCHEDULER).read_text()
    lines = text.splitlines(keepends=True)
    gone = next(n for n in assignments(text) if lines[n].strip() not in later)
    write_patch(folder / "conflict.patch", SCHEDULER, lines, gone)
    names.insert(50, "conflict.patch")
    assert len(names) == 100
    (folder / "prod.series").write_text("\n".join(names[:80]))
    (folder / "debug.series").write_text("\n".join(["step-timing", *names[40:]]))
    return [name.split(".")[0] for name in names]


def marks(site):
    found = run("grep", "-rhoE", r"# (p[0-9]{2}|conflict)$", "--include=*.py", site / "vllm/v1")
    return sorted(found.stdout.replace("# ", "").split())


@pytest.mark.full
def test_a_stacks_life(scratch):
    old, new = (unpack(release(version), scratch / version) for version in (OLD, NEWEST))
    names, stock = write_stack(scratch / "patches", old, new), snapshot(new)
    prod, debug = "patches/prod.series", "patches/debug.series"

    def vllm_patch(*arguments, code=0):
        return tool(*arguments, cwd=scratch, code=code)

    vllm_patch("lock", prod, "--release", OLD)
    vllm_patch("sync", prod, "--strict", "--locked=vllm-patch.lock", "--root", old)
    assert marks(old) == sorted(names[:80])

    for name in ("p10.patch", "p11.toml"):
        stem = name.split(".")[0]
        (file,) = re.findall(
            r"^\+\+\+ b/(.*)", vllm_patch("show", stem, "--root", old).stdout, re.M
        )
        text = (old / file).read_text()
        (old / file).write_text(re.sub(rf"( +)(.*# {stem}\n)", r"\1\2\1assert 'by hand'\n", text))
        vllm_patch("verify", "--root", old, code=1)
        vllm_patch("refresh", f"patches/{name}", "--root", old)
        vllm_patch("verify", "--exact", prod, "--root", old)
        line = text[: text.index(f"# {stem}\n")].count("\n") + 2
        assert f": {stem}, " in vllm_patch("blame", f"{old / file}:{line}", "--root", old).stdout
    assert (
        "`p10` has revision" in vllm_patch("lock", prod, "--check", "--release", OLD, code=1).said
    )

    matrix = vllm_patch("check", prod, "--release", OLD, "--release", NEWEST, code=1).stdout
    assert re.search(r"^conflict +fits +anchor missing$", matrix, re.MULTILINE)
    before = snapshot(scratch / "patches")
    rebase = ("rebase", prod, debug, "--from", OLD, "--to", NEWEST, "--write", "--workdir=work")
    table = json.loads(vllm_patch(*rebase, "--json", code=1).stdout)["patches"]
    counts = collections.Counter(patch["outcome"] for patch in table)
    assert counts["in-conflict"] == 1 and counts["carried"] > 10 and counts.total() == 101, counts
    vllm_patch("rebase", "--continue", "--workdir=work", code=1)
    assert snapshot(scratch / "patches") == before
    conflict = scratch / "work/conflict" / SCHEDULER
    markers = r"^<{7}.*?^={7}\n(.*?)^>{7}.*?\n"
    conflict.write_text(re.sub(markers, r"\1# conflict\n", conflict.read_text(), flags=re.M | re.S))
    vllm_patch("rebase", "--continue", "--workdir=work", "--strict")
    assert (scratch / "patches/conflict.patch").read_text().startswith("Subject: conflict\n")

    for series in (prod, debug):
        vllm_patch("lock", series, "--release", NEWEST, "--output", f"{series}.lock")
    for series, wanted, other in [(prod, names[:80], debug), (debug, names[40:], prod)]:
        vllm_patch("lock", series, "--check", "--release", NEWEST, "--output", f"{series}.lock")
        vllm_patch("sync", series, "--strict", f"--locked={series}.lock", "--root", new)
        vllm_patch("verify", "--exact", series, "--root", new)
        vllm_patch("verify", "--exact", other, "--root", new, code=1)
        assert marks(new) == sorted(wanted)
        hand_edits = run("grep", "-r", "assert 'by hand'", "--include=*.py", new, code=None).stdout
        assert hand_edits.count("\n") == (2 if series == prod else 0)
    vllm_patch("rollback", "--root", new)
    assert snapshot(new) == stock

    shutil.rmtree(old)
    for diff in sorted((scratch / "patches").glob("*.patch")):
        run("git", "apply", diff, cwd=new)
