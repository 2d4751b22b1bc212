"""Patch an installed vLLM from Python.

Each function runs the `vllm-patch` that came in this wheel, and returns its `Report` or raises a
`PatchError` that carries it. Keywords are the command's flags: `strict=True` is `--strict`. Unless
`root` or `python` names another, the install is the one that this process would import.
"""

from ._binary import find_binary
from ._commands import activate, apply, check, coverage, rollback, status, sync, test, verify
from ._report import AlreadyImportedWarning, PatchError, PatchWarning, Report

__all__ = [
    "AlreadyImportedWarning",
    "PatchError",
    "PatchWarning",
    "Report",
    "activate",
    "apply",
    "check",
    "coverage",
    "find_binary",
    "rollback",
    "status",
    "sync",
    "test",
    "verify",
]
