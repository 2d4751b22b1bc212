"""The engine's step log. Its rows are plain tuples, because making one is most of a step's cost."""

from __future__ import annotations

from typing import Tuple

from ..recording import UNIX_OFFSET_NS
from ..rowlog import RowLog
from ..sinks import file_sinks
from . import ENGINE_FILE

#: Session, data-parallel rank and capacity in blocks.
Engine = Tuple[str, int, int]
#: Engine, step, tokens, prefill tokens, `monotonic_ns` before and after scheduling, connector ns,
#: cache size, and the running and waiting requests.
Batch = Tuple[Engine, int, int, int, int, int, int, int, Tuple[int, int]]
#: The batch, and `monotonic_ns` before and after its output was processed.
Step = Tuple[Batch, int, int]

_LINE = (
    b'{"version":1,"kind":"step","session":"%s","dp_rank":%d,"step":%%d,"t_unix_ns":%%d,'
    b'"step_us":%%d,"schedule_us":%%d,"execute_us":%%d,"update_us":%%d,"connector_us":%%d,'
    b'"cache_size":%%d,"capacity_blocks":%d,"running":%%d,"waiting":%%d,'
    b'"scheduled_tokens":%%d,"prefill_tokens":%%d,"decode_tokens":%%d}\n'
)


def open_log() -> RowLog[Step]:
    return RowLog("the step log", file_sinks(*ENGINE_FILE) if ENGINE_FILE else [], render)


def render(steps: list[Step]) -> list[bytes]:
    """Formats the steps of one engine."""
    if not steps:
        return []
    session, dp_rank, capacity = steps[0][0][0]
    line = _LINE % (session.encode(), dp_rank, capacity)
    lines = []
    for batch, executed, updated in steps:
        _, step, tokens, prefill, began, scheduled, connector_ns, cached, (running, waiting) = batch
        schedule_us = (scheduled - began) // 1000
        execute_us = (executed - scheduled) // 1000
        update_us = (updated - executed) // 1000
        values = (
            step,
            began + UNIX_OFFSET_NS,
            schedule_us + execute_us + update_us,
            schedule_us,
            execute_us,
            update_us,
            connector_ns // 1000,
            cached,
            running,
            waiting,
            tokens,
            prefill,
            tokens - prefill,
        )
        lines.append(line % values)
    return lines
