"""What this process has imported, and where it will import from."""

from __future__ import annotations

import filecmp
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any, Iterator

from ._report import Report

#: Where an overlay's packages are loaded from, with the install's other folders beside them.
SITE = ".vllm-patch-overlay/current"


def imported_before_change(report: Report) -> list[str]:
    """The imported modules whose files the command has just changed."""
    names = []
    for package in report.json["packages"]:
        changed = {Path(file["path"]) for file in package["files"]}
        for name, file, own in _imported(package["package"]):
            if own in changed and _is_within(file, own, package["root"]):
                names.append(name)
    return sorted(names)


def imported_from_elsewhere(report: Report) -> list[str]:
    """The imported modules that are not as the overlay has them, or that miss its data files."""
    names = []
    for package in report.json["packages"]:
        root = Path(package["root"])
        edits = (edit for patch in package["patches"] for edit in patch["edits"])
        edited = {Path(edit["file"]) for edit in edits if edit["before"] != edit["after"]}
        data = [path for path in edited if path.suffix != ".py"]
        owners = {_owner(root, path) for path in data if (root / path).exists()}
        for name, file, own in _imported(package["package"]):
            if not _is_within(file, own, root) and (own in owners or _differ(file, root / own)):
                names.append(name)
    return sorted(names)


def put_first(report: Report) -> list[str]:
    """Makes the overlay the only one on the path. Returns what still hides it, a line each."""
    overlay = report.json["overlay"]
    sys.path[:] = [overlay, *filter(_is_no_overlay, sys.path)]
    inherited = os.environ.get("PYTHONPATH")
    others = filter(_is_no_overlay, inherited.split(os.pathsep) if inherited else [])
    os.environ["PYTHONPATH"] = os.pathsep.join([overlay, *others])
    _start_up(overlay)
    importlib.invalidate_caches()
    obstacles = []
    for package in report.json["packages"]:
        name = package["package"]
        # A package that is imported already finds its other modules by `__path__`.
        for part, module in _modules(name):
            if isinstance(module.get("__path__"), list):
                module["__path__"][:] = [os.path.join(overlay, SITE, *part.split("."))]
        spec = importlib.util.find_spec(name)
        place = next(iter((spec and spec.submodule_search_locations) or []), None)
        if not place or Path(place).resolve() != Path(package["root"]).resolve():
            obstacles.append(f"an import hook takes {name} from {place}, and not from the overlay")
    return obstacles


def _start_up(overlay: str) -> None:
    """Runs the overlay's start-up code, which a read-only one of an earlier version lacks."""
    file = os.path.join(overlay, "sitecustomize/__init__.py")
    spec = importlib.util.spec_from_file_location("_vllm_patch_overlay", file)
    if spec and spec.loader and os.path.exists(file):
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _modules(package: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each one's name and globals. Asking a lazy module for an attribute would load it."""
    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] == package and module is not None:
            attributes = object.__getattribute__(module, "__dict__")
            if attributes.get("__name__") == name:
                yield name, attributes


def _imported(package: str) -> Iterator[tuple[str, Path, Path]]:
    """Each imported module's name, its file, and that file's path within the package."""
    for name, module in _modules(package):
        if file := module.get("__file__"):
            depth = name.count(".") + ("__path__" in module)
            yield name, Path(file), Path(*Path(file).parts[-depth:])


def _is_within(file: Path, own: Path, root: str | Path) -> bool:
    return file.parent.resolve() == Path(root, own).parent.resolve()


def _differ(one: Path, other: Path) -> bool:
    if not (one.exists() and other.exists()):
        return True
    return not one.samefile(other) and not filecmp.cmp(one, other, shallow=False)


def _owner(root: Path, data: Path) -> Path | None:
    """The `__init__.py` of the package that a data file belongs to."""
    modules = (folder / "__init__.py" for folder in data.parents)
    return next((module for module in modules if (root / module).exists()), None)


def _is_no_overlay(folder: str) -> bool:
    return not os.path.isdir(os.path.join(folder, ".vllm-patch-overlay"))
