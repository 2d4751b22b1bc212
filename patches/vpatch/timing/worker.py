"""A worker's step log, for either engine."""

from __future__ import annotations

import time
import weakref
from typing import Any, Tuple

from .. import settings
from ..ending import at_end
from ..recording import UNIX_OFFSET_NS, Method
from ..rowlog import RowLog
from ..sinks import Sink, file_sinks
from . import WORKER_VARIABLES
from .device import DeviceClock

#: A variable's name and value.
Setting = Tuple[str, str]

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


def setting() -> Setting | None:
    return settings.lookup(*WORKER_VARIABLES)


def open_sinks(rank: int, file: Setting | None) -> list[Sink]:
    return file_sinks(file[0], f"{file[1]}.r{rank}") if file else []


class WorkerTimer:
    """Times one worker's calls. It does not keep the worker, and so the GPU's memory, alive."""

    def __init__(self, rank: int, sinks: list[Sink], worker: Any) -> None:
        self.log = RowLog(f"the step log of worker {rank}", sinks, self._render, self._is_ready)
        #: The share being timed. It waits here between `execute_model` and `sample_tokens`.
        self.share: Share | None = None
        self._rank = rank
        self._clock: DeviceClock | None = None
        #: Until the first step, by which time it has its device.
        self._worker: Any = weakref.ref(worker)
        self._expects_first_step = False
        at_end(self.close, of=worker)

    def start_up_has_ended(self, *_: Any, **__: Any) -> None:
        self._expects_first_step = self._worker is not None

    def passes_over(self, tokens: int) -> None:
        """Notes a batch that says of no step, as those of start-up do."""
        if tokens and self._expects_first_step and self.log.on:
            self._expects_first_step = False
            settings.logger("log").warning(
                "vllm-patch: worker %d writes no rows, as its engine numbers no steps. The engine"
                " needs step-timing and %s too",
                self._rank,
                WORKER_VARIABLES[0],
            )

    def begin(self, share: Share) -> None:
        self.end()  # a pipeline stage that was never asked to sample
        try:
            if self._worker:
                self._clock = DeviceClock.of(getattr(self._worker(), "device", None))
                self._worker, self._expects_first_step = None, False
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
