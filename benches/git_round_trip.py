#!/usr/bin/env python3
"""How long 100 patches take to git and back, beside a `git add -A` of the same release.

Half are manifests and half are diffs, and each changes another module.
In git, every fifth is amended.
"""

from __future__ import annotations

import argparse
import difflib
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
import zipfile
from pathlib import Path

from binary import NEWEST, vllm_patch, wheel

ANCHOR = "logger = init_logger(__name__)\n"
IDENTITY = {"GIT_COMMITTER_NAME": "n", "GIT_COMMITTER_EMAIL": "n@localhost"}


def write_patches(release: Path, folder: Path, count: int) -> None:
    modules = sorted(path for path in release.rglob("*.py") if path.read_text().count(ANCHOR) == 1)
    folder.mkdir()
    names = []
    for number, module in enumerate(random.Random(1).sample(modules, count)):
        old, line, path = module.read_text(), f"PATCH_{number} = 1\n", module.relative_to(release)
        if number % 2:
            names.append(f"p{number}.patch")
            sides = (text.splitlines(True) for text in (old, old.replace(ANCHOR, ANCHOR + line)))
            text = "".join(difflib.unified_diff(next(sides), next(sides), f"a/{path}", f"b/{path}"))
        else:
            names.append(f"p{number}.toml")
            keys = {"op": "insert-after", "file": str(path)[5:], "anchor": ANCHOR, "text": line}
            text = f'name = "p{number}"\n[[edit]]\n'
            text += "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        (folder / names[-1]).write_text(text)
    (folder / "series").write_text("\n".join(names) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds, tool = parser.parse_args().rounds, vllm_patch()
    times: dict[str, list[float]] = {"`git add -A`": [], "`to-git`": [], "`from-git`": []}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        zipfile.ZipFile(wheel(NEWEST)).extractall(folder / "release")

        def run(script: str) -> float:
            start, env = time.perf_counter(), {**os.environ, **IDENTITY, "TOOL": tool}
            subprocess.run(
                ["sh", "-ec", script], cwd=folder, env=env, check=True, capture_output=True
            )
            return time.perf_counter() - start

        for _ in range(rounds):
            for old in ("release/.git", "work", "patches"):
                shutil.rmtree(folder / old, ignore_errors=True)
            write_patches(folder / "release", folder / "patches", 100)
            run("git init -q release; sync")
            add = run("git -C release add -A")
            to_git = run(f'"$TOOL" to-git patches --wheel "{wheel(NEWEST)}" --output work')
            run(r"""cd work; git format-patch -k --stdout base >../all; git reset -q --hard base
                sed -E 's/^(\+PATCH_[0-9]*[05] = )1/\12/' ../all | git am -qk""")
            from_git = run('"$TOOL" from-git work --into patches | grep -c revised | grep -qx 20')
            for key, seconds in zip(times, (add, to_git, from_git)):
                times[key].append(seconds)
    medians = {key: statistics.median(seconds) for key, seconds in times.items()}
    add, *ours = medians.values()
    print("|", *(f"{key} |" for key in medians), "Both, as a ratio |\n|---|---|---|---|")
    print("|", *(f"{seconds:.2f} s |" for seconds in medians.values()), f"{sum(ours) / add:.2f} |")


if __name__ == "__main__":
    main()
