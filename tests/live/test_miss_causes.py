"""Causes of a miss, each brought about on purpose on a real server with two engines."""

from collections import Counter
from types import SimpleNamespace

import pytest
from harness import MODEL, NEWEST
from recorded import BLOCK, await_trace_rows, endless_stream, prompt, rows
from small_and_alone import small_model
from tool import tool

pytestmark = pytest.mark.cpu_lab

CAPACITY = 64
FLAGS = [
    "--data-parallel-size=2",
    "--api-server-count=1",
    f"--block-size={BLOCK}",
    f"--num-gpu-blocks-override={CAPACITY}",
    "--max-model-len=448",
    f"--long-prefill-token-threshold={2 * BLOCK}",  # so that two prompts are computed side by side
]
ENV = {
    "VPATCH_CACHE_TRACE": "trace.jsonl",
    "VLLM_CPU_SIM_MULTI_NUMA": "0",
    "VLLM_SERVER_DEV_MODE": "1",  # for /reset_prefix_cache
}
MODELS = {
    "plain": {},
    "hybrid": {
        "architectures": ["Qwen2ForCausalLM"],
        "layer_types": ["sliding_attention", "full_attention"],
        "sliding_window": BLOCK,
        "use_sliding_window": True,
    },
}
TAIL = 5
#: These need other settings, or the changed prompts of `test_agent_faults.py`.
NOT_CAUSED = {"prefix_changed", "window", "speculative", "caching_off", "unexplained"}


def text(name, blocks):
    return prompt(name, blocks * BLOCK)


def on_engine(rank):
    return {"X-data-parallel-rank": str(rank)}


class Client:
    """Sends prompts of whole blocks and a tail, and adds up what each engine should miss."""

    def __init__(self, server):
        self.server = server
        self.expected = [Counter(), Counter()]

    def send(self, rank, *prompts, **blocks_by_cause):
        body = {"model": MODEL, "temperature": 0, "max_tokens": 1}
        body["prompt"] = [tokens + [7] * TAIL for tokens in prompts]
        reply = self.server.request("POST", "/v1/completions", body, on_engine(rank))
        assert reply.status == 200, reply.body
        self.expected[rank]["partial_block"] += TAIL * len(prompts)
        for cause, blocks in blocks_by_cause.items():
            self.expected[rank][cause] += blocks * BLOCK
        return reply.json()["id"]


def cause_each_miss(client, is_hybrid):
    ids = SimpleNamespace()
    document = text("document", 6)
    client.send(0, document, first_seen=6)
    client.send(0, document)
    ids.moved = client.send(1, document, other_engine=6)

    # A sliding window's blocks are kept at a prompt's end, and this one turns off before it.
    fork = document[: 3 * BLOCK] + text("fork", 2)
    client.send(0, fork, first_seen=2, kv_group=3 * is_hybrid)

    # vLLM cuts a prompt into chunks only beside another request. The second twin is admitted a step
    # or so after the first, and hits what that one has computed by then.
    with endless_stream(client.server, [7] * TAIL, on_engine(1)) as bystander:
        twins = client.send(1, text("twins", 12), text("twins", 12), first_seen=12)
    client.expected[1]["partial_block"] += TAIL
    await_trace_rows(client.server, bystander)
    second = max(await_trace_rows(client.server, twins, 2), key=lambda row: row["ordinal"])
    offered = max(group["hit_tokens"] for group in second["kv_groups"] or [{"hit_tokens": 0}])
    cached = second["observed_effective_cached_tokens"]
    client.expected[1]["kv_group"] += max(offered - cached, 0)
    client.expected[1]["in_flight"] += 12 * BLOCK - max(offered, cached)

    for number in range(7):
        client.send(0, text(f"filler {number}", 12), first_seen=12)
    ids.evicted = client.send(0, fork, evicted=5)

    assert client.server.request("POST", "/reset_prefix_cache").status == 200
    ids.last = client.send(1, document, reset=6)
    return ids


@pytest.fixture(scope="module", params=["hybrid", pytest.param("plain", marks=pytest.mark.full)])
def run(lab, request, tmp_path_factory):
    work, is_hybrid = tmp_path_factory.mktemp("causes"), request.param == "hybrid"
    flags = [*FLAGS, *small_model(**MODELS[request.param])]
    with lab.serve(NEWEST, *flags, env=ENV, patches=["cache-trace"]) as server:
        client = Client(server)
        ids = cause_each_miss(client, is_hybrid)
        for last in [ids.evicted, ids.last]:
            await_trace_rows(server, last)
        trace = work / "trace.jsonl"
        trace.write_bytes((server.work / "trace.jsonl").read_bytes())

        lengths = ["--input-tokens=64", "--output-tokens=1"]
        sweep = tool(
            "sweep", "--url", server.url, "--output-dir", work, "--duration=0.01", *lengths
        )
        (work / "corpus.txt").write_text(" ".join(map(str, range(999))))
        probe = tool(
            *("probe", "--url", server.url, "--corpus", work / "corpus.txt", "--execute"),
            *("--output", work / "probe.jsonl", "--contexts=100", "--modes=full", "--reps=2"),
            *("--output-tokens=1", f"--hit-slack={BLOCK}"),
        )
    return SimpleNamespace(
        is_hybrid=is_hybrid,
        expected=client.expected,
        ids=ids,
        trace=trace,
        server=server,
        sweep=sweep,
        probe=probe,
    )


def test_every_uncached_token_has_the_cause_that_it_was_given(run):
    report = tool("report", run.trace)
    misses = {cache["dp_rank"]: +Counter(cache["misses"]) for cache in report["caches"]}
    assert misses == {rank: +expected for rank, expected in enumerate(run.expected)}
    (server,) = report["servers"]
    absent = {cause for cause, tokens in server["misses"].items() if not tokens}
    assert absent == NOT_CAUSED | (set() if run.is_hybrid else {"kv_group"})
    assert sum(server["misses"].values()) == server["prompt_tokens"] - server["cached_tokens"]
    assert server["caveats"] == []


def test_a_request_is_explained_by_the_id_in_its_response(run):
    (row,) = tool("report", run.trace, "--request", run.ids.moved)["requests"]
    assert row["misses"] == [
        {"from": 0, "to": 6 * BLOCK, "cause": "other_engine"},
        {"from": 6 * BLOCK, "to": 6 * BLOCK + TAIL, "cause": "partial_block"},
    ]
    closest = row["closest"]
    assert (closest["cache"], closest["shared_tokens"]) == ("trace.jsonl dp0", 6 * BLOCK)


def test_a_sweep_counts_each_engines_cache_once(run):
    log = run.server.log().replace(",", "")
    each = int(log.split("KV cache size: ")[1].split()[0])
    assert run.sweep["cache_capacity_tokens"] == 2 * each
    assert (each < CAPACITY * BLOCK) == run.is_hybrid


def test_a_probe_keeps_to_one_engine(run):
    ranks = {row["request_id_sha256"]: row["dp_rank"] for row in rows(run.server, "trace.jsonl")}
    requests = run.probe["requests"]
    assert [ranks[request["request_id_sha256"]] for request in requests] == [0] * 4
    assert [request["cached_tokens"] for request in requests] == [0, 96, 0, 96]
