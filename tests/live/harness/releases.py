"""What each live release needs in order to run on a CPU. `../cpu/README.md` says what is real."""

from dataclasses import dataclass, field
from pathlib import Path

from .paths import REPO

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Recipe:
    """How to install and start one release."""

    shim: Path
    module: str  # run with `python -m` in place of the `vllm` command
    flags: list[str]
    env: dict[str, str] = field(default_factory=dict)
    requirements: tuple[str, ...] = ()  # besides the wheel's own


def _v0() -> Recipe:
    return Recipe(
        shim=REPO / "tests/live/cpu/v0",
        module="cpushim",
        flags=["--device=cuda", "--guided-decoding-backend=lm-format-enforcer"],
        requirements=("transformers==4.45.2", "setuptools", "cloudpickle"),
    )


def _v1(*requirements: str, **env: str) -> Recipe:
    return Recipe(
        shim=REPO / "tests/live/cpu/v1",
        module="vllm.entrypoints.cli.main",
        flags=[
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
    "0.19.1": _v1("transformers<5", CPUSHIM_STREAMS="1"),
    "0.26.0": _v1(VLLM_USE_V2_MODEL_RUNNER="0"),
    "0.35.0": _v1("smg-grpc-servicer", "ray"),
}
LIVE_RELEASES = list(RECIPES)
OLDEST, NEWEST = LIVE_RELEASES[0], LIVE_RELEASES[-1]
CI_RELEASES = [OLDEST, NEWEST]
