"""Measures GPU time with CUDA events, and never waits for the GPU.

The serving thread only records events. The log's thread asks whether they have passed, and reads
them once they have.
"""

from __future__ import annotations

import ctypes
import sys
from typing import Any, Sequence

CU_STREAM_CAPTURE_MODE_RELAXED = 2


class DeviceClock:
    """The clock of one CUDA device."""

    def __init__(self, cuda: Any, device: Any) -> None:
        self._cuda = cuda
        self._device = device
        self._stream: Any = None
        self._spare_events: list[Any] = []
        self._reader_is_set_up = False

    @classmethod
    def of(cls, device: Any) -> DeviceClock | None:
        """None for any other kind of device, ROCm's included, which torch also calls `cuda`."""
        if getattr(device, "type", None) != "cuda":
            return None
        torch = sys.modules["torch"]
        return cls(torch.cuda, device) if torch.version.cuda else None

    def begin_step(self) -> None:
        """Finds the stream to mark. That takes torch longer than a mark does."""
        capturing = self._cuda.is_current_stream_capturing()
        self._stream = None if capturing else self._cuda.current_stream(self._device)

    def mark(self) -> Any:
        """An event behind the work queued so far; None if it would become part of a CUDA graph."""
        if self._stream is None:
            return None
        spare = self._spare_events
        event = spare.pop() if spare else self._cuda.Event(enable_timing=True)
        event.record(self._stream)
        return event

    def has_passed(self, marks: Sequence[Any]) -> bool:
        if not self._reader_is_set_up:
            self._set_up_reader()
        return not marks or marks[-1] is None or bool(marks[-1].query())  # they pass in order

    def read_us(self, marks: Sequence[Any]) -> int | None:
        """The time within pairs of marks, if it is known. The marks are then used again."""
        if None in marks or not self.has_passed(marks):
            return None
        total_ms = sum(start.elapsed_time(end) for start, end in zip(marks[::2], marks[1::2]))
        self._spare_events.extend(marks)
        return int(total_ms * 1000)

    def _set_up_reader(self) -> None:
        # A new thread starts on device 0, and would put a context there.
        self._cuda.set_device(self._device)
        # While any thread captures a graph, a query from another one ruins the capture, unless
        # the thread that asks is in relaxed mode. torch has no call for that.
        mode = ctypes.c_int(CU_STREAM_CAPTURE_MODE_RELAXED)
        status = ctypes.CDLL("libcuda.so.1").cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
        if status:
            raise RuntimeError(f"cuThreadExchangeStreamCaptureMode returned {status}")
        self._reader_is_set_up = True
