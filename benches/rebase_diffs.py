#!/usr/bin/env python3
"""How many diffs `rebase` rescues beside `git merge-file`, and whether it places them rightly.

A diff is a real change: one to three neighbouring hunks of what upstream did to a file on the way
to some release, undone. It is taken to a later release that it does not fit. A rescue must be
git's bytes, where git merges cleanly, or else is judged with Python's own tokenizer and `ast`:
it must add and remove the words that the diff does, in defs of the same names. What fails is shown.
"""

from __future__ import annotations

import argparse
import ast
import collections
import functools
import io
import json
import random
import re
import subprocess
import sys
import tempfile
import tokenize
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from binary import RELEASES, vllm_patch, wheel
from upstream import History

AREA = re.compile(r"vllm/(v1/|engine/|core/|entrypoints/|config|model_executor/layers/).*\.py")


@dataclass
class Case:
    old: str
    new: str
    path: str
    diff: str


def source(version: str, path: str) -> str | None:
    with zipfile.ZipFile(wheel(version)) as archive:
        return archive.read(path).decode() if path in archive.NameToInfo else None


def cases(history: History, rng: random.Random, distance: int, pairs: int) -> Iterator[Case]:
    changes = functools.lru_cache(maxsize=None)(history.file_diffs)
    while True:
        index = rng.choice(range(1, len(RELEASES) - distance)[-pairs:])
        before, old, new = (RELEASES[index + step] for step in (-1, 0, distance))
        diffs = [diff for diff in changes(old, before) if AREA.fullmatch(diff.split()[2][2:])]
        if diffs:
            header, *hunks = re.split(r"^(?=@@ )", rng.choice(diffs), flags=re.MULTILINE)
            first = rng.randrange(len(hunks))
            text = "".join(hunks[first : first + rng.randint(1, 3)])
            yield Case(old, new, header.split()[2][2:], re.sub(r"\nindex .*", "", header) + text)


def words(text: str) -> collections.Counter[tuple[str, str]]:
    """Each word of a module but for its comments, with the name of the def that it is in."""
    owners: dict[int, str] = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            owners.update(dict.fromkeys(range(node.lineno, (node.end_lineno or 0) + 1), node.name))
    kinds = (tokenize.NAME, tokenize.NUMBER, tokenize.STRING)
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    return collections.Counter(
        (owners.get(token.start[0], ""), word)
        for token in tokens
        if token.type in kinds
        for word in re.findall(r"\w+", token.string)
    )


def change(pairs: list[tuple[str, str]]) -> dict[tuple[str, str], int]:
    """What these pairs of texts add and remove in defs. Imports may be needless, or needed anew."""
    total: collections.Counter[tuple[str, str]] = collections.Counter()
    for before, after in pairs:
        total.update(words(after))
        total.subtract(words(before))
    return {key: count for key, count in total.items() if count and key[0]}


def outcome(case: Case) -> list[str]:
    """The columns that this case counts in."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(*command: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
            return subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True)

        def patched(version: str, diff: str) -> dict[str, tuple[str, str]]:
            paths = sorted(set(re.findall(r"^\+\+\+ b/(.*)", diff, re.MULTILINE)))
            texts = [source(version, path) or "" for path in paths]
            for path, text in zip(paths, texts):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text)
            run("git", "apply", stdin=diff).check_returncode()
            return {p: (text, (folder / p).read_text()) for p, text in zip(paths, texts)}

        (folder / "p.diff").write_text(case.diff)
        old, new, quick = wheel(case.old), wheel(case.new), "--no-python-check"
        if run(vllm_patch(), "check", "p.diff", quick, "--wheel", new).returncode == 0:
            return []
        base, ours = patched(case.old, case.diff)[case.path]
        try:
            wanted = change([(base, ours)])
        except SyntaxError:
            return []  # These hunks are no whole change.
        if run(vllm_patch(), "check", "p.diff", quick, "--wheel", old).returncode:
            return []
        theirs = source(case.new, case.path)
        for side, text in [("base", base), ("ours", ours), ("theirs", theirs or "")]:
            (folder / side).write_text(text)
        git = run("git", "merge-file", "-p", "ours", "base", "theirs")
        columns = ["broken", *(["git"] if theirs and git.returncode == 0 else [])]
        rebase = (vllm_patch(), "rebase", "p.diff", "--from", old, "--to", new, "-o", "out")
        if (done := run(*rebase, quick)).returncode:
            if "git" in columns:
                print(f"=== Only git merges: {done.stderr.splitlines()[0]}", file=sys.stderr)
            return [*columns, *(["worse"] if "git" in columns else [])]
        carried = folder / "out/p.diff"
        result = patched(case.new, carried.read_text()) if carried.exists() else {}
        is_gits = "git" in columns and result.get(case.path, (theirs, theirs))[1] == git.stdout
        try:
            is_right = is_gits or change(list(result.values())) == wanted
        except SyntaxError:
            is_right = False
        if not is_right:
            shown = carried.read_text() if result else "(merged upstream)\n"
            print(f"=== {case.old} to {case.new}\n{case.diff}--- became\n{shown}", file=sys.stderr)
        is_sound = run(vllm_patch(), "check", "p.diff", "--strict", "--wheel", old).returncode == 0
        is_kept = not is_sound or run(*rebase, "--strict").returncode == 0
        return [
            *columns,
            "ours",
            *([] if is_right else ["flagged"]),
            *([] if is_kept else ["stopped"]),
        ]


COLUMNS = {
    "broken": "Diffs that do not fit",
    "git": "git merges",
    "ours": "`rebase` carries",
    "worse": "Only git merges",
    "flagged": "Flagged by the judge",
    "stopped": "Then stopped by the checks",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--diffs", type=int, default=300, help="that do not fit, for each row")
    parser.add_argument("--pairs", type=int, default=99, help="the newest pairs of releases")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        history = History(Path(folder))
        for distance in (1, 5):
            stream = cases(history, random.Random(options.seed + distance), distance, options.pairs)
            counts: collections.Counter[str] = collections.Counter()
            while missing := options.diffs - counts["broken"]:
                for columns in pool.map(outcome, [next(stream) for _ in range(missing)]):
                    counts.update(columns)
            rows.append({"distance": distance, **{name: counts[name] for name in COLUMNS}})
    if options.json:
        print(json.dumps(rows))
        return
    print("| Releases on |", " | ".join(COLUMNS.values()), "|\n|---" + "|---" * len(COLUMNS) + "|")
    for row in rows:
        print("|", *(f"{count} |" for count in row.values()))


if __name__ == "__main__":
    main()
