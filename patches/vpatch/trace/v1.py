"""The cache trace's hooks in the V1 engine.

No hook runs once for each running request or once for each block, so a step that admits and ends
nothing costs the same whatever the size of the batch or the cache.
"""

from __future__ import annotations

import time
import weakref
from typing import Any

from .. import ending
from ..compat import engine, v1, v1_settings
from ..recording import Hooks, Method, session_of, watch
from ..rowlog import RowLog
from . import ENABLED, HASHES
from .content import Text
from .info import Settings
from .rows import Cache, Ledger, Record, open_log
from .stops import tokens_until_stop


class Tracer(Ledger):
    """Follows the requests of one scheduler."""

    def __init__(self, log: RowLog[Record], scheduler: Any) -> None:
        super().__init__(log)
        self._open: dict[str, tuple[Record, Any]] = {}
        self._before_first_token: dict[str, tuple[Record, Any]] = {}
        #: Those that have ended, and whose blocks a KV connector still holds.
        self._holding: dict[str, Record] = {}
        # A lookup is repeated while its request waits for room, so only the latest one is kept:
        # the hit, and each group's own.
        self._lookups: dict[str, tuple[int, dict[int, int]]] = {}
        self._group_hits: dict[int, int] = {}
        #: The evictions of each allocation that no request has claimed yet, by its first block.
        self.evictions: dict[int, int] = {}
        self.bind(scheduler)
        watch(scheduler, "add_request", log, before=self._queued)
        watch(scheduler, "schedule", log, after=self._scheduled)
        watch(scheduler, "update_from_output", log, after=self._updated)
        watch(scheduler, "_free_request", log, before=self._ending, after=self._freed)
        if hasattr(scheduler, "_update_request_as_session"):  # from 0.15.0
            watch(scheduler, "_update_request_as_session", log, after=self._continued)

    def bind(self, scheduler: Any) -> None:
        manager, pool = scheduler.kv_cache_manager, v1.block_pool(scheduler)
        manager._vpatch_trace = pool._vpatch_trace = self
        self._scheduler, self._manager = weakref.ref(scheduler), manager
        self._requests = scheduler.requests
        self._has_connector = v1.kv_connector(scheduler) is not None
        self._cache = Cache(
            session=session_of(scheduler),
            dp_rank=v1.dp_rank(scheduler),
            vllm_version=engine.version(),
            engine="v1",
            block_size=scheduler.block_size,
            capacity_blocks=pool.num_gpu_blocks,
            ids_are_randomised=engine.ids_are_randomised(),
            settings=Settings(**v1_settings.of(scheduler)),
        )
        self._with_hashes = HASHES and manager.enable_caching
        self._groups = v1.kv_groups(scheduler)
        self._has_plain_cache = [kind for kind, _ in self._groups] in ([], ["full_attention"])

    def lookup_begins(self, *_: Any, **__: Any) -> None:
        self._group_hits = {}

    def group_looked_up(self, result: Any, group_ids: list[int]) -> None:
        # The groups are asked again until they agree. The first answer is the group's own.
        for group_id in group_ids:
            hit = v1.group_hit_tokens(result, self._groups[group_id][1])
            self._group_hits.setdefault(group_id, hit)

    def looked_up(self, result: Any, request: Any, *_: Any, **__: Any) -> None:
        hit = v1.hit_tokens(result, self._cache.block_size)
        self._lookups[request.request_id] = hit, dict(self._group_hits)

    def close(self) -> None:
        """Requests that shutdown cuts off get their rows too."""
        try:
            if self.log.on:
                for _, request in list(self._open.values()):
                    self._ending(request)
                self._release_all_but(())
        except Exception as fault:
            self.log.fail(fault)
        self.log.close()

    def _queued(self, request: Any, *_: Any, **__: Any) -> None:
        if len(self._open) > len(self._requests):  # a scheduler that ends them in its own way
            for request_id in self._open.keys() - self._requests.keys():
                self._ending(self._open[request_id][1])
        if request.request_id not in self._open:
            record = Record(self._cache, request.request_id, v1.arrival_time(request))
            record.input_tokens = request.num_prompt_tokens
            self._open[request.request_id] = record, request
            return
        # Streamed input is added piece by piece. vLLM takes the mark of its end for an abort.
        record, session = self._open[request.request_id]
        if not getattr(request, "resumable", True) and v1.waits_for_input(session):
            is_full = session.num_output_tokens >= session.max_tokens
            record.last_reason = "length" if is_full else "stop"

    def _continued(self, was_taken: bool | None, session: Any, update: Any) -> None:
        if was_taken is not False:
            record = self._open[session.request_id][0]
            record.later_pieces += 1
            record.input_tokens += len(update.prompt_token_ids or ())
            if self._before_first_token.pop(session.request_id, None):
                record.first_token_ns = time.monotonic_ns()

    def _scheduled(self, output: Any, *_: Any, **__: Any) -> None:
        if output.scheduled_new_reqs or self._lookups:  # one that rejoins is looked up again
            now_ns = time.monotonic_ns()
            for request_id, found_cached in v1.admissions(output):
                self._admitted(request_id, found_cached, now_ns)
        if self.evictions:
            self._share_out_evictions(output)

    def _updated(self, *_: Any, **__: Any) -> None:
        if self._before_first_token:
            now_ns = time.monotonic_ns()
            for request_id, (record, request) in list(self._before_first_token.items()):
                if request.num_output_tokens:
                    record.first_token_ns = now_ns
                    del self._before_first_token[request_id]
        if self._holding:
            self._release_all_but(self._requests)

    def _ending(self, request: Any, *_: Any, **__: Any) -> None:
        request_id = request.request_id
        if request_id not in self._open:  # older releases abort one that only holds its blocks
            return
        record, _request = self._open.pop(request_id)
        self._before_first_token.pop(request_id, None)
        self._count_tokens(record, request)
        record.preemptions = v1.preemptions(request, record.times_admitted)
        if lookup := self._lookups.pop(request_id, None):
            # It may be waiting for a connector to load blocks, which count as computed already.
            record.stored_tokens = min(record.stored_tokens, lookup[0])
            if self.evictions and request.num_computed_tokens:
                self._claim_evictions(record, self._manager.get_block_ids(request_id))
        record.adapter, record.salt = engine.adapter(request), getattr(request, "cache_salt", None)
        if self._with_hashes:
            size, stored = self._cache.block_size, record.stored_tokens
            record.hashes = v1.block_hashes(self._manager, request, size, stored // size)
            if (media := v1.media(request)) is not None:
                record.text = Text(request._all_token_ids, stored, media)
        self._end(record)
        self._holding[request_id] = record

    def _freed(self, _result: Any, request: Any, *_: Any, **__: Any) -> None:
        if request.request_id not in self._requests and request.request_id in self._holding:
            self._release(self._holding.pop(request.request_id))

    def _release_all_but(self, held: Any) -> None:
        for request_id in [each for each in self._holding if each not in held]:
            record = self._holding.pop(request_id)
            record.released_ns = time.monotonic_ns()
            self._release(record)

    def _count_tokens(self, record: Record, request: Any) -> None:
        record.prompt_tokens = request.num_prompt_tokens
        record.generated_tokens = generated = request.num_output_tokens
        reason = record.last_reason or request.get_finished_reason()
        record.finish_reason = "abort" if reason is None else str(reason)
        # The last token sampled is never stored, though async scheduling has counted it.
        known_tokens = request.num_tokens - (generated > 0)
        record.stored_tokens = min(request.num_computed_tokens, known_tokens)
        params = request.sampling_params
        if params and params.stop and (tokenizer := v1.tokenizer(self._scheduler())) is not None:
            count_at_stop = tokens_until_stop(tokenizer, params, request.output_token_ids)
            if count_at_stop:
                record.generated_tokens, record.finish_reason = count_at_stop, "stop"
        if record.later_pieces:
            # Each answer but for its last token has become part of the prompt.
            answers = record.prompt_tokens - record.input_tokens
            record.prompt_tokens = record.input_tokens
            record.generated_tokens += answers + record.later_pieces

    def _admitted(self, request_id: str, found_cached: int, now_ns: int) -> None:
        record, request = self._open[request_id]
        cached_tokens = v1.reported_cached_tokens(request, found_cached)
        local_hit, group_hits = self._lookups.pop(request_id, (0, {}))
        if not record.times_admitted:
            self._before_first_token[request_id] = record, request
            if not self._has_plain_cache:
                record.kv_groups = [
                    {"kind": kind, "block_size": size, "hit_tokens": group_hits.get(group_id)}
                    for group_id, (kind, size) in enumerate(self._groups)
                ]
        self._admit(record, now_ns, cached_tokens, min(local_hit, found_cached))

    def _share_out_evictions(self, output: Any) -> None:
        """The pool is not told whom it allocates for, but the batch shows where the blocks went."""
        for request_id, groups in v1.new_block_ids(output):
            self._claim_evictions(self._open[request_id][0], groups)
            if not self.evictions:
                return
        # Blocks that a connector is filling are claimed when their request joins a later batch.
        if not self._has_connector:
            self.evictions.clear()

    def _claim_evictions(self, record: Record, groups: Any) -> None:
        for block_ids in groups:
            for block_id in block_ids:
                if block_id in self.evictions:
                    record.evicted_blocks += self.evictions.pop(block_id)
                    if not self.evictions:
                        return


HOOKS = Hooks(ENABLED, "_vpatch_trace")

attach = HOOKS.attach(open_log, Tracer)
adopt = HOOKS.attach(open_log, Tracer, lambda core: core.scheduler)
lookup = HOOKS.observe(before=Tracer.lookup_begins, after=Tracer.looked_up)
reset = HOOKS.result(Tracer.cache_was_reset)
shutdown = HOOKS.close(lambda core: getattr(core, "scheduler", None))
stop_engines = HOOKS.custom(ending.after_logs_close)
stop_actors = HOOKS.custom(ending.after_flush)


@HOOKS.custom
def allocate(get_new_blocks: Method) -> Method:
    """Counts evictions by how much the cache shrinks, at one cost for any number of blocks."""

    def counted(*args: Any, **kwargs: Any) -> Any:
        pool = args[0]
        tracer = getattr(pool, "_vpatch_trace", None)
        if tracer is None or not tracer.log.on:
            return get_new_blocks(*args, **kwargs)
        try:
            before = len(pool.cached_block_hash_to_block)
        except Exception as fault:
            tracer.log.fail(fault)
            return get_new_blocks(*args, **kwargs)
        blocks = get_new_blocks(*args, **kwargs)
        try:
            evicted = before - len(pool.cached_block_hash_to_block)
            if evicted > 0:
                tracer.evictions[blocks[0].block_id] = evicted
        except Exception as fault:
            tracer.log.fail(fault)
        return blocks

    return counted


@HOOKS.custom
def group_lookup(find_longest_cache_hit: Method) -> Method:
    """For a class method, which reaches the tracer only through the pool that it is given."""

    def observed(*args: Any, **kwargs: Any) -> Any:
        result = find_longest_cache_hit(*args, **kwargs)
        tracer = getattr(kwargs.get("block_pool"), "_vpatch_trace", None)
        if tracer is not None and tracer.log.on:
            try:
                tracer.group_looked_up(result, kwargs["kv_cache_group_ids"])
            except Exception as fault:
                tracer.log.fail(fault)
        return result

    return observed
