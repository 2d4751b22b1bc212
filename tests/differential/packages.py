"""Seeded small packages, each with one change of the kind that a patch makes.

All code in them runs: when its module loads, or when the judge calls each `probe_…` function. So
whatever the checks say is sure to raise must raise.
"""

import itertools
import random
import textwrap

# A module imports only those before it when it loads, except where a change says otherwise.
MODULES = ["a", "sub.x", "sub.y", "sub", "plain.z", "b", "c"]
HEADER = """\
import contextlib, importlib, sys, typing
from typing import TYPE_CHECKING
FLAG = len(sys.argv) > 0"""
LAZY = """\
TABLE = {"Lazy": ".a:Class_a"}
def __getattr__(name):
    if name in TABLE:
        import importlib
        module, member = TABLE[name].split(":")
        return getattr(importlib.import_module(module, __package__), member)
    raise AttributeError(name)
def probe_table():
    __getattr__("Lazy")
"""

IMPORTS = [
    "from {module} import {name}",
    "from {module} import {name}",
    "from {module} import ({name} as {new},)",
    "from {relative} import {name}",
    "import {module}",
    "import {module} as {new}\n{new}.{name}",
    "import {module}\n{module}.{name}",
    "from {parent} import {last} as {new}\n{new}.{name}",
    "from vllm import Lazy",
    "importlib.import_module('{module}')",
]
GUARDS = [
    *["{code}"] * 8,
    *["def probe_{new}():\n{body}"] * 3,
    "class Holder_{new}:\n{body}",
    "if FLAG:\n{body}",
    "for _ in range(2):\n{body}",
    "if TYPE_CHECKING:\n{body}",
    "if typing.TYPE_CHECKING:\n    pass\nelse:\n{body}",
    "if __name__ == '__main__':\n    pass\nelse:\n{body}",
    "if sys.version_info >= (3, 12):\n{body}",
    "if sys.version_info < (3, 12):\n{body}",
    "try:\n{body}\nexcept {error}:\n    pass",
    "try:\n{body}\nexcept {error}:\n    pass",
    "try:\n{body}\nexcept {error} as error:\n    raise RuntimeError from error",
    "try:\n{body}\nfinally:\n    pass",
    "try:\n    import os\nexcept ImportError:\n    pass\nelse:\n{body}",
    "try:\n    import not_installed\nexcept ImportError:\n{body}",
    "try:\n    import vllm.gone\nexcept ImportError:\n{body}",
    "with contextlib.suppress({error}):\n{body}",
]
ERRORS = [
    *("ImportError", "ModuleNotFoundError", "Exception", "AttributeError", "KeyError"),
    *("NameError", "(OSError, ImportError)"),
]
USES = [
    "{name}",
    "class {new}({name}): pass",
    "def {new}(x: {name}) -> None: pass",
    "def {new}(x: '{name}') -> None: pass",
    "def {new}(x={name}): pass",
    "{new}: {name} = 1",
    "class {new}:\n    x: {name}",
    "class {new}:\n    {name} = {name}",
    "class {new}:\n    own = 1\n    all = [own for _ in range(2)]",
    "class {new}:\n    own = [1]\n    all = [{name} for _ in own]",
    "class {new}:\n    own = 1\n    def get(self): return own\ndef probe_{new}(): {new}().get()",
    "{new} = [({new}_ := {name}) for _ in range(2)]\n{new}_",
    "{new} = lambda: {name}\ndef probe_{new}(): {new}()",
    "def probe_{new}():\n    x: {name} = 1",
    "def probe_{new}():\n    return {name}",
    "def probe_{new}():\n    {name}\n    {name} = 1",
    "def probe_{new}():\n    {name}\n    import os as {name}",
    "def probe_{new}():\n    x = {name}\n    def inner(): nonlocal x; x = x\n    inner()",
    "def set_{new}():\n    global {new}\n    {new} = {name}\nset_{new}()\n{new}",
    "{new} = 1\ndel {new}\n{new}",
    "try:\n    1 / 0\nexcept ZeroDivisionError as {new}:\n    pass\n{new}",
    "try:\n    {name}\nexcept NameError:\n    pass",
    "match 1:\n    case {new}:\n        {new}",
    "try:\n    pass\nexcept* ValueError:\n    pass",
    "type {new} = {name}",
    "def {new}[T](x: T) -> {name}: pass",
]


