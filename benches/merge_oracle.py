#!/usr/bin/env python3
"""Rebases generated patches, and judges each result by running it, beside `git merge-file`.

`merge_programs.py` makes a program, a patch and an upstream change. `merge_calls.py` runs those
and the result, and compares their calls. Every fourth patch is a captured manifest, and the
others are diffs. Each wrong result of `rebase` is printed with its seed.
"""

from __future__ import annotations

import argparse
import collections
import difflib
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from binary import vllm_patch
from merge_calls import faults
from merge_programs import Generator

Files = dict[str, str]


def install(folder: Path, version: str, files: Files) -> None:
    (folder / f"vllm-{version}.dist-info").mkdir(parents=True)
    (folder / "vllm").mkdir()
    for path, text in {"__init__.py": "", **files}.items():
        (folder / "vllm" / path).write_text(text)


def difference(old: Files, new: Files) -> str:
    def lines(files: Files, path: str) -> list[str]:
        return files.get(path, "").splitlines(keepends=True)

    return "".join(
        line
        for path in new
        for line in difflib.unified_diff(
            lines(old, path), lines(new, path), f"a/vllm/{path}", f"b/vllm/{path}"
        )
    )


def verdict(*versions: Files) -> str:
    """The first fault of a merge, or nothing."""
    try:
        return next(faults(*versions), "")
    except Exception as error:
        return f"it raises {error!r}"


def outcomes(seed: int) -> list[str]:
    """What each tool makes of one merge: `right`, `wrong` or `conflict`."""
    base, ours, theirs = (program.files() for program in Generator(seed).versions())
    if base in (ours, theirs):
        return []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = {"VPATCH_CACHE_DIR": f"{name}/cache", "PATH": "/usr/bin:/bin"}

        def run(*command: str) -> subprocess.CompletedProcess[str]:
            return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

        def tool(line: str) -> subprocess.CompletedProcess[str]:
            return run(vllm_patch(), *line.split(), "--no-python-check")

        install(folder / "base", "0.1.0", base)
        install(folder / "ours", "0.1.0", ours)
        install(folder / "theirs", "0.2.0", theirs)
        sides = (f"{side}/vllm/main.py" for side in ("ours", "base", "theirs"))
        git = run("git", "merge-file", "-p", *sides)
        by_git = {**theirs, "main.py": git.stdout}
        if seed % 4:
            (folder / "p.diff").write_text(difference(base, ours))
        else:
            tool("capture --root ours --against base --name p --output p.toml").check_returncode()
        (folder / "series").write_text("p.diff\n" if seed % 4 else "p.toml\n")
        # `apply` would not know which of two equal stretches such a diff means.
        if tool("check series --root base").returncode:
            return []
        rebase = tool("rebase series --from base --to theirs --write")
        found = ["git conflict"]
        if git.returncode == 0:
            found = ["git wrong" if verdict(base, ours, theirs, by_git) else "git right"]
        if rebase.returncode:
            assert "in conflict" in rebase.stderr, f"seed {seed}: {rebase.stderr}"
            return [*found, "rebase conflict", *(["only git"] if "git right" in found else [])]
        tool("sync series --root theirs").check_returncode()
        result = {path: (folder / "theirs/vllm" / path).read_text() for path in theirs}
    if fault := verdict(base, ours, theirs, result):
        changes = (difference(*pair) for pair in [(base, ours), (base, theirs), (theirs, result)])
        shown = "=== seed {}: {}\n--- The patch\n{}--- Upstream\n{}--- The rebased patch\n{}"
        print(shown.format(seed, fault, *changes), file=sys.stderr)
    return [*found, "rebase wrong" if fault else "rebase right"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--merges", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first merge")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    vllm_patch()  # It is built once, before the workers start.
    counts: collections.Counter[str] = collections.Counter()
    with ProcessPoolExecutor(2) as pool:
        seed = options.seed
        while missing := options.merges - counts["merges"]:
            for found in pool.map(outcomes, range(seed, seed + missing), chunksize=10):
                counts.update([*found, "merges"] if found else [])
            seed += missing
    if options.json:
        print(json.dumps(counts))
        return
    print("| Tool | Right | Conflict | Wrong |\n|---|---|---|---|")
    for key, name in [("git", "`git merge-file`"), ("rebase", "`rebase`")]:
        print(f"| {name} |", *(f"{counts[f'{key} {c}']} |" for c in ("right", "conflict", "wrong")))
    print(f"\n`rebase` stops at {counts['only git']} that git merges rightly.")


if __name__ == "__main__":
    main()
