"""The gate, from its variables to its answers, around a stand-in for vLLM's app."""

import asyncio
import json
import re
import threading

import pytest
from gate_rig import ORDER, TEXTS, App, answering, get, sent, serve, settled
from harness import REPO
from vpatch import settings
from vpatch.compat import server as compat
from vpatch.gate import client, dataset, hooks

MANIFEST = (REPO / "manifests/precache-gate.toml").read_text()
pytestmark = pytest.mark.usefixtures("env")


@pytest.mark.parametrize("hook", re.findall(r"@_vpatch_gate\.(\w+)", MANIFEST))
def test_off_there_is_no_wrapper(env, hook):
    env.update(VPATCH_PRECACHE="0", PRECACHE_BENCH="1", PRECACHE_SEED="senseless, but unused")
    assert getattr(hooks, hook)(print) is print


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("VPATCH_PRECACHE", "prompts.json"),
        ("WARMUP_BRIDGE", "2"),
        ("PRECACHE_NUM_PROMPTS", "0"),
        ("PRECACHE_SUBSET_N", "-1"),
        ("PRECACHE_MAX_TOKENS", "4.5"),
        ("PRECACHE_SEED", "x"),
        ("PRECACHE_REQUIRE", "always"),
        ("WARMUP_NUM_PROMPTS", "all"),
        ("VPATCH_GATE_CONCURRENCY", "0"),
        ("VPATCH_GATE_ROUTES", "health"),
        ("VPATCH_GATE_ROUTES", "/health /ping"),
        ("VPATCH_GATE_ROUTES", "/v1/*"),
        ("VPATCH_GATE_ROUTES", ","),
    ],
)
def test_a_senseless_value_stops_the_import(env, name, value):
    env.update({"WARMUP_BRIDGE": "1", name: value})
    with pytest.raises(settings.SettingError) as error:
        hooks.serve_http(print)
    assert f"{name}={value!r}: expected" in str(error.value)


def test_the_replay_sends_greedy_requests_in_order(caplog):
    app = App()
    status, report = serve(app)
    assert report.pop("elapsed_s") > 0
    assert report == {"state": "ready", "done": 12, "total": 12, "prompt_tokens": 120}
    assert (status, sent(app)) == (200, ORDER)
    assert app.requests[0].path == "/v1/chat/completions"
    assert app.requests[0].body == {
        "messages": [{"role": "user", "content": ORDER[0]}],
        "model": "served",
        "max_tokens": 4,
        "temperature": 0,
        "ignore_eos": True,
        "stream": False,
    }
    assert "precache-gate: ready, 12/12 requests" in caplog.text


@pytest.mark.parametrize("concurrency", [1, 3])
def test_the_first_request_goes_alone_and_the_rest_together(env, concurrency):
    env["VPATCH_GATE_CONCURRENCY"] = str(concurrency)
    beside = {}

    async def respond(request):
        beside[request.text] = app.in_flight - 1

    serve(app := App(respond))
    assert (beside[ORDER[0]], app.most_in_flight) == (0, concurrency)


@pytest.mark.parametrize("root", [None, "/llm", "/llm/"])
def test_only_the_chosen_routes_are_held(env, root):
    env["VPATCH_GATE_ROUTES"] = "/v1/models, /health/,"
    held = ["/v1/models", "/health", "/vpatch/ready"]
    held += ["/llm" + route for route in held] if root else []

    async def visit(gate):
        for route in held:
            reply = await get(gate, route)
            assert (reply.status, reply.json()["state"]) == (503, "warming")
        assert (await get(gate, "/ping")).status == 200
        await settled(gate)
        return [(await get(gate, route)).status for route in held]

    assert serve(App(root_path=root), visit) == [200] * len(held)


