"""A throw-away copy of a venv's vLLM, to patch and put first on PYTHONPATH."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .paths import REPO, VPATCH_BIN
from .venvs import Venv

ALL_PATCHES = sorted(manifest.stem for manifest in REPO.glob("manifests/*.toml"))


def build(venv: Venv, patches: Sequence[str], folder: Path) -> None:
    """Fills `folder` with hard links, which is safe since the tool never writes in place."""
    for source in [venv.site_packages / "vllm", *venv.site_packages.glob("vllm-*.dist-info")]:
        shutil.copytree(source, folder / source.name, copy_function=os.link)
    if patches:
        manifests = [REPO / "manifests" / f"{patch}.toml" for patch in patches]
        subprocess.run([VPATCH_BIN, "apply", "--root", folder, *manifests], check=True)
