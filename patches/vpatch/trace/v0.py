"""The cache trace's hooks in the V0 engine."""

from __future__ import annotations

import time
import weakref
from typing import Any

from ..compat import engine, v0
from ..recording import Hooks, session_of
from ..rowlog import RowLog
from . import ENABLED, HASHES
from .content import Text
from .info import Settings
from .rows import Cache, Ledger, Record, monotonic_ns_at, open_log


class Tracer(Ledger):
    """Follows the requests of one scheduler. V0 calls a request a group of sequences."""

    def __init__(self, log: RowLog[Record], scheduler: Any) -> None:
        super().__init__(log)
        self._scheduler = weakref.proxy(scheduler)
        self._manager = scheduler.block_manager  # for the last rows, when that has gone
        self._allocator = v0.gpu_allocator(scheduler)
        self._cache = Cache(
            session=session_of(scheduler),
            dp_rank=0,
            vllm_version=engine.version(),
            engine="v0",
            block_size=scheduler.cache_config.block_size,
            capacity_blocks=v0.capacity_blocks(scheduler),
            ids_are_randomised=False,
            settings=Settings(**v0.settings(scheduler)),
        )
        #: By sequence id, since blocks are freed for a sequence, which does not know its group.
        self._open: dict[int, tuple[Record, Any]] = {}
        self._just_allocated: set[int] = set()
        self._allocating_for: Record | None = None
        if self._allocator:
            self._allocator._vpatch_trace = self

    def queued(self, seq_group: Any) -> None:
        record = Record(self._cache, seq_group.request_id, seq_group.metrics.arrival_time)
        self._open[seq_group.seqs[0].seq_id] = record, seq_group

    def forked(self, parent_seq: Any, child_seq: Any) -> None:
        if parent_seq.seq_id in self._open:  # each pipeline stage's scheduler is told
            self._open[child_seq.seq_id] = self._open[parent_seq.seq_id]

    def allocating(self, seq_group: Any) -> None:
        self.growing(seq_group)
        self._just_allocated.add(seq_group.seqs[0].seq_id)

    def growing(self, seq_group: Any, *_: Any, **__: Any) -> None:
        self._allocating_for = self._record_of(seq_group)

    def evicted(self, block_id: int | None) -> None:
        if block_id is not None and self._allocating_for:
            self._allocating_for.evicted_blocks += 1

    def preempted(self, seq_group: Any, *_: Any, **__: Any) -> None:
        self._record_of(seq_group).preemptions += 1

    def scheduled(self, batch: Any) -> None:
        if self._just_allocated:
            now_ns = time.monotonic_ns()
            for group, hit, _ in v0.prefills(self._scheduler, batch):
                if group.seqs[0].seq_id in self._just_allocated:
                    self._admit(self._record_of(group), now_ns, hit, hit)
            self._just_allocated.clear()
        for group in batch[1].ignored_seq_groups:  # too long to ever fit
            self.freeing(group.seqs[0])

    def freeing(self, seq: Any) -> None:
        """Also called on preemption, for each sample, and again for a sequence that has ended."""
        entry = self._open.get(seq.seq_id)
        if entry and entry[1].is_finished():
            self._ending(*entry, seq)

    def close(self) -> None:
        """Requests that shutdown cuts off get their rows too."""
        try:
            while self._open and self.log.on:
                record, group = next(iter(self._open.values()))
                self._ending(record, group, group.seqs[0])
        except Exception as fault:
            self.log.fail(fault)
        self.log.close()

    def _record_of(self, group: Any) -> Record:
        return self._open[group.seqs[0].seq_id][0]

    def _ending(self, record: Record, group: Any, last: Any) -> None:
        for sequence in group.seqs:
            self._open.pop(sequence.seq_id, None)
        record.prompt_tokens = last.get_prompt_len()
        record.generated_tokens = sum(sequence.get_output_len() for sequence in group.seqs)
        record.stored_tokens = last.data.get_num_computed_tokens()
        record.finish_reason = v0.finish_reason(last)
        if group.metrics.first_token_time is not None and record.generated_tokens:
            record.first_token_ns = monotonic_ns_at(group.metrics.first_token_time)
        record.adapter = engine.adapter(group)
        if HASHES and self._allocator:
            count = record.stored_tokens // self._cache.block_size
            record.hashes = v0.block_hashes(self._manager, last, count)
            if v0.is_only_text(last):
                record.text = Text(last.get_token_ids(), record.stored_tokens, [])
        self._end(record)
        self._release(record)


HOOKS = Hooks(ENABLED, "_vpatch_trace")

attach = HOOKS.attach(open_log, Tracer)
add_seq_group = HOOKS.observe(before=Tracer.queued)
fork_seq = HOOKS.observe(before=Tracer.forked)
allocate = HOOKS.observe(before=Tracer.allocating)
grow = HOOKS.observe(before=Tracer.growing)
evict = HOOKS.result(Tracer.evicted)
preempt = HOOKS.observe(before=Tracer.preempted)
schedule = HOOKS.result(Tracer.scheduled)
free_seq = HOOKS.observe(before=Tracer.freeing)
reset = HOOKS.result(Tracer.cache_was_reset)
engine_dies = HOOKS.close(v0.scheduler_of_process)
