"""What the gate sends besides greedy chats: each path of a warm-up, and a record's own options."""

import json

import pytest
from gate_rig import App, answering, serve
from vpatch.compat.server import NO_CHAT_TEMPLATE

CHAT = {"messages": [{"role": "user", "content": "hi"}]}


@pytest.fixture
def warm_up(env):
    env.update(VPATCH_PRECACHE="0", WARMUP_BRIDGE="1", WARMUP_REQUIRE="1", WARMUP_NUM_PROMPTS="2")


@pytest.fixture
def save(env, tmp_path):
    return lambda *records: (tmp_path / "prompts.jsonl").write_text(json.dumps(records))


def only(*paths, otherwise=(404, {"detail": "Not Found"})):
    async def respond(request):
        return None if request.path in paths else otherwise

    return App(respond)


def test_each_way_of_sampling_and_each_batch_size_is_reached_on_each_engine(warm_up, env):
    env["VPATCH_GATE_CONCURRENCY"] = "1"
    status, report = serve(app := App(engines=2))
    assert (status, report["done"], report["total"], app.most_in_flight) == (200, 4, 4, 2)
    assert report["paths"] == {"done": 42, "skipped": 0, "total": 42}
    bodies = [one.body for one in app.requests if one.headers["x-data-parallel-rank"] == "1"][2:]
    names = {name for body in bodies for name in body}
    assert names >= {"top_p", "top_k", "min_p", "seed", "presence_penalty", "top_logprobs"}
    assert min(body["max_tokens"] for body in bodies) == 4
    assert not [body for body in bodies if "response_format" in body and "ignore_eos" in body]
    greedy = [
        len(body["prompt"]) for body in bodies if "prompt" in body and not body["temperature"]
    ]
    assert greedy == [2, 4, 8, 16, 32, 64, 128, 199, 200]


@pytest.mark.parametrize("status", [400, 404, 500])
def test_a_path_that_the_server_refuses_is_skipped_and_named(warm_up, caplog, status):
    async def respond(request):
        return (status, {"message": "not with drafts"}) if "min_p" in request.body else None

    answer, report = serve(App(respond))
    assert (answer, report["state"], report["paths"]["skipped"]) == (200, "ready", 1)
    assert f"the path `min_p` is skipped: HTTP {status}: not with drafts" in caplog.text


def test_a_path_that_kills_the_engine_fails_the_gate(warm_up):
    async def respond(request):
        return (500, {}) if any("min_p" in one.body for one in app.requests) else None

    status, report = serve(app := App(respond))
    assert (status, report["state"]) == (503, "failed")


def test_with_no_chat_template_the_paths_go_to_completions(warm_up):
    app = only("/v1/completions", otherwise=(400, {"message": NO_CHAT_TEMPLATE}))
    assert serve(app)[1]["paths"]["skipped"] == 0
    assert {one.body.get("logprobs") for one in app.requests[1:]} >= {0, 1, 20}


@pytest.mark.parametrize("route", ["/v1/embeddings", "/classify", "/v1/score"])
@pytest.mark.parametrize(
    "otherwise", [(404, {}), (200, {"message": "The model does not support Completions API"})]
)
def test_a_pooling_model_is_warmed_through_its_own_route(warm_up, route, otherwise):
    status, report = serve(app := only(route, otherwise=otherwise))
    assert (status, report["state"], report["done"]) == (200, "ready", 2)
    assert report["paths"] == {"done": 2, "skipped": 3, "total": 5}
    assert (app.requests[-1].path, len(app.requests[-1].text)) == (route, 200)
    assert "max_tokens" not in app.requests[-1].body


def test_a_record_keeps_its_sampling_and_its_format(save):
    options = {"top_p": 0.9, "seed": 3, "response_format": {"type": "json_object"}}
    save({**CHAT, **options, "max_tokens": 900, "stream": True})
    serve(app := App())
    own = {"model": "served", "max_tokens": 4, "stream": False}
    assert [one.body for one in app.requests] == [{**CHAT, **options, **own}]


def test_a_record_whose_options_are_refused_is_still_cached(save, caplog):
    async def respond(request):
        return (400, {"message": "not a number"}) if "seed" in request.body else None

    save({**CHAT, "seed": "a column"})
    assert serve(App(respond))[1]["state"] == "ready"
    assert "record 1 (line 1) was sent without its seed: HTTP 400: not a number" in caplog.text


def test_a_system_prompt_reaches_a_server_with_or_without_its_route(save):
    save({**CHAT, "system": "rules"})
    usage = {"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 1}
    _, report = serve(app := App(answering(200, {"usage": usage})))
    assert (app.requests[0].path, app.requests[0].body["system"]) == ("/v1/messages", "rules")
    assert report["prompt_tokens"] == 7
    assert serve(old := only("/v1/chat/completions"))[1]["state"] == "ready"
    assert old.requests[-1].body["messages"][0] == {"role": "system", "content": "rules"}


def test_a_record_that_no_route_takes_is_refused_with_its_own_routes_answer(save, caplog):
    save({"input": "hi"})
    assert serve(only("/v1/chat/completions"))[1]["state"] == "failed"
    assert "record 1 (line 1) was refused: HTTP 404: Not Found" in caplog.text
