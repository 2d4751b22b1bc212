"""Both recorders through the hard cases, which share one server because a start is slow.

It has async scheduling, a worker in its own process, chunked prefill and a cache of 16 blocks, and
is set up with the variables' other names. It ends by a SIGTERM in the middle of a request.
"""

import json
import re
from contextlib import suppress
from types import SimpleNamespace

import pytest
from harness import OLDEST, ServerExited
from recorded import (
    BLOCK,
    assert_agrees,
    await_trace_rows,
    endless_stream,
    hashes,
    prompt,
    rows,
    trace_rows,
)
from release_params import NEWEST_THEN_FULL

CAPACITY = 16
CHUNK = 2 * BLOCK
FLAGS = [
    f"--block-size={BLOCK}",
    f"--num-gpu-blocks-override={CAPACITY}",
    "--max-model-len=448",
    "--enable-chunked-prefill",
    f"--max-num-batched-tokens={CHUNK}",
    "--max-num-seqs=8",
]
#: 0.11.0 has async scheduling, but dies of it when a preempted request comes back.
SYNCHRONOUS = [OLDEST, "0.11.0"]
ENV = {
    "VPATCH_CACHE_TRACE": "trace.jsonl",
    "BI100_CACHE_TRACE": "1",
    "AGENTIC_STEP_LOG_PATH": "steps.jsonl",
    "CT_WORKER_STEP_LOG_PATH": "worker.jsonl",
    "CPUSHIM_ASYNC": "1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "1",
    "VLLM_SERVER_DEV_MODE": "1",  # for /reset_prefix_cache
}


@pytest.fixture(scope="module", params=NEWEST_THEN_FULL)
def run(lab, request):
    """What was sent to a server that has since ended, and what it wrote."""
    release = request.param
    flags = FLAGS if release == OLDEST else [*FLAGS, "--distributed-executor-backend=mp"]
    if release not in SYNCHRONOUS:
        flags = [*flags, "--async-scheduling"]
    with lab.serve(release, *flags, env=ENV, patches=["cache-trace", "step-timing"]) as server:
        run = SimpleNamespace(server=server)

        def complete(tokens, max_tokens=1):
            return server.complete(tokens, max_tokens=max_tokens, ignore_eos=True)

        # Ten full blocks each, so the second must push out some of the first.
        first, second = prompt("first", 10 * BLOCK + 4), prompt("second", 10 * BLOCK + 4)
        run.chunked = complete(first, max_tokens=3)
        run.evicting = complete(second)
        run.evicted = complete(first)
        run.stopped = server.complete("1, 2, 3, 4, 5,", stop=["7,"], max_tokens=40)

        # Five prompts of three blocks fit, and then each needs a fourth.
        crowd = [prompt(f"crowd {number}", 3 * BLOCK - 12) for number in range(5)]
        run.crowd = complete(crowd, max_tokens=24)
        run.metrics = server.get("/metrics").body.decode()

        if release != OLDEST:
            run.before_reset = complete(prompt("reset", 2 * BLOCK + 4))
            assert server.request("POST", "/reset_prefix_cache").status == 200
            run.after_reset = complete(prompt("reset", 2 * BLOCK + 4))

        with endless_stream(server, prompt("cut off", 20)) as run.cut_off_id:
            run.last = complete(prompt("last", 2))
            server.process.terminate()
            with suppress(TimeoutError, ServerExited):  # a test below says what is missing
                await_trace_rows(server, run.cut_off_id)

    run.trace = rows(server, "trace.jsonl")
    run.steps = rows(server, "steps.jsonl")
    run.shares = rows(server, "worker.jsonl.r0")
    return run


def row_of(run, response):
    (row,) = trace_rows(run.server, response["id"])
    return row


def test_rows_agree_with_responses(run):
    for response in [run.chunked, run.evicting, run.evicted, run.stopped, run.last]:
        assert_agrees(run.server, row_of(run, response), response)
    assert {row["capacity_blocks"] for row in run.trace + run.steps} == {CAPACITY}


