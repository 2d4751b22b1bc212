"""`sweep` and `probe` against real patched servers, and `report` on the rows that they cause."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import LIVE_RELEASES, MODEL, NEWEST, OLDEST
from recorded import BLOCK, ROW_WAIT_S, await_trace_rows, prompt, rows
from tool import tool

RELEASES = [
    pytest.param(release, marks=[] if release == NEWEST else [pytest.mark.full])
    for release in LIVE_RELEASES
]
#: The oldest has no `cache_salt` and no `cached_tokens`, which the probe cannot do without.
SALTED_RELEASES = [release for release in RELEASES if release.values != (OLDEST,)]


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def corpus(tmp_path):
    """Documents with accents, CJK and emoji, so that cuts fall inside multi-token characters."""
    words = ["harbour", "crane", "déjà", "港口", "🚢", "tide,", "4096", "berth.\n", "the", "of"]
    draw = random.Random(0)
    lines = [json.dumps({"text": " ".join(draw.choices(words, k=60))}) for _ in range(40)]
    path = tmp_path / "corpus.jsonl"
    path.write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("release", RELEASES)
def test_a_sweep_hits_nothing_and_the_report_sees_the_cache_grow(shared_server, tmp_path):
    server, out = shared_server, tmp_path / "sweep"
    # The gate's requests and other tests' rows are on disk once this one's is.
    marker = server.complete(prompt("before the sweep", 8))
    await_trace_rows(server, marker["id"])
    before = len(rows(server, "trace.jsonl"))
    summary = tool(
        *("sweep", "--url", f"{server.url}/v1/chat/completions", "--output-dir", out),
        *("--rate=2", "--duration=2.5", "--input-tokens=100", "--output-tokens=5", "--seed=1"),
    )
    requests = read(out / "requests.jsonl")
    assert (summary["model"], summary["n_requests"]) == (MODEL, len(requests))
    assert len(requests) >= 3
    for row in requests:
        assert (row["prompt_tokens"], row["completion_tokens"], row["error"]) == (100, 5, None)
        assert row["t_send_ns"] < row["t_first_token_ns"] < row["t_last_token_ns"]

    server.wait_until(
        lambda: len(rows(server, "trace.jsonl")) >= before + len(requests), ROW_WAIT_S
    )
    traced = rows(server, "trace.jsonl")[before:]
    assert [row["observed_effective_cached_tokens"] for row in traced] == [0] * len(requests)
    assert summary["cache_capacity_tokens"] == traced[0]["capacity_blocks"] * BLOCK

    # A copy, since the server may still be flushing, and the figures must be of the same rows.
    logs = {name: rows(server, name) for name in ["trace.jsonl", "steps.jsonl", "worker.jsonl.r0"]}
    for name, log in logs.items():
        (out / name).write_text("".join(json.dumps(row) + "\n" for row in log))
    report = tool("report", out, "--html", tmp_path / "page.html")
    (engine,), (worker,), (cache,) = report["engines"], report["workers"], report["caches"]
    steps = logs["steps.jsonl"]
    median_us = sorted(step["step_us"] for step in steps)[(len(steps) - 1) // 2]
    assert engine["steps"] == len(steps)
    assert engine["time_us"]["step"]["p50"] == pytest.approx(median_us, rel=0.004)
    assert engine["cache_size_max"] - engine["cache_size_min"] >= 2 * len(requests)
    assert worker["steps"] == len(logs["worker.jsonl.r0"])
    assert cache["replayed"]["requests"] == sum(row["replay"] for row in logs["trace.jsonl"])
    assert report["sweeps"][0]["requests"] == len(requests)
    assert "Hit rate against cache capacity" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("release", SALTED_RELEASES)
def test_a_probe_is_exact_and_joins_the_trace(shared_server, corpus, tmp_path):
    server, output = shared_server, tmp_path / "probe.jsonl"
    flags = [
        *("probe", "--url", server.url, "--corpus", corpus, "--execute", "--trace-run=shared"),
        *("--contexts=200", "--reps=1", "--partial-suffix=90", "--output-tokens=3", "--cap=2048"),
        f"--hit-slack={BLOCK + 8}",  # a block, and the end of the chat template
    ]
    tool(*flags, "--output", output, "--ledger", tmp_path / "ledger.jsonl")
    requests = read(output)[1:]
    hits = {row["kind"]: row["cached_tokens"] for row in requests if row["kind"] != "recheck"}
    assert hits == {"cold": 0, "prime": 0, "full": 192, "partial": 96}
    # An answer to this corpus may be one character of several tokens, and each must be timed.
    assert len(requests[0]["chunk_times_s"]) > 1

    def traced():
        return {row["trace_request"]: row for row in rows(server, "trace.jsonl")}

    server.wait_until(lambda: requests[-1]["trace_request"] in traced(), ROW_WAIT_S)
    for row in requests:
        seen = traced()[row["trace_request"]]
        assert seen["request_id_sha256"] == row["request_id_sha256"]
        assert seen["prompt_tokens"] == row["prompt_tokens"]
        assert seen["observed_effective_cached_tokens"] == row["cached_tokens"]

    report = tool("report", output, tmp_path / "ledger.jsonl")
    cases = [(case["kind"], case["cached_tokens"]) for case in report["probes"][0]["cases"]]
    assert cases == [("cold", 0), ("full", 192), ("partial", 96)]
    assert report["ledgers"][0]["completed"] == len(requests)

    # The same prompt is cold again under a new salt.
    again = tool(*flags, "--modes=cold", "--reuse-cuts", output, "--output", tmp_path / "again")
    cold = again["requests"][0]
    assert (cold["prompt_sha256"], cold["cached_tokens"]) == (requests[0]["prompt_sha256"], 0)


def send_conversations(server):
    """Three clients' questions about 24 documents, some far more popular than others."""
    draw = random.Random(1)
    documents = [prompt(f"document {n}", draw.randrange(3 * BLOCK, 7 * BLOCK)) for n in range(24)]
    chosen = draw.choices(documents, weights=[1 / (n + 2) for n in range(24)], k=120)
    requests = [
        (document + prompt(f"question {n}", draw.randrange(4, 40)), draw.randrange(1, 8))
        for n, document in enumerate(chosen)
    ]

    def send(request):
        server.complete(request[0], max_tokens=request[1], ignore_eos=True)

    with ThreadPoolExecutor(3) as clients:
        list(clients.map(send, requests))
    server.wait_until(lambda: len(rows(server, "trace.jsonl")) == len(requests), ROW_WAIT_S)


