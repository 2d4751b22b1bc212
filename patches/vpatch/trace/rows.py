"""A request's record, and the row that it becomes. Knows nothing of either engine."""

from __future__ import annotations

import io
import json
import time
from array import array
from base64 import b64encode
from hashlib import sha256
from typing import Any, NamedTuple

from ..compat.engine import client_id
from ..recording import UNIX_OFFSET_NS
from ..replay_mark import REPLAY_MARK
from ..rowlog import RowLog, Sink, file_sinks
from . import FILE, RUN, STDOUT

STDOUT_PREFIX = b"[BI100_CACHE_TRACE] "
HASH_BYTES = 8

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Cache(NamedTuple):
    """What is the same in all of one engine's rows."""

    session: str
    dp_rank: int
    vllm_version: str
    engine: str
    block_size: int
    capacity_blocks: int
    ids_are_randomised: bool


class Record:
    """What is known of one request so far. Times are `time.monotonic_ns()`."""

    ordinal = 0
    cache_resets = 0
    times_admitted = 0
    admitted_ns: int | None = None
    first_token_ns: int | None = None
    finished_ns = 0
    cached_tokens = 0
    first_local_hit = 0
    largest_local_hit = 0
    kv_groups: list[dict[str, Any]] | None = None
    evicted_blocks = 0
    preemptions = 0
    prompt_tokens = 0
    generated_tokens = 0
    stored_tokens = 0  # those whose keys and values it held at the end
    finish_reason = "abort"
    hashes: list[bytes] | list[int] | None = None

    def __init__(self, cache: Cache, request_id: str, arrival: float | None) -> None:
        self.cache = cache
        self.request_id = request_id
        self.arrived_ns = time.monotonic_ns() if arrival is None else monotonic_ns_at(arrival)


class Ledger:
    """Numbers one engine's records as they are admitted, and logs them as they end."""

    def __init__(self, log: RowLog[Record]) -> None:
        self.log = log
        self._ordinal = 0
        self._cache_resets = 0

    def cache_was_reset(self, succeeded: bool, *_: Any, **__: Any) -> None:
        self._cache_resets += bool(succeeded)

    def _admit(self, record: Record, now_ns: int, cached_tokens: int, local_hit: int) -> None:
        if not record.times_admitted:
            self._number(record)
            record.admitted_ns = now_ns
            record.cached_tokens = cached_tokens
            record.first_local_hit = local_hit
        record.times_admitted += 1
        record.largest_local_hit = max(record.largest_local_hit, local_hit)

    def _end(self, record: Record) -> None:
        record.finished_ns = time.monotonic_ns()
        if not record.times_admitted:
            self._number(record)
        # A request of one token ends before any hook has seen that token.
        if record.generated_tokens and record.first_token_ns is None:
            record.first_token_ns = record.finished_ns
        self.log.add(record, size=1 + len(record.hashes or ()) // 16)

    def _number(self, record: Record) -> None:
        self._ordinal += 1
        record.ordinal = self._ordinal
        record.cache_resets = self._cache_resets


def monotonic_ns_at(unix_time: float) -> int:
    """One of vLLM's wall-clock stamps on our clock. It may come from a host that runs ahead."""
    return time.monotonic_ns() - max(int((time.time() - unix_time) * 1e9), 0)


def open_log() -> RowLog[Record]:
    sinks = file_sinks(*FILE) if FILE else []
    if STDOUT:
        # Not `sys.stdout`, which vLLM wraps to put the process's name before each line.
        sinks.append(Sink(io.FileIO(1, "w", closefd=False), STDOUT_PREFIX))
    return RowLog("the cache trace", sinks, render)


def render(records: list[Record]) -> list[bytes]:
    return [(_encode(_row(record)) + "\n").encode() for record in records]


def _row(record: Record) -> dict[str, Any]:
    cache, size = record.cache, record.cache.block_size
    client = client_id(record.request_id, cache.ids_are_randomised)
    admitted, first_token, hashes = record.admitted_ns, record.first_token_ns, record.hashes
    input_tps = output_tps = None
    if first_token is not None:
        input_tps = _per_second(record.prompt_tokens, first_token - record.arrived_ns)
        output_tps = _per_second(record.generated_tokens - 1, record.finished_ns - first_token)
    return {
        "version": 1,
        "kind": "request",
        "trace_session_sha256": cache.session,
        "dp_rank": cache.dp_rank,
        "vllm_version": cache.vllm_version,
        "engine": cache.engine,
        "ordinal": record.ordinal,
        "request_id_sha256": _digest(client.id)[:16],
        "trace_request": _digest(f"{RUN}:{client.id}")[:24] if RUN else None,
        "prompt_index": client.prompt_index,
        "sample_index": client.sample_index,
        "replay": REPLAY_MARK in record.request_id,
        "prompt_tokens": record.prompt_tokens,
        "generated_tokens": record.generated_tokens,
        "total_tokens": record.prompt_tokens + record.generated_tokens,
        "observed_effective_cached_tokens": record.cached_tokens,
        "initial_raw_kv_contiguous_hit_blocks": record.first_local_hit // size,
        "raw_kv_contiguous_hit_blocks": record.largest_local_hit // size,
        "block_size": size,
        "capacity_blocks": cache.capacity_blocks,
        "prompt_allocated_blocks": -(-record.prompt_tokens // size),
        "allocated_blocks": -(-record.stored_tokens // size),
        "full_blocks": record.stored_tokens // size if hashes is None else len(hashes),
        "admitted_unix_ns": None if admitted is None else admitted + UNIX_OFFSET_NS,
        "finished_unix_ns": record.finished_ns + UNIX_OFFSET_NS,
        "time_in_queue_s": _seconds(record.arrived_ns, admitted),
        "ttft_s": _seconds(record.arrived_ns, first_token),
        "request_latency_s": _seconds(record.arrived_ns, record.finished_ns),
        "observed_input_tps": input_tps,
        "observed_output_tps": output_tps,
        "finish_reason": record.finish_reason,
        "preemptions": record.preemptions,
        "evicted_blocks": record.evicted_blocks,
        "cache_resets": record.cache_resets,
        "kv_groups": record.kv_groups,
        "hash_encoding": None if hashes is None else f"base64:{HASH_BYTES}",
        "block_hashes": None if hashes is None else b64encode(_pack(hashes)).decode(),
    }


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()


def _seconds(start_ns: int, end_ns: int | None) -> float | None:
    return None if end_ns is None else (end_ns - start_ns) // 1000 / 1e6


def _per_second(tokens: int, duration_ns: int) -> float | None:
    return tokens * 10**12 // duration_ns / 1000 if tokens > 0 and duration_ns > 0 else None


def _pack(hashes: list[Any]) -> bytes:
    """The low 64 bits of each hash, big-endian, which is the number in vLLM's KV events."""
    if hashes and isinstance(hashes[0], bytes):
        words = len(hashes[0]) // HASH_BYTES
        return array("Q", b"".join(hashes))[words - 1 :: words].tobytes()
    return b"".join([(number % 2**64).to_bytes(HASH_BYTES, "big") for number in hashes])
