"""The step logs of the shared server, judged by its responses and by the cache trace."""

import time

from harness import INSTALLED
from recorded import BLOCK, ROW_WAIT_S, prompt, rows, trace_row


def steps_of(server, row, count):
    """The steps that ran while one traced request was alone in the engine."""

    def found():
        return [
            step
            for step in rows(server, "steps.jsonl")
            if step["t_unix_ns"] + step["step_us"] * 1000 > row["admitted_unix_ns"]
            and step["t_unix_ns"] < row["finished_unix_ns"]
        ]

    server.wait_until(lambda: len(found()) >= count, ROW_WAIT_S)
    return found()


def test_steps_add_up_to_what_missed_the_cache(shared_server):
    tokens = prompt("steps", 3 * BLOCK + 5)
    sizes = []
    for uncached in [len(tokens), 5]:
        row = trace_row(shared_server, shared_server.complete(tokens, ignore_eos=True))
        steps = steps_of(shared_server, row, 4)

        assert row["prompt_tokens"] - row["observed_effective_cached_tokens"] == uncached
        assert [step["prefill_tokens"] for step in steps] == [uncached, 0, 0, 0]
        assert [step["decode_tokens"] for step in steps] == [0, 1, 1, 1]
        for step in steps:
            assert step["session"] == row["trace_session_sha256"]
            assert step["capacity_blocks"] == row["capacity_blocks"]
            assert (step["running"], step["waiting"], step["connector_us"]) == (1, 0, 0)
            phases = [step["schedule_us"], step["execute_us"], step["update_us"]]
            assert min(phases) > 0
            assert sum(phases) == step["step_us"]
        sizes.append(steps[-1]["cache_size"])

    before = rows(shared_server, "steps.jsonl")[steps[0]["step"] - 6]
    assert sizes == [before["cache_size"] + 3] * 2


def test_each_step_has_a_worker_row_within_it(shared_server):
    row = trace_row(shared_server, shared_server.complete(prompt("worker", 9), ignore_eos=True))
    last = steps_of(shared_server, row, 4)[-1]["step"]
    shared_server.wait_until(
        lambda: len(rows(shared_server, "worker.jsonl.r0")) >= last, ROW_WAIT_S
    )
    steps, shares = rows(shared_server, "steps.jsonl"), rows(shared_server, "worker.jsonl.r0")

    assert [step["step"] for step in steps] == list(range(1, last + 1))
    has_gpu = bool(INSTALLED) and "device_config=cuda" in shared_server.log()
    assert "vllm-patch: " not in shared_server.log()
    assert len(shares) == len(steps)  # start-up's own batches have no row
    for step, share in zip(steps, shares):
        for key in ["session", "dp_rank", "step", "scheduled_tokens"]:
            assert share[key] == step[key]
        assert share["t_unix_ns"] > step["t_unix_ns"]
        assert 0 < share["execute_us"] + share["sample_us"] <= step["execute_us"]
        assert (share["rank"], share["device_us"] is not None) == (0, has_gpu)


def test_an_idle_server_writes_nothing(shared_server):
    row = trace_row(shared_server, shared_server.complete(prompt("idle", 9), max_tokens=1))
    (last,) = steps_of(shared_server, row, 1)
    time.sleep(1.5)
    assert rows(shared_server, "steps.jsonl")[-1] == last
