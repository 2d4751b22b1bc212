"""A JSON Lines log that costs the serving thread one list append for each row.

A thread of the log's own formats the rows and writes them, so a slow or full disk never reaches
the engine.
"""

from __future__ import annotations

import threading
from itertools import takewhile
from typing import Callable, Generic, Sequence, TypeVar

from . import settings
from .ending import FLUSH_INTERVAL_S, at_end, sign_of_open_log
from .sinks import Introduce, Sink

Row = TypeVar("Row")

#: How long shutdown waits for a disk that does not answer.
CLOSE_TIMEOUT_S = 3.0
#: The most rows that may wait for the writer. A large row counts as several.
BACKLOG = 50_000


class RowLog(Generic[Row]):
    """Queues rows from one thread. With no sink it is off from the start.

    `render` turns rows into lines, and `ready` holds a row back until it can be rendered.
    These and `introduce` run on the writer's thread.
    """

    def __init__(
        self,
        name: str,
        sinks: Sequence[Sink],
        render: Callable[[list[Row]], list[bytes]],
        ready: Callable[[Row], bool] | None = None,
        introduce: Introduce = bytes,
    ) -> None:
        self.on = bool(sinks)
        self._introduce = introduce
        self._name, self._sinks, self._render, self._ready = name, sinks, render, ready
        self._rows: list[Row] = []
        # Each counter has one writing thread, so neither thread takes a lock.
        self._added = self._dropped = 0
        self._allowed, self._reported = BACKLOG, 0
        self._failed = False
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._run, name=f"vpatch {name}", daemon=True)
        self._sign = sign_of_open_log()
        self._closer = at_end(self.close)
        if sinks:
            self._writer.start()

    def add(self, row: Row, size: int = 1) -> None:
        if self._added < self._allowed:
            self._added += size
            self._rows.append(row)
        else:
            self._dropped += 1

    def fail(self, error: Exception) -> None:
        """Turns the recorder off, with one warning. Rows already queued are still written."""
        self.on = False
        self._closing.set()
        if not self._failed:
            self._failed = True
            settings.logger("log").warning(
                "vllm-patch: %s is now off, and serving goes on: %r",
                self._name,
                error,
                exc_info=None if isinstance(error, OSError) else error,
            )

    def close(self) -> None:
        """Writes what is queued and stops."""
        self.on = False
        self._closing.set()
        # The garbage collector may call this on any thread.
        if self._sinks and threading.current_thread() is not self._writer:
            self._writer.join(CLOSE_TIMEOUT_S)
        self._sign.close()
        self._closer.cancel()

    def _run(self) -> None:
        try:
            while not self._closing.wait(FLUSH_INTERVAL_S):
                self._flush(self._ready)
            self._flush(None)
            for sink in self._sinks:
                sink.close()
        except Exception as error:
            self.fail(error)

    def _flush(self, ready: Callable[[Row], bool] | None) -> None:
        rows = list(takewhile(ready, self._rows)) if ready else self._rows[:]
        del self._rows[: len(rows)]
        dropped = self._dropped - self._reported
        self._allowed = self._added + BACKLOG - len(self._rows)
        lines = self._render(rows)
        if dropped:
            if not self._reported:
                settings.logger("log").warning(
                    "vllm-patch: %s is dropping rows, as its file is too slow", self._name
                )
            self._reported += dropped
            lines.append(b'{"version":1,"kind":"dropped","rows":%d}\n' % dropped)
        if lines:
            for sink in self._sinks:
                sink.write(lines, self._introduce)
