"""Step timing's hooks in the V1 worker. A batch's stamp, from `v1`, says which step it is."""

from __future__ import annotations

from typing import Any

from ..compat import v1
from ..recording import Hooks, Method
from .worker import FILE, Share, WorkerTimer, open_sinks

WORKER = Hooks(bool(FILE), "_vpatch_timer")

shutdown = WORKER.close()


@WORKER.custom
def attach(init: Method) -> Method:
    def attached(worker: Any, *args: Any, **kwargs: Any) -> None:
        init(worker, *args, **kwargs)
        rank = getattr(worker, "rank", 0)
        worker._vpatch_timer = WorkerTimer(rank, open_sinks(rank))

    return attached


@WORKER.custom
def execute_model(method: Method) -> Method:
    def timed(worker: Any, scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
        timer = getattr(worker, "_vpatch_timer", None)
        batch = getattr(scheduler_output, "_vpatch_batch", None)
        if timer is None or batch is None or not timer.log.on:
            return method(worker, scheduler_output, *args, **kwargs)
        (session, dp_rank, _), step, tokens = batch[:3]
        timer.begin(worker, Share(session, dp_rank, step, tokens))
        output = timer.call(method, worker, scheduler_output, *args, **kwargs)
        if output is not None or not v1.samples_separately(worker):
            timer.end()
        return output

    return timed


@WORKER.custom
def sample_tokens(method: Method) -> Method:
    def timed(worker: Any, *args: Any, **kwargs: Any) -> Any:
        timer = getattr(worker, "_vpatch_timer", None)
        if timer is None:
            return method(worker, *args, **kwargs)
        output = timer.call(method, worker, *args, **kwargs)
        timer.end()
        return output

    return timed
