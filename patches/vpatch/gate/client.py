"""Speaks the OpenAI API to the server's own app."""

from __future__ import annotations

import asyncio
import logging
import math
import re
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Awaitable, Callable

from ..compat.server import NO_CHAT_TEMPLATE, ApiServer, PrefixCache
from . import asgi, routes
from .log import log
from .prompt import Prompt

Request = Callable[[], Awaitable[asgi.Reply]]

TRIES = 3
RETRY_DELAY_S = 2.0
TIMEOUT_S = 120.0
FIRST_TIMEOUT_S = 600.0  # the first request may compile kernels
HEALTH_TIMEOUT_S = 5.0
#: How long a request waits for a server that is busy, unless the gate is required; and a path.
PATIENCE_S = 600.0
PATH_PATIENCE_S = 30.0
#: A prompt of more characters may take as long as the first, and for the same reason.
LONG_PROMPT = 50_000

_BUSY = (429, 503)
# The server has judged the request itself, and would do so again.
_NO_ROUTE = (404, 405, 501)
_REFUSALS = (400, 413, 422, *_NO_ROUTE)
# Before a model got only its own routes, the others said this, some with a status of 200.
_NOT_FOR_THIS_MODEL = re.compile(rb"does not support [\w ()]+ API|" + NO_CHAT_TEMPLATE.encode())


class Failed(Exception):
    """The server gave no proper answer in any try."""


class Refused(Failed):
    """The server works, but will not take this prompt."""


class _Busy(Exception):
    """The server has no room for a request just now."""


class Client:
    def __init__(self, server: ApiServer, models: list[dict[str, Any]], patience_s: float) -> None:
        self.server = server
        self._patience_s = patience_s
        self._has_waited = False
        self.max_model_len: int = models[0]["max_model_len"]
        self._models = [model["id"] for model in models]
        #: The routes that another has had to stand in for.
        self._useless = set(routes.GENERATING if server.only_pools() else ())
        self._has_dropped_options = False

    @classmethod
    async def connect(cls, server: ApiServer, is_required: bool) -> Client:
        """Learns what is served as any client would, so that nothing has to be set twice."""
        reply = await _answer(lambda: asgi.call(server.app, "/v1/models", server.headers()), "data")
        return cls(server, reply.json()["data"], math.inf if is_required else PATIENCE_S)

    async def prefix_cache(self) -> PrefixCache:
        metrics = ""
        with suppress(Exception):  # it only serves a warning, and must not keep the gate shut
            request = asgi.call(self.server.app, "/metrics", self.server.headers())
            metrics = (await asyncio.wait_for(request, TIMEOUT_S)).body.decode()
        return self.server.prefix_cache(metrics)

    async def generate(self, prompt: Prompt, max_tokens: int, engine: int, first: bool) -> int:
        """Has one engine answer a prompt, and returns the prompt's length in tokens."""
        is_slow = first or len(str(prompt.fields)) > LONG_PROMPT
        timeout_s = FIRST_TIMEOUT_S if is_slow else TIMEOUT_S

        async def send(form: Prompt, tries: int) -> int:
            post = partial(self._post_in_any_form, form, max_tokens, engine)
            reply = await self._when_free(post, "usage", timeout_s, tries, self._patience_s)
            return _prompt_tokens(_usage(reply))

        if not prompt.options:
            return await send(prompt, TRIES)
        try:
            return await send(prompt, 1)
        except Failed as fault:
            tokens = await send(replace(prompt, options={}), TRIES)
            level = logging.DEBUG if self._has_dropped_options else logging.WARNING
            self._has_dropped_options = True
            names = ", ".join(prompt.options)
            log.log(level, "%s was sent without its %s: %s", prompt.origin, names, fault)
            return tokens

    async def try_once(self, prompt: Prompt, max_tokens: int, engine: int) -> None:
        """Waits as long as compiling may take. A chat goes in the form that is known to work."""
        form = self.form_of(prompt) if prompt.route == routes.CHAT else prompt
        key = None if form.options.get("stream") else "usage"
        post = partial(self._post, form, max_tokens, engine)
        await self._when_free(post, key, FIRST_TIMEOUT_S, 1, PATH_PATIENCE_S)

    def form_of(self, prompt: Prompt) -> Prompt:
        """Its first form that is not known to be useless here."""
        if prompt.route not in self._useless or "chat_template" in prompt.fields:
            return prompt
        other = prompt.elsewhere()
        return self.form_of(other) if other else prompt

    async def _when_free(
        self, request: Request, key: str | None, timeout_s: float, tries: int, patience_s: float
    ) -> asgi.Reply:
        """A healthy server that turns a request away is busy, which costs the request no try."""
        deadline, pause_s = time.monotonic() + patience_s, RETRY_DELAY_S / 32

        async def unless_busy() -> asgi.Reply:
            reply = await request()
            is_turned_away = reply.status in _BUSY and time.monotonic() < deadline
            if is_turned_away and await is_healthy(self.server):
                raise _Busy(_describe(reply))
            return reply

        while True:
            try:
                return await _answer(unless_busy, key, timeout_s, tries)
            except _Busy as busy:
                if not self._has_waited:
                    self._has_waited = True
                    log.info("the server is busy, so the replay waits for room: %s", busy)
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, RETRY_DELAY_S)

    async def _post_in_any_form(self, prompt: Prompt, max_tokens: int, engine: int) -> asgi.Reply:
        """If no form has a route here, the reply is that to the first."""
        prompt = self.form_of(prompt)
        reply = await self._post(prompt, max_tokens, engine)
        if not _lacks_route(reply) or not (other := prompt.elsewhere()):
            return reply
        instead = await self._post_in_any_form(other, max_tokens, engine)
        if _lacks_route(instead):
            return reply
        if prompt.route not in self._useless:
            self._useless.add(prompt.route)
            lacks = "chat template" if NO_CHAT_TEMPLATE.encode() in reply.body else prompt.route
            log.info("the model has no %s: using %s", lacks, self.form_of(other).route)
        return instead

    async def _post(self, prompt: Prompt, max_tokens: int, engine: int) -> asgi.Reply:
        body, headers = prompt.body(max_tokens), self.server.begin_replay(engine)
        # A record keeps its model only if that is served here: a LoRA adapter has its own cache.
        if body.get("model") not in self._models:
            body["model"] = self._models[0]
        if prompt.route == routes.RESPONSES:  # which does not read the header
            body["request_id"] = headers["x-request-id"]
        return await asgi.call(self.server.app, prompt.route, headers, body)