def test_a_chunked_prefill_is_prefill_to_its_last_token(run):
    first = run.steps[:8]
    assert [step["prefill_tokens"] for step in first] == [CHUNK] * 5 + [4, 0, 0]
    assert [step["decode_tokens"] for step in first] == [0] * 6 + [1, 1]
    row = row_of(run, run.chunked)
    first_token_ns = row["finished_unix_ns"] - (row["request_latency_s"] - row["ttft_s"]) * 1e9
    last_chunk = run.shares[5]
    assert first_token_ns > last_chunk["t_unix_ns"] + last_chunk["execute_us"] * 1000


def test_evictions_are_what_the_next_request_misses(run):
    first, second, again = (row_of(run, r) for r in [run.chunked, run.evicting, run.evicted])
    assert first["evicted_blocks"] == 0
    assert 0 < second["evicted_blocks"] < 10
    assert again["initial_raw_kv_contiguous_hit_blocks"] == 10 - second["evicted_blocks"]
    assert hashes(again) == hashes(first)


def test_preemptions_are_those_that_vllm_counted(run):
    crowd = trace_rows(run.server, run.crowd["id"])
    counted = re.search(r"^vllm:num_preemptions_total\S* (\S+)$", run.metrics, re.MULTILINE)
    assert sum(row["preemptions"] for row in crowd) == float(counted[1]) > 0
    assert sum(row["total_tokens"] for row in crowd) == run.crowd["usage"]["total_tokens"]
    assert {row["observed_effective_cached_tokens"] for row in crowd} == {0}
    for row in crowd:  # only a request that comes back can hit, and it hits its own blocks
        assert row["raw_kv_contiguous_hit_blocks"] <= (3 if row["preemptions"] else 0)


def test_prefill_tokens_are_the_misses_and_what_was_computed_again(run):
    missed = sum(r["prompt_tokens"] - r["observed_effective_cached_tokens"] for r in run.trace)
    again = sum(step["prefill_tokens"] for step in run.steps) - missed
    assert 0 < again <= sum(row["preemptions"] * row["total_tokens"] for row in run.trace)


def test_a_cache_reset(run):
    if run.server.release == OLDEST:
        pytest.skip("this release cannot reset its cache")
    before, after = row_of(run, run.before_reset), row_of(run, run.after_reset)
    assert_agrees(run.server, after, run.after_reset)
    assert (before["cache_resets"], after["cache_resets"]) == (0, 1)
    assert after["observed_effective_cached_tokens"] == 0
    sizes = [s["cache_size"] for s in run.steps if s["t_unix_ns"] < after["finished_unix_ns"]]
    assert sizes[-1] == 2 < max(sizes) <= CAPACITY


def test_overlapping_steps_keep_their_own_worker_rows(run):
    assert [step["step"] for step in run.steps] == list(range(1, len(run.steps) + 1))
    # The worker may have run batches whose output the engine never took up.
    assert 0 <= len(run.shares) - len(run.steps) <= 2
    for step, share in zip(run.steps, run.shares):
        for key in ["session", "step", "scheduled_tokens"]:
            assert share[key] == step[key]
        assert share["execute_us"] <= step["step_us"]
    overlaps = sum(
        later["t_unix_ns"] < earlier["t_unix_ns"] + earlier["step_us"] * 1000
        for earlier, later in zip(run.steps, run.steps[1:])
    )
    assert (overlaps > len(run.steps) / 2) == (run.server.release not in SYNCHRONOUS)


def test_sigterm_loses_no_row(run):
    (cut_off,) = trace_rows(run.server, run.cut_off_id)
    assert cut_off["finish_reason"] == "abort"
    assert sorted(row["ordinal"] for row in run.trace) == list(range(1, len(run.trace) + 1))
    last_step = run.steps[-1]
    ended_ns = last_step["t_unix_ns"] + (last_step["step_us"] + 3) * 1000
    assert ended_ns >= row_of(run, run.last)["finished_unix_ns"]


def test_standard_output_has_the_same_rows(run):
    printed = re.findall(r"^\[BI100_CACHE_TRACE\] (.*)$", run.server.log(), re.MULTILINE)
    assert [json.loads(line) for line in printed] == run.trace
    assert "vllm-patch: " not in run.server.log()