def test_other_routes_answer_while_the_file_is_read(monkeypatch):
    answered, load = threading.Event(), dataset.load
    monkeypatch.setattr(dataset, "load", lambda mode: answered.wait(30) and load(mode))

    async def visit(gate):
        await asyncio.sleep(0.05)
        assert (await get(gate, "/health")).status == 200
        assert (await get(gate, "/vpatch/ready")).json()["state"] == "warming"
        answered.set()
        return await settled(gate)

    assert serve(App(), visit)[1]["done"] == 12


def test_shutdown_ends_the_replay():
    app = App(lambda request: asyncio.sleep(3600))

    async def visit(gate):
        while not app.requests:
            await asyncio.sleep(0.001)
        return "what the caller awaits at shutdown"

    assert serve(app, visit) == "what the caller awaits at shutdown"
    assert (len(app.requests), app.in_flight) == (1, 0)


@pytest.mark.parametrize(
    ("require", "after_failure", "after_missing_file"),
    [
        ("", (200, "failed"), (200, "skipped")),
        ("0", (200, "failed"), (200, "skipped")),
        ("1", (503, "failed"), (200, "skipped")),
        ("strict", (503, "failed"), (503, "failed")),
    ],
)
def test_each_require_mode(env, require, after_failure, after_missing_file):
    env["PRECACHE_REQUIRE"] = require
    status, report = serve(App(answering(500, {})))
    assert (status, report["state"]) == after_failure
    env["PRECACHE_DATASET"] += ".absent"
    status, report = serve(App())
    assert (status, report["state"]) == after_missing_file


@pytest.mark.parametrize(("variable", "status"), [("WARMUP", 503), ("PRECACHE", 200)])
def test_each_mode_answers_to_its_own_require(env, variable, status):
    env.update({"WARMUP_BRIDGE": "1", f"{variable}_REQUIRE": "1"})

    async def fail_synthetic(request):
        return None if request.text in TEXTS else (500, {})

    answer, report = serve(App(fail_synthetic))
    assert (answer, report["state"], report["done"], report["total"]) == (status, "failed", 12, 44)


def test_a_fault_of_our_own_is_a_failure_and_not_an_endless_wait(monkeypatch, caplog):
    monkeypatch.setattr(dataset, "load", lambda mode: 1 / 0)
    status, report = serve(App())
    assert (status, report["state"]) == (200, "failed")
    assert "ZeroDivisionError" in caplog.text


async def crash(request):
    raise OSError(request.text)


@pytest.mark.parametrize(
    ("respond", "cause"),
    [
        (answering(500, {"error": {"message": "Engine is dead"}}), "HTTP 500: Engine is dead"),
        (answering(401, {"error": "Unauthorized"}), "HTTP 401: Unauthorized"),
        (answering(200, None), "HTTP 200"),
        (lambda request: asyncio.sleep(3600), "no answer in 0.05 s"),
        (crash, "OSError"),
    ],
)
def test_a_broken_server_gets_three_tries_and_no_more_prompts(monkeypatch, caplog, respond, cause):
    monkeypatch.setattr(client, "FIRST_TIMEOUT_S", 0.05 if "answer" in cause else 60)
    _, report = serve(app := App(respond))
    assert (report["state"], sent(app)) == ("failed", [ORDER[0]] * 3)
    line = TEXTS.index(ORDER[0]) + 1
    assert f"(line {line}) failed, so the replay stops: {cause} (tried 3 times)" in caplog.text


def test_a_passing_fault_is_retried_under_a_new_id():
    async def respond(request):
        return (503, {}) if len(app.requests) < 3 else None

    _, report = serve(app := App(respond))
    assert (report["state"], report["done"]) == ("ready", 12)
    assert len({request.headers["x-request-id"] for request in app.requests}) == 14


@pytest.mark.parametrize("refused", [ORDER[0], ORDER[5]], ids=["first", "later"])
def test_a_refused_prompt_is_named_and_the_rest_are_sent(caplog, refused):
    error = {"message": f"1 validation error:\n  {{'input': '{refused}'}}"}
    _, report = serve(app := App(answering(400, error, to=refused)))
    assert (report["state"], report["done"], sent(app)) == ("failed", 11, ORDER)
    number = TEXTS.index(refused) + 1
    assert f"record {number} (line {number}) was refused: HTTP 400: 1 validation" in caplog.text


