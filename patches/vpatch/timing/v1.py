"""Step timing's hooks in the V1 scheduler.

What is known once a batch is scheduled travels on the batch itself, as `_vpatch_batch`. That pairs
it with the right output when steps overlap, and tells a worker in any process which step it is
running. Polls and start-up's made-up batches have no such stamp, and get no row.
"""

from __future__ import annotations

from time import monotonic_ns
from typing import Any

from ..compat import v1
from ..recording import Hooks, Method, session_of
from ..rowlog import RowLog
from . import ENGINE_FILE, WORKER_FILE
from .engine import Step, open_log


class EngineTimer:
    """The state that one scheduler's hooks share."""

    def __init__(self, log: RowLog[Step], scheduler: Any) -> None:
        self.log = log
        self.pool = v1.block_pool(scheduler)
        self.engine = session_of(scheduler), v1.dp_rank(scheduler), self.pool.num_gpu_blocks
        self.request_counts = v1.request_counts(scheduler)
        self.step = 0
        self.connector_ns = 0
        #: The tokens still to prefill, by request.
        self.prefilling: dict[str, int] = {}
        if (connector := v1.kv_connector(scheduler)) is not None:
            # Connectors come from any package, so there is no one class to decorate.
            connector.build_connector_meta = self._timed(connector.build_connector_meta)

    def count_prefill(self, requests: dict[str, Any], output: Any) -> int:
        """The prefill tokens in a batch, without a look at the requests that only decode."""
        prefilling, total = self.prefilling, 0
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

    def close(self) -> None:
        self.log.close()

    def _timed(self, build: Method) -> Method:
        def timed(*args: Any, **kwargs: Any) -> Any:
            began = monotonic_ns()
            metadata = build(*args, **kwargs)
            self.connector_ns = monotonic_ns() - began
            return metadata

        return timed


# Workers need the engine's stamp even when the engine logs nothing itself.
STAMPING = Hooks(bool(ENGINE_FILE or WORKER_FILE), "_vpatch_timer")
ENGINE = Hooks(bool(ENGINE_FILE), "_vpatch_timer")

attach = STAMPING.attach(open_log, EngineTimer)
shutdown = ENGINE.close(lambda core: getattr(core, "scheduler", None))
stop_engines = STAMPING.grace()


@STAMPING.custom
def schedule(method: Method) -> Method:
    def timed(*args: Any, **kwargs: Any) -> Any:  # naming `self` would cost a copy of `args`
        began = monotonic_ns()
        output = method(*args, **kwargs)
        ended = monotonic_ns()
        scheduler = args[0]
        timer = getattr(scheduler, "_vpatch_timer", None)
        if timer is None or not (timer.log.on or WORKER_FILE):
            return output
        try:
            if tokens := output.total_num_scheduled_tokens:
                only_decodes = (
                    tokens == len(output.num_scheduled_tokens)
                    and not output.scheduled_new_reqs
                    and not timer.prefilling
                )
                timer.step += 1
                output._vpatch_batch = (
                    timer.engine,
                    timer.step,
                    tokens,
                    0 if only_decodes else timer.count_prefill(scheduler.requests, output),
                    began,
                    ended,
                    timer.connector_ns,
                    len(timer.pool.cached_block_hash_to_block),
                    timer.request_counts(),
                )
        except Exception as fault:
            scheduler._vpatch_timer = None
            timer.log.fail(fault)
        return output

    return timed


@ENGINE.custom
def update(method: Method) -> Method:
    def timed(*args: Any, **kwargs: Any) -> Any:
        began = monotonic_ns()
        result = method(*args, **kwargs)
        output = args[1] if len(args) > 1 else kwargs.get("scheduler_output")
        batch = getattr(output, "_vpatch_batch", None)
        if batch and (timer := args[0]._vpatch_timer):
            timer.log.add((batch, began, monotonic_ns()))
        return result

    return timed
