#!/usr/bin/env python3
"""Time and memory of `check` at 600 and 6,000 edits on the newest vLLM, fitting and failing.

Edits are spread over modules, 6 to each, or all put in one module of fixed size. It needs GNU time.
"""

from __future__ import annotations

import json
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import Callable

from binary import NEWEST, vllm_patch, wheel
from workloads import spots

COUNTS = (600, 6000)
ROUNDS = 5

KINDS: dict[str, Callable[[str, str], tuple[str, str]]] = {
    "fit": lambda path, line: (path, line),
    "miss their anchor": lambda path, line: (path, line.replace("(", "_renamed(", 1)),
    "miss their file": lambda path, line: (f"moved/{path}", line),
}


def write_manifests(folder: Path, edits: list[tuple[str, str]]) -> None:
    """Two edits to a patch, as in the largest public set."""
    folder.mkdir()
    for start in range(0, len(edits), 2):
        text = f'name = "p{start}"\n'
        for path, old in edits[start : start + 2]:
            keys = {"op": "replace-once", "file": path, "old": old, "new": f"{old}  # edited\n"}
            text += "[[edit]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())
        (folder / f"{start:05}.toml").write_text(text)


def measure(site: Path, patches: Path, fits: bool) -> tuple[float, float]:
    """The least CPU seconds of a few runs, and peak megabytes."""
    command = [vllm_patch(), "check", "--no-python-check", "--root", str(site), str(patches)]
    results = []
    for _ in range(ROUNDS):
        done = subprocess.run(["time", "-f", "%U %S %M", *command], capture_output=True, text=True)
        assert done.returncode == (0 if fits else 1), done.stderr[-2000:]
        user, system, kilobytes = map(float, done.stderr.splitlines()[-1].split())
        results.append((user + system, kilobytes * 1024 / 1e6))
    return min(results)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(wheel(NEWEST)) as archive:
        site = Path(scratch, "site")
        archive.extractall(site)
        package = site / "vllm"
        spread = []
        for module in sorted(package.rglob("*.py")):
            lines = spots(module.read_text())[:6]
            spread += [(str(module.relative_to(package)), line) for line in lines]
        lines = [f"def function_{number}(argument):\n" for number in range(COUNTS[-1])]
        (package / "large.py").write_text("".join(f"{line}    return argument\n" for line in lines))
        layouts = {"in real modules": spread, "in one module": [("large.py", x) for x in lines]}

        print("| Edits that | 600: CPU s, MB | 6,000: CPU s, MB | Time ratio |\n|---|---|---|---|")
        for layout, places in layouts.items():
            assert len(places) >= COUNTS[-1]
            for kind, change in KINDS.items():
                results = []
                for count in COUNTS:
                    folder = Path(scratch, f"{layout} {kind} {count}")
                    # An even sample, so that both counts meet modules of the same sizes.
                    chosen = [
                        p
                        for i, p in enumerate(places[: COUNTS[-1]])
                        if i // 6 % (COUNTS[-1] // count) == 0
                    ]
                    write_manifests(folder, [change(*place) for place in chosen])
                    results.append(measure(site, folder, kind == "fit"))
                cells = " | ".join(f"{seconds:.2f}, {memory:.0f}" for seconds, memory in results)
                print(f"| {kind}, {layout} | {cells} | {results[1][0] / results[0][0]:.1f} |")


if __name__ == "__main__":
    main()
