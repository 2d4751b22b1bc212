"""Reads the V1 scheduler's state, wherever a release keeps it.

Each function looks at the object before it, not at the version, so that a build between two
releases works too.
"""

from __future__ import annotations

import re
import sys
from itertools import compress
from typing import Any, Iterable, Sequence

from . import engine


def dp_rank(scheduler: Any) -> int:
    config = getattr(scheduler, "vllm_config", None)  # from 0.8.5
    return engine.dp_rank(config.parallel_config) if config else 0


def block_pool(scheduler: Any) -> Any:
    """The object that hands out blocks. Before 0.8.0 that is the cache manager itself."""
    manager = scheduler.kv_cache_manager
    return manager if isinstance(manager.block_pool, list) else manager.block_pool


def request_counts(scheduler: Any) -> tuple[int, int]:
    """The running and waiting requests. Newer releases have several queues."""
    count = getattr(scheduler, "get_request_counts", None)  # from 0.9.1
    return count() if count else (len(scheduler.running), len(scheduler.waiting))


def kv_connector(scheduler: Any) -> Any:
    return getattr(scheduler, "connector", None)  # from 0.8.5


def tokenizer(scheduler: Any) -> Any:
    """The one that the engine keeps for structured output from 0.9.0, or None."""
    return getattr(getattr(scheduler, "structured_output_manager", None), "tokenizer", None)


def kv_groups(scheduler: Any) -> list[tuple[str, int]]:
    """Each KV cache group's kind and block size. Releases before 0.9.1 have no groups."""
    coordinator = getattr(scheduler.kv_cache_manager, "coordinator", None)
    groups = []
    for manager in coordinator.single_type_managers if coordinator else ():
        name = type(manager).__name__.replace("Manager", "")
        groups.append((re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower(), manager.block_size))
    return groups


def admissions(output: Any) -> list[tuple[str, int]]:
    """The id and the tokens found cached, for each request that joins or rejoins the batch."""
    joined = output.scheduled_new_reqs  # with the V2 model runner, those that rejoin too
    cached = getattr(output, "scheduled_cached_reqs", None)
    rejoined: Iterable[tuple[str, int]] = ()
    if cached is None:  # before 0.7.2
        joined = joined + output.scheduled_resumed_reqs
    elif isinstance(cached, list):  # before 0.9.2
        joined = joined + [data for data in cached if data.resumed_from_preemption]
    elif hasattr(cached, "resumed_req_ids"):  # 0.11.1 to 0.33.0
        if cached.resumed_req_ids:
            pairs = zip(cached.req_ids, cached.num_computed_tokens)
            rejoined = [pair for pair in pairs if pair[0] in cached.resumed_req_ids]
    elif any(getattr(cached, "resumed_from_preemption", ())):
        pairs = zip(cached.req_ids, cached.num_computed_tokens)
        rejoined = compress(pairs, cached.resumed_from_preemption)
    return [*rejoined, *[(data.req_id, data.num_computed_tokens) for data in joined]]


def new_block_ids(output: Any) -> list[tuple[str, Sequence[Sequence[int]]]]:
    """The blocks that each request gained in this step, by group; running requests first."""
    cached = getattr(output, "scheduled_cached_reqs", None)
    joined = output.scheduled_new_reqs
    if cached is None:  # before 0.7.2
        cached, joined = output.scheduled_running_reqs, output.scheduled_resumed_reqs + joined
    if isinstance(cached, list):  # before 0.9.2
        gains = [(data.req_id, data.new_block_ids) for data in cached if data.new_block_ids]
    else:
        block_ids = cached.new_block_ids
        gains = [*zip(compress(cached.req_ids, block_ids), filter(None, block_ids))]
    for data in joined:
        gains.append((data.req_id, data.block_ids))
    if gains and isinstance(gains[0][1][0], int):  # no groups before 0.9.0
        return [(request_id, [ids]) for request_id, ids in gains]
    return gains


