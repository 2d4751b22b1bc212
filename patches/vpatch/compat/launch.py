"""How this vLLM was started, which decides where precache-gate has a place."""

from __future__ import annotations

import argparse
import importlib
import inspect
import os
from types import FrameType
from typing import Any, Iterator


def uses_rust_front_end() -> bool:
    return bool(getattr(importlib.import_module("vllm.envs"), "VLLM_USE_RUST_FRONTEND", False))


def was_started_by_rust_front_end() -> bool:
    """`vllm-rs serve` starts its engine as a headless `vllm serve`."""
    return os.path.basename(os.path.realpath(f"/proc/{os.getppid()}/exe")) == "vllm-rs"


def arguments() -> argparse.Namespace:
    """The parsed command line, from the callers of `serve_http`: before 0.13.0 the app lacks it."""
    found = (frame.f_locals.get("args") for frame in _callers())
    return next(
        (args for args in found if isinstance(args, argparse.Namespace)), argparse.Namespace()
    )


def is_batch_run() -> bool:
    """`vllm run-batch` has the handlers of a server, and nobody who waits for it to be ready."""
    return any(os.path.basename(frame.f_code.co_filename) == "run_batch.py" for frame in _callers())


def has_engine(app: Any) -> bool:
    """False for the render-only server, and for the demo server before 0.9.0."""
    return getattr(app.state, "engine_client", None) is not None


def only_renders(arguments_of_build_app: list[Any]) -> bool:
    return any(isinstance(each, tuple) and each == ("render",) for each in arguments_of_build_app)


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        yield frame
        frame = frame.f_back
