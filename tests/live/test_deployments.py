"""The patches as they are deployed, and as they go wrong. Each test starts a server of its own."""

import json
import subprocess

import pytest
from harness import MODEL, NEWEST, OLDEST, PRECACHE_DATASET, ServerExited
from harness.lab import SHARED_ENV
from harness.model import model_path
from harness.venvs import Venv
from needs import need
from recorded import ROW_WAIT_S, reported_hit, rows, trace_row

pytestmark = [pytest.mark.full, pytest.mark.cpu_lab]

GATE = ["precache-gate"]
PRECACHE = {"VPATCH_PRECACHE": "1", "PRECACHE_DATASET": str(PRECACHE_DATASET)}
BLOCK_SIZE = 32


def story(subject):
    """A prompt of several blocks that shares none with another subject's."""
    return f"{subject}: " + "Tell me how it began, and what became of it in the end. " * 6


def chat(text):
    return {"messages": [{"role": "user", "content": text}]}


def assert_hit(response):
    assert reported_hit(response) >= response["usage"]["prompt_tokens"] - BLOCK_SIZE


def outcome(server):
    """Waits for the replay to end. Returns the status of `/v1/models`, and the report."""
    server.wait_until(lambda: server.get("/vpatch/ready").json()["state"] != "warming")
    ready = server.get("/vpatch/ready")
    assert server.get("/v1/models").status == ready.status
    return ready.status, ready.json()


@pytest.fixture
def tls_flags(tmp_path):
    need("openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1"]
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request, *subject, "-keyout", key, "-out", certificate], check=True)
    return [f"--ssl-keyfile={key}", f"--ssl-certfile={certificate}"]


def test_every_form_behind_an_api_key_tls_and_a_root_path_on_a_full_disk(
    lab, release, tls_flags, tmp_path
):
    tools = [{"type": "function", "function": {"name": "look_up", "parameters": {}}}]
    template = "{{ (tools or []) | tojson }} {{ mood }} {{ messages[0].content }}"
    with_tools = {"tools": tools, "tool_choice": "auto", "chat_template_kwargs": {"mood": "calm"}}
    records = [
        {"conversations": [{"from": "human", "value": story("Kites")}, {"value": "Well"}]},
        {**chat(story("Tides")), **with_tools, "model": "gpt-4o", "stream": True, "source": "log"},
        {"prompt": story("Clocks"), "completion": "Well"},
        {"custom_id": "1", "url": "/v1/chat/completions", "body": chat(story("Maps"))},
        {"text": "of no known form"},
    ]
    dataset = tmp_path / "saved on windows.jsonl"
    dataset.write_text("\r\n".join(map(json.dumps, records)), encoding="utf-8-sig")
    (tmp_path / "template.jinja").write_text(template)
    (tmp_path / "worker.r0").symlink_to("/dev/full")
    flags = [
        *tls_flags,
        "--api-key=s3cret-key",
        "--root-path=/llm",
        "--served-model-name=house-model",
        f"--chat-template={tmp_path / 'template.jinja'}",
        "--enable-auto-tool-choice",
        "--tool-call-parser=internlm",
        f"--block-size={BLOCK_SIZE}",
        "--max-model-len=512",
    ]
    env = {
        "PRECACHE_BENCH": "1",
        "PRECACHE_DATASET": str(dataset),
        "WARMUP_BRIDGE": "1",
        "WARMUP_NUM_PROMPTS": "3",
        "VPATCH_GATE_PATHS": "0",
        "VPATCH_GATE_ROUTES": "/v1/models,/health",
        "VPATCH_CACHE_TRACE": "/dev/full",
        "VPATCH_STEP_LOG": "/dev/full",
        "VPATCH_WORKER_STEP_LOG": str(tmp_path / "worker"),
    }
    with lab.serve(release, *flags, env=env, wait=False) as server:
        server.wait_until(lambda: server.get("/llm/version").status == 200)
        held = ["/health", "/llm/health", "/llm/v1/models", "/llm/vpatch/ready"]
        assert [server.get(route).status for route in held] == [503] * len(held)
        status, report = outcome(server)
        assert (status, report["state"], report["done"]) == (200, "ready", 7), server.log()
        assert [server.get(route).status for route in held] == [200] * len(held)
        assert server.request("GET", "/llm/v1/models", headers={"Authorization": ""}).status == 401

        server.wait_until(lambda: server.log().count("No space left") == 3, ROW_WAIT_S)
        responses = [
            server.chat(story("Kites")),
            server.chat(story("Tides"), **with_tools),
            server.complete(story("Clocks")),
            server.chat(story("Maps")),
        ]
        synthetic_tokens = 16 + 85 + 447
        real_tokens = sum(response["usage"]["prompt_tokens"] for response in responses)
        assert report["prompt_tokens"] == synthetic_tokens + real_tokens
        if release != OLDEST:
            for response in responses:
                assert_hit(response)
        gate_log = "\n".join(line for line in server.log().splitlines() if "precache-gate:" in line)
        assert "record 5 (line 5) is left out" in gate_log
        assert "s3cret-key" not in gate_log
    for name in ["the cache trace", "the step log", "the step log of worker 0"]:
        assert server.log().count(f"{name} is now off, and serving goes on") == 1


