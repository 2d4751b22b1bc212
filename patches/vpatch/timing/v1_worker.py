"""Step timing's hooks in the V1 worker. A batch's stamp, from `v1`, says which step it is.

They go on the worker object, whatever its class, since platform plugins bring their own. The
variable is read only then: a Ray actor imports vLLM before it gets the driver's variables.
"""

from __future__ import annotations

import functools
from typing import Any

from ..compat import v1
from ..recording import Method, watch, wrap_method
from .worker import Setting, Share, WorkerTimer, open_sinks, setting


def attach(init: Method) -> Method:
    """For the `__init__` of vLLM's own worker, which early releases make with no wrapper."""

    @functools.wraps(init)
    def attached(worker: Any, *args: Any, **kwargs: Any) -> None:
        init(worker, *args, **kwargs)
        _start(worker, getattr(worker, "rank", 0), setting())

    return attached


def adopt(init_worker: Method) -> Method:
    """For the method by which a wrapper makes a worker of any class."""

    @functools.wraps(init_worker)
    def adopting(wrapper: Any, *args: Any, **kwargs: Any) -> None:
        init_worker(wrapper, *args, **kwargs)
        if (file := setting()) and v1.is_in_use():
            _start(wrapper.worker, v1.worker_rank(wrapper), file)

    return adopting


def time_model_runner(wrapper: Any, engines_file: Setting) -> None:
    """The engine has this run in each worker of a compiled Ray graph, which skips the worker."""
    worker = wrapper.worker
    _start(worker, v1.worker_rank(wrapper), setting() or engines_file)
    _time_calls(worker.model_runner, worker._vpatch_timer)


def _start(worker: Any, rank: int, file: Setting | None) -> None:
    if file is None or hasattr(worker, "_vpatch_timer"):
        return
    timer = worker._vpatch_timer = WorkerTimer(rank, open_sinks(rank, file), worker)
    _time_calls(worker, timer)
    if hasattr(worker, "shutdown"):
        watch(worker, "shutdown", timer.log, before=lambda *_, **__: timer.close(), always=True)
    if hasattr(worker, "compile_or_warm_up_model"):
        watch(worker, "compile_or_warm_up_model", timer.log, after=timer.start_up_has_ended)


def _time_calls(owner: Any, timer: WorkerTimer) -> None:
    samples_separately = v1.samples_separately(owner)

    def executing(execute_model: Method) -> Method:
        def timed(scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
            batch = getattr(scheduler_output, "_vpatch_batch", None)
            if batch is None or not timer.log.on:
                timer.passes_over(getattr(scheduler_output, "total_num_scheduled_tokens", 0))
                return execute_model(scheduler_output, *args, **kwargs)
            (session, dp_rank, _), step, tokens = batch[:3]
            timer.begin(Share(session, dp_rank, step, tokens))
            output = timer.call(execute_model, scheduler_output, *args, **kwargs)
            if output is not None or not samples_separately:
                timer.end()
            return output

        return timed

    def sampling(sample_tokens: Method) -> Method:
        def timed(*args: Any, **kwargs: Any) -> Any:
            output = timer.call(sample_tokens, *args, **kwargs)
            timer.end()
            return output

        return timed

    try:
        wrap_method(owner, "execute_model", executing)
        if samples_separately:
            wrap_method(owner, "sample_tokens", sampling)
    except Exception as fault:
        timer.log.fail(fault)
