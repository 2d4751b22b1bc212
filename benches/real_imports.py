#!/usr/bin/env python3
"""The checks' verdicts on real changes, judged by importing the patched module.

There are two kinds of change. An `undone` one is what upstream did to a file between two releases,
in reverse, carried to the newest release: whole, or its first hunk alone, which has the imports.
Only those count that touch an import of vLLM's, and whose anchors still fit. A `hoisted` one copies
an import from a function or from under `TYPE_CHECKING` to the top of its file, which often closes a
cycle.

The judge is the CPU environment of the live tests. In a new process each, it imports the changed
module, the module of each added import, one that imports the changed one, and any that a finding
names. Only those count that load without the change.
"""

from __future__ import annotations

import argparse
import collections
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Iterator

from binary import RELEASES, REPO, vllm_patch
from upstream import History

sys.path.insert(0, str(REPO / "tests/live"))
from harness import NEWEST
from harness.releases import RECIPES
from harness.server import ENV
from harness.venvs import Venv

NEEDS_MORE = r"No module named '(?!vllm\.)|no NVIDIA driver"
ERRORS = "import,attribute,name-in-string,import-cycle"


def undone(history: History, back: int) -> Iterator[str]:
    for old, new in list(zip(RELEASES, RELEASES[1:]))[-back:]:
        for diff in history.file_diffs(new, old):
            first_hunk = "\n@@ ".join(diff.split("\n@@ ")[:2]).rstrip("\n") + "\n"
            for text in dict.fromkeys([diff, first_hunk]):
                if re.search(r"^[-+](from|import) (vllm|\.)", text, re.MULTILINE):
                    yield re.sub(r"\nindex .*", "", text, count=1)


def hoisted(sources: dict[str, str]) -> Iterator[str]:
    for path, text in sources.items():
        top = re.search(r"^from vllm", text, re.MULTILINE)
        for line in sorted(set(re.findall(r"^ +(from vllm\S* import \w+\n)", text, re.MULTILINE))):
            if top:
                number, below = text.count("\n", 0, top.start()) + 1, text[top.start() :]
                old = "".join(text.splitlines(True)[number - 2 : number - 1])
                header = f"--- a/{path}\n+++ b/{path}\n@@ -{number - 1},2 +{number - 1},3 @@\n"
                yield f"{header} {old}+{line} {below.splitlines(True)[0]}"


def module_of(path: str) -> str:
    return re.sub(r"(/__init__)?\.py$", "", path).replace("/", ".")


def verdict_of(diff: Path, site: Path) -> tuple[str, list[str]] | None:
    """What the checks say, and their messages. None if the diff does not fit."""
    command = [vllm_patch(), "check", str(diff), "--root", str(site), "--json"]
    report = json.loads(subprocess.run(command, capture_output=True).stdout)
    patch: Any = report["packages"][0]["patches"][0] if "packages" in report else {}
    outcomes = {edit["outcome"] for edit in patch.get("edits", [])}
    if not outcomes or outcomes - {"applied", "would-not-compile"}:
        return None
    found = [one for one in report["findings"] if one["severity"] != "note"]
    for verdict, own in {
        "An error at load": [one for one in found if one["breaks_at_load"]],
        "An error later": [one for one in found if one["severity"] == "error"],
        "A warning": found,
    }.items():
        if own:
            return verdict, [one["message"] for one in own]
    return "Nothing", []


def entries(diff: str, messages: list[str], sources: dict[str, str]) -> list[str]:
    """The modules to import first, the likeliest to fail first."""
    own = module_of(re.findall(r"^\+\+\+ b/(\S+)", diff, re.MULTILINE)[0])
    said = " ".join(messages)
    named = re.findall(r"`import (\S+)`", said) + [
        module_of(path) for path in re.findall(r", and (vllm/\S+\.py)", said)
    ]
    added = re.findall(r"^\+from (vllm\S*) import", diff, re.MULTILINE)
    users = [module_of(path) for path, text in sources.items() if f"\nfrom {own} import" in text]
    return list(dict.fromkeys([*named[:2], own, *added[:1], *users[:1]]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", choices=["undone", "hoisted"], default="undone")
    parser.add_argument("--changes", type=int, default=200)
    parser.add_argument("--back", type=int, default=8, help="releases to take changes from")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    venv, recipe = Venv(NEWEST), RECIPES[NEWEST]
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    with tempfile.TemporaryDirectory(dir=venv.root.parent) as folder:
        work, site = Path(folder), Path(folder, "site")
        # Hard links are safe, since the tool never writes in place.
        for source in [venv.site_packages / "vllm", *venv.site_packages.glob("vllm-*.dist-info")]:
            shutil.copytree(source, site / source.name, copy_function=os.link)
        files = sorted(site.glob("vllm/**/*.py"))
        sources = {str(path.relative_to(site)): path.read_text() for path in files}
        is_undone = options.kind == "undone"
        diffs = list(undone(History(work / "git"), options.back) if is_undone else hoisted(sources))
        random.Random(options.seed).shuffle(diffs)
        env = {**os.environ, **ENV, **recipe.env, "PYTHONPATH": f"{site}{os.pathsep}{recipe.shim}"}
        command = [venv.python, Path(__file__).with_name("importer.py")]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as judge:

            def error_of(module: str) -> str:
                assert judge.stdin and judge.stdout
                print(module, file=judge.stdin, flush=True)
                return judge.stdout.readline().strip()

            def tool(*arguments: str) -> None:
                line = [vllm_patch(), *arguments, "--no-python-check", "--root", str(site)]
                subprocess.run(line, check=True, capture_output=True)

            for diff in diffs:
                (work / "change.diff").write_text(diff)
                if not (said := verdict_of(work / "change.diff", site)):
                    continue
                verdict, messages = said
                tool("apply", str(work / "change.diff"), f"--allow={ERRORS}")
                outcomes = ((name, error_of(name)) for name in entries(diff, messages, sources))
                module, error = next((one for one in outcomes if one[1]), ("", ""))
                tool("rollback")
                # Some modules need a GPU, or a library that is not installed.
                if re.search(NEEDS_MORE, error) or (error and error_of(module)):
                    continue
                kind = "Circular import" if "circular" in error else error.partition(":")[0]
                counts[verdict, kind or "Imports"] += 1
                if (verdict == "An error at load") != bool(error):
                    print(f"{verdict} {messages[:2]}, and {module}: {error or 'loads'}", flush=True)
                if counts.total() == options.changes:
                    break
    print("| Verdict | Really | Changes |\n|---|---|---|")
    for (verdict, kind), count in sorted(counts.items()):
        print(f"| {verdict} | {kind} | {count} |")


if __name__ == "__main__":
    main()
