"""The ASGI layer that answers 503 until its warm-up has ended."""

from __future__ import annotations

import argparse
import asyncio
from typing import Any

from ..compat import server as compat
from . import asgi
from .client import is_healthy
from .config import READY_ROUTE, Config
from .log import log
from .progress import Progress
from .warming import Warming

#: In the scope of what has passed a gate, or comes from one. A second gate lets that through.
_PASSED = "vpatch.gate"
_TRY_AGAIN_LATER = 1013


class Gate:
    """Goes around an app, or among its middleware.

    Outside the API key's check, it lets a probe do without the key. The replay goes to what is
    inside the gate, and so is never held.
    """

    def __init__(self, app: Any, config: Config, args: argparse.Namespace | None = None) -> None:
        self._app = app
        self._config = config
        self._args = args
        self._progress = Progress()
        self._is_open = False
        self._warming: asyncio.Task[None] | None = None
        self._server: compat.ApiServer

    def start(self, host: Any, state: Any = None) -> None:
        """Begins to warm on the running loop, once. `host` is the framework's app."""
        if self._warming:
            return
        added = {_PASSED: True, "app": host, "state": state or {}}

        async def inside(scope: asgi.Message, receive: asgi.Receive, send: asgi.Send) -> None:
            await self._app({**scope, **added, "state": dict(added["state"])}, receive, send)

        async def warm_and_open() -> None:
            self._is_open = await Warming(self._config, server, self._progress).run()

        self._server = server = compat.ApiServer(
            inside, host, self._args, compat.installed_release()
        )
        log.info("holding %s at 503; see %s", ", ".join(self._config.routes), READY_ROUTE)
        self._warming = asyncio.create_task(warm_and_open())

    def stop(self) -> None:
        if self._warming:
            self._warming.cancel()

    async def __call__(self, scope: asgi.Message, receive: asgi.Receive, send: asgi.Send) -> None:
        is_ours, scope[_PASSED] = _PASSED not in scope, True
        if is_ours and scope["type"] == "lifespan":
            await self._live(scope, receive, send)
            return
        if is_ours:  # an app that is mounted in another hears of no start-up
            self.start(scope.get("app", self._app), scope.get("state"))
        if not is_ours or not self._answers(scope):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": _TRY_AGAIN_LATER})
        elif self._is_open and not await is_healthy(self._server):
            await asgi.answer(send, 503, {**self._progress.report(), "engine": "unhealthy"})
        else:
            await asgi.answer(send, 200 if self._is_open else 503, self._progress.report())

    def __getattr__(self, name: str) -> Any:
        """`serve_http` also reads the app's routes and state."""
        return getattr(self._app, name)

    async def _live(self, scope: asgi.Message, receive: asgi.Receive, send: asgi.Send) -> None:
        """A host may make its engine during start-up, so the warm-up waits for the end of that."""

        async def start_and_send(message: asgi.Message) -> None:
            if message["type"] == "lifespan.startup.complete":
                self.start(scope.get("app", self._app), scope.get("state"))
            await send(message)

        async def receive_and_stop() -> asgi.Message:
            message = await receive()
            if message["type"] == "lifespan.shutdown":
                self.stop()
            return message

        await self._app(scope, receive_and_stop, start_and_send)

    def _answers(self, scope: asgi.Message) -> bool:
        """The app takes each route with or without its root path, and so must the gate."""
        if self._is_open and not scope["path"].endswith(READY_ROUTE):
            return False
        root = (getattr(self._app, "root_path", None) or scope.get("root_path") or "").rstrip("/")

        def bare(path: str) -> str:
            return path[len(root) :] if path.startswith(root + "/") else path

        own = (READY_ROUTE,) if self._is_open else (READY_ROUTE, *self._config.routes)
        return bare(scope["path"]) in map(bare, own)
