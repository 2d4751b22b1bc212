"""The gate on a server that is busy, limited or dead, and the routes that it holds."""

import asyncio

import pytest
from gate_rig import TEXTS, App, answering, get, sent, serve, settled
from vpatch.gate import asgi, client, routes

pytestmark = pytest.mark.usefixtures("env")
BUSY = 503, {"error": {"message": "The engine is currently busy"}}


def test_readiness_follows_the_engines_health():
    async def visit(gate):
        answers = [(await settled(gate))[0]]
        for app.is_healthy in (False, True):
            reply = await get(gate, "/vpatch/ready")
            answers.append((reply.status, reply.json().get("engine")))
        return answers

    app = App()
    assert serve(app, visit) == [200, (503, "unhealthy"), (200, None)]


def test_the_gate_keeps_within_the_queues_limit(env):
    def size(request):
        prompts = request.body.get("prompt", [None])
        return len(prompts) * request.body.get("n", 1)

    async def respond(request):
        nonlocal queued
        queued += size(request)
        is_over = queued > limit
        await asyncio.sleep(0.002)
        queued -= size(request)
        return (400, {}) if is_over else None

    env.update(WARMUP_BRIDGE="1", WARMUP_REQUIRE="1", PRECACHE_REQUIRE="1")
    for limit in (1, 8):
        queued = 0
        status, report = serve(App(respond), max_num_queued_reqs=limit)
        assert (status, report["state"], report["paths"]["skipped"]) == (200, "ready", 0)


@pytest.mark.parametrize("status", [429, 503])
def test_back_pressure_is_waited_out(env, caplog, status):
    async def respond(request):
        return (status, BUSY[1]) if len(app.requests) <= 50 else None

    env["PRECACHE_REQUIRE"] = "1"
    app = App(respond)
    assert serve(app)[1]["state"] == "ready"
    assert (set(sent(app)), caplog.text.count("waits for room")) == (set(TEXTS), 1)


def test_there_is_no_waiting_for_a_dead_engine_nor_for_ever_unless_required(env, monkeypatch):
    async def state(gate):
        while (report := (await get(gate, "/vpatch/ready")).json())["state"] == "warming":
            await asyncio.sleep(0.001)
        return report["state"]

    app = App(answering(*BUSY))
    app.is_healthy = False
    assert (serve(app, state), len(app.requests)) == ("failed", client.TRIES)
    monkeypatch.setattr(client, "PATIENCE_S", 0.05)
    assert serve(App(answering(*BUSY)), state) == "failed"


def test_one_word_holds_every_inference_route_with_a_time_to_retry(env):
    async def first_message(gate, kind, path):
        messages = asyncio.Queue()
        scope = {"type": kind, "path": path, "method": "GET"}
        await gate(scope, None, messages.put)
        return messages.get_nowait()

    async def visit(gate):
        for path in ["/v1/models", "/ping", *routes.INFERENCE]:
            start = await first_message(gate, "http", path)
            assert (start["status"], dict(start["headers"])[b"retry-after"]) == (503, b"5")
        assert (await first_message(gate, "websocket", "/v1/realtime"))["code"] == 1013
        assert (await get(gate, "/health")).status == 200
        await settled(gate)
        return (await asgi.call(gate, routes.COMPLETIONS, {}, {"prompt": "a"})).status

    env["VPATCH_GATE_ROUTES"] = "Inference, /ping"
    assert serve(App(), visit) == 200


@pytest.mark.parametrize(
    ("context", "wanted", "count", "longest"),
    [
        (262_144, "", 32, 8192),
        (262_144, "100000", 32, 100_000),
        (262_144, "100000", 1, 100_000),
        (81_920, "100000", 2, 80_895),
        (2048, "100", 2, 100),
    ],
)
def test_the_longest_synthetic_prompt(env, context, wanted, count, longest):
    env.update(WARMUP_BRIDGE="1", VPATCH_PRECACHE="0", VPATCH_GATE_PATHS="0")
    env.update(WARMUP_LONGEST_TOKENS=wanted, WARMUP_NUM_PROMPTS=str(count))
    app = App()
    app.max_model_len = context
    serve(app)
    assert max(request.body["truncate_prompt_tokens"] for request in app.requests) == longest
