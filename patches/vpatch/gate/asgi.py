"""Both ends of one ASGI exchange: calling an app with no socket, and answering for it."""

from __future__ import annotations

import asyncio
import json
from dataclasses import dataclass
from typing import Any, Awaitable, Callable, Dict, Mapping

Message = Dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

RETRY_AFTER_S = 5


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes

    def json(self) -> dict[str, Any]:
        """The body's JSON object; empty if the body is anything else."""
        try:
            value = json.loads(self.body)
        except ValueError:
            return {}
        return value if isinstance(value, dict) else {}


async def call(app: App, path: str, headers: Mapping[str, str], body: object = None) -> Reply:
    """A GET, or with a body a POST, as if from a client on loopback."""
    payload = b"" if body is None else json.dumps(body).encode()
    sent = {
        "host": "localhost",
        "content-type": "application/json",
        "content-length": str(len(payload)),
        **headers,
    }
    scope = {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": "1.1",
        "method": "GET" if body is None else "POST",
        "scheme": "http",
        "path": path,
        "raw_path": path.encode(),
        "root_path": "",
        "query_string": b"",
        "headers": [(name.encode(), value.encode()) for name, value in sent.items()],
        "client": ("127.0.0.1", 0),
        "server": ("localhost", 80),
        "state": {},
    }
    unread = [{"type": "http.request", "body": payload}]
    received: list[Message] = []
    over = asyncio.Event()

    async def receive() -> Message:
        if unread:
            return unread.pop()
        await over.wait()  # vLLM cancels the request of a client that has hung up
        return {"type": "http.disconnect"}

    async def send(message: Message) -> None:
        received.append(message)

    try:
        await app(scope, receive, send)
    except Exception:
        if not received:  # otherwise it has answered 500, and raises only for uvicorn to log
            raise
    finally:
        over.set()
    return Reply(received[0]["status"], b"".join(part.get("body", b"") for part in received))


async def answer(send: Send, status: int, body: object) -> None:
    """Sends a JSON response that no proxy may keep."""
    payload = json.dumps(body).encode()
    headers = [
        (b"content-type", b"application/json"),
        (b"content-length", b"%d" % len(payload)),
        (b"cache-control", b"no-store"),
    ]
    if status == 503:
        headers.append((b"retry-after", b"%d" % RETRY_AFTER_S))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": payload})
