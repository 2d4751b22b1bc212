"""Loads the recorders afresh, since they read their variables on import, and reads their rows."""

import importlib
import json
import sys
import time
from pathlib import Path
from unittest import mock

import vpatch.rowlog  # noqa: F401  Its imports from the standard library must outlive `load`.


def load(*names, **env):
    """Private copies of these modules of `vpatch`, imported with only these variables set."""
    with mock.patch.dict(sys.modules), mock.patch.dict("os.environ", env, clear=True):
        for name in [name for name in sys.modules if name.split(".")[0] == "vpatch"]:
            del sys.modules[name]
        modules = [importlib.import_module(f"vpatch.{name}") for name in names]
    return modules if len(modules) > 1 else modules[0]


def rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
