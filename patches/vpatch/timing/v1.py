"""Step timing's hooks in the V1 engine.

What is known once a batch is scheduled travels on the batch itself, as `_vpatch_batch`. That pairs
it with the right output when steps overlap, and tells a worker in any process which step it is
running. Polls and start-up's made-up batches have no such stamp, and get no row.
"""

from __future__ import annotations

import weakref
from time import monotonic_ns
from typing import Any

from .. import ending
from ..compat import v1
from ..recording import Hooks, Method, session_of, wrap_method
from ..rowlog import RowLog
from ..settings import logger
from . import ENGINE_FILE, WORKER_FILE
from .engine import Step, open_log
from .v1_worker import time_model_runner


class EngineTimer:
    """Times the steps of one scheduler."""

    def __init__(self, log: RowLog[Step], scheduler: Any) -> None:
        self.log = log
        self._step = self._connector_ns = 0
        self._has_failed = False
        #: The tokens still to prefill, by request.
        self._prefilling: dict[str, int] = {}
        self._connector: Any = None
        self.bind(scheduler)
        wrap_method(scheduler, "schedule", self._stamping)
        if ENGINE_FILE:
            wrap_method(scheduler, "update_from_output", self._logging)

    def bind(self, scheduler: Any) -> None:
        self._scheduler = weakref.ref(scheduler)
        self._pool = v1.block_pool(scheduler)
        self._engine = session_of(scheduler), v1.dp_rank(scheduler), self._pool.num_gpu_blocks
        connector = v1.kv_connector(scheduler)
        if connector is not None and id(connector) != self._connector:
            self._connector = id(connector)
            wrap_method(connector, "build_connector_meta", self._timing_connector)

    def close(self) -> None:
        self.log.close()

    def _stamping(self, schedule: Method) -> Method:
        def timed(*args: Any, **kwargs: Any) -> Any:
            began = monotonic_ns()
            output = schedule(*args, **kwargs)
            ended = monotonic_ns()
            if self._has_failed or not (self.log.on or WORKER_FILE):
                return output
            try:
                if tokens := output.total_num_scheduled_tokens:
                    scheduler: Any = self._scheduler()
                    only_decodes = (
                        tokens == len(output.num_scheduled_tokens)
                        and not output.scheduled_new_reqs
                        and not self._prefilling
                    )
                    self._step += 1
                    output._vpatch_batch = (
                        self._engine,
                        self._step,
                        tokens,
                        0 if only_decodes else self._count_prefill(scheduler.requests, output),
                        began,
                        ended,
                        self._connector_ns,
                        len(self._pool.cached_block_hash_to_block),
                        v1.request_counts(scheduler),
                    )
            except Exception as fault:
                self._has_failed = True
                self.log.fail(fault)
            return output

        return timed

    def _logging(self, update_from_output: Method) -> Method:
        def timed(scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
            began = monotonic_ns()
            result = update_from_output(scheduler_output, *args, **kwargs)
            if batch := getattr(scheduler_output, "_vpatch_batch", None):
                self.log.add((batch, began, monotonic_ns()))
            return result

        return timed

    def _timing_connector(self, build: Method) -> Method:
        def timed(*args: Any, **kwargs: Any) -> Any:
            began = monotonic_ns()
            metadata = build(*args, **kwargs)
            self._connector_ns = monotonic_ns() - began
            return metadata

        return timed

    def _count_prefill(self, requests: dict[str, Any], output: Any) -> int:
        """The prefill tokens in a batch, without a look at the requests that only decode."""
        prefilling, total = self._prefilling, 0
        for request_id, found_cached in v1.admissions(output):
            prefilling[request_id] = requests[request_id].num_tokens - found_cached
        for request_id, left in list(prefilling.items()):
            count = min(output.num_scheduled_tokens.get(request_id, 0), left)
            total += count
            if count < left and request_id in requests:
                prefilling[request_id] = left - count
            else:
                del prefilling[request_id]
        return total


# Workers need the engine's stamp even when the engine logs nothing itself.
HOOKS = Hooks(bool(ENGINE_FILE or WORKER_FILE), "_vpatch_timer")

attach = HOOKS.attach(open_log, EngineTimer)
stop_engines = HOOKS.custom(ending.after_logs_close)
stop_actors = HOOKS.custom(ending.after_flush)


@HOOKS.custom
def adopt(init: Method) -> Method:
    attached = HOOKS.attach(open_log, EngineTimer, lambda core: core.scheduler)(init)

    def adopting(core: Any, *args: Any, **kwargs: Any) -> None:
        attached(core, *args, **kwargs)
        if WORKER_FILE and v1.calls_model_runners(core):
            try:
                core.model_executor.collective_rpc(time_model_runner, args=(WORKER_FILE,))
            except Exception as fault:
                message = "vllm-patch: Ray's workers write no step log, and serving goes on: %r"
                logger("log").warning(message, fault)

    return adopting


def _scheduler_once_workers_have_written(core: Any) -> Any:
    if WORKER_FILE and v1.kills_workers(core):
        ending.wait_for_flush(core)
    return getattr(core, "scheduler", None)


shutdown = HOOKS.close(_scheduler_once_workers_have_written)
