"""The gate for a host that has an app of its own: `app.add_middleware(PrecacheGate)`."""

from __future__ import annotations

from . import asgi, config
from .layer import Gate


class PrecacheGate:
    """ASGI middleware for any app that serves `/v1/models` and the routes to be warmed.

    It reads the gate's variables, and with both modes off it only passes requests on.
    """

    def __init__(self, app: asgi.App) -> None:
        settings = config.from_environment()
        self._app: asgi.App = Gate(app, settings) if settings else app

    async def __call__(self, scope: asgi.Message, receive: asgi.Receive, send: asgi.Send) -> None:
        await self._app(scope, receive, send)
