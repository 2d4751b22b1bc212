"""What each live release needs in order to run on a CPU. `../cpu/README.md` says what is real.

With $VPATCH_LIVE_PYTHON there is only one: that interpreter's own vLLM, run as it is installed.
"""

import os
import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from .paths import REPO

#: The releases that every run checks, oldest first. The last is the newest that the tests know.
RELEASES = (REPO / "tests/releases.txt").read_text().split()
INSTALLED = os.environ.get("VPATCH_LIVE_PYTHON")
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = os.environ.get("VPATCH_LIVE_MODEL") or DEFAULT_MODEL
# Most CPUs emulate bfloat16, and prefill many times slower with it.
_ON_A_CPU = ["--enforce-eager", "--dtype=float32"]


@dataclass(frozen=True)
class Recipe:
    """How to install and start one release."""

    shim: Path | None
    module: str  # run with `python -m` in place of the `vllm` command
    flags: list[str]
    env: dict[str, str] = field(default_factory=dict)
    requirements: tuple[str, ...] = ()  # besides the wheel's own


def _v0() -> Recipe:
    return Recipe(
        shim=REPO / "tests/live/cpu/v0",
        module="cpushim",
        flags=[*_ON_A_CPU, "--device=cuda", "--guided-decoding-backend=lm-format-enforcer"],
        requirements=("transformers==4.45.2", "setuptools", "cloudpickle"),
    )


def _v1(*requirements: str, **env: str) -> Recipe:
    return Recipe(
        shim=REPO / "tests/live/cpu/v1",
        module="vllm.entrypoints.cli.main",
        flags=[
            *_ON_A_CPU,
            '--compilation-config={"custom_ops":["none"]}',
            "--max-num-seqs=8",
            "--enable-prompt-tokens-details",
        ],
        env={
            "TRITON_INTERPRET": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "VLLM_CPU_KVCACHE_SPACE": "1",
            "VLLM_CPU_OMP_THREADS_BIND": "nobind",
            "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
            **env,
        },
        requirements=requirements,
    )


RECIPES = {
    "0.6.3": _v0(),
    "0.11.0": _v1("transformers<5", VLLM_CPU_OMP_THREADS_BIND="all"),
    "0.19.1": _v1("transformers<5", "ray", CPUSHIM_STREAMS="1"),
    "0.26.0": _v1(VLLM_USE_V2_MODEL_RUNNER="0"),
    RELEASES[-1]: _v1("smg-grpc-servicer", "ray"),
}
OLDEST = next(iter(RECIPES))
if INSTALLED:
    _code = "import importlib.metadata as m; print(m.version('vllm'), end='')"
    _flags = shlex.split(os.environ.get("VPATCH_LIVE_FLAGS", ""))
    _own = Recipe(None, "vllm.entrypoints.cli.main", ["--enable-prompt-tokens-details", *_flags])
    RECIPES = {subprocess.check_output([INSTALLED, "-c", _code], text=True): _own}
LIVE_RELEASES = list(RECIPES)
NEWEST = LIVE_RELEASES[-1]
#: Whether the model's text means anything.
HAS_WEIGHTS = "--load-format=dummy" not in RECIPES[NEWEST].flags
CI_RELEASES = [LIVE_RELEASES[0], NEWEST]