def path_of(module):
    return "sub/__init__.py" if module == "sub" else f"{module.replace('.', '/')}.py"


def members(module):
    own = module.replace(".", "_")
    return [f"Class_{own}", f"Other_{own}", f"_Private_{own}"]


class Generator:
    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), itertools.count()
        self.blocks = {}
        for index, module in enumerate(MODULES):
            self.blocks[module] = self.sound_blocks(module, MODULES[:index])
        self.future = {module for module in MODULES if self.rng.random() < 0.2}

    def files(self):
        files = {"__init__.py": LAZY}
        for module, blocks in self.blocks.items():
            future = ["from __future__ import annotations"] * (module in self.future)
            files[path_of(module)] = "\n".join([*future, HEADER, *blocks, ""])
        return files

    def fill(self, template, **parts):
        return template.format(new=f"n{next(self.numbers)}", **parts)

    def an_import(self, importer, module, name):
        parent, _, last = f"vllm.{module}".rpartition(".")
        relative = "." * (path_of(importer).count("/") + 1) + module
        parts = {"parent": parent, "last": last, "relative": relative, "name": name}
        return self.fill(self.rng.choice(IMPORTS), module=f"vllm.{module}", **parts)

    def guarded(self, code):
        body, error = textwrap.indent(code, "    "), self.rng.choice(ERRORS)
        return self.fill(self.rng.choice(GUARDS), code=code, body=body, error=error)

    def sound_blocks(self, module, earlier):
        rng, blocks = self.rng, []
        for other in rng.sample(earlier, min(len(earlier), rng.randrange(3))):
            blocks.append(self.guarded(self.an_import(module, other, rng.choice(members(other)))))
        if earlier and rng.random() < 0.3:
            blocks.append(f"from vllm.{rng.choice(earlier)} import *")
        other = rng.choice([other for other in MODULES if other != module])
        name = rng.choice(members(other))
        blocks.append(f"if TYPE_CHECKING:\n    from vllm.{other} import {name}")
        blocks.append(self.fill(f"def probe_{{new}}():\n    from vllm.{other} import {name}"))
        if rng.random() < 0.2:
            blocks.append(f"__all__ = {members(module)[1:]}")
        blocks += [f"class {name}: pass" for name in members(module)]
        blocks.append(self.fill(rng.choice(USES[:8]), name=rng.choice(members(module))))
        if rng.random() < 0.2:
            blocks.append(f"import vllm.{other}")
        return blocks

    def change(self):
        rng = self.rng
        module, other = rng.choice(MODULES), rng.choice(MODULES)
        blocks, kind = self.blocks[module], rng.random()
        at, old = rng.randrange(len(blocks) + 1), rng.randrange(len(blocks))
        if kind < 0.45:
            target = other if rng.random() < 0.85 else f"{other}_gone"
            name = rng.choice([*members(other) * 2, "Gone"])
            blocks.insert(at, self.guarded(self.an_import(module, target, name)))
        elif kind < 0.75:
            name = rng.choice([*members(module), *members(other), "int"])
            blocks.insert(at, self.fill(rng.choice(USES), name=name))
        elif kind < 0.83:
            del blocks[old]
        elif kind < 0.9:
            blocks.insert(at, blocks.pop(old))
        elif kind < 0.97:
            test = rng.choice(["TYPE_CHECKING", "__name__ == '__main__'"])
            if test == "TYPE_CHECKING" or blocks[old].startswith("class "):
                blocks[old] = f"if {test}:\n{textwrap.indent(blocks[old], '    ')}"
        else:
            del self.blocks[module]


def generate(seed):
    """The files of a package by their paths, before and after its change."""
    generator = Generator(seed)
    before = generator.files()
    generator.change()
    return before, generator.files()
