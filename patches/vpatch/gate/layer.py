"""The ASGI layer that answers 503 until it is opened."""

from __future__ import annotations

from typing import Any, Iterable

from . import asgi
from .config import READY_ROUTE
from .progress import Progress


class Gate:
    """Stands in for vLLM's app in `serve_http`.

    It is outside all of the app's middleware, so a probe needs no API key, and the replay, which
    calls the app itself, is never held.
    """

    def __init__(self, app: Any, held_routes: Iterable[str], progress: Progress) -> None:
        self._app = app
        self._progress = progress
        self._status = 503
        self._ready_paths = self._paths([READY_ROUTE])
        self._own_paths = self._ready_paths | self._paths(held_routes)

    def open(self) -> None:
        self._status = 200
        self._own_paths = self._ready_paths

    async def __call__(self, scope: asgi.Message, receive: asgi.Receive, send: asgi.Send) -> None:
        if scope.get("path") in self._own_paths and scope["type"] == "http":
            await asgi.answer(send, self._status, self._progress.report())
        else:
            await self._app(scope, receive, send)

    def __getattr__(self, name: str) -> Any:
        """`serve_http` also reads the app's routes and state."""
        return getattr(self._app, name)

    def _paths(self, routes: Iterable[str]) -> frozenset[str]:
        """The app takes each route with or without its root path, and so must the gate."""
        root = (self._app.root_path or "").rstrip("/")
        bare = [route[len(root) :] if route.startswith(root + "/") else route for route in routes]
        return frozenset(prefix + route for route in bare for prefix in ("", root))
