"""Runs a command and reports what it alone used."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple, Sequence


class Usage(NamedTuple):
    """A finished command. Its peak memory is at least this process's, from which it forked."""

    cpu_s: float
    peak_mb: float
    stdout: bytes


def run(*command: str | Path, stdin: Sequence[Path] = ()) -> Usage:
    """Runs `command`, with the files in `stdin` joined as its input. It must succeed."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr)
        assert child.stdin is not None
        with child.stdin:
            for path in stdin:
                with path.open("rb") as source:
                    shutil.copyfileobj(source, child.stdin)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        stdout.seek(0)
        stderr.seek(0)
        if child.returncode != 0:
            raise SystemExit(f"{command[0]} failed:\n{stderr.read().decode()}")
        return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, stdout.read())
