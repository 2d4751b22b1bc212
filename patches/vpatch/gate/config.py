"""The gate's variables, read once."""

from __future__ import annotations

import enum
import re
from dataclasses import dataclass

from .. import settings
from .routes import INFERENCE

READY_ROUTE = "/vpatch/ready"
DEFAULT_CONCURRENCY = 16
#: vLLM prefills longer prompts in chunks of about this size, so few models need more.
DEFAULT_LONGEST_TOKENS = 8192


class Require(enum.Enum):
    """What keeps the gate shut."""

    NOTHING = enum.auto()
    REPLAY = enum.auto()  # a failed request
    STRICT = enum.auto()  # that, or a missing or unreadable dataset


@dataclass(frozen=True)
class Mode:
    """The settings that both sources of prompts have."""

    num_prompts: int
    max_tokens: int
    seed: int
    require: Require
    require_variable: str


@dataclass(frozen=True)
class Warmup(Mode):
    longest_tokens: int


@dataclass(frozen=True)
class Precache(Mode):
    dataset: str | None
    subset: int


@dataclass(frozen=True)
class Config:
    #: Synthetic prompts come first, so that they evict none of the dataset's.
    modes: tuple[Warmup | Precache, ...]
    routes: tuple[str, ...]
    concurrency: int
    warms_paths: bool
    #: The host adds the gate to its own app, as middleware.
    is_left_to_host: bool


def from_environment() -> Config | None:
    """The settings, or `None` if the gate is off."""
    modes: list[Warmup | Precache] = []
    if settings.flag("WARMUP_BRIDGE"):
        modes.append(_warmup())
    if settings.flag("VPATCH_PRECACHE", "PRECACHE_BENCH"):
        modes.append(_precache())
    if not modes:
        return None
    concurrency = settings.integer(
        "VPATCH_GATE_CONCURRENCY", default=DEFAULT_CONCURRENCY, minimum=1
    )
    warms_paths = settings.flag("VPATCH_GATE_PATHS", default=True)
    is_left_to_host = settings.flag("VPATCH_GATE_BY_HOST")
    return Config(tuple(modes), _routes(), concurrency, warms_paths, is_left_to_host)


def _warmup() -> Warmup:
    return Warmup(
        num_prompts=settings.integer("WARMUP_NUM_PROMPTS", default=32, minimum=1),
        max_tokens=settings.integer("WARMUP_MAX_TOKENS", default=1, minimum=1),
        seed=settings.integer("WARMUP_SEED", default=42),
        require=_require("WARMUP_REQUIRE"),
        require_variable="WARMUP_REQUIRE",
        longest_tokens=settings.integer(
            "WARMUP_LONGEST_TOKENS", default=DEFAULT_LONGEST_TOKENS, minimum=1
        ),
    )


def _precache() -> Precache:
    return Precache(
        num_prompts=settings.integer("PRECACHE_NUM_PROMPTS", default=128, minimum=1),
        max_tokens=settings.integer("PRECACHE_MAX_TOKENS", default=4, minimum=1),
        seed=settings.integer("PRECACHE_SEED", default=1),
        require=_require("PRECACHE_REQUIRE"),
        require_variable="PRECACHE_REQUIRE",
        dataset=settings.text("PRECACHE_DATASET"),
        subset=settings.integer("PRECACHE_SUBSET_N", default=0, minimum=0),
    )


def _require(name: str) -> Require:
    switch = {
        word: Require.REPLAY if on else Require.NOTHING for word, on in settings.SWITCH.items()
    }
    options = {"strict": Require.STRICT, **switch}
    return settings.choice(name, options=options, default=Require.NOTHING)


def _routes() -> tuple[str, ...]:
    name = "VPATCH_GATE_ROUTES"
    value = settings.text(name) or "/v1/models"
    routes: list[str] = []
    for word in filter(None, map(str.strip, value.split(","))):
        routes += ["/v1/models", *INFERENCE] if word.lower() == "inference" else [word]
    # A route that matches no request would let a probe through, and nobody would notice.
    if not routes or not all(re.fullmatch(r"/[\w./~-]*", route) for route in routes):
        expected = "paths or `inference`, with commas between them, such as /v1/models,/health"
        raise settings.SettingError(name, value, expected)
    return tuple(dict.fromkeys(route.rstrip("/") or "/" for route in routes))
