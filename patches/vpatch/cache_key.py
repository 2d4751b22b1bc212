"""Makes the applied patches part of the keys of vLLM's caches."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import importlib.util
import json
import logging
import os
from pathlib import Path
from typing import Any, Callable

STATE = ".vllm-patch/state.json"


def _saved_state(package: Path) -> dict[str, Any]:
    state: dict[str, Any] = json.loads((package / STATE).read_bytes())["content"]
    return state


def _hash_of_patches() -> str:
    """A hash of every patched file, so that equal code shares a cache whatever made it."""
    try:
        states = [_saved_state(Path(__file__).parents[1])]
        for name in states[0].get("companions", ()):
            spec = importlib.util.find_spec(name)
            folders = map(Path, (spec and spec.submodule_search_locations) or ())
            states += [_saved_state(folder) for folder in folders if (folder / STATE).exists()]
        hashes = [{path: file["after"] for path, file in s["files"].items()} for s in states]
    except (OSError, ValueError, KeyError) as error:
        logging.getLogger("vllm.vpatch.cache_key").warning(
            "vllm-patch: cannot read which patches are applied (%r), so vLLM's caches may hold "
            "other code than is installed",
            error,
        )
        return "unknown"
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()[:16]


# It is read as the code is imported. Read later, it could be that of patches which were applied
# meanwhile, and this process would fill their cache with its older code.
KEY = _hash_of_patches()


def config(original: Callable[..., Any]) -> Callable[..., Any]:
    """For `VllmConfig`'s hash, from 0.34 its factors. Patches count where the version does."""

    @functools.wraps(original)
    def with_patches(self: object, *args: Any, **kwargs: Any) -> Any:
        key = original(self, *args, **kwargs)
        if not kwargs.get("include_version", args[0] if args else True):
            return key
        if isinstance(key, dict):
            return {**key, "vllm_patch": KEY}
        return hashlib.sha256(f"{key} {KEY}".encode()).hexdigest()[: len(key)]

    return with_patches


def compiler_folder(original: Callable[..., None]) -> Callable[..., None]:
    """Each set of patches gets a subfolder, before the prefix, which vLLM cuts off again."""

    @functools.wraps(original)
    def with_patches(self: object, cache_dir: str, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("disable_cache", args[0] if args else False):
            prefix = kwargs.get("prefix", args[1] if args[1:] else "")
            cache_dir = os.path.join(cache_dir.removesuffix(prefix), f"patches-{KEY}", prefix)
            os.makedirs(cache_dir, exist_ok=True)
        original(self, cache_dir, *args, **kwargs)

    return with_patches


def model_info_file(original: Callable[[Any], str]) -> Callable[[Any], str]:
    """Each set of patches gets its own file, so servers can share a cache."""

    @functools.wraps(original)
    def with_patches(self: object) -> str:
        name = Path(original(self))
        return f"{name.stem}-{KEY}{name.suffix}"

    return with_patches


def snapshot_environment(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """vLLM refuses to restore a snapshot that was made in another environment."""

    @functools.wraps(original)
    def with_patches(self: object) -> tuple[tuple[str, str], ...]:
        return (*original(self), ("vllm_patch", KEY))

    return with_patches


def weight_cache_key(original: Callable[..., Any]) -> Callable[..., Any]:
    """An engine takes no weights from a daemon of another version."""

    @functools.wraps(original)
    def with_patches(*args: Any, **kwargs: Any) -> Any:
        key = original(*args, **kwargs)
        return dataclasses.replace(key, vllm_version=f"{key.vllm_version} with patches {KEY}")

    return with_patches
