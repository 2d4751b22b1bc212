"""Runs a command and reports what it alone used."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    """A finished command. Its peak memory is at least this process's, from which it forked."""

    cpu_s: float
    peak_mb: float
    stdout: bytes


def run(*command: str | Path) -> Usage:
    """Runs `command`, which must succeed."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        stdout.seek(0)
        stderr.seek(0)
        if child.returncode != 0:
            raise SystemExit(f"{command[0]} failed:\n{stderr.read().decode()}")
        return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, stdout.read())
