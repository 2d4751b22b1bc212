"""Runs official vLLM wheels, patched or not, as real servers on a CPU; or an installed vLLM."""

from .lab import PRECACHE_DATASET, Lab
from .paths import CACHE, REPO, VPATCH_BIN
from .releases import (
    CI_RELEASES,
    HAS_WEIGHTS,
    INSTALLED,
    LIVE_RELEASES,
    MODEL,
    NEWEST,
    OLDEST,
    RELEASES,
)
from .server import Reply, Server, ServerExited

__all__ = [
    "CACHE",
    "CI_RELEASES",
    "HAS_WEIGHTS",
    "INSTALLED",
    "LIVE_RELEASES",
    "MODEL",
    "NEWEST",
    "OLDEST",
    "PRECACHE_DATASET",
    "RELEASES",
    "REPO",
    "VPATCH_BIN",
    "Lab",
    "Reply",
    "Server",
    "ServerExited",
]
