#!/usr/bin/env python3
"""vllm-patch's wall time and peak memory beside its peers', on the newest vLLM with the built-ins.

The commands of a row take turns on one scratch install, in alternating order, after one round
of warm-up. The install is reset and synced before each run that writes, and its bytes are checked
after. Only the command is timed. Peak memory is that of the largest process, in a run of its own.

It needs git, GNU patch, GNU time, sha256sum and unzip. TMPDIR picks the file system.
"""

from __future__ import annotations

import argparse
import csv
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator

import workloads
from binary import CACHE, NEWEST, vllm_patch, wheel
from workloads import Files

DIST_INFO = f"vllm-{NEWEST}.dist-info"
SITE = f"lib/python{sysconfig.get_python_version()}/site-packages"


class Install:
    """A virtualenv that holds nothing but vLLM."""

    def __init__(self, root: Path, source: Path | None) -> None:
        venv.create(root, symlinks=True)
        self.python, self.site = str(root / "bin/python"), root / SITE
        if source is None:
            pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--quiet"]
            subprocess.run([*pip, f"--target={self.site}", f"vllm=={NEWEST}"], check=True)
        else:
            bytecode = shutil.ignore_patterns("__pycache__")
            for name in ("vllm", DIST_INFO):
                shutil.copytree(source / name, self.site / name, ignore=bytecode)
        self.record = self.site / DIST_INFO / "RECORD"
        self.stock_record = self.record.read_bytes()
        self.stock_entries = set((self.site / "vllm").iterdir())

    def run(self, *command: str) -> str:
        done = subprocess.run(command, cwd=self.site, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def reset(self, stock: Files) -> None:
        for path, text in stock.items():
            shutil.rmtree((self.site / path).parent / "__pycache__", ignore_errors=True)
            if text is not None:
                (self.site / path).write_text(text)
        for entry in set((self.site / "vllm").iterdir()) - self.stock_entries:
            shutil.rmtree(entry)
        self.record.write_bytes(self.stock_record)
        os.sync()

    def recorded_files(self) -> list[str]:
        rows = csv.reader(self.record.read_text().splitlines())
        return [path for path, digest, _ in rows if digest and path.startswith("vllm/")]


@dataclass
class Row:
    work: str
    ours: list[str]
    peer: str
    theirs: list[str]
    result: Files
    prepare: Callable[[], None] = lambda: None


def rows(tool: str, install: Install, scratch: Path) -> Iterator[Row]:
    """Each row, yielded with the install as that row needs it."""
    root = ["--root", str(install.site)]
    apply, verify = [tool, "apply", *root], [tool, "verify", *root]
    unchecked = [*apply, "--no-python-check"]

    diff = scratch / "built-ins.diff"
    diff.write_text(install.run(tool, "diff", *root))
    paths = re.findall(r"^\+\+\+ b/(.*)$", diff.read_text(), re.MULTILINE)
    stock = workloads.read(install.site, paths)
    install.run(*apply)
    patched = workloads.read(install.site, paths)
    (scratch / "script.py").write_text(workloads.script_between(stock, patched))
    script = [install.python, str(scratch / "script.py")]
    print(f"The built-ins change {len(paths)} files.", file=sys.stderr)

    yield Row("`apply`, nothing to do", apply, "`replace_once` script", script, patched)
    yield Row("`verify`", verify, "`replace_once` script", script, patched)
    asking = [tool, "verify", "--python", install.python]
    yield Row("`verify` without `--root`", asking, "`replace_once` script", script, patched)

    sums = scratch / "SHA256SUMS"
    sums.write_text(install.run("sha256sum", *install.recorded_files()))
    sha256sum = ["sha256sum", "--check", "--quiet", str(sums)]
    yield Row("`verify --all`", [*verify, "--all"], "`sha256sum`", sha256sum, patched)

    def reset() -> None:
        install.reset(stock)

    git = ["git", "apply", str(diff)]
    yield Row("First `apply --no-python-check`", unchecked, "`git apply`", git, patched, reset)
    compiling = [*script, "--compile"]
    yield Row("First `apply`", apply, "script and `py_compile`", compiling, patched, reset)

    reset()
    cached = [tool, "check", "--release", NEWEST, "--python", install.python]
    changed = shlex.join(path for path, text in stock.items() if text is not None)
    unzip = f'cd "$(mktemp -dp "$2")"; unzip -q "$0" {changed}; git apply --check "$1"'
    unzipping = ["sh", "-ec", unzip, str(wheel(NEWEST)), str(diff), str(scratch)]
    yield Row(
        "`check` of a cached release", cached, "`unzip`, `git apply --check`", unzipping, stock
    )

    work = "The same, `--no-python-check`"
    yield Row(work, [*cached, "--no-python-check"], "The same", unzipping, stock)

    diffs, patched = workloads.series(install.site, files=100, patches_a_file=3)
    stock = workloads.read(install.site, list(patched))
    folder = scratch / "series"
    folder.mkdir()
    for number, text in enumerate(diffs):
        (folder / f"{number:03}.patch").write_text(text)
    work, ours = "600 edits in 300 diffs, `--no-python-check`", [*unchecked, str(folder)]
    each = ["sh", "-ec", 'for p in "$0"/*; do patch -s -p1 -i "$p"; done', str(folder)]
    yield Row(work, ours, "`patch` once per diff", each, patched, reset)
    once = ["sh", "-ec", 'cat "$0"/* | patch -s -p1', str(folder)]
    yield Row(work, ours, "one `patch` for all", once, patched, reset)

    reset()
    stock, patched, text = workloads.many_hunks("vllm/v1/table.py", 50_000)
    diff.write_text(text)
    yield Row(
        "50,000 hunks in one file", [*unchecked, str(diff)], "`git apply`", git, patched, reset
    )


def seconds(install: Install, row: Row, command: list[str]) -> float:
    row.prepare()
    program = shutil.which(command[0]) or sys.exit(f"{command[0]} is not installed")
    # A bare spawn, since `subprocess` would add about as much as the quickest commands take.
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    env = dict(os.environb)
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(program, command, env, file_actions=quiet), 0)
    elapsed = time.perf_counter() - start
    if status or workloads.read(install.site, list(row.result)) != row.result:
        sys.exit(f"{' '.join(command)} failed, or did not leave the expected bytes")
    return elapsed


