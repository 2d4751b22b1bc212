"""Step timing's hooks in the V0 engine, scheduler and worker.

A step is one call of `step` or `step_async`. V0 may process the previous step's output from a
callback in the middle of the model's run, so `update_us` is all such time within the call.
"""

from __future__ import annotations

import weakref
from time import monotonic_ns
from typing import Any

from ..compat import v0
from ..recording import Hooks, Method, session_of
from ..rowlog import RowLog
from ..settings import SettingError, logger
from . import ENGINE_FILE, WORKER_FILE
from .engine import Step, open_log
from .worker import Share, WorkerTimer, open_sinks, setting

#: This process's timers by virtual engine, of which there is one for each pipeline stage. V0's
#: batches take no stamp, so this is how the worker in the engine's process learns the step.
_timers: dict[int, EngineTimer] = {}


class EngineTimer:
    """Times the steps of one scheduler, one at a time."""

    def __init__(self, log: RowLog[Step], scheduler: Any) -> None:
        self.log = log
        self.session = session_of(scheduler)
        self.step = 1
        self.tokens = self._prefill = self._sequences = 0
        self._scheduler = weakref.proxy(scheduler)
        self._allocator = v0.gpu_allocator(scheduler)
        self._engine = self.session, 0, v0.capacity_blocks(scheduler)
        self._began = self.schedule_ns = self.update_ns = self._cache_size = 0
        self._counts = 0, 0

    def close(self) -> None:
        self.log.close()

    def begin(self) -> None:
        self._began = monotonic_ns()
        self.schedule_ns = self.update_ns = 0
        # With multi-step scheduling a step may skip the scheduler, and decode the last batch again.
        self.tokens, self._prefill = self._sequences, 0

    def scheduled(self, batch: Any) -> None:
        scheduler = self._scheduler
        self._prefill = sum(prefill.computed_tokens for prefill in v0.prefills(scheduler, batch))
        self.tokens = self._prefill + v0.decode_tokens(batch)
        self._sequences = len(batch[0])
        self._cache_size = v0.cache_size(self._allocator)
        self._counts = len(scheduler.running), len(scheduler.waiting) + len(scheduler.swapped)

    def end(self) -> None:
        if not self.tokens:
            return
        ended = monotonic_ns()
        batch = (
            self._engine,
            self.step,
            self.tokens,
            self._prefill,
            self._began,
            self._began + self.schedule_ns,
            0,
            self._cache_size,
            self._counts,
        )
        self.log.add((batch, ended - self.update_ns, ended))
        self.step += 1


def _open_engine_log() -> RowLog[Step]:
    # A V0 worker has no constructor to hook, so its path is tried here, while start-up can stop.
    for sink in open_sinks(0, setting()):
        sink.close()
    return open_log()


def _begin(engine: Any, virtual_engine: int) -> EngineTimer | None:
    timer: EngineTimer | None = getattr(engine.scheduler[virtual_engine], "_vpatch_timer", None)
    if timer is None or not (timer.log.on or WORKER_FILE):
        _timers.pop(virtual_engine, None)
        return None
    _timers[virtual_engine] = timer
    timer.begin()
    return timer


# The worker needs the engine's step number even when the engine logs nothing itself.
COUNTING = Hooks(bool(ENGINE_FILE or WORKER_FILE), "_vpatch_timer")
ENGINE = Hooks(bool(ENGINE_FILE), "_vpatch_timer")
WORKER = Hooks(bool(WORKER_FILE), "_vpatch_timer")

attach = COUNTING.attach(_open_engine_log, EngineTimer)


@COUNTING.custom
def step(method: Method) -> Method:
    def timed(engine: Any) -> Any:
        timer = _begin(engine, 0)
        outputs = method(engine)
        if timer:
            timer.end()
        return outputs

    return timed


@COUNTING.custom
def step_async(method: Method) -> Method:
    async def timed(engine: Any, virtual_engine: int) -> Any:
        timer = _begin(engine, virtual_engine)
        outputs = await method(engine, virtual_engine)
        if timer:
            timer.end()
        return outputs

    return timed


@COUNTING.custom
def schedule(method: Method) -> Method:
    def timed(scheduler: Any) -> Any:
        began = monotonic_ns()
        batch = method(scheduler)
        if timer := getattr(scheduler, "_vpatch_timer", None):
            timer.schedule_ns = monotonic_ns() - began
            try:
                timer.scheduled(batch)
            except Exception as fault:
                scheduler._vpatch_timer = None
                timer.tokens = 0
                timer.log.fail(fault)
        return batch

    return timed


@ENGINE.custom
def process_outputs(method: Method) -> Method:
    def timed(engine: Any, ctx: Any, *args: Any, **kwargs: Any) -> Any:
        began = monotonic_ns()
        result = method(engine, ctx, *args, **kwargs)
        if timer := _timers.get(engine.scheduler_contexts.index(ctx)):
            timer.update_ns += monotonic_ns() - began
        return result

    return timed


class CountingWorkerTimer(WorkerTimer):
    """Outside the engine's process, a worker can only count its own steps."""

    steps = 0

    def next_share(self, request: Any) -> Share:
        engine = _timers.get(request.virtual_engine) if request else None
        if engine:
            return Share(engine.session, 0, engine.step, engine.tokens)
        return Share(None, 0, self.steps + 1, None)


def _worker_timer(worker: Any) -> CountingWorkerTimer:
    if not hasattr(worker, "_vpatch_timer"):
        rank = getattr(worker, "rank", 0)
        try:
            sinks = open_sinks(rank, setting())
        except SettingError as error:  # on another node, and too late to stop start-up
            logger("log").warning("%s; this worker writes no rows", error)
            sinks = []
        worker._vpatch_timer = CountingWorkerTimer(rank, sinks, worker)
    timer: CountingWorkerTimer = worker._vpatch_timer
    return timer


@WORKER.custom
def execute_model(method: Method) -> Method:
    def timed(worker: Any, execute_model_req: Any = None) -> Any:
        timer = _worker_timer(worker)
        if not timer.log.on:
            return method(worker, execute_model_req)
        timer.begin(timer.next_share(execute_model_req))
        outputs = timer.call(method, worker, execute_model_req)
        if outputs is None:  # no step: the engine has gone idle
            timer.share = None
        else:
            timer.steps += 1
            timer.end()
        return outputs

    return timed
