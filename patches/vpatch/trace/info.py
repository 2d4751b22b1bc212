"""What a reader of the trace must know of the engine that wrote it."""

from __future__ import annotations

import importlib.util
import json
import socket
from pathlib import Path
from typing import Any, NamedTuple

STATE = ".vllm-patch/state.json"
#: The hex digits of a patch's revision, as `vllm-patch status` shows them.
REVISION = 12


class Settings(NamedTuple):
    """`None` stands for what this release or this model does not have."""

    model: str | None = None
    prefix_caching: bool | None = None
    bytes_per_block: int | None = None
    workers: int | None = None
    connector: str | None = None
    speculative_method: str | None = None
    speculative_dropped_blocks: int | None = None
    hash_lookahead_tokens: int | None = None
    sliding_window: int | None = None
    retention_interval: int | None = None
    prefix_match_unit: int | None = None


def applied_patches() -> dict[str, str] | None:
    """The revision of each, in vLLM and in the packages beside it."""
    try:
        states = [json.loads((Path(__file__).parents[2] / STATE).read_bytes())["content"]]
        for spec in map(importlib.util.find_spec, states[0].get("companions", ())):
            files = [Path(one, STATE) for one in (spec and spec.submodule_search_locations) or ()]
            states += [json.loads(file.read_bytes())["content"] for file in files if file.exists()]
        patches = [patch for state in states for patch in state["patches"]]
        taken = [patch for patch in patches if "passed_over" not in patch]
        return {patch["name"]: patch["revision"][:REVISION] for patch in taken}
    except (OSError, ValueError, KeyError):
        return None


def describe(settings: Settings, patches: dict[str, str] | None) -> dict[str, Any]:
    return {"host": socket.gethostname(), **settings._asdict(), "patches": patches}
