"""A worker's step log, for either engine."""

from __future__ import annotations

import time
from typing import Any

from .. import settings
from ..recording import UNIX_OFFSET_NS, Method
from ..rowlog import RowLog, Sink, at_exit, file_sinks
from . import WORKER_VARIABLES
from .device import DeviceClock

# Read anew: a Ray actor imports the engine's modules, then gets the driver's variables, and only
# then imports the worker.
FILE = settings.lookup(*WORKER_VARIABLES)

_LINE = (
    '{"version":1,"kind":"worker","session":%s,"dp_rank":%d,"step":%d,"t_unix_ns":%d,"rank":%d,'
    '"execute_us":%d,"sample_us":%d,"scheduled_tokens":%s,"device_us":%s}\n'
)


class Share:
    """One worker's share of one step."""

    def __init__(self, session: str | None, dp_rank: int, step: int, tokens: int | None) -> None:
        self.session, self.dp_rank, self.step, self.tokens = session, dp_rank, step, tokens
        self.began_ns = time.monotonic_ns()
        #: The host's time in `execute_model` and then, if it is called, in `sample_tokens`.
        self.calls_ns: list[int] = []
        #: The device clock's marks before and after each of those calls.
        self.marks: list[Any] = []


def open_sinks(rank: int) -> list[Sink]:
    return file_sinks(FILE[0], f"{FILE[1]}.r{rank}") if FILE else []


class WorkerTimer:
    """Times one worker's calls. It does not keep the worker, and so the GPU's memory, alive."""

    def __init__(self, rank: int, sinks: list[Sink]) -> None:
        self.log = RowLog(f"the step log of worker {rank}", sinks, self._render, self._is_ready)
        #: The share being timed. It waits here between `execute_model` and `sample_tokens`.
        self.share: Share | None = None
        self._rank = rank
        self._clock: DeviceClock | None = None
        at_exit(self.close)

    def begin(self, worker: Any, share: Share) -> None:
        self.end()  # a pipeline stage that was never asked to sample
        try:
            self._clock = self._clock or DeviceClock.of(getattr(worker, "device", None))
            if self._clock:
                self._clock.begin_step()
            self.share = share
        except Exception as fault:
            self.log.fail(fault)

    def call(self, method: Method, *args: Any, **kwargs: Any) -> Any:
        """Calls a worker's method, and adds its time to the current share, if there is one."""
        share = self.share
        if share is None:
            return method(*args, **kwargs)
        self._mark(share)
        began_ns = time.monotonic_ns()
        try:
            result = method(*args, **kwargs)
        except BaseException:
            self.share = None
            raise
        share.calls_ns.append(time.monotonic_ns() - began_ns)
        self._mark(share)
        return result

    def end(self) -> None:
        share, self.share = self.share, None
        if share is not None and share.calls_ns:
            self.log.add(share)

    def close(self) -> None:
        self.end()
        self.log.close()

    def _mark(self, share: Share) -> None:
        if self._clock:
            try:
                share.marks.append(self._clock.mark())
            except Exception as fault:
                share.marks.append(None)
                self.log.fail(fault)

    def _is_ready(self, share: Share) -> bool:
        return self._clock is None or self._clock.has_passed(share.marks)

    def _render(self, shares: list[Share]) -> list[bytes]:
        return [self._line(share).encode() for share in shares]

    def _line(self, share: Share) -> str:
        device_us = self._clock.read_us(share.marks) if self._clock else None
        return _LINE % (
            "null" if share.session is None else f'"{share.session}"',
            share.dp_rank,
            share.step,
            share.began_ns + UNIX_OFFSET_NS,
            self._rank,
            share.calls_ns[0] // 1000,
            sum(share.calls_ns[1:]) // 1000,
            "null" if share.tokens is None else share.tokens,
            "null" if device_us is None else device_us,
        )
