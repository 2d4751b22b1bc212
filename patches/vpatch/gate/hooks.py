"""The decorators that the manifest puts on vLLM's functions.

They read the settings when vLLM imports those functions, so a senseless value stops start-up
before the model loads. With the gate off, each returns the very function that it was given.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable

from ..compat import launch
from . import config
from .layer import Gate
from .log import log

Function = Callable[..., Any]


class CannotRun(RuntimeError):
    """The gate is required, but this kind of server has no place for it."""


class _Process:
    """What is known so far of how this process serves."""

    #: It has imported vLLM's server, and so may yet put an engine behind a gate.
    may_build_app = False
    #: It has a gate, needs none, or has been told that it can have none.
    is_settled = False


_BY_HOST = (
    ". Have the host add vllm._vpatch.gate.middleware.PrecacheGate to its own app,"
    " and set VPATCH_GATE_BY_HOST=1"
)


def _hook(wrap: Callable[[Function, config.Config], Function]) -> Callable[[Function], Function]:
    def decorator(function: Function) -> Function:
        settings = config.from_environment()
        return functools.wraps(function)(wrap(function, settings)) if settings else function

    return decorator


@_hook
def serve_http(serve: Function, settings: config.Config) -> Function:
    """Serves the app behind the gate, and replays on the server's own event loop."""
    _Process.may_build_app = True

    async def serve_behind_gate(app: Any, *args: Any, **kwargs: Any) -> Any:
        _Process.is_settled = True
        if not launch.has_engine(app):
            _cannot_run(settings, "a server that has no engine")
            return await serve(app, *args, **kwargs)
        gate = Gate(app, settings, launch.arguments())
        # The replay begins when `serve` first waits, by which time it has set the app up.
        gate.start(app)
        try:
            return await serve(gate, *args, **kwargs)
        finally:
            gate.stop()

    return serve_behind_gate


@_hook
def build_app(build: Function, settings: config.Config) -> Function:
    """Puts a gate in the app itself, for a host that serves it without `serve_http`."""
    _Process.may_build_app = True

    def build_with_gate(args: Any, *more: Any, **kwargs: Any) -> Any:
        _Process.is_settled = True
        app = build(args, *more, **kwargs)
        if not settings.is_left_to_host and not launch.only_renders([*more, *kwargs.values()]):
            # Around the stack, where it stays outermost whatever middleware the host adds.
            build_stack = app.build_middleware_stack
            app.build_middleware_stack = lambda: Gate(build_stack(), settings, args)
            if app.middleware_stack is not None:
                app.middleware_stack = Gate(app.middleware_stack, settings, args)
            app.state.vpatch_is_gated = True
        return app

    return build_with_gate


@_hook
def init_app_state(init: Function, settings: config.Config) -> Function:
    """Ray Serve, among others, takes vLLM's handlers and no app. Early releases don't await it."""

    def check_and_init(*args: Any, **kwargs: Any) -> Any:
        state = inspect.signature(init).bind(*args, **kwargs).arguments["state"]
        is_gated = settings.is_left_to_host or getattr(state, "vpatch_is_gated", False)
        if not is_gated and not launch.is_batch_run():
            _cannot_run(settings, "a host that does not serve vLLM's app", _BY_HOST)
        return init(*args, **kwargs)

    return check_and_init


@_hook
def outside_rollout_scope(objection: Function, settings: config.Config) -> Function:
    """Keeps `VLLM_USE_RUST_FRONTEND=auto` to the Python front end, where the gate can run."""
    return lambda *args, **kwargs: objection(*args, **kwargs) or "precache-gate is on"


@_hook
def probe_endpoint(probe: Function, settings: config.Config) -> Function:
    """The data-parallel supervisor is ready only once each of its servers' gates is open."""

    async def probe_both(session: Any, args: Any, port: int, path: str, **kwargs: Any) -> Any:
        is_up = await probe(session, args, port, path, **kwargs)
        if not is_up or launch.uses_rust_front_end():
            return is_up
        return await probe(session, args, port, config.READY_ROUTE, **kwargs)

    return probe_both


def _checked(check: Callable[[config.Config], None]) -> Callable[[Function], Function]:
    """Guards a way of serving that never reaches `serve_http`."""

    def wrap(start: Function, settings: config.Config) -> Function:
        def check_and_start(*args: Any, **kwargs: Any) -> Any:
            check(settings)
            return start(*args, **kwargs)

        return check_and_start

    return _hook(wrap)


@_checked
def serve_grpc(settings: config.Config) -> None:
    _cannot_run(settings, "the gRPC server")


@_checked
def run_multi_api_server(settings: config.Config) -> None:
    if launch.uses_rust_front_end():
        _cannot_run(settings, "the Rust front end")


@_checked
def run_headless(settings: config.Config) -> None:
    if launch.uses_rust_front_end() or launch.was_started_by_rust_front_end():
        _cannot_run(settings, "the Rust front end")
    else:
        log.warning("a headless node holds nothing: the gate must be on in its API server")


@_checked
def create_engine(settings: config.Config) -> None:
    """A host makes its engine before its app, so this stops only one that can have no app."""
    _Process.is_settled |= launch.is_batch_run()
    if not _Process.may_build_app:
        _check_host(settings)


def _check_host(settings: config.Config) -> None:
    if not _Process.is_settled and not settings.is_left_to_host:
        _cannot_run(settings, "a host that drives the engine itself", _BY_HOST)


#: By its first request, a host has built whatever app it is going to.
add_request = _checked(_check_host)


def _cannot_run(settings: config.Config, server: str, advice: str = "") -> None:
    required_by = [
        mode.require_variable
        for mode in settings.modes
        if mode.require is not config.Require.NOTHING
    ]
    if required_by:
        names = " and ".join(required_by)
        raise CannotRun(f"precache-gate cannot run in {server}, but is required by {names}{advice}")
    _Process.is_settled = True
    log.warning(
        "cannot run in %s: nothing is replayed, and readiness is not held%s", server, advice
    )
