"""Measures GPU time with CUDA events, and never waits for the GPU.

The serving thread only records events. The log's thread asks whether they have passed, and reads
them once they have. Both call the driver directly: torch's wrappers take several times as long,
and the two threads share one interpreter lock.
"""

from __future__ import annotations

import ctypes
import sys
from typing import Any, Optional, Sequence

#: An event's handle. None stands for one that would have become part of a CUDA graph.
Mark = Optional[ctypes.c_void_p]

CU_STREAM_CAPTURE_MODE_RELAXED = 2
CUDA_ERROR_NOT_READY = 600


class DeviceClock:
    """The clock of one CUDA device."""

    def __init__(self, torch: Any, device: Any) -> None:
        self._cuda = torch.cuda
        self._index = torch.cuda.current_device() if device.index is None else device.index
        self._current_stream = torch._C._cuda_getCurrentRawStream
        self._driver = ctypes.PyDLL("libcuda.so.1")  # the calls are too short to give up the lock
        self._stream = ctypes.c_void_p()
        self._capturing = ctypes.c_int()
        self._to_capturing = ctypes.byref(self._capturing)
        self._events: list[Any] = []  # torch frees them with this list
        self._spare: list[Any] = []
        self._reader_is_set_up = False

    @classmethod
    def of(cls, device: Any) -> DeviceClock | None:
        """None for any other kind of device, ROCm's included, which torch also calls `cuda`."""
        if getattr(device, "type", None) != "cuda":
            return None
        torch = sys.modules["torch"]
        return cls(torch, device) if torch.version.cuda else None

    def begin_step(self) -> None:
        """Finds the stream to mark."""
        self._stream.value = self._current_stream(self._index)
        if status := self._driver.cuStreamIsCapturing(self._stream, self._to_capturing):
            raise _failure("cuStreamIsCapturing", status)

    def mark(self) -> Mark:
        """An event behind the work queued so far."""
        if self._capturing:
            return None
        mark: ctypes.c_void_p = self._spare.pop() if self._spare else self._new_event()
        if status := self._driver.cuEventRecord(mark, self._stream):
            raise _failure("cuEventRecord", status)
        return mark

    def has_passed(self, marks: Sequence[Mark]) -> bool:
        self._set_up_reader()
        # They pass in order.
        last = marks[-1] if marks else None
        return last is None or bool(self._driver.cuEventQuery(last) != CUDA_ERROR_NOT_READY)

    def read_us(self, marks: Sequence[Mark]) -> int | None:
        """The time within pairs of marks, if it is known. The marks are then used again."""
        self._set_up_reader()
        if not marks or None in marks:
            return None
        total_ms, ms = 0.0, ctypes.c_float()
        for start, end in zip(marks[::2], marks[1::2]):
            status = self._driver.cuEventElapsedTime(ctypes.byref(ms), start, end)
            if status == CUDA_ERROR_NOT_READY:
                return None
            if status:
                raise _failure("cuEventElapsedTime", status)
            total_ms += ms.value
        self._spare.extend(marks)
        return int(total_ms * 1000)

    def _new_event(self) -> ctypes.c_void_p:
        event = self._cuda.Event(enable_timing=True)
        event.record(self._cuda.current_stream(self._index))  # only this makes the event
        self._events.append(event)
        return ctypes.c_void_p(event.cuda_event)

    def _set_up_reader(self) -> None:
        if self._reader_is_set_up:
            return
        # A new thread starts on device 0, and would put a context there.
        self._cuda.set_device(self._index)
        # While any thread captures a graph, a query from another one ruins the capture, unless
        # the thread that asks is in relaxed mode.
        mode = ctypes.c_int(CU_STREAM_CAPTURE_MODE_RELAXED)
        if status := self._driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode)):
            raise _failure("cuThreadExchangeStreamCaptureMode", status)
        self._reader_is_set_up = True


def _failure(call: str, status: int) -> RuntimeError:
    return RuntimeError(f"{call} returned {status}")
