"""An overlay of a venv's vLLM, which stays as it was installed."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from .paths import REPO, VPATCH_BIN
from .venvs import Venv

ALL_PATCHES = sorted(manifest.stem for manifest in REPO.glob("manifests/*.toml"))


def build(venv: Venv, patches: Sequence[str | Path], folder: Path) -> None:
    """Makes `folder` fit for PYTHONPATH."""
    subprocess.run([VPATCH_BIN, "sync", *_arguments(venv, patches, folder)], check=True)


def launcher(venv: Venv, patches: Sequence[str | Path], folder: Path) -> list[str]:
    """The words to put before a command that is to run with `patches`."""
    return [str(VPATCH_BIN), "run", *_arguments(venv, patches, folder), "--"]


def _arguments(venv: Venv, patches: Sequence[str | Path], folder: Path) -> list[str]:
    """A built-in is read from the checkout, so that a change to it needs no build."""
    paths = [REPO / f"manifests/{one}.toml" if one in ALL_PATCHES else one for one in patches]
    return [*map(str, paths), f"--python={venv.python}", f"--overlay={folder}"]
