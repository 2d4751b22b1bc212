"""A request's record, and the row that it becomes. Knows nothing of either engine."""

from __future__ import annotations

import io
import json
import time
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

from ..compat.engine import client_id
from ..recording import UNIX_OFFSET_NS
from ..replay_mark import REPLAY_MARK
from ..rowlog import RowLog
from ..sinks import Stream, file_sinks
from . import FILE, KEY, PATCHES, RUN, SAMPLE, STDOUT, info
from .content import NO_CHUNKS, NO_HASHES, Encoder, Text

STDOUT_PREFIX = b"[BI100_CACHE_TRACE] "
NULL = b"null"

_LINE = (
    b'{"version":1,"kind":"request",%s,"ordinal":%d,"request_id_sha256":"%s","trace_request":%s,'
    b'"prompt_index":%d,"sample_index":%d,"replay":%s,'
    b'"prompt_tokens":%d,"generated_tokens":%d,"total_tokens":%d,'
    b'"observed_effective_cached_tokens":%d,"local_hit_tokens":%d,"connector_hit_tokens":%d,'
    b'"adapter":%s,"salted":%s,'
    b'"initial_raw_kv_contiguous_hit_blocks":%d,"raw_kv_contiguous_hit_blocks":%d,'
    b'"prompt_allocated_blocks":%d,"allocated_blocks":%d,"full_blocks":%d,'
    b'"admitted_unix_ns":%s,"finished_unix_ns":%d,'
    b'"time_in_queue_s":%s,"ttft_s":%s,"request_latency_s":%s,'
    b'"observed_input_tps":%s,"observed_output_tps":%s,'
    b'"finish_reason":%s,"preemptions":%d,"evicted_blocks":%d,"cache_resets":%d,'
    b'"kv_groups":%s,%s,%s,"engine_info":null}\n'
)
_END = b"null}\n"
#: A row that waits to be written counts as one more for each this many tokens that it holds.
_TOKENS_PER_ROW = 256


class Cache(NamedTuple):
    """What is the same in all of one engine's rows."""

    session: str
    dp_rank: int
    vllm_version: str
    engine: str
    block_size: int
    capacity_blocks: int
    ids_are_randomised: bool
    settings: info.Settings


class Record:
    """What is known of one request so far. Times are `time.monotonic_ns()`."""

    ordinal = 0
    cache_resets = 0
    times_admitted = 0
    admitted_ns: int | None = None
    first_token_ns: int | None = None
    ended_ns = 0
    released_ns = 0  # when its blocks were, which a KV connector may put off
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
    #: For streamed input: the pieces after the first, the tokens of all, and the last reason.
    later_pieces = 0
    input_tokens = 0
    last_reason: str | None = None
    adapter: str | None = None
    salt: str | None = None
    hashes: list[Any] | None = None  # vLLM's own
    text: Text | None = None

    def __init__(self, cache: Cache, request_id: str, arrival: float | None) -> None:
        self.cache = cache
        self.request_id = request_id
        self.arrived_ns = time.monotonic_ns() if arrival is None else monotonic_ns_at(arrival)


