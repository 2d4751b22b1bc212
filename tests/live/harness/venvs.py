"""One cached virtualenv for each release. It is never patched: servers run an overlay of it."""

import re
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

from . import locks
from .paths import CACHE
from .releases import INSTALLED, RECIPES

PYTHON = "3.11"

# GPU-only or unused here, and gigabytes in all. 0.6.3's `outlines` depends on a name that an
# unrelated package has since taken: never install it.
UNWANTED = re.compile(
    r"flashinfer|tilelang|nvidia-cu|PyNvVideoCodec|quack|tokenspeed|humming|instanttensor"
    r"|fastsafetensors|nvtx|torchcodec|torchaudio|xformers|ray|outlines[<>]|.*extra ==",
    re.IGNORECASE,
)


class Venv:
    """The official wheel of one release with its dependencies, built on first use."""

    def __init__(self, release: str) -> None:
        self.release = release
        self.root = CACHE / "venvs" / release
        self.python = self.root / "bin/python"
        self.site_packages = self.root / f"lib/python{PYTHON}/site-packages"
        if INSTALLED:
            code = "import importlib.util as u; print(u.find_spec('vllm').origin, end='')"
            origin = subprocess.check_output([INSTALLED, "-c", code], text=True)
            self.python, self.site_packages = Path(INSTALLED), Path(origin).parents[1]
            return
        complete = self.root / "complete"
        recipe = "\n".join([UNWANTED.pattern, *RECIPES[release].requirements])
        with locks.hold(f"venv-{release}"):
            if not complete.exists() or complete.read_text() != recipe:
                self._build()
                complete.write_text(recipe)

    def _build(self) -> None:
        _uv("venv", "--clear", "--no-project", "--python", PYTHON, self.root)
        install = ("pip", "install", "--python", self.python)
        _uv(*install, "--no-deps", f"vllm=={self.release}")
        (vllm,) = distributions(name="vllm", path=[str(self.site_packages)])
        wanted = [line for line in vllm.requires or () if not UNWANTED.match(line)]
        _uv(*install, *wanted, *RECIPES[self.release].requirements)
        # The dependencies' bytecode is written by the first start, but vLLM's own would be written
        # to that start's overlay, and lost with it.
        package = self.site_packages / "vllm"
        subprocess.run([self.python, "-m", "compileall", "-q", "-j0", package], check=True)


def _uv(*args: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *args], check=True)
