"""A worker extension with which `worker_cost.py` turns the worker's log off and on."""

from __future__ import annotations

from typing import Any


class Switch:
    _vpatch_timer: Any

    def switch_log(self, state: str) -> None:
        self._vpatch_timer.log.on = state == "on"