class Ledger:
    """Numbers one engine's records as they are admitted, and logs them as they let go."""

    def __init__(self, log: RowLog[Record]) -> None:
        self.log = log
        self._ordinal = 0
        self._cache_resets = 0

    def cache_was_reset(self, succeeded: bool) -> None:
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
        record.released_ns = record.ended_ns = time.monotonic_ns()
        if not record.times_admitted:
            self._number(record)
        # A request of one token ends before any hook has seen that token.
        if record.generated_tokens and record.first_token_ns is None:
            record.first_token_ns = record.ended_ns

    def _release(self, record: Record) -> None:
        self.log.add(
            record, size=1 + (record.stored_tokens // _TOKENS_PER_ROW if record.hashes else 0)
        )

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
        sinks.append(Stream(io.FileIO(1, "w", closefd=False), STDOUT_PREFIX))
    renderer = Renderer(Encoder(KEY, SAMPLE))
    return RowLog("the cache trace", sinks, renderer.render, introduce=renderer.introduce)


class Renderer:
    """Turns one engine's records into lines."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._cache: Cache | None = None

    def render(self, records: list[Record]) -> list[bytes]:
        self._cache = records[-1].cache if records else self._cache
        return [_line(record, self._encoder) for record in records]

    def introduce(self, line: bytes) -> bytes:
        """Fills in `engine_info`."""
        if self._cache is None or not line.endswith(_END):
            return line
        return b"%s%s}\n" % (line[: -len(_END)], _engine_info(self._cache.settings))


def _line(record: Record, encoder: Encoder) -> bytes:
    cache, size = record.cache, record.cache.block_size
    client = client_id(record.request_id, cache.ids_are_randomised)
    arrived, admitted, finished = record.arrived_ns, record.admitted_ns, record.ended_ns
    first_token, hashes = record.first_token_ns, record.hashes
    prompt, generated, stored = record.prompt_tokens, record.generated_tokens, record.stored_tokens
    adapter, salt, text = record.adapter, record.salt, record.text
    local_hit = min(record.first_local_hit, record.cached_tokens)
    return _LINE % (
        _cache_fields(cache, encoder),
        record.ordinal,
        _digest(client.id)[:16],
        b'"%s"' % _digest(f"{RUN}:{client.id}")[:24] if RUN else NULL,
        client.prompt_index,
        client.sample_index,
        b"true" if REPLAY_MARK in record.request_id else b"false",
        prompt,
        generated,
        prompt + generated,
        record.cached_tokens,
        local_hit,
        record.cached_tokens - local_hit,
        NULL if adapter is None else _adapter_id(adapter, encoder),
        b"true" if salt else b"false",
        record.first_local_hit // size,
        record.largest_local_hit // size,
        -(-prompt // size),
        -(-stored // size),
        stored // size if hashes is None else len(hashes),
        NULL if admitted is None else b"%d" % (admitted + UNIX_OFFSET_NS),
        record.released_ns + UNIX_OFFSET_NS,
        _seconds(arrived, admitted),
        _seconds(arrived, first_token),
        _seconds(arrived, finished),
        NULL if first_token is None else _per_second(prompt, first_token - arrived),
        NULL if first_token is None else _per_second(generated - 1, finished - first_token),
        _json_of_constant(record.finish_reason),
        record.preemptions,
        record.evicted_blocks,
        record.cache_resets,
        _json(record.kv_groups) if record.kv_groups else NULL,
        NO_HASHES if hashes is None else encoder.blocks(hashes),
        NO_CHUNKS if hashes is None or text is None else encoder.chunks(text, adapter, salt),
    )


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


_json_of_constant = lru_cache(_json)


@lru_cache
def _engine_info(settings: info.Settings) -> bytes:
    return _json(info.describe(settings, PATCHES))


def _adapter_id(name: str, encoder: Encoder) -> bytes:
    return b'"%s"' % encoder.key.digest(b"adapter", name.encode(errors="replace")).hex().encode()


@lru_cache
def _cache_fields(cache: Cache, encoder: Encoder) -> bytes:
    fields = {
        "trace_session_sha256": cache.session,
        "dp_rank": cache.dp_rank,
        "vllm_version": cache.vllm_version,
        "engine": cache.engine,
        "block_size": cache.block_size,
        "capacity_blocks": cache.capacity_blocks,
        "hash_key_id": encoder.key.id,
        "hash_sample": encoder.sample,
    }
    return _json(fields)[1:-1]


def _digest(text: str) -> bytes:
    return sha256(text.encode(errors="surrogatepass")).hexdigest().encode()


def _seconds(start_ns: int, end_ns: int | None) -> bytes:
    return NULL if end_ns is None else b"%d.%06d" % divmod(max(end_ns - start_ns, 0) // 1000, 10**6)


def _per_second(tokens: int, duration_ns: int) -> bytes:
    if tokens <= 0 or duration_ns <= 0:
        return NULL
    return b"%d.%03d" % divmod(tokens * 10**12 // duration_ns, 1000)
