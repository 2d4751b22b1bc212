"""The settings of a V1 engine that bear on its prefix cache, wherever a release keeps them."""

from __future__ import annotations

from typing import Any


def of(scheduler: Any) -> dict[str, Any]:
    """The fields of `engine_info`. Before 0.8.5 a scheduler is given few of them."""
    config, manager = _find(scheduler, "vllm_config"), scheduler.kv_cache_manager
    cache, coordinator = _find(scheduler, "kv_cache_config"), _find(manager, "coordinator")
    connector = _find(scheduler, "connector")
    return {
        "model": _find(config, "model_config.served_model_name"),
        "prefix_caching": manager.enable_caching,
        "bytes_per_block": _bytes_per_block(cache),
        "workers": _find(config, "parallel_config.world_size"),
        "connector": None if connector is None else type(connector).__name__,
        "speculative_method": _find(config, "speculative_config.method"),
        # From 0.35.0 no block is dropped, as a hash covers the tokens that the drafter reads.
        "speculative_dropped_blocks": int(bool(_find(manager, "use_eagle"))),
        "hash_lookahead_tokens": _find(manager, "block_pool.num_hash_lookahead_tokens"),
        "sliding_window": _sliding_window(cache) if cache else _find(manager, "sliding_window"),
        "retention_interval": _find(coordinator, "retention_interval"),
        "prefix_match_unit": _find(manager, "block_pool.hash_block_size")
        if _find(coordinator, "enable_partial_hash_hits")
        else None,
    }


def _find(owner: Any, path: str) -> Any:
    for name in path.split("."):
        owner = getattr(owner, name, None)
    return owner


def _bytes_per_block(cache: Any) -> int | None:
    """On one worker. Groups draw on one pool, whose blocks fit the largest."""
    sizes = [stage.bytes_per_block for stage in _find(cache, "pipeline_stages") or ()]  # 0.35.0
    for group in () if sizes else _find(cache, "kv_cache_groups") or ():
        sizes.append(len(group.layer_names) * (_find(group, "kv_cache_spec.page_size_bytes") or 0))
    return max(sizes, default=0) or None


def _sliding_window(cache: Any) -> int | None:
    """The shortest, of the groups that let go of the blocks behind their window."""
    windows = [
        _find(group, "manager_config.params.sliding_window")  # from 0.35.0
        or (
            "SlidingWindow" in type(_find(group, "kv_cache_spec")).__name__
            and _find(group, "kv_cache_spec.sliding_window")
        )
        for group in cache.kv_cache_groups
    ]
    return min(filter(None, windows), default=None)
