#!/usr/bin/env python3
"""How often `rebase` rescues a broken edit, and how often it misplaces one.

Each edit changes, or inserts a line after, one random statement of a real scheduler or engine file,
with up to three lines of context on each side. Python's `ast` judges the result: the mark must
be on the same statement, or if upstream has reworded it the most similar one, in a def of the same
name. If that def has such a statement more than once, it must be the one with the most similar
statements around it. Whatever fails that is printed.
"""

from __future__ import annotations

import argparse
import ast
import collections
import difflib
import functools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from binary import RELEASES, vllm_patch, wheel

FILES = re.compile(
    r"vllm/(v1/core/sched|v1/engine|v1/core|core|engine)/\w*(scheduler|core|engine|llm)\.py"
)
MARK = "  # marked"
OUTCOMES = ["fits", "rescued", "gone", "conflict", "wrong"]


@dataclass(frozen=True)
class Statement:
    scope: str
    line: int
    text: str


def statements(source: str) -> list[Statement]:
    """Every statement of one line that stands in a def, in order."""
    lines = source.splitlines()

    def walk(node: ast.AST, scope: tuple[str, ...], in_def: bool) -> Iterator[Statement]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)):
                yield from walk(child, (*scope, child.name), not isinstance(child, ast.ClassDef))
            elif not isinstance(child, ast.expr):
                if in_def and isinstance(child, ast.stmt) and child.lineno == child.end_lineno:
                    yield Statement(".".join(scope), child.lineno, lines[child.lineno - 1].strip())
                yield from walk(child, scope, in_def)

    return list(walk(ast.parse(source), (), False))


@functools.lru_cache(maxsize=None)
def module(version: str, path: str) -> tuple[str, list[Statement]]:
    with zipfile.ZipFile(wheel(version)) as archive:
        source = archive.read(path).decode()
    return source, statements(source)


@functools.lru_cache(maxsize=None)
def all_statements(version: str) -> list[tuple[str, Statement]]:
    """Those of the scheduler and engine files, each with its file."""
    with zipfile.ZipFile(wheel(version)) as archive:
        paths = sorted(filter(FILES.fullmatch, archive.namelist()))
    return [(path, statement) for path in paths for statement in module(version, path)[1]]


@dataclass
class Edit:
    old: str
    new: str
    path: str
    statement: Statement
    manifest: str


def random_edit(rng: random.Random, old: str, new: str, context: int) -> Edit:
    while True:
        path, statement = rng.choice(all_statements(old))
        source = module(old, path)[0]
        lines, at = source.splitlines(keepends=True), statement.line - 1
        above = "".join(lines[at - rng.randint(0, context) : at])
        below = "".join(lines[at + 1 : at + 1 + rng.randint(0, context)])
        line = lines[at]
        indent = line[: len(line) - len(line.lstrip())]
        changed = rng.choice([f"{line.rstrip()}{MARK}\n", f"{line}{indent}pass{MARK}\n"])
        if source.count(above + line + below) == 1:
            keys = {"op": "replace-once", "file": path[len("vllm/") :]}
            keys.update(old=above + line + below, new=above + changed + below)
            table = "".join(f"{key} = {json.dumps(text)}\n" for key, text in keys.items())
            return Edit(old, new, path, statement, f'name = "edit"\n[[edit]]\n{table}')


def is_right(edit: Edit, diff: str) -> bool:
    """Whether `diff`, made on the new release, marks the statement that the edit was for."""
    (path,) = re.findall(r"^\+\+\+ b/(.*)", diff, re.MULTILINE)
    ((start, hunk),) = re.findall(r"^@@ -\S+ \+(\d+).*\n((?:.*\n)*)", diff, re.MULTILINE)
    result = [line for line in hunk.splitlines() if not line.startswith("-")]
    (offset,) = (index for index, line in enumerate(result) if line.endswith(MARK))
    line = int(start) + offset - (f"{edit.statement.text}{MARK}" not in result[offset])
    before, after = module(edit.old, edit.path)[1], module(edit.new, path)[1]
    scope = edit.statement.scope
    if not any(other.scope == scope for other in after):
        scope = next((other.scope for other in after if other.line == line), "")  # renamed

    def around(all_of: list[Statement], one: Statement) -> list[str]:
        index = all_of.index(one)
        return [other.text for other in all_of[max(0, index - 6) : index + 7]]

    def likeness(other: Statement) -> float:
        texts = around(before, edit.statement), around(after, other)
        return difflib.SequenceMatcher(None, *texts).ratio()

    in_def = [other for other in after if other.scope == scope]
    texts = difflib.get_close_matches(edit.statement.text, [other.text for other in in_def], n=1)
    twins = [other for other in in_def if other.text in texts]
    best = max(map(likeness, twins), default=0.0)
    return any(other.line == line and likeness(other) == best for other in twins)


def survives(edit: Edit) -> bool:
    """Whether the new release has the statement, in a def of the same name in the same engine."""
    wanted = ("/v1/" in edit.path, edit.statement.scope, edit.statement.text)
    return any(("/v1/" in path, s.scope, s.text) == wanted for path, s in all_statements(edit.new))


def outcome(tool: str, edit: Edit) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        Path(file.name).write_text(edit.manifest)

        def run(command: str, *flags: str) -> subprocess.CompletedProcess[str]:
            line = [tool, command, file.name, "--no-python-check", *flags]
            env = {**os.environ, "VPATCH_NO_CACHE_KEY": "1"}
            return subprocess.run(line, capture_output=True, text=True, env=env)

        old, new = (str(wheel(version)) for version in (edit.old, edit.new))
        if run("check", "--wheel", new).returncode == 0:
            return "fits"
        before = run("diff", "--wheel", old).stdout
        rebased = run("rebase", "--from", old, "--to", new, "--write")
        if rebased.returncode:
            assert "1 conflict" in rebased.stderr, rebased.stderr
            return "conflict" if survives(edit) else "gone"
        diff = run("diff", "--wheel", new).stdout
        if run("diff", "--wheel", old).stdout == before and is_right(edit, diff):
            return "rescued"
        print(f"{edit.old} to {edit.new}, {edit.statement}\n{before}{diff}", file=sys.stderr)
        return "wrong"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=1000, help="for each row")
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--context", type=int, default=3, help="most lines on each side")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    tool, rng = vllm_patch(), random.Random(options.seed)
    rows = []
    for distance in (1, 5):
        pairs = rng.choices(list(zip(RELEASES, RELEASES[distance:])), k=options.edits)
        edits = [random_edit(rng, old, new, options.context) for old, new in pairs]
        with ThreadPoolExecutor(2) as pool:
            counts = collections.Counter(pool.map(functools.partial(outcome, tool), edits))
        rows.append({"distance": distance, **{name: counts[name] for name in OUTCOMES}})
    if options.json:
        print(json.dumps(rows))
        return
    print("| Releases on | Fits as is | Rescued | Statement is gone | Other conflict | Flagged |")
    print("|---|---|---|---|---|---|")
    for row in rows:
        print("|", *(f"{count} |" for count in row.values()))


if __name__ == "__main__":
    main()
