"""Each release has what the installed Python relies on, and the list of that is complete."""

import ast
import functools
import re
import sys
import time
import weakref
import zipfile
from enum import Enum
from importlib import metadata
from logging import Logger

import pytest
from harness import RELEASES, REPO
from install_rig import release as wheel_of
from vllm_reliance import RELIANCE

PACKAGE = REPO / "patches/vpatch"


def within(release, bounds):
    def key(version):
        return [int(number) for number in re.findall(r"\d+", version)[:3]]

    first, end = bounds.split("-")
    return key(first) <= key(release) and (not end or key(release) < key(end))


def definition(source, scope):
    """The text of a top-level class or def, or of `Class.def`. Whole files are slow to parse."""
    for depth, name in enumerate(scope.split(".") if scope else ()):
        indent = "    " * depth
        head = rf"^{indent}(?:class|def|async def) {name}\b"
        found = re.findall(rf"{head}.*\n(?:(?:{indent}[ )#].*|\s*|#.*)\n)*", source, re.MULTILINE)
        source = found[-1] if found else ""  # overloads come first
    return source


def has(text, name):
    if text.lstrip().startswith(("def ", "async def ")):
        parameters = re.split(r"\)(?: ->[^:]*)?:\s*(?:#.*)?\n", text)[0]
        return bool(re.search(rf"\b{name}\b", parameters))
    defined = [
        rf"def {name}\(",
        rf"^(?:    )?{name}(?::| =)",
        rf"(?:self|state)\.{name}(?:: [^=]+)? =",
        rf"import .*\b{name}\b",
        rf"--{name.replace('_', '-')}\b",
    ]
    return bool(re.search("|".join(defined), text, re.MULTILINE))


@pytest.mark.parametrize("release", RELEASES)
def test_release_has_what_is_relied_on(release):
    with zipfile.ZipFile(wheel_of(release)) as wheel:
        present = set(wheel.namelist())

        @functools.lru_cache(maxsize=None)
        def read(files):
            paths = [f"vllm/{file}" for file in files.split() if f"vllm/{file}" in present]
            return wheel.read(paths[0]).decode() if paths else ""

        faults = []
        for bounds, entries in RELIANCE.items():
            for files, scope, names in entries if within(release, bounds) else ():
                text = definition(read(files), scope)
                for entry in names.split():
                    name, _, own_bounds = entry.partition(":")
                    expected = within(release, own_bounds or "-")
                    if has(text, name) != expected:
                        verdict = "lacks" if expected else "unexpectedly has"
                        faults.append(f"{files.split()[0]} {scope} {verdict} {name}")
    assert not faults, "\n".join(faults)


def is_call_of(node, *names):
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") in names


def test_every_foreign_attribute_of_the_recorders_is_listed():
    """An attribute that neither our package nor Python defines must be vLLM's."""
    listed = {
        entry.partition(":")[0]
        for entries in RELIANCE.values()
        for _, scope, names in entries
        for entry in [scope, *names.split()]
    }
    ours, used = set(), set()
    for path in PACKAGE.rglob("*.py"):
        reads_vllm = path.stem in ("v0", "v1", "v1_worker", "engine", "stops")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.FunctionDef):
                ours.add(node.name)
            elif isinstance(node, ast.ClassDef):
                assignments = [line for line in node.body if not isinstance(line, ast.FunctionDef)]
                names = [name for line in assignments for name in ast.walk(line)]
                ours.update(name.id for name in names if isinstance(name, ast.Name))
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                ours.add(node.attr)
            elif isinstance(node, ast.Attribute) and reads_vllm:
                used.add(node.attr)
            elif reads_vllm and is_call_of(node, "getattr", "hasattr"):
                used.add(node.args[1].value)
    python = [
        dict,
        list,
        set,
        str,
        bytes,
        type,
        re,
        re.Pattern,
        re.Match,
        sys,
        time,
        metadata,
        functools,
        weakref,
        Logger,
        Enum,
    ]
    builtin = {name for thing in python for name in [*dir(thing), *vars(thing)]}
    assert used - ours - builtin - listed == set()
