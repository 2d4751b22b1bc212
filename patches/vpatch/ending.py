"""Gets the recorders' last rows to the disk, however vLLM ends its processes."""

from __future__ import annotations

import importlib
import os
import time
from contextlib import suppress
from multiprocessing.util import Finalize
from typing import IO, Any, Callable

Method = Callable[..., Any]

FLUSH_INTERVAL_S = 1.0
#: The longest that an engine's end is put off, which is what vLLM gave it up to 0.21.0.
GRACE_S = 5.0
#: A process keeps this file open for as long as it has rows to lose, which others can see.
_SIGN = os.path.realpath(__file__)


def sign_of_open_log() -> IO[bytes]:
    return open(_SIGN, "rb", buffering=0)


def at_end(action: Callable[[], None], of: object = None) -> Finalize[None]:
    """Runs `action` when `of` is freed or this process ends, the latest registered first.

    `action` must not refer to `of`. `atexit` would not do: vLLM's forked processes skip it.
    """
    return Finalize(of, action, exitpriority=0)


def after_logs_close(shutdown: Method) -> Method:
    """For the front end's `shutdown(procs, timeout)`, whose timeout is 0 from 0.22.0.

    Engines and workers would be killed, queued rows and all. They close their logs first thing,
    and only that is waited for.
    """

    def patient(procs: Any, timeout: float | None = None, *args: Any, **kwargs: Any) -> Any:
        began = time.monotonic()
        if (timeout or 0) < GRACE_S and not any(hasattr(each, "_vpatch_told") for each in procs):
            writers = [each for each in procs if _has_open_log(each)]
            for process in writers:
                process._vpatch_told = True
                process.terminate()
            while any(map(_has_open_log, writers)) and time.monotonic() - began < GRACE_S:
                time.sleep(0.02)
        return shutdown(procs, timeout, *args, **kwargs)

    return patient


def after_flush(shutdown: Method) -> Method:
    """For a method that kills Ray actors, which get no signal and cannot be called while busy."""

    def patient(owner: Any, *args: Any, **kwargs: Any) -> Any:
        wait_for_flush(owner)
        return shutdown(owner, *args, **kwargs)

    return patient


def wait_for_flush(owner: Any) -> None:
    """Lets the logs of other processes write what they have, once for each `owner`."""
    if not hasattr(owner, "_vpatch_waited"):
        owner._vpatch_waited = True
        time.sleep(FLUSH_INTERVAL_S * 1.2)


def _has_open_log(process: Any) -> bool:
    """Whether it has, or a process below it."""
    psutil = importlib.import_module("psutil")  # vLLM needs it too
    family = []
    with suppress(psutil.Error):
        if process.is_alive():
            family = [psutil.Process(process.pid)]
            family += family[0].children(recursive=True)
    for member in family:
        with suppress(psutil.Error, OSError):
            if any(file.path == _SIGN for file in member.open_files()):
                return True
    return False
