"""The cache trace of the shared server, judged by that server's own responses."""

import base64
import json
import socket
import time

import pytest
from harness import INSTALLED, MODEL, OLDEST, PRECACHE_DATASET
from recorded import (
    BLOCK,
    assert_agrees,
    await_trace_rows,
    digest,
    endless_stream,
    hashes,
    prompt,
    rows,
    trace_row,
)


def test_a_miss_a_hit_and_a_partial_hit(shared_server):
    tokens = prompt("hits", 3 * BLOCK + 5)
    prompts = [tokens, tokens, tokens[: BLOCK + 3] + prompt("another ending", 2 * BLOCK)]
    responses = [shared_server.complete(each, ignore_eos=True) for each in prompts]
    miss, hit, partial = found = [trace_row(shared_server, response) for response in responses]

    for row, response in zip(found, responses):
        assert_agrees(shared_server, row, response)
        assert row["trace_request"] == digest(f"shared:{response['id']}")[:24]
        assert (row["block_size"], row["full_blocks"], row["allocated_blocks"]) == (BLOCK, 3, 4)
        assert (row["replay"], row["preemptions"], row["kv_groups"]) == (False, 0, None)
        assert row["vllm_version"] == shared_server.release
    assert [row["observed_effective_cached_tokens"] for row in found] == [0, 3 * BLOCK, BLOCK]
    assert [row["initial_raw_kv_contiguous_hit_blocks"] for row in found] == [0, 3, 1]
    assert [row["ordinal"] - miss["ordinal"] for row in found] == [0, 1, 2]
    assert hashes(hit) == hashes(miss)
    assert [a == b for a, b in zip(hashes(partial), hashes(miss))] == [True, False, False]


def test_only_stored_blocks_are_full(shared_server):
    """The last token sampled completes a block, but is never computed or cached."""
    tokens = prompt("stored", 2 * BLOCK - 2)
    row = trace_row(shared_server, shared_server.complete(tokens, max_tokens=2, ignore_eos=True))
    assert (row["total_tokens"], len(hashes(row))) == (2 * BLOCK, 1)


def test_times_lie_within_the_request(shared_server):
    sent = time.time_ns()
    response = shared_server.chat("Count from one to twenty.", max_tokens=5, ignore_eos=True)
    row = trace_row(shared_server, response)

    assert_agrees(shared_server, row, response)
    assert sent < row["admitted_unix_ns"] < row["finished_unix_ns"] < time.time_ns()
    assert 0 <= row["time_in_queue_s"] < row["ttft_s"] < row["request_latency_s"]
    assert row["request_latency_s"] <= (row["finished_unix_ns"] - sent) / 1e9
    decode_s = row["request_latency_s"] - row["ttft_s"]
    assert row["observed_input_tps"] == pytest.approx(row["prompt_tokens"] / row["ttft_s"], 0.01)
    assert row["observed_output_tps"] == pytest.approx(4 / decode_s, 0.01)


def test_a_one_token_request(shared_server):
    response = shared_server.chat("Name a colour.", max_tokens=1)
    row = trace_row(shared_server, response)
    assert_agrees(shared_server, row, response)
    assert row["ttft_s"] == row["request_latency_s"]
    assert row["observed_output_tps"] is None


@pytest.mark.weights
@pytest.mark.parametrize("max_tokens", [7, 40], ids=["just before the limit", "long before it"])
def test_a_stop_string(shared_server, max_tokens):
    response = shared_server.complete("1, 2, 3, 4, 5,", stop=["7,"], max_tokens=max_tokens)
    assert response["choices"][0]["stop_reason"] == "7,"
    assert_agrees(shared_server, trace_row(shared_server, response), response)


def test_a_client_that_disconnects(shared_server):
    with endless_stream(shared_server, prompt("disconnect", 40)) as response_id:
        pass
    (row,) = await_trace_rows(shared_server, response_id)
    assert (row["finish_reason"], row["prompt_tokens"]) == ("abort", 40)
    assert 1 <= row["generated_tokens"] < 400


def test_several_samples(shared_server):
    response = shared_server.complete(
        prompt("samples", 10), n=2, temperature=1, max_tokens=2, ignore_eos=True
    )
    samples = [0] if shared_server.release == OLDEST else [0, 1]  # one request there, with forks
    found = await_trace_rows(shared_server, response["id"], len(samples))
    assert sorted(row["sample_index"] for row in found) == samples
    assert sum(row["generated_tokens"] for row in found) == response["usage"]["completion_tokens"]


def test_several_prompts(shared_server):
    response = shared_server.complete([prompt("first", 10), prompt("second", 20)], max_tokens=1)
    found = await_trace_rows(shared_server, response["id"], 2)
    assert {row["prompt_index"]: row["prompt_tokens"] for row in found} == {0: 10, 1: 20}


def test_a_cache_salt(shared_server):
    if shared_server.release == OLDEST:
        pytest.skip("this release has no cache_salt")
    tokens = prompt("salt", 2 * BLOCK + 5)
    responses = [shared_server.complete(tokens, cache_salt=salt, max_tokens=1) for salt in "aba"]
    first, other, again = found = [trace_row(shared_server, response) for response in responses]

    for row, response in zip(found, responses):
        assert_agrees(shared_server, row, response)
    assert [row["observed_effective_cached_tokens"] for row in found] == [0, 0, 2 * BLOCK]
    assert hashes(first) == hashes(again)
    assert first["salted"] and first["chunks"] == again["chunks"] != other["chunks"]
    assert not set(hashes(first)) & set(hashes(other))


def test_the_gates_requests_come_first_and_are_marked(shared_server):
    trace_row(shared_server, shared_server.chat("Is this a replay?", max_tokens=1))
    replayed = shared_server.get("/vpatch/ready").json()["total"]
    found = sorted(rows(shared_server, "trace.jsonl"), key=lambda row: row["ordinal"])
    assert replayed > 0
    assert [row["replay"] for row in found] == [True] * replayed + [False] * (len(found) - replayed)


def test_the_first_row_describes_the_engine(shared_server):
    row = trace_row(shared_server, shared_server.complete(prompt("info", 100), max_tokens=1))
    assert sum(base64.b64decode(row["chunks"])[7::8]) == 100
    assert (len(row["hash_key_id"]), row["hash_sample"]) == (16, 1)
    info = rows(shared_server, "trace.jsonl")[0]["engine_info"]
    assert (info["host"], info["prefix_caching"]) == (socket.gethostname(), True)
    assert {"cache-trace", "step-timing"} <= set(info["patches"])
    assert (info["connector"], info["sliding_window"], info["prefix_match_unit"]) == (None,) * 3
    if shared_server.release != OLDEST:
        assert (info["model"], info["workers"], info["speculative_dropped_blocks"]) == (MODEL, 1, 0)
    if shared_server.release != OLDEST and not INSTALLED:
        layers, heads, head_size, float_bytes = 30, 3, 64, 4
        assert info["bytes_per_block"] == 2 * BLOCK * layers * heads * head_size * float_bytes


def test_no_text_or_id_is_written(shared_server):
    response = shared_server.chat("The password is periwinkle.", max_tokens=1)
    trace_row(shared_server, response)
    replayed_text = json.loads(PRECACHE_DATASET.read_text())[0]["conversations"][0]["value"]
    for name in ["trace.jsonl", "steps.jsonl", "worker.jsonl.r0"]:
        written = (shared_server.work / name).read_text()
        for secret in ["periwinkle", response["id"], replayed_text[:20]]:
            assert secret not in written
