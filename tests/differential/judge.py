"""Imports each module of some packages first in a process of its own, and says what raised.

The arguments are folders that hold a `vllm`. The output has a line of JSON for each.
"""

import importlib
import json
import os
import sys
from pathlib import Path


def attempt(entry):
    try:
        importlib.import_module(entry)
    except BaseException as error:
        return "load", repr(error)
    try:
        for name, function in list(vars(sys.modules[entry]).items()):
            if name.startswith("probe_"):
                function()
    except BaseException as error:
        return "call", repr(error)
    return None


def outcome(site, entry):
    reader, writer = os.pipe()
    if os.fork() == 0:
        sys.path.insert(0, str(site))
        os.write(writer, json.dumps(attempt(entry)).encode())
        os._exit(0)
    os.close(writer)
    os.wait()
    with open(reader) as pipe:
        return json.load(pipe)


if __name__ == "__main__":
    import contextlib  # noqa: F401  The packages use these two, and each fork would load them.
    import typing  # noqa: F401

    for site in map(Path, sys.argv[1:]):
        files = (path.relative_to(site).with_suffix("") for path in site.rglob("*.py"))
        entries = sorted(".".join(file.parts).removesuffix(".__init__") for file in files)
        print(json.dumps({entry: outcome(site, entry) for entry in entries}))