def test_two_api_servers_on_a_unix_socket_warm_both_engines(lab, tmp_path_factory):
    socket = tmp_path_factory.mktemp("uds") / "s"
    flags = ["--api-server-count=2", "--data-parallel-size=2", f"--block-size={BLOCK_SIZE}"]
    # With this variable set to anything, two CPU workers may share a NUMA node.
    env = {**SHARED_ENV, "VLLM_CPU_SIM_MULTI_NUMA": "0"}
    with lab.serve(NEWEST, f"--uds={socket}", *flags, env=env) as server:
        assert server.readiness == [503, 200]
        prompt = json.loads(PRECACHE_DATASET.read_bytes())[0]["conversations"][0]["value"]
        body = {**chat(prompt), "model": MODEL, "temperature": 0, "max_tokens": 1}
        engines = set()
        for rank in [0, 1]:
            headers = {"X-data-parallel-rank": str(rank)}
            response = server.request("POST", "/v1/chat/completions", body, headers).json()
            assert_hit(response)
            row = trace_row(server, response)
            assert row["dp_rank"] == rank
            engines.add((row["trace_session_sha256"], rank))
        server.wait_until(lambda: server.log().count("ready, 6/6 requests") == 2, timeout_s=300)
    for name in ["steps.jsonl", "worker.jsonl.r0"]:
        assert {(row["session"], row["dp_rank"]) for row in rows(server, name)} == engines


@pytest.mark.parametrize(
    ("release", "require", "status"),
    [(OLDEST, "", 200), (NEWEST, "1", 503), (OLDEST, "strict", 503)],
)
def test_a_failing_replay(lab, tmp_path, release, require, status):
    dataset = tmp_path / "prompts.json"
    dataset.write_text(json.dumps([chat("Short."), chat("Far too long. " * 1000)]))
    env = {**PRECACHE, "PRECACHE_DATASET": str(dataset), "PRECACHE_REQUIRE": require}
    with lab.serve(release, env=env, patches=GATE, wait=False) as server:
        answer, report = outcome(server)
        assert (answer, report["state"], report["done"], report["total"]) == (
            status,
            "failed",
            1,
            2,
        )
        assert "record 2 (line 1) was refused: HTTP 400" in server.log()
        assert server.get("/health").status == 200
        assert server.chat("Are you there?")["usage"]["completion_tokens"] > 0


@pytest.fixture
def large_sharegpt(tmp_path):
    """About 400 MB, nearly all of it in later turns, as in the real one."""
    path = tmp_path / "large.json"
    later_turns = [{"from": "gpt", "value": story("Answer") * 3}] * 4
    record = json.dumps({"conversations": [{"value": story("NUMBER")}, *later_turns]})
    with open(path, "w") as file:
        for number in range(85_000):
            file.write(("," if number else "[") + record.replace("NUMBER", str(number)))
        file.write("]")
    yield path
    path.unlink()


