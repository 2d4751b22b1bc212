"""A small stand-in for vLLM's OpenAI app, and a way to serve it behind the gate."""

import argparse
import asyncio
import json
import random
from types import SimpleNamespace

from vpatch.gate import asgi, hooks

TEXTS = [f"secret {number}" for number in range(12)]
ORDER = list(TEXTS)
random.Random(1).shuffle(ORDER)


class App:
    """Records each generation request. `respond` may answer one with `(status, body)`."""

    def __init__(self, respond=None, engines=1, root_path=None, metrics="", **cache_config):
        self.root_path = root_path
        self.requests = []
        self.is_healthy, self.max_model_len = True, 2048
        self.in_flight = self.most_in_flight = 0
        self._respond = respond
        self._metrics = metrics
        engine_client = SimpleNamespace(
            engine_core=SimpleNamespace(core_engines=[b""] * engines),
            vllm_config=SimpleNamespace(
                cache_config=SimpleNamespace(**cache_config),
                scheduler_config=SimpleNamespace(max_num_seqs=200),
            ),
        )
        self.state = SimpleNamespace(engine_client=engine_client)

    async def __call__(self, scope, receive, send):
        if scope["path"] == "/metrics":
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": self._metrics.encode()})
        elif scope["path"] == "/health":
            await asgi.answer(send, 200 if self.is_healthy else 503, {})
        elif scope["method"] == "GET":
            models = [{"id": "served", "max_model_len": self.max_model_len}, {"id": "adapter"}]
            await asgi.answer(send, 200, {"data": models})
        else:
            await asgi.answer(send, *await self._generate(scope, receive))

    async def _generate(self, scope, receive):
        body = json.loads((await receive())["body"])
        request = SimpleNamespace(
            path=scope["path"],
            headers={name.decode(): value.decode() for name, value in scope["headers"]},
            body=body,
            text=body["messages"][-1]["content"]
            if "messages" in body
            else next(body[name] for name in ["prompt", "input", "text_1"] if name in body),
        )
        self.requests.append(request)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        hung_up = asyncio.ensure_future(receive())
        try:
            await asyncio.sleep(0.001)
            answer = self._respond and await self._respond(request)
            if hung_up.done():  # as vLLM's `with_cancellation` does
                return 200, None
            return answer or (200, {"usage": {"prompt_tokens": 10}})
        finally:
            hung_up.cancel()
            self.in_flight -= 1


async def get(gate, path):
    return await asgi.call(gate, path, {})


async def settled(gate):
    """Waits for the replay to end. Returns the status of the held route, and the report."""
    while (await get(gate, "/vpatch/ready")).json()["state"] == "warming":
        await asyncio.sleep(0.001)
    ready = await get(gate, "/vpatch/ready")
    assert (await get(gate, "/v1/models")).status == ready.status
    return ready.status, ready.json()


def serve(app, visit=settled, **flags):
    """Runs `visit(gate)` in the place of `serve_http`, and returns its result."""

    async def run_server(args):
        return await hooks.serve_http(visit)(app)

    return asyncio.run(asyncio.wait_for(run_server(argparse.Namespace(**flags)), 60))


def answering(status, body, to=None):
    async def respond(request):
        return (status, body) if to in (None, request.text) else None

    return respond


def sent(app):
    return [request.text for request in app.requests]
