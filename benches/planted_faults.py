#!/usr/bin/env python3
"""The share of planted faults that `check --types` catches, in real files of the newest release.

Each fault changes one random place of a random file, and is sure to raise if that line runs. An
attribute or a call is drawn from those whose name vLLM itself defines, on any receiver, typed or
not. A fault is caught if a failure or a warning names its file and, for a type, its statement.
"""

from __future__ import annotations

import argparse
import ast
import functools
import json
import random
import re
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Callable, Iterator

from binary import NEWEST, vllm_patch, wheel

AREAS = {
    "Scheduler and engine": r"vllm/v1/(core|engine)/.*\.py",
    "Whole package": r"vllm/(?!third_party|vllm_flash_attn).*\.py",
}
# Python's and torch's own, which some class of vLLM's happens to define too.
COMMON = {name for kind in (dict, list, set, str) for name in dir(kind)} | {
    *("shape", "dtype", "device", "size", "view", "to", "data", "name", "value", "type", "dim"),
}


@dataclass
class Fault:
    """A file as it is to be, or None to delete it, and the lines that should be blamed."""

    path: str
    text: str | None
    lines: range = range(10**9)


@functools.lru_cache(maxsize=None)
def sources() -> dict[str, str]:
    with zipfile.ZipFile(wheel(NEWEST)) as archive:
        return {n: archive.read(n).decode() for n in archive.namelist() if n.endswith(".py")}


@functools.lru_cache(maxsize=None)
def tree(path: str) -> ast.Module:
    return ast.parse(sources()[path])


@functools.lru_cache(maxsize=None)
def own_names() -> set[str]:
    pattern = r"\bdef (\w+)\(|^class (\w+)|\bself\.(\w+)(?:: [^=\n]+)? = |^    (\w+): [^\n,]+$"
    found = re.findall(pattern, "\n".join(sources().values()), re.MULTILINE)
    return {name for groups in found for name in groups if not name.startswith("__")} - COMMON


@functools.lru_cache(maxsize=None)
def imported() -> set[tuple[str, str]]:
    """Each module and member that some file imports at its top level."""
    found = re.findall(r"^from (vllm\S*) import (\w+)", "\n".join(sources().values()), re.MULTILINE)
    return set(found)


def module_of(path: str) -> str:
    return re.sub(r"(/__init__)?\.py$", "", path).replace("/", ".")


def spliced(path: str, node: Any, rewrite: Callable[[str], str], whole: Any = None) -> Fault:
    lines = sources()[path].encode().split(b"\n")
    start = sum(len(line) + 1 for line in lines[: node.lineno - 1]) + node.col_offset
    end = sum(len(line) + 1 for line in lines[: node.end_lineno - 1]) + node.end_col_offset
    data, whole = b"\n".join(lines), whole or node
    text = data[:start].decode() + rewrite(data[start:end].decode()) + data[end:].decode()
    return Fault(path, text, range(whole.lineno, whole.end_lineno + 1))


Site = Callable[[], Fault]


def vllm_imports(path: str) -> list[ast.ImportFrom]:
    found = [node for node in tree(path).body if isinstance(node, ast.ImportFrom)]
    return [node for node in found if (node.module or "").startswith("vllm.")]


def missing_module(path: str) -> Iterator[Site]:
    for node in vllm_imports(path):
        yield functools.partial(spliced, path, node, lambda s: s.replace(" import", "_x import", 1))


def missing_member(path: str) -> Iterator[Site]:
    name = re.sub(r"\W", "_", path)  # Another file's fault must not bind it.
    for node in vllm_imports(path):
        yield functools.partial(
            spliced, path, node, f"{{}}; from {node.module} import {name}".format
        )


def late_import(path: str) -> Iterator[Site]:
    bases = {getattr(b, "id", "") for n in tree(path).body for b in getattr(n, "bases", ())}
    for node in tree(path).body:
        if isinstance(node, ast.ImportFrom) and bases & {alias.name for alias in node.names}:
            text = spliced(path, node, lambda _: "pass").text
            yield functools.partial(Fault, path, f"{text}\n{ast.unparse(node)}\n")


def removed_name(path: str) -> Iterator[Site]:
    for node in tree(path).body:
        if isinstance(node, ast.FunctionDef) and (module_of(path), node.name) in imported():
            text = re.sub(rf"\b{node.name}\b", f"{node.name}_x", sources()[path])
            yield functools.partial(Fault, path, text)


def deleted_file(path: str) -> Iterator[Site]:
    if "__init__" not in path and any(module == module_of(path) for module, _ in imported()):
        yield functools.partial(Fault, path, None)


def hidden_module(path: str) -> Iterator[Site]:
    if path.endswith("/__init__.py") and path.count("/") > 1:
        yield functools.partial(Fault, path.replace("/__init__", ""), "X = 1\n")


