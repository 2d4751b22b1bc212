#!/usr/bin/env python3
"""The checks' verdicts on real changes, judged by importing the patched module.

A change is what upstream did to one file between two releases, undone, since later releases have it
already. It is carried to the newest release: whole, and its first hunk alone, which has the
imports. Only those count that touch an import of vLLM's, and whose anchors still fit. The judge
imports the file's module, and any that a warning names, in the CPU environment of the live tests.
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


def changes(history: History, rng: random.Random, back: int) -> list[str]:
    found = []
    for old, new in list(zip(RELEASES, RELEASES[1:]))[-back:]:
        for diff in history.file_diffs(new, old):
            first_hunk = "\n@@ ".join(diff.split("\n@@ ")[:2]).rstrip("\n") + "\n"
            found += [
                re.sub(r"\nindex .*", "", text, count=1)
                for text in dict.fromkeys([diff, first_hunk])
                if re.search(r"^[-+](from|import) (vllm|\.)", text, re.MULTILINE)
            ]
    rng.shuffle(found)
    return found


def module_of(path: str) -> str:
    return re.sub(r"(/__init__)?\.py$", "", path).replace("/", ".")


def verdicts(diffs: list[str], site: Path, work: Path) -> Iterator[tuple[str, str, list[str]]]:
    """For each diff that fits, left in `change.diff`: the verdict, why, and what to import."""
    for diff in diffs:
        (work / "change.diff").write_text(diff)
        command = [vllm_patch(), "check", str(work / "change.diff"), "--root", str(site), "--json"]
        report = json.loads(subprocess.run(command, capture_output=True).stdout)
        patch: Any = report["packages"][0]["patches"][0] if "packages" in report else {}
        outcomes = {edit["outcome"] for edit in patch.get("edits", [])}
        if not outcomes or outcomes - {"applied", "would-not-compile"}:
            continue
        certain = [one["message"] for one in patch.get("warnings", []) if one["breaks_at_load"]]
        failures = [edit["reason"] for edit in patch["edits"] if "reason" in edit]
        paths = [
            f"vllm/{patch['edits'][0]['file']}",
            *re.findall(r"vllm/\S+\.py", " ".join(certain)),
        ]
        verdict = "An import breaks" if certain else "Undefined name" if failures else "Fits"
        yield verdict, "; ".join(certain + failures), [module_of(path) for path in paths]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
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
        diffs = changes(History(work / "git"), random.Random(options.seed), options.back)
        env = {**os.environ, **ENV, **recipe.env, "PYTHONPATH": f"{site}{os.pathsep}{recipe.shim}"}
        command = [venv.python, Path(__file__).with_name("importer.py")]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as judge:

            def error_of(modules: list[str]) -> str:
                assert judge.stdin and judge.stdout
                print(*modules, file=judge.stdin, flush=True)
                return judge.stdout.readline().strip()

            def tool(*arguments: str) -> None:
                line = [vllm_patch(), *arguments, "--no-python-check", "--root", str(site)]
                subprocess.run(line, check=True, capture_output=True)

            for verdict, why, modules in verdicts(diffs, site, work):
                tool("apply", str(work / "change.diff"))
                error = error_of(modules)
                tool("rollback")
                # Some modules need a GPU, or a library that is not installed.
                if error and error_of(modules):
                    continue
                kind = "Circular import" if "circular" in error else error.partition(":")[0]
                counts[verdict, kind or "Imports"] += 1
                if (verdict == "Fits") == bool(error) and (error or verdict != "Undefined name"):
                    print(
                        f"{modules[0]}: {verdict} ({why}), but: {error or 'it imports'}", flush=True
                    )
                if counts.total() == options.changes:
                    break
    print("| Verdict | Really | Changes |\n|---|---|---|")
    for (verdict, kind), count in sorted(counts.items()):
        print(f"| {verdict} | {kind} | {count} |")


if __name__ == "__main__":
    main()
