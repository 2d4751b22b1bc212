"""vLLM's own executors with two workers: each rank's rows join the engine's, up to the last."""

import shutil
from pathlib import Path

import pytest
from harness import NEWEST
from recorded import BLOCK, assert_agrees, prompt, rows, trace_rows
from small_and_alone import alone, small_model

pytestmark = [pytest.mark.full, pytest.mark.cpu_lab]

FLAGS = [*small_model(), f"--block-size={BLOCK}"]
OWN_CLASSES = ["--scheduler-cls=own_classes.SlowScheduler", "--worker-cls=own_classes.SlowWorker"]
DELAY_US = 20_000


def case(release, executor, split, *flags):
    return pytest.param(release, executor, split, flags, id=f"{release}-{executor}-{split}")


@pytest.mark.parametrize(
    ("release", "executor", "split", "flags"),
    [
        case(NEWEST, "ray", "tensor"),
        case(NEWEST, "mp", "pipeline", *OWN_CLASSES),
        case(NEWEST, "mp", "tensor"),
        case(NEWEST, "ray", "pipeline"),
        case("0.19.1", "ray", "tensor"),  # a compiled graph, which calls the model runner itself
    ],
)
def test_two_workers(lab, tmp_path_factory, release, executor, split, flags):
    logs = tmp_path_factory.mktemp("l")  # a socket's path must be short
    env = {
        "VPATCH_CACHE_TRACE": "trace.jsonl",
        "VPATCH_STEP_LOG": "steps.jsonl",
        "VPATCH_WORKER_STEP_LOG": str(logs / "worker"),
        "PYTHONPATH": str(Path(__file__).with_name("plugins")),
        "VLLM_ENABLE_V1_MULTIPROCESSING": "1",
        "VLLM_CPU_SIM_MULTI_NUMA": "0",
        "CPUSHIM_RAY": str(int(executor == "ray")),
        "RAY_OVERRIDE_RESOURCES": '{"GPU": 2}',
        "CUDA_VISIBLE_DEVICES": "0,1" if executor == "ray" else "",
    }
    own = [f"--distributed-executor-backend={executor}", f"--{split}-parallel-size=2"]
    own += [f"--uds={logs}/s", *flags]
    with lab.serve(release, *FLAGS, *own, env=env, within=alone) as server:
        tokens = prompt("ranks", 2 * BLOCK + 5)
        responses = [server.complete(tokens, ignore_eos=True) for _ in range(2)]
    # It was stopped at once, so the last rows were still queued.
    for response in responses:
        (row,) = trace_rows(server, response["id"])
        assert_agrees(server, row, response)
    steps = rows(server, "steps.jsonl")
    assert [step["scheduled_tokens"] for step in steps] == [len(tokens), 1, 1, 1, 5, 1, 1, 1]
    for rank in range(2):
        shutil.copy(logs / f"worker.r{rank}", server.work)
        shares = rows(server, f"worker.r{rank}")
        assert [share["rank"] for share in shares] == [rank] * len(steps)
        for step, share in zip(steps, shares):
            for key in ["session", "step", "scheduled_tokens"]:
                assert share[key] == step[key]
            assert share["execute_us"] > (DELAY_US if flags else 0)
            assert step["schedule_us"] > (DELAY_US if flags else 0)
    assert "vllm-patch: " not in server.log()
