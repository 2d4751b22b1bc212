#!/usr/bin/env python3
"""What an overlay of the built-ins costs on a full vLLM, beside `cp -r` and patching in place.

Each round runs every command once, in a shuffled order, on one scratch install. What a command
needs is prepared and synced before its clock starts. TMPDIR picks the file system.
"""

from __future__ import annotations

import argparse
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable

from binary import CACHE, NEWEST, vllm_patch
from peers import Install

BUILT_INS = ["cache-trace", "precache-gate", "step-timing"]


def megabytes(folder: Path) -> float:
    return int(subprocess.check_output(["du", "-sB1", folder]).split()[0]) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    rounds, tool = parser.parse_args().rounds, vllm_patch()
    with tempfile.TemporaryDirectory() as folder:
        source = next(CACHE.glob(f"venvs/{NEWEST}/lib/*/site-packages"), None)
        install, over = Install(Path(folder, "venv"), source), Path(folder, "overlay")
        install.run(install.python, "-m", "compileall", "-qq", "-j0", "vllm")
        here, there = (
            [f"--python={install.python}"],
            [f"--python={install.python}", f"--overlay={over}"],
        )
        command = [install.python, "-c", ""]
        same, copy = Path(folder, "same"), Path(folder, "copy")

        def clean() -> None:
            install.run(tool, "rollback", *here)
            shutil.rmtree(over, ignore_errors=True)
            shutil.rmtree(copy, ignore_errors=True)

        def after(*arguments: str) -> Callable[[], object]:
            return lambda: install.run(tool, *arguments)

        build = after("sync", *BUILT_INS, *there)
        build()
        shutil.copytree(over / "vllm", same, symlinks=True)
        commands: dict[str, tuple[Callable[[], object], list[str]]] = {
            "apply": (lambda: None, [tool, "apply", *here]),
            "cp": (lambda: None, ["cp", "-r", str(same), str(copy)]),
            "build": (lambda: None, [tool, "apply", *there]),
            "verify in place": (after("apply", *here), [tool, "verify", *here]),
            "verify": (build, [tool, "verify", *there]),
            "run": (build, [tool, "run", *BUILT_INS, *there, "--", *command]),
            "bare": (lambda: None, command),
        }
        times: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(rounds):
            for name in random.sample(list(commands), len(commands)):
                prepare, line = commands[name]
                clean()
                prepare()
                os.sync()
                start = time.perf_counter()
                install.run(*line)
                times[name].append((time.perf_counter() - start) * 1e3)
        clean()
        build()
        ms = {name: statistics.median(runs) for name, runs in times.items()}
        whole = megabytes(install.site / "vllm")
        rows = [
            ("Building it, ms", "`cp -r` of the same files", ms["build"], ms["cp"]),
            ("The same", "`apply` in place", ms["build"], ms["apply"]),
            ("Its blocks on disk, MB", "The install's", megabytes(over), whole),
            (
                "What an idle `run` adds, ms",
                "`verify` of the overlay",
                ms["run"] - ms["bare"],
                ms["verify"],
            ),
            ("The same", "`verify` in place", ms["run"] - ms["bare"], ms["verify in place"]),
        ]
    print("| Cost | Peer | Ours / peer's | Ratio |\n|---|---|---|---|")
    for cost, peer, ours, theirs in rows:
        print(f"| {cost} | {peer} | {ours:.1f} / {theirs:.1f} | **{ours / theirs:.3g}** |")


if __name__ == "__main__":
    main()
