"""Finds the binary, and runs it."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Iterable, Iterator, Mapping, Union

from ._report import PatchError, Report

StrPath = Union[str, "os.PathLike[str]"]
#: One PATCH of the command line, or several.
Patches = Union[StrPath, Iterable[StrPath]]


def find_binary() -> str:
    """The path of the `vllm-patch` that was installed with this package."""
    site = Path(__file__).absolute().parents[1]
    # Where `pip install --target` puts it, where a prefix has it, and where the scheme says.
    folders = [site / "bin", site.parent.parent.parent / "bin", Path(sysconfig.get_path("scripts"))]
    for folder in folders:
        if (folder / "vllm-patch").is_file():
            return str(folder / "vllm-patch")
    raise FileNotFoundError(f"vllm-patch is in none of {', '.join(map(str, folders))}")


def call(command: str, patches: Patches | None, options: Mapping[str, object]) -> Report:
    """Runs a command, which must succeed."""
    words = [] if patches is None else _words(patches)
    if patches is not None and not words:
        # To the binary, none means the built-ins, or all.
        raise ValueError(f"`{command}` was given an empty list of patches")
    env = dict(os.environ)
    # `coverage` only reads its file, and so has no install to find.
    if options.get("python") is None and command != "coverage":
        options = {**options, "python": sys.executable}
        env["PYTHONPATH"] = os.pathsep.join(_search_path())
    done = subprocess.run(
        [find_binary(), command, "--json", *_flags(options), "--", *words],
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.stdout and done.returncode >= 0:
        report = Report.of(json.loads(done.stdout))
    else:
        cause = done.stderr.strip() or f"vllm-patch ended with status {done.returncode}"
        report = Report(ok=False, failures=[cause])
    if not report.ok:
        raise PatchError(report, done.returncode)
    return report


def _search_path() -> Iterator[str]:
    for folder in sys.path:
        # A relative entry leads nowhere once the working folder is deleted.
        with contextlib.suppress(FileNotFoundError):
            yield os.path.abspath(folder)


def _flags(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif value is not None and value is not False:
            yield from (f"{flag}={word}" for word in _words(value))


def _words(value: object) -> list[str]:
    if isinstance(value, (str, bytes, os.PathLike)):
        return [os.fsdecode(value)]
    if isinstance(value, Iterable):
        return [word for item in value for word in _words(item)]
    return [str(value)]
