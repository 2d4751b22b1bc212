"""Speaks the OpenAI API to the server's own app."""

from __future__ import annotations

import asyncio
import re
from contextlib import suppress
from typing import Any, Awaitable, Callable

from ..compat.server import NO_CHAT_TEMPLATE, ApiServer, PrefixCache
from . import asgi
from .log import log
from .prompt import Prompt

TRIES = 3
RETRY_DELAY_S = 2.0
TIMEOUT_S = 120.0
FIRST_TIMEOUT_S = 600.0  # the first request may compile kernels

# The server has judged the request itself, and would do so again.
_REFUSALS = (400, 413, 422)


class Failed(Exception):
    """The server gave no proper answer in any try."""


class Refused(Failed):
    """The server works, but will not take this prompt."""


class Client:
    def __init__(self, server: ApiServer, models: list[dict[str, Any]]) -> None:
        self.engines = server.engines
        self.max_model_len: int = models[0]["max_model_len"]
        self._server = server
        self._models = [model["id"] for model in models]
        self._has_template = True

    @classmethod
    async def connect(cls, server: ApiServer) -> Client:
        """Learns what is served as any client would, so that nothing has to be set twice."""
        reply = await _with_retries(
            lambda: asgi.call(server.app, "/v1/models", server.headers()), "data", TIMEOUT_S
        )
        return cls(server, reply.json()["data"])

    async def prefix_cache(self) -> PrefixCache:
        metrics = ""
        with suppress(Exception):  # it only serves a warning, and must not keep the gate shut
            request = asgi.call(self._server.app, "/metrics", self._server.headers())
            metrics = (await asyncio.wait_for(request, TIMEOUT_S)).body.decode()
        return self._server.prefix_cache(metrics)

    async def generate(self, prompt: Prompt, max_tokens: int, engine: int, first: bool) -> int:
        """Has one engine answer a prompt, and returns the prompt's length in tokens."""
        timeout_s = FIRST_TIMEOUT_S if first else TIMEOUT_S
        reply = await _with_retries(
            lambda: self._post_in_any_form(prompt, max_tokens, engine), "usage", timeout_s
        )
        return int(reply.json()["usage"]["prompt_tokens"])

    async def _post_in_any_form(self, prompt: Prompt, max_tokens: int, engine: int) -> asgi.Reply:
        if not prompt.is_chat or "chat_template" in prompt.fields:
            return await self._post(prompt, max_tokens, engine)
        if self._has_template:
            reply = await self._post(prompt, max_tokens, engine)
            if reply.status == 200 or NO_CHAT_TEMPLATE.encode() not in reply.body:
                return reply
            if self._has_template:
                log.info("the model has no chat template: using /v1/completions")
            self._has_template = False
        return await self._post(prompt.without_template(), max_tokens, engine)

    async def _post(self, prompt: Prompt, max_tokens: int, engine: int) -> asgi.Reply:
        # A record keeps its model only if that is served here: a LoRA adapter has its own cache.
        model = prompt.fields.get("model")
        body = {
            **prompt.fields,
            "model": model if model in self._models else self._models[0],
            "max_tokens": max_tokens,
            "temperature": 0,
            "ignore_eos": True,
            "stream": False,
        }
        path = "/v1/chat/completions" if prompt.is_chat else "/v1/completions"
        return await asgi.call(self._server.app, path, self._server.begin_replay(engine), body)


async def _with_retries(
    request: Callable[[], Awaitable[asgi.Reply]], expected_key: str, timeout_s: float
) -> asgi.Reply:
    for attempt in range(TRIES):
        if attempt:
            await asyncio.sleep(RETRY_DELAY_S)
        try:
            reply = await asyncio.wait_for(request(), timeout_s)
        except asyncio.TimeoutError:
            fault = f"no answer in {timeout_s:g} s"
            continue
        except Exception as error:
            fault = type(error).__name__
            continue
        # The status is not enough: a handler that vLLM cancelled answers 200 with `null`.
        if reply.status == 200 and reply.json().get(expected_key):
            return reply
        fault = _describe(reply)
        if reply.status in _REFUSALS:
            raise Refused(fault)
    raise Failed(f"{fault} (tried {TRIES} times)")


def _describe(reply: asgi.Reply) -> str:
    """The status and the server's reason, cut where a validation error echoes the prompt."""
    body = reply.json()
    error = body.get("error", body)  # nested from 0.10.1
    message = error.get("message", error.get("detail", "")) if isinstance(error, dict) else error
    reason = re.split(r"[\[{\n]", str(message))[0][:300].strip(" :")
    return f"HTTP {reply.status}: {reason}" if reason else f"HTTP {reply.status}"