def is_own(path: str, node: ast.expr) -> bool:
    """Whether it ends in a name of vLLM's, and does not start at another package's module."""
    name = getattr(node, "attr", None) or getattr(node, "id", "")
    root = re.escape(re.split(r"\W", ast.unparse(node))[0])
    foreign = rf"^ *(import (?!vllm)(\S+ as )?|from (?!vllm|\.)\S+ import .*\b){root}\b"
    return name in own_names() and not re.search(foreign, sources()[path], re.MULTILINE)


def attribute(path: str) -> Iterator[Site]:
    for node in ast.walk(tree(path)):
        if (
            isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Load)
            and is_own(path, node)
        ):
            yield functools.partial(spliced, path, node, lambda text: f"{text}_x")


def calls(path: str) -> Iterator[ast.Call]:
    for node in ast.walk(tree(path)):
        if isinstance(node, ast.Call) and is_own(path, node.func):
            yield node


@functools.lru_cache(maxsize=None)
def signatures() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, text in re.findall(
        r"\bdef (\w+)\((.*?)\)(?: ->|:)", "\n".join(sources().values()), re.S
    ):
        found.setdefault(name, []).append(text)
    return found


def callee(node: ast.Call) -> list[str]:
    """The parameters of every def that has the name that is called."""
    return signatures().get(getattr(node.func, "attr", None) or getattr(node.func, "id", ""), [])


def unknown_keyword(path: str) -> Iterator[Site]:
    for node in calls(path):
        if callee(node) and not any("**" in text for text in callee(node)):
            for keyword in (one for one in node.keywords if one.arg):
                yield functools.partial(spliced, path, keyword, lambda s: f"{s}, gone_x=1", node)


def bare_call(node: ast.Call, _: str) -> str:
    return f"{ast.unparse(node.func)}()"


def missing_argument(path: str) -> Iterator[Site]:
    required = r"\s*(self,\s*|cls,\s*)?(?!self|cls)\w+(:[^=,]*)?(,|\s*$)"
    for node in calls(path):
        if node.args and callee(node) and all(re.match(required, text) for text in callee(node)):
            yield functools.partial(spliced, path, node, functools.partial(bare_call, node))


KINDS = {
    "Import of a missing module": missing_module,
    "Import of a missing member": missing_member,
    "Name used above its import": late_import,
    "Removed name that others import": removed_name,
    "Deleted file that others import": deleted_file,
    "Hidden module": hidden_module,
    "Missing attribute": attribute,
    "Unknown keyword": unknown_keyword,
    "Missing argument": missing_argument,
}
TYPED = (attribute, unknown_keyword, missing_argument)


def missed(faults: list[Fault], *flags: str) -> list[Fault]:
    """Plants them all, each as an edit of one manifest."""
    manifest = 'name = "faults"\n'
    for fault in faults:
        old = sources().get(fault.path)
        op = "add-file" if old is None else "delete-file" if fault.text is None else "replace-file"
        keys = {"op": op, "file": fault.path[len("vllm/") :], "text": fault.text}
        keys["sha256"] = None if old is None else sha256(old.encode()).hexdigest()
        rows = (f"{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in keys.items() if v)
        manifest += "[[edit]]\n" + "".join(rows)
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        file.write(manifest)
        file.flush()
        command = [vllm_patch(), "check", file.name, "--json", *flags]
        report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    found = [one for one in report["findings"] if one["severity"] != "note" and "line" in one]
    caught = {one["edit"] for one in found if one["line"] in faults[one["edit"] - 1].lines}
    return [fault for number, fault in enumerate(faults, 1) if number not in caught]


def share(kind: Callable[[str], Iterator[Site]], area: str, options: argparse.Namespace) -> str:
    rng, paths = random.Random(options.seed), [p for p in sources() if re.fullmatch(area, p)]
    flags = [f"--root={options.site}" if options.site else f"--wheel={wheel(NEWEST)}"]
    total = misses = 0
    while total < options.faults:
        # A run has one fault in a file, and deletes only one, which may be another's importer.
        size = min(options.faults - total, 1 if kind is deleted_file else 50)
        sites = (list(kind(path)) for path in rng.sample(paths, len(paths)))
        faults = [rng.choice(own)() for own, _ in zip(filter(None, sites), range(size))]
        for fault in missed(faults, *flags, *(["--types"] if kind in TYPED else [])):
            misses += 1
            if options.verbose and fault.text:
                line = fault.text.split("\n")[max(fault.lines.start - 1, 0)]
                print(f"missed: {fault.path}:{fault.lines.start}: {line.strip()}", file=sys.stderr)
        total += len(faults)
    return f"{total - misses} of {total}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100, help="for each cell")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--site", help="a site-packages with that release and its dependencies")
    parser.add_argument("--typed", action="store_true", help="only the faults that need --types")
    parser.add_argument("--verbose", action="store_true", help="show each fault that is missed")
    options = parser.parse_args()
    print("| Planted fault |", " | ".join(AREAS), "|\n|---|---|---|")
    for name, kind in KINDS.items():
        if options.typed and kind not in TYPED:
            continue
        cells = [share(kind, area, options) for area in AREAS.values()]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
