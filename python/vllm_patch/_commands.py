"""The commands, as functions."""

from __future__ import annotations

import importlib
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

from . import _options, _process
from ._binary import Patches, StrPath, call
from ._report import AlreadyImportedWarning, PatchError, PatchWarning, Report

if TYPE_CHECKING:
    from typing_extensions import Unpack


def apply(patches: Patches | None = None, **options: Unpack[_options.Change]) -> Report:
    """Adds patches to those already applied, all or none. The default is the three built-ins."""
    return _warn(_after_change(call("apply", patches, options)))


def sync(patches: Patches, **options: Unpack[_options.Change]) -> Report:
    """Makes these the only patches, in this order, all or none."""
    return _warn(_after_change(call("sync", patches, options)))


def rollback(patches: Patches | None = None, **options: Unpack[_options.Rollback]) -> Report:
    """Removes these patches, or all."""
    return _warn(_after_change(call("rollback", patches, options)))


def check(patches: Patches | None = None, **options: Unpack[_options.Check]) -> Report:
    """Raises unless the patches fit and would run. It writes nothing."""
    return call("check", patches, options)


def verify(patches: Patches | None = None, **options: Unpack[_options.Verify]) -> Report:
    """Raises unless what is recorded is intact, and these patches are applied."""
    return call("verify", patches, options)


def status(**options: Unpack[_options.Target]) -> Report:
    """The install, its patches, and the state of each touched file."""
    return call("status", None, options)


def test(patches: Patches, **options: Unpack[_options.Test]) -> Report:
    """Runs each patch's test with the stack and without that patch, and raises if one fails."""
    return _warn(call("test", patches, options))


test.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it where it is imported.


def coverage(file: StrPath, **options: Unpack[_options.Coverage]) -> Report:
    """Which patches ran, by the file of `run --coverage`."""
    return _warn(call("coverage", file, options))


def activate(patches: Patches, **options: Unpack[_options.Activate]) -> Report:
    """Puts exactly these patches in force for this process and its children, through an overlay.

    The install is only read. Call it before importing vLLM: a module that is imported already
    stays as it was, which is a warning, or with `strict=True` an error.
    """
    report = _after_change(call("sync", patches, {**options, "private_overlay": True}))
    stale = {*report.already_imported, *_process.imported_from_elsewhere(report)}
    report = replace(report, already_imported=sorted(stale))
    is_too_late = stale and options.get("strict")
    if failures := [_too_late(report)] if is_too_late else _process.put_first(report):
        raise PatchError(replace(report, ok=False, failures=failures), 1)
    return _warn(report)


def _after_change(report: Report) -> Report:
    if "diff" in report.json:  # a dry run
        return report
    importlib.invalidate_caches()
    return replace(report, already_imported=_process.imported_before_change(report))


def _warn(report: Report) -> Report:
    for line in report.warnings:
        warnings.warn(line, PatchWarning, stacklevel=3)
    if report.already_imported:
        warnings.warn(_too_late(report), AlreadyImportedWarning, stacklevel=3)
    return report


def _too_late(report: Report) -> str:
    names = ", ".join(report.already_imported)
    return f"already imported, so this process goes on running the old code of: {names}"
