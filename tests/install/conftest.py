import tempfile
from pathlib import Path

import pytest
from install_rig import MEMORY, Venv, add, build_wheel, manifest, replace


@pytest.fixture
def wheel(tmp_path):
    return build_wheel(tmp_path / "wheels")


@pytest.fixture
def venv(tmp_path):
    return Venv(tmp_path / "venv")


@pytest.fixture
def patch(tmp_path):
    """Doubles BLOCK_SIZE with no change of size, and imports a package that it adds."""
    edits = [
        replace("config.py", "16", "32"),
        add("data/table.json", "{}\n"),
        add("hooks/__init__.py", "X = 1\n"),
        replace("core/engine.py", "def step", "import vllm.hooks\ndef step"),
    ]
    return manifest(tmp_path / "double.toml", *edits)


@pytest.fixture
def scratch():
    """For whole releases: in memory where that is possible, and gone after the test."""
    with tempfile.TemporaryDirectory(dir=MEMORY) as folder:
        yield Path(folder)
