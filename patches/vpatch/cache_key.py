"""Makes the applied patches part of the keys of vLLM's caches."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import json
from pathlib import Path
from typing import Any, Callable

from . import settings

STATE = ".vllm-patch/state.json"


def _saved_state(package: Path) -> dict[str, Any]:
    state: dict[str, Any] = json.loads((package / STATE).read_bytes())["content"]
    return state


@functools.lru_cache(maxsize=None)
def patches_key() -> str:
    """A hash of every patched file, so that equal code shares a cache whatever made it."""
    try:
        states = [_saved_state(Path(__file__).parents[1])]
        for name in states[0].get("companions", ()):
            spec = importlib.util.find_spec(name)
            folders = map(Path, (spec and spec.submodule_search_locations) or ())
            states += [_saved_state(folder) for folder in folders if (folder / STATE).exists()]
        hashes = [{path: file["after"] for path, file in s["files"].items()} for s in states]
    except (OSError, ValueError, KeyError) as error:
        settings.logger("cache_key").warning(
            "vllm-patch: cannot read which patches are applied (%r), so vLLM's caches may hold "
            "other code than is installed",
            error,
        )
        return "unknown"
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()[:16]


def config(original: Callable[..., Any]) -> Callable[..., Any]:
    """For `VllmConfig`'s hash, from 0.34 its factors. Patches count where the version does."""

    @functools.wraps(original)
    def with_patches(self: object, *args: Any, **kwargs: Any) -> Any:
        key = original(self, *args, **kwargs)
        if not kwargs.get("include_version", args[0] if args else True):
            return key
        if isinstance(key, dict):
            return {**key, "vllm_patch": patches_key()}
        return hashlib.sha256(f"{key} {patches_key()}".encode()).hexdigest()[: len(key)]

    return with_patches


def model_info_file(original: Callable[[Any], str]) -> Callable[[Any], str]:
    """Each set of patches gets its own file, so servers can share a cache."""

    @functools.wraps(original)
    def with_patches(self: object) -> str:
        name = Path(original(self))
        return f"{name.stem}-{patches_key()}{name.suffix}"

    return with_patches
