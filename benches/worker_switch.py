"""A worker extension with which `worker_cost.py` turns the worker's log off and on."""

from __future__ import annotations

import random
import time
from typing import Any

#: The steps of a turn.
TURN = 16


class Switch:
    _vpatch_timer: Any
    execute_model: Any

    def begin_turns(self) -> None:
        """From now on turns come in pairs, one with the log and one without, in either order."""
        timer = self._vpatch_timer
        self._turns: list[tuple[bool, int]] = []
        self._plain, self._writer_ns = self.execute_model, self._writers_time_ns()
        steps = 0

        def switching(batch: Any, *args: Any, **kwargs: Any) -> Any:
            nonlocal steps
            if batch.total_num_scheduled_tokens:
                if steps % TURN == 0:
                    is_second = len(self._turns) % 2
                    timer.log.on = not timer.log.on if is_second else random.random() < 0.5
                    self._turns.append((timer.log.on, time.perf_counter_ns()))
                steps += 1
            return self._plain(batch, *args, **kwargs)

        self.execute_model = switching

    def end_turns(self) -> dict[str, Any]:
        """A step's microseconds in each turn, and the writer's CPU time for a row."""
        self.execute_model, self._vpatch_timer.log.on = self._plain, True
        time.sleep(1.5)
        turns: dict[bool, list[float]] = {True: [], False: []}
        for (is_on, began), (_, ended) in zip(self._turns, self._turns[1:]):
            turns[is_on].append((ended - began) / TURN / 1000)
        writer_us = (self._writers_time_ns() - self._writer_ns) / len(turns[True]) / TURN / 1000
        return {"on": turns[True], "off": turns[False], "writer": writer_us}

    def _writers_time_ns(self) -> int:
        writer = self._vpatch_timer.log._writer
        return time.clock_gettime_ns(time.pthread_getcpuclockid(writer.ident))
