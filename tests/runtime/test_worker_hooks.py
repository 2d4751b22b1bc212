"""The V1 worker's hooks, on workers that owe nothing to vLLM's classes."""

import sys
from types import SimpleNamespace

import pytest
from recorder_rig import load, rows


class Worker:
    """As a platform plugin may have it: no rank, no device, no `shutdown`."""

    def __init__(self):
        self.model_runner = Runner()

    def compile_or_warm_up_model(self):
        self.execute_model(SimpleNamespace(total_num_scheduled_tokens=9))

    def execute_model(self, scheduler_output):
        return self.model_runner.execute_model(scheduler_output)

    def sample_tokens(self, grammar):
        return self.model_runner.sample_tokens(grammar)


class Runner:
    def execute_model(self, scheduler_output, intermediate_tensors=None):
        return None

    def sample_tokens(self, grammar):
        return "tokens"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Makes a wrapper's worker. The variable comes after the import, as it does in a Ray actor."""
    hooks = load("timing.v1_worker")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "vllm.envs", SimpleNamespace())

    def start(kind=Worker, variable="worker"):
        wrapper = SimpleNamespace(rpc_rank=1)
        monkeypatch.setenv("VPATCH_WORKER_STEP_LOG", variable)
        hooks.adopt(lambda wrapper: setattr(wrapper, "worker", kind()))(wrapper)
        return wrapper

    start.hooks = hooks
    return start


def stamped(step):
    return SimpleNamespace(_vpatch_batch=(("session", 2, 8), step, 64))


def test_off_a_worker_is_left_as_it_is(start):
    assert list(vars(start(variable="").worker)) == ["model_runner"]


def test_each_step_gets_a_row_even_in_a_stage_that_never_samples(start, caplog):
    wrapper = start()
    wrapper.worker.compile_or_warm_up_model()
    wrapper.worker.execute_model(stamped(1))
    assert wrapper.worker.sample_tokens(None) == "tokens"
    for step in [2, 3]:
        wrapper.worker.execute_model(scheduler_output=stamped(step))
    del wrapper.worker
    found = [(row["step"], row["dp_rank"], row["rank"]) for row in rows("worker.r1")]
    assert (found, caplog.messages) == ([(1, 2, 1), (2, 2, 1), (3, 2, 1)], [])
    assert [row["sample_us"] for row in rows("worker.r1")[1:]] == [0, 0]


@pytest.mark.parametrize(("own", "file"), [("own", "own.r1"), ("", "engines.r1")])
def test_a_compiled_ray_graph_calls_the_model_runner(start, own, file):
    wrapper = start(variable=own)
    start.hooks.time_model_runner(wrapper, ("VPATCH_WORKER_STEP_LOG", "engines"))
    wrapper.worker.model_runner.execute_model(stamped(1), None)
    wrapper.worker.model_runner.sample_tokens(None)
    del wrapper.worker
    assert [row["step"] for row in rows(file)] == [1]


def test_a_worker_that_cannot_record_says_so_once(start, caplog):
    worker = start().worker
    worker.compile_or_warm_up_model()
    for _ in range(3):
        worker.execute_model(SimpleNamespace(total_num_scheduled_tokens=1))
    start(type("Odd", (), {}))
    first, second = caplog.messages
    assert "worker 1 writes no rows, as its engine numbers no steps" in first
    assert "is now off" in second and "execute_model" in second
