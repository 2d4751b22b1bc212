"""The vllm-patch that the benchmarks run, and the releases that they run it on."""

import functools
import os
import subprocess
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("VPATCH_TEST_CACHE") or Path.home() / ".cache/vllm-patch-tests")
RELEASES = (REPO / "tests/releases.txt").read_text().split()
NEWEST = RELEASES[-1]


@functools.lru_cache(maxsize=None)
def vllm_patch() -> str:
    """$VPATCH_BIN, else the static release build, which is brought up to date first."""
    build = REPO / "scripts/build-static"
    path = os.environ.get("VPATCH_BIN") or subprocess.check_output([build], text=True).strip()
    return os.path.abspath(path)


def wheel(version: str) -> Path:
    """A release in the tests' cache, fetched if need be."""
    path = CACHE / f"releases/vllm-{version}.whl"
    if not path.exists():
        command = [vllm_patch(), "check", "--release", version]
        subprocess.run(command, env={**os.environ, "VPATCH_CACHE_DIR": str(CACHE)}, stdout=2)
    return path
