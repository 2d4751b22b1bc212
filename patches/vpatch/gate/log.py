"""The gate's logger. vLLM's log format leaves out a logger's name, so each line carries it."""

from __future__ import annotations

import logging

from .. import settings


def _name_the_patch(record: logging.LogRecord) -> bool:
    record.msg = f"precache-gate: {record.msg}"
    return True


log = settings.logger("gate")
log.addFilter(_name_the_patch)