def hit_tokens(lookup: Any, block_size: int) -> int:
    """The length of the hit in what `get_computed_blocks` returned; only blocks before 0.7.0."""
    return len(lookup) * block_size if isinstance(lookup, list) else int(lookup[1])


def group_hit_tokens(lookup: Any, block_size: int) -> int:
    """The same for a group's `find_longest_cache_hit`, which gives a length from 0.26.0."""
    return lookup[-1] if isinstance(lookup[-1], int) else len(lookup[0]) * block_size


def reported_cached_tokens(request: Any, found_cached: int) -> int:
    """The count that a just admitted request will put in its response."""
    if stats := getattr(request, "prefill_stats", None):  # from 0.20.0
        return int(stats.num_cached_tokens)
    return int(getattr(request, "num_cached_tokens", found_cached))  # from 0.9.0


def arrival_time(request: Any) -> float | None:
    """When the front end received the request. 0.7.3 to 0.9.1 do not tell the engine."""
    return getattr(getattr(request, "metrics", request), "arrival_time", None)


def preemptions(request: Any, times_admitted: int) -> int:
    """Before 0.11.1 nothing counts them, but each one ends an admission."""
    holds_blocks = request.num_computed_tokens > 0
    return int(getattr(request, "num_preemptions", max(times_admitted - holds_blocks, 0)))


def block_hashes(manager: Any, request: Any, size: int, count: int) -> list[Any] | None:
    """The hashes of the first `count` blocks of `size` tokens."""
    if hasattr(request, "block_hashes"):  # from 0.10.1
        hashes = request.block_hashes
    elif hasattr(request, "_kv_block_hashes"):  # 0.6.6 to 0.7.2
        hashes = request._kv_block_hashes
    elif hasattr(manager, "req_to_block_hashes"):
        hashes = manager.req_to_block_hashes.get(request.request_id, [])
    else:  # 0.6.4 and 0.6.5 keep none for a request
        return None
    # From 0.12.0 a hybrid model may hash smaller blocks. A hash covers all that came before it,
    # so the last one in each large block stands for that block.
    stride = size // getattr(manager.block_pool, "hash_block_size", size)
    chosen: list[Any] = hashes[stride - 1 : count * stride : stride]
    if chosen and not isinstance(chosen[0], bytes):  # before 0.10.2
        return [block_hash.hash_value for block_hash in chosen]
    return chosen


def media(request: Any) -> list[tuple[int, int, str]] | None:
    """The place and identifier of each image or the like. None if the tokens and these do not
    tell the prompt: it has embeddings, or media before 0.10.2."""
    if getattr(request, "prompt_embeds", None) is not None:
        return None
    if not hasattr(request, "mm_features"):
        return None if getattr(request, "mm_positions", None) else []
    return [
        (one.mm_position.offset, one.mm_position.length, one.identifier)
        for one in request.mm_features
    ]


def samples_separately(worker: Any) -> bool:
    """Whether `execute_model` may leave sampling to a second call, as it does from 0.11.1."""
    return hasattr(worker, "sample_tokens")


def is_in_use() -> bool:
    """Up to 0.11.0, V0's workers have the same wrapper."""
    return bool(getattr(sys.modules["vllm.envs"], "VLLM_USE_V1", True))


def worker_rank(wrapper: Any) -> int:
    """A plugin's worker need not keep its own."""
    return int(getattr(wrapper.worker, "rank", vars(wrapper).get("rpc_rank", 0)))


def calls_model_runners(core: Any) -> bool:
    """Whether the executor is the compiled Ray graph, of releases up to 0.32.0."""
    return hasattr(core.model_executor, "forward_dag")


def kills_workers(core: Any) -> bool:
    """Ray's executors end their workers with no warning."""
    return bool(getattr(getattr(core, "model_executor", None), "uses_ray", False))


def waits_for_input(request: Any) -> bool:
    """Whether a request with streamed input has answered all that it has been sent."""
    return bool(request.status.name == "WAITING_FOR_STREAMING_REQ")