def test_other_routes_answer_while_a_large_file_is_read(lab, large_sharegpt):
    env = {**PRECACHE, "PRECACHE_DATASET": str(large_sharegpt), "PRECACHE_NUM_PROMPTS": "6"}
    flags = [f"--block-size={BLOCK_SIZE}", "--num-gpu-blocks-override=12", "--max-model-len=256"]
    with lab.serve(NEWEST, *flags, env=env, patches=GATE, wait=False) as server:
        server.wait_until(lambda: server.get("/health").status == 200)
        for _ in range(20):
            assert server.get("/health").status == 200
        assert server.get("/vpatch/ready").json()["total"] == 0  # it is still being read
        assert outcome(server)[1]["done"] == 6
        assert "85000 records, 85000 usable" in server.log()
        assert "tokens and the cache holds 384" in server.log()


@pytest.mark.parametrize("release", [OLDEST, NEWEST])
def test_a_model_with_no_chat_template_and_a_cache_that_cannot_help(lab, release, tmp_path):
    save_without_template = (
        "import sys, transformers\n"
        "tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])\n"
        "tokenizer.chat_template = None\n"
        "tokenizer.save_pretrained(sys.argv[2])\n"
    )
    venv = Venv(release)
    command = [venv.python, "-c", save_without_template, model_path(venv), tmp_path]
    subprocess.run(command, check=True)
    env = {**PRECACHE, "WARMUP_BRIDGE": "1", "WARMUP_NUM_PROMPTS": "2", "VPATCH_GATE_PATHS": "0"}
    small = ["--block-size=16", "--num-gpu-blocks-override=12"]
    flags, warning = {
        OLDEST: (small, "tokens and the cache holds 192"),
        NEWEST: (["--no-enable-prefix-caching"], "prefix caching is off"),
    }[release]
    flags = [*flags, "--max-model-len=128", f"--tokenizer={tmp_path}"]
    with lab.serve(release, *flags, env=env, patches=GATE) as server:
        _, report = outcome(server)
        assert (report["state"], report["done"]) == ("ready", 5), server.log()
        assert "the model has no chat template" in server.log()
        assert warning in server.log()


def test_sigterm_during_the_replay_ends_the_server(lab):
    env = {"WARMUP_BRIDGE": "1", "WARMUP_NUM_PROMPTS": "500"}
    with lab.serve(NEWEST, env=env, patches=GATE, wait=False) as server:
        server.wait_until(lambda: server.get("/vpatch/ready").json()["done"])
        server.process.terminate()
        assert server.process.wait(120) == 0
        assert "the gate is open" not in server.log()


@pytest.mark.parametrize(
    ("flags", "env", "message"),
    [
        ([], {"PRECACHE_SEED": "one"}, "PRECACHE_SEED='one': expected a whole number"),
        ([], {"VLLM_USE_RUST_FRONTEND": "1"}, "the Rust front end, but is required"),
        (["--grpc"], {}, "the gRPC server, but is required"),
        ([], {"VPATCH_CACHE_TRACE": "absent/t"}, "VPATCH_CACHE_TRACE='absent/t': expected a file"),
    ],
    ids=["senseless value", "rust", "grpc", "log in no folder"],
)
def test_start_up_stops_and_says_why(lab, flags, env, message):
    env = {**PRECACHE, "PRECACHE_REQUIRE": "1", **env}
    with lab.serve(NEWEST, *flags, env=env, wait=False) as server:
        with pytest.raises(ServerExited):
            server.wait_ready()
        assert message in server.log()


def test_the_rust_front_end_only_warns_if_the_gate_is_not_required(lab):
    env = {**PRECACHE, "VLLM_USE_RUST_FRONTEND": "1"}
    with lab.serve(NEWEST, env=env, patches=GATE) as server:
        assert server.readiness[-1] == 200
        assert "precache-gate: cannot run in the Rust front end" in server.log()
