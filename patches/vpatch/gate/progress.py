"""How far the replay has come: what `/vpatch/ready` and the log report."""

from __future__ import annotations

import enum
import time

from .log import log

LOG_INTERVAL_S = 5.0


class State(enum.IntEnum):
    """The outcome of two modes is the greater of theirs."""

    WARMING = enum.auto()
    READY = enum.auto()
    SKIPPED = enum.auto()
    FAILED = enum.auto()


class Progress:
    def __init__(self) -> None:
        self.state = State.WARMING
        self.done = 0
        self.total = 0
        self.prompt_tokens = 0
        self.paths_done = self.paths_skipped = self.paths_total = 0
        self._started = self._logged = time.monotonic()
        self._finished: float | None = None

    def count(self, prompt_tokens: int) -> None:
        """Notes one answered request."""
        self.done += 1
        self.prompt_tokens += prompt_tokens
        self._log_now_and_then()

    def count_path(self, was_skipped: bool) -> None:
        self.paths_done += not was_skipped
        self.paths_skipped += was_skipped
        self._log_now_and_then()

    def _log_now_and_then(self) -> None:
        if time.monotonic() - self._logged >= LOG_INTERVAL_S:
            self._logged = time.monotonic()
            log.info("%s", self)

    def finish(self, state: State) -> None:
        self.state = state
        self._finished = time.monotonic()

    def report(self) -> dict[str, object]:
        paths = {"done": self.paths_done, "skipped": self.paths_skipped, "total": self.paths_total}
        return {
            "state": self.state.name.lower(),
            "done": self.done,
            "total": self.total,
            "prompt_tokens": self.prompt_tokens,
            "elapsed_s": round((self._finished or time.monotonic()) - self._started, 3),
            **({"paths": paths} if self.paths_total else {}),
        }

    def __str__(self) -> str:
        line = "{state}, {done}/{total} requests, {prompt_tokens} prompt tokens, {elapsed_s:.1f} s"
        paths = f", {self.paths_done}/{self.paths_total} paths" if self.paths_total else ""
        return line.format_map(self.report()) + paths