def test_a_model_with_no_chat_template_gets_completions():
    async def respond(request):
        if "messages" in request.body:
            return 400, {"message": f"As of transformers v4.44, {compat.NO_CHAT_TEMPLATE}"}

    _, report = serve(app := App(respond))
    assert (report["state"], sent(app)) == ("ready", [ORDER[0], *ORDER])
    assert {request.path for request in app.requests[1:]} == {"/v1/completions"}


def test_a_record_keeps_its_model_only_if_that_is_served(env, tmp_path):
    records = [{"prompt": model, "model": model} for model in ("adapter", "gpt-4o")]
    (tmp_path / "prompts.jsonl").write_text(json.dumps(records))
    serve(app := App())
    models = {request.text: request.body["model"] for request in app.requests}
    assert models == {"adapter": "adapter", "gpt-4o": "served"}


def test_synthetic_prompts_go_first_fit_the_model_and_follow_the_seed(env):
    env.update(WARMUP_BRIDGE="1", VPATCH_GATE_PATHS="0")
    serve(app := App())
    assert sent(app)[32:] == ORDER
    bodies = [request.body for request in app.requests[:32]]
    lengths = [body["truncate_prompt_tokens"] for body in bodies]
    assert (lengths[0], lengths[-1], lengths) == (16, 1791, sorted(set(lengths)))
    assert {body["max_tokens"] for body in bodies} == {1}
    serve(again := App())
    assert sent(again) == sent(app)
    env["WARMUP_SEED"] = "43"
    serve(other := App())
    assert set(sent(other)) & set(sent(app)) == set(TEXTS)


def test_every_engine_gets_every_prompt():
    _, report = serve(app := App(engines=2))
    assert (report["done"], report["total"]) == (24, 24)
    for rank in "01":
        own = [each.text for each in app.requests if each.headers["x-data-parallel-rank"] == rank]
        assert own == ORDER


@pytest.mark.parametrize(
    ("release", "flag", "variable", "key"),
    [
        ((0, 8, 2), "flag", "variable", "variable"),
        ((0, 8, 2), "flag", "", "flag"),
        ((0, 8, 3), "flag", "variable", "flag"),
        ((0, 35, 0), ["first", "second"], "variable", "first"),
        ((0, 35, 0), None, "variable", "variable"),
    ],
)
def test_the_api_key_is_the_one_that_vllm_checks(env, monkeypatch, release, flag, variable, key):
    env["VLLM_API_KEY"] = variable
    monkeypatch.setattr(compat, "installed_release", lambda: release)
    serve(app := App(), api_key=flag)
    assert app.requests[0].headers["authorization"] == f"Bearer {key}"


METRIC = 'vllm:cache_config_info{block_size="16",enable_prefix_caching="%s",num_gpu_blocks="%s"} 1'


@pytest.mark.parametrize(
    ("server", "warning"),
    [
        ({"enable_prefix_caching": False}, "prefix caching is off"),
        ({"metrics": METRIC % (False, 100)}, "prefix caching is off"),
        ({"metrics": METRIC % (True, 7)}, "have 120 tokens and the cache holds 112"),
        ({"engines": 2, "num_gpu_blocks": 14, "block_size": 16}, "the cache holds 112"),
        ({"kv_cache_size_tokens": 64, "num_gpu_blocks": 99, "block_size": 16}, "holds 64"),
        ({"metrics": METRIC % (True, 8)}, None),
        ({"metrics": METRIC % (True, None)}, None),
    ],
)
def test_a_cache_that_cannot_keep_the_prompts_is_warned_of(caplog, server, warning):
    assert serve(App(**server))[1]["state"] == "ready"
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert [warning in message for message in warnings] == ([True] if warning else [])
