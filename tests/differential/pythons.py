"""The versions of Python that the tool is compared with."""

import shutil
from pathlib import Path

import pytest
from install_rig import CACHE, run

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]


def interpreter(version):
    for python in (CACHE / f"pythons/{version}/bin/python", shutil.which(f"python{version}")):
        # A version manager's shim is on PATH even where it has no such Python to start.
        if python and Path(python).exists() and run(python, "-V", code=None).returncode == 0:
            return python
    pytest.skip(f"needs Python {version}: put python{version} on PATH, or install micromamba")