async def is_healthy(server: ApiServer) -> bool:
    """Whether `/health` passes. A host's own app may have no such route."""
    try:
        request = asgi.call(server.app, "/health", server.headers())
        return (await asyncio.wait_for(request, HEALTH_TIMEOUT_S)).status < 500
    except Exception:
        return False


async def _answer(
    request: Request,
    expected_key: str | None,
    timeout_s: float = TIMEOUT_S,
    tries: int = TRIES,
) -> asgi.Reply:
    for attempt in range(tries):
        if attempt:
            await asyncio.sleep(RETRY_DELAY_S)
        try:
            reply = await asyncio.wait_for(request(), timeout_s)
        except asyncio.TimeoutError:
            fault = f"no answer in {timeout_s:g} s"
            continue
        except _Busy:
            raise
        except Exception as error:
            fault = type(error).__name__
            continue
        # The status is not enough: a handler that vLLM cancelled answers 200 with `null`.
        if reply.status == 200 and (expected_key is None or _usage(reply, expected_key)):
            return reply
        fault = _describe(reply)
        if reply.status in _REFUSALS or _lacks_route(reply):
            raise Refused(fault)
    raise Failed(f"{fault} (tried {tries} times)" if tries > 1 else fault)


def _usage(reply: asgi.Reply, key: str = "usage") -> Any:
    """Cohere's route calls it `meta`."""
    body = reply.json()
    return body.get(key) or body.get("meta", {}).get("billed_units")


def _prompt_tokens(usage: dict[str, Any]) -> int:
    """Anthropic's `input_tokens` leave out those that were read from the cache or put there."""
    parts = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    inputs = sum(usage.get(name) or 0 for name in parts)
    return int(usage.get("prompt_tokens") or inputs or usage.get("total_tokens") or 0)


def _lacks_route(reply: asgi.Reply) -> bool:
    if reply.status == 200 and _usage(reply):
        return False
    return reply.status in _NO_ROUTE or bool(_NOT_FOR_THIS_MODEL.search(reply.body))


def _describe(reply: asgi.Reply) -> str:
    """The status and the server's reason, cut where a validation error echoes the prompt."""
    body = reply.json()
    error = body.get("error", body)  # nested from 0.10.1
    message = error.get("message", error.get("detail", "")) if isinstance(error, dict) else error
    reason = re.split(r"[\[{\n]", str(message))[0][:300].strip(" :")
    return f"HTTP {reply.status}: {reason}" if reason else f"HTTP {reply.status}"
