#!/usr/bin/env python3
"""What each way of patching does in ordinary bad situations, on a small package.

Every tool makes the same change with its usual flags. It needs GNU patch, git, quilt and strace.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Callable

import workloads
from binary import vllm_patch

BODY = "    a = 1\n    b = 2\n    c = 3\n    limit = 5\n    d = 4\n    e = 5\n    f = 6\n"
STOCK: workloads.Files = {"vllm/a.py": "LIMIT = 5\n", "vllm/b.py": f"def step():\n{BODY}"}
COMMANDS = {
    "`patch`": ["patch", "--batch", "-p1", "-i", "patches/p.diff"],
    "`git apply`": ["git", "apply", "patches/p.diff"],
    "quilt": ["quilt", "push", "-a"],
    "script": [sys.executable, "script.py"],
    "vllm-patch": [
        vllm_patch(),
        "apply",
        "patches/p.diff",
        "--root",
        ".",
        "--python",
        sys.executable,
    ],
}


class Site:
    """A folder with the package, and the change in each tool's form."""

    def __init__(self, parent: str, command: list[str], new: str = "= 9\n") -> None:
        self.root, self.command = Path(tempfile.mkdtemp(dir=parent)), command
        self.said = ""
        self.wanted: workloads.Files = {
            path: (text or "").replace("= 5\n", new, 1) for path, text in STOCK.items()
        }
        self.write(
            {
                **STOCK,
                "vllm/__init__.py": "",
                "patches/series": "p.diff\n",
                "patches/p.diff": workloads.unified(STOCK, self.wanted),
                "script.py": workloads.script_between(STOCK, self.wanted),
            }
        )

    def write(self, files: workloads.Files) -> None:
        for path, text in files.items():
            (self.root / path).parent.mkdir(exist_ok=True)
            (self.root / path).write_text(text or "")

    def files(self) -> workloads.Files:
        return workloads.read(self.root, list(STOCK))

    def run(self, *wrapper: str) -> int:
        done = subprocess.run([*wrapper, *self.command], cwd=self.root, capture_output=True)
        self.said = (done.stdout + done.stderr).decode()
        return done.returncode

    def refusal(self, otherwise: str) -> str:
        """A refusal passes if it exits 1, names the file at fault and leaves the files alone."""
        before, code = self.files(), self.run()
        if code == 0:
            return otherwise
        if self.files() != before:
            return "half applied"
        return "ok" if code == 1 and "b.py" in self.said else f"exit {code}, cause not named"


New = Callable[..., Site]


def twice(new: New) -> str:
    site = new()
    site.run()
    code = site.run()
    if site.files() != site.wanted:
        return "reversed" if site.files() == STOCK else "damaged"
    return f"exit {code}" if code else "ok"


def drifted(new: New) -> str:
    site = new()
    site.write({"vllm/b.py": "def step():\n    pass\n"})
    return site.refusal("accepted")


def twin(new: New) -> str:
    site = new()
    tail = f"\n\ndef other():\n{BODY}" + "\n" * 9 + f"def step():\n{BODY}"
    site.write({"vllm/b.py": tail})
    verdict = site.refusal("wrong def")
    right = tail.removesuffix(BODY) + BODY.replace("= 5", "= 9", 1)
    return "ok" if site.files()["vllm/b.py"] == right else verdict


def hard_link(new: New) -> str:
    site = new()
    os.link(site.root / "vllm/a.py", site.root / "cache")
    return through_a_link(site)


def symbolic_link(new: New) -> str:
    site = new()
    (site.root / "vllm/a.py").rename(site.root / "cache")
    (site.root / "vllm/a.py").symlink_to(site.root / "cache")
    return through_a_link(site)


def through_a_link(site: Site) -> str:
    code = site.run()
    if (site.root / "cache").read_text() != STOCK["vllm/a.py"]:
        return "cache changed"
    if site.files() == (STOCK if code else site.wanted):
        return "refused" if code else "ok"
    return "half applied"


def bytecode(new: New) -> str:
    site = new()
    compile_all = ["-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", "vllm"]
    subprocess.run([sys.executable, *compile_all], cwd=site.root, check=True)
    site.run()
    code = "from vllm.a import LIMIT; exit(LIMIT)"
    limit = subprocess.run([sys.executable, "-c", code], cwd=site.root).returncode
    return "ok" if limit == 9 else "old code runs"


def syntax(new: New) -> str:
    return new(new="= (9\n").refusal("accepted")


def killed(new: New) -> str:
    """At each call that writes, renames or unlinks; then it is run again."""
    points = bad = 0
    for call in ("write", "rename", "renameat", "renameat2", "unlink", "unlinkat"):
        for when in range(1, 100):
            site = new()
            site.run("strace", "-fo", "log", "-e", f"inject=?{call}:signal=KILL:when={when}")
            if "killed by SIGKILL" not in (site.root / "log").read_text():
                break
            site.run()
            points, bad = points + 1, bad + (site.files() != site.wanted)
    return f"wrong at {bad} of {points}" if bad else f"ok at all {points}"


SITUATIONS = {
    "Run twice": twice,
    "The second of two files has drifted": drifted,
    "The context stands twice, and lines have moved": twin,
    "The file is a hard link into a cache": hard_link,
    "The file is a symbolic link into a cache": symbolic_link,
    "Unchecked-hash bytecode": bytecode,
    "The edit breaks the syntax": syntax,
    "Killed, then run again": killed,
}


def main() -> None:
    print("| Situation |", *(f"{name} |" for name in COMMANDS))
    print("|---" * (1 + len(COMMANDS)) + "|")
    with tempfile.TemporaryDirectory() as parent:
        for name, command in COMMANDS.items():
            site = Site(parent, command)
            if site.run() or site.files() != site.wanted:
                sys.exit(f"{name} fails with nothing in its way:\n{site.said}")
        for name, situation in SITUATIONS.items():
            cells = (situation(partial(Site, parent, command)) for command in COMMANDS.values())
            print(f"| {name} |", *(f"{cell} |" for cell in cells))


if __name__ == "__main__":
    main()
