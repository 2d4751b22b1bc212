"""The decorators that the manifest puts on vLLM's functions.

They read the settings when vLLM imports those functions, so a senseless value stops start-up
before the model loads. With the gate off, each returns the very function that it was given.
"""

from __future__ import annotations

import asyncio
import functools
from typing import Any, Callable

from ..compat import server as compat
from . import config
from .layer import Gate
from .log import log
from .progress import Progress
from .warming import Warming

Function = Callable[..., Any]


class CannotRun(RuntimeError):
    """The gate is required, but this kind of server has no place for it."""


def serve_http(serve: Function) -> Function:
    """Serves the app behind the gate, and replays on the server's own event loop."""
    settings = config.from_environment()
    if not settings:
        return serve

    @functools.wraps(serve)
    async def serve_behind_gate(app: Any, *args: Any, **kwargs: Any) -> Any:
        if not compat.has_engine(app):
            _cannot_run(settings, "a server that has no engine")
            return await serve(app, *args, **kwargs)
        server = compat.ApiServer(app, compat.launch_arguments(), compat.installed_release())
        progress = Progress()
        gate = Gate(app, settings.routes, progress)

        async def warm_and_open() -> None:
            if await Warming(settings, server, progress).run():
                gate.open()

        log.info("holding %s at 503; see %s", ", ".join(settings.routes), config.READY_ROUTE)
        # The task starts when `serve` first waits, by which time it has set the app up.
        warming = asyncio.create_task(warm_and_open())
        try:
            return await serve(gate, *args, **kwargs)
        finally:
            warming.cancel()

    return serve_behind_gate


def serve_grpc(serve: Function) -> Function:
    return _checked(serve, "the gRPC server", applies=lambda: True)


def run_multi_api_server(run: Function) -> Function:
    return _checked(run, "the Rust front end", applies=compat.uses_rust_front_end)


def _checked(start: Function, server: str, applies: Callable[[], bool]) -> Function:
    """Guards a way of serving that never reaches `serve_http`."""
    settings = config.from_environment()
    if not settings:
        return start

    @functools.wraps(start)
    def check_and_start(*args: Any, **kwargs: Any) -> Any:
        if applies():
            _cannot_run(settings, server)
        return start(*args, **kwargs)

    return check_and_start


def _cannot_run(settings: config.Config, server: str) -> None:
    required_by = [
        mode.require_variable
        for mode in settings.modes
        if mode.require is not config.Require.NOTHING
    ]
    if required_by:
        raise CannotRun(
            f"precache-gate cannot run in {server}, but is required by {' and '.join(required_by)}"
        )
    log.warning("cannot run in %s: nothing is replayed, and readiness is not held", server)