def peak_megabytes(install: Install, row: Row, command: list[str]) -> float:
    # Measured from here, a child's peak would start at this interpreter's.
    row.prepare()
    with tempfile.NamedTemporaryFile("r") as report:
        install.run("time", "--format=%M", f"--output={report.name}", *command)
        return int(report.read()) * 1024 / 1e6


def measure(install: Install, row: Row, rounds: int) -> list[str]:
    commands = [row.ours, row.theirs]
    times: list[list[float]] = [[], []]
    for turn in range(1 + rounds):
        for side in (0, 1) if turn % 2 else (1, 0):
            times[side].append(seconds(install, row, commands[side]))
    ours, theirs = (statistics.median(runs[1:]) for runs in times)
    low, _, high = statistics.quantiles(a / b for a, b in zip(times[0][1:], times[1][1:]))
    return [
        row.work,
        row.peer,
        f"{ours * 1e3:.1f} / {theirs * 1e3:.1f}",
        f"**{ours / theirs:.2f}** ({low:.2f}-{high:.2f})",
        " / ".join(f"{peak_megabytes(install, row, command):.0f}" for command in commands),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=21, help="timed runs of each command")
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose name has this text")
    parser.add_argument(
        "--site",
        type=Path,
        default=next(CACHE.glob(f"venvs/{NEWEST}/lib/*/site-packages"), None),
        help=f"a site-packages to copy vLLM {NEWEST} from [default: the tests', else pip's]",
    )
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("--rounds must be at least 2")
    tool = vllm_patch()
    print(
        f"vLLM {NEWEST}, Python {sys.version.split()[0]}, {os.cpu_count()} cores, load "
        f"{os.getloadavg()[0]:.1f}. Medians of {options.rounds} runs; in brackets, the quartiles "
        "of the rounds' own ratios.\n\n"
        "| Work | Peer | ms, ours / peer's | Ratio | Peak MB, ours / peer's |\n"
        "|---|---|---|---|---|",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as scratch:
        install = Install(Path(scratch, "venv"), options.site)
        os.chdir(install.site)
        # Git must not take a folder above for its repository.
        os.environ["GIT_CEILING_DIRECTORIES"] = str(install.site.parent)
        os.environ["VPATCH_CACHE_DIR"] = str(CACHE)
        os.sync()
        for row in rows(tool, install, Path(scratch)):
            if options.only in row.work:
                print(f"| {' | '.join(measure(install, row, options.rounds))} |", flush=True)


if __name__ == "__main__":
    main()
