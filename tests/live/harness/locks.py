"""Locks between test runs on one machine. The kernel frees them when a run dies."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .paths import CACHE

WAIT_S = 1800


@contextmanager
def hold(name: str, slots: int = 1) -> Iterator[None]:
    """Waits until fewer than `slots` others hold `name`, then holds it."""
    folder = CACHE / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + WAIT_S
    while time.monotonic() < deadline:
        for slot in range(slots):
            with open(folder / f"{name}.{slot}", "w") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield
                return
        time.sleep(0.2)
    raise TimeoutError(f"other test runs held {folder / name}.* for {WAIT_S} s")
