"""vLLM's own executors with two workers: each rank's rows join the engine's, up to the last.

The model has made-up weights, since the real one's heads cannot be shared out between two.
"""

import json
import shutil
from pathlib import Path

import pytest
from harness import NEWEST
from install_rig import IS_ROOT
from recorded import BLOCK, assert_agrees, prompt, rows, trace_rows

pytestmark = [
    pytest.mark.cpu_lab,
    pytest.mark.skipif(not IS_ROOT, reason="needs root, for a network of its own"),
]

SMALL = {"num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 64, "num_hidden_layers": 2}
FLAGS = ["--load-format=dummy", f"--hf-overrides={json.dumps(SMALL)}", f"--block-size={BLOCK}"]
OWN_CLASSES = ["--scheduler-cls=own_classes.SlowScheduler", "--worker-cls=own_classes.SlowWorker"]
DELAY_US = 20_000


def alone(work):
    """Ray and torch listen on every interface, so they get a network that has only loopback."""
    script = 'ip link set lo up; exec "$@"'
    return ["unshare", "--net", "sh", "-ec", script, "sh", "env", "HF_HUB_OFFLINE=1"]


def case(release, executor, split, *flags, full=True):
    marks, name = [pytest.mark.full] * full, f"{release}-{executor}-{split}"
    return pytest.param(release, executor, split, flags, marks=marks, id=name)


@pytest.mark.parametrize(
    ("release", "executor", "split", "flags"),
    [
        case(NEWEST, "ray", "tensor", full=False),
        case(NEWEST, "mp", "pipeline", *OWN_CLASSES, full=False),
        case(NEWEST, "mp", "tensor"),
        case(NEWEST, "ray", "pipeline"),
        case("0.19.1", "ray", "tensor"),  # a compiled graph, which calls the model runner itself
    ],
)
def test_two_workers(lab, tmp_path_factory, release, executor, split, flags):
    lab.fetch_model(release)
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