@pytest.mark.full
@pytest.mark.parametrize("release", ["0.19.1", NEWEST])  # one for each order of eviction
def test_each_capacity_predicts_the_others_hit_rate(lab, release, tmp_path):
    capacities = [48, 96]
    for blocks in capacities:
        flags = [
            f"--block-size={BLOCK}",
            f"--num-gpu-blocks-override={blocks}",
            "--max-model-len=512",
        ]
        env = {"VPATCH_CACHE_TRACE": "trace.jsonl", "VPATCH_STEP_LOG": "steps.jsonl"}
        with lab.serve(release, *flags, env=env) as server:
            send_conversations(server)
        (tmp_path / f"{blocks}-blocks").mkdir()
        for name in env.values():
            (server.work / name).rename(tmp_path / f"{blocks}-blocks" / name)

    report = tool("report", tmp_path, "--html", tmp_path / "page.html")
    measured = {cache["capacity_blocks"]: cache["live"]["hit_rate"] for cache in report["caches"]}
    assert measured[96] - measured[48] > 0.1, "the workload must care about capacity"
    for cache in report["caches"]:
        curve = cache["capacity_curve"]
        predicted = {point["capacity_blocks"]: point["hit_rate"] for point in curve["points"]}
        for blocks in capacities:
            print(
                f"{release}, from {cache['capacity_blocks']} to {blocks} blocks:"
                f" predicted {predicted[blocks]:.1%}, measured {measured[blocks]:.1%}"
            )
            assert predicted[blocks] == pytest.approx(measured[blocks], abs=0.02)
        assert curve["caveats"] == []
