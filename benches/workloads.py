"""Puts one change in each tool's own form: a unified diff, or a `replace_once` script."""

from __future__ import annotations

import difflib
import re
from pathlib import Path
from typing import Dict, Optional

Files = Dict[str, Optional[str]]  # by path from site-packages; None where there is no file


def read(site: Path, paths: list[str]) -> Files:
    return {path: (site / path).read_text() if (site / path).exists() else None for path in paths}


def unified(before: Files, after: Files) -> str:
    lines: list[str] = []
    for path, text in after.items():
        old = before.get(path)
        lines += difflib.unified_diff(
            (old or "").splitlines(keepends=True),
            (text or "").splitlines(keepends=True),
            "/dev/null" if old is None else f"a/{path}",
            f"b/{path}",
        )
    return "".join(lines)


def replacements(before: str, after: str) -> list[tuple[str, str]]:
    """The (old, new) pairs with the least context that makes every anchor unique."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    for context in range(1, len(old) + 1):
        groups = difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(context)
        pairs = [
            ("".join(old[group[0][1] : group[-1][2]]), "".join(new[group[0][3] : group[-1][4]]))
            for group in groups
        ]
        if all(before.count(anchor) == 1 for anchor, _ in pairs):
            return pairs
    raise ValueError("an empty file has no anchor")


def script(edits: dict[str, list[tuple[str, str]]], added: dict[str, str]) -> str:
    body = Path(__file__).with_name("replace_once.py").read_text()
    return f"{body}\n\nmain({edits!r}, {added!r})\n"


def script_between(before: Files, after: Files) -> str:
    edits, added = {}, {}
    for path, text in after.items():
        old = before.get(path)
        if old is None:
            added[path] = text or ""
        else:
            edits[path] = replacements(old, text or "")
    return script(edits, added)


def series(site: Path, files: int, patches_a_file: int) -> tuple[list[str], Files]:
    """Diffs of two hunks each on real modules, and the files after all of them."""
    diffs = []
    after: Files = {}
    for module in sorted(site.glob("vllm/**/*.py")):
        path, text = str(module.relative_to(site)), module.read_text()
        found = spots(text)[: 2 * patches_a_file]
        if len(found) < 2 * patches_a_file:
            continue
        for pair in zip(found[:patches_a_file], found[patches_a_file:]):
            before = text
            for line in pair:
                text = text.replace(line, f"{line.rstrip()}  # edited\n")
            diffs.append(unified({path: before}, {path: text}))
        after[path] = text
        if len(after) == files:
            return diffs, after
    raise ValueError(f"fewer than {files} modules have room for the edits")


def many_hunks(path: str, count: int) -> tuple[Files, Files, str]:
    """A generated module before and after, and a diff that changes every eighth line."""
    old, new, diff = [], [], [f"--- a/{path}\n+++ b/{path}\n"]
    for first in range(0, 8 * count, 8):
        lines = [f"x{number} = 0\n" for number in range(first, first + 8)]
        changed = lines[3].replace("= 0", "= 1")
        old += lines
        new += [*lines[:3], changed, *lines[4:]]
        above, below = (" " + " ".join(context) for context in (lines[:3], lines[4:7]))
        diff.append(f"@@ -{first + 1},7 +{first + 1},7 @@\n{above}-{lines[3]}+{changed}{below}")
    return {path: "".join(old)}, {path: "".join(new)}, "".join(diff)


def spots(text: str) -> list[str]:
    """Unique one-line defs, far enough apart that their hunks share no line."""
    lines, last = [], -10
    for number, line in enumerate(text.splitlines(keepends=True)):
        if number - last >= 10 and re.fullmatch(r" *def .*:\n", line) and text.count(line) == 1:
            lines.append(line)
            last = number
    return lines
