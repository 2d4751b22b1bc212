"""The recorders' decorators: absent when off, and harmless when vLLM is not as expected."""

import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
from harness import REPO
from recorder_rig import load, rows

MANIFESTS = {"trace": "cache-trace", "timing": "step-timing"}


def decorators(package, module):
    """The names of the decorators that a manifest takes from one module."""
    text = (REPO / "manifests" / f"{MANIFESTS[package]}.toml").read_text()
    names = set()
    for section in text.split("import ")[1:]:
        if section.startswith(f"{module} as "):
            names.update(re.findall(r'decorator = "@\w+\.(\w+)"', section))
    assert names
    return names


@pytest.mark.parametrize(
    "module", ["trace.v0", "trace.v1", "timing.v0", "timing.v1", "timing.v1_worker"]
)
def test_a_hook_that_is_off_returns_the_very_function(module):
    hooks = load(module)

    def method():
        pass

    for name in decorators(*module.split(".")):
        assert getattr(hooks, name)(method) is method


def test_a_ray_worker_may_get_its_variable_after_the_engines_modules_are_imported():
    actor = (
        "import os, vpatch.timing.v1\n"
        "os.environ['VPATCH_WORKER_STEP_LOG'] = 'worker'\n"
        "from vpatch.timing.v1_worker import execute_model\n"
        "print(execute_model(print) is not print)"
    )
    assert subprocess.check_output([sys.executable, "-c", actor], cwd=REPO / "patches") == b"True\n"


def test_a_senseless_switch_is_named():
    with pytest.raises(ValueError, match="VPATCH_TRACE_HASHES='some'"):
        load("trace.v1", VPATCH_CACHE_TRACE="trace", VPATCH_TRACE_HASHES="some")


@pytest.fixture
def hooked(tmp_path, monkeypatch):
    """A V1 scheduler with both recorders, whose `schedule` returns or raises what it is given."""
    monkeypatch.chdir(tmp_path)
    for name in ["vllm", "vllm.envs", "vllm.v1.engine"]:
        monkeypatch.setitem(
            sys.modules, name, SimpleNamespace(__version__="9", EngineCoreRequest=0)
        )
    trace, timing = load(
        "trace.v1", "timing.v1", VPATCH_CACHE_TRACE="trace", VPATCH_STEP_LOG="steps"
    )

    class Scheduler:
        @trace.attach
        @timing.attach
        def __init__(self, **pool):
            pool = SimpleNamespace(cached_block_hash_to_block={}, **pool)
            self.kv_cache_manager = SimpleNamespace(block_pool=pool, enable_caching=True)
            self.block_size, self.running, self.waiting = 16, [], []

        @timing.schedule
        @trace.schedule
        def schedule(self, result):
            if isinstance(result, Exception):
                raise result
            return result

        @trace.update
        @timing.update
        def update_from_output(self, scheduler_output):
            return "outputs"

    return Scheduler


def batch(tokens):
    return SimpleNamespace(
        scheduled_new_reqs=[],
        scheduled_cached_reqs=[],
        num_scheduled_tokens=dict.fromkeys(range(tokens), 1),
        total_num_scheduled_tokens=tokens,
    )


def test_a_fault_in_a_hook_gives_one_warning_and_keeps_earlier_rows(hooked, caplog):
    scheduler = hooked(num_gpu_blocks=8)
    timer = scheduler._vpatch_timer
    for output in [batch(3), "not a batch", "nor this", batch(4)]:
        assert scheduler.schedule(output) is output
        assert scheduler.update_from_output(output) == "outputs"
    timer.close()
    assert [row["decode_tokens"] for row in rows("steps")] == [3]
    assert [message.split(" is now off")[0] for message in caplog.messages] == [
        "vllm-patch: the cache trace",
        "vllm-patch: the step log",
    ]


def test_a_scheduler_of_unknown_shape_still_starts(hooked, caplog):
    scheduler = hooked()
    assert scheduler.update_from_output(scheduler.schedule(batch(1))) == "outputs"
    assert len(caplog.messages) == 2
    assert all("num_gpu_blocks" in message for message in caplog.messages)


def test_vllms_own_errors_pass_through(hooked, caplog):
    with pytest.raises(KeyError, match="its own"):
        hooked(num_gpu_blocks=8).schedule(KeyError("its own"))
    assert not caplog.messages


def test_overlapping_steps_are_paired_by_batch_and_polls_left_out(hooked):
    scheduler = hooked(num_gpu_blocks=8)
    for output in [scheduler.schedule(batch(tokens)) for tokens in [5, 0, 7]]:
        scheduler.update_from_output(scheduler_output=output)
    scheduler._vpatch_timer.close()
    first, second = rows("steps")
    assert [(row["step"], row["scheduled_tokens"]) for row in (first, second)] == [(1, 5), (2, 7)]


@pytest.mark.parametrize(("asked", "given"), [(None, 5), (0, 5), (30, 30)])
def test_engines_get_time_to_write_their_last_rows(asked, given):
    hooks = load("timing.v1", VPATCH_WORKER_STEP_LOG="worker")
    assert hooks.stop_engines(lambda procs, timeout=None: timeout)([], timeout=asked) == given


def test_a_v0_trace_is_closed_before_a_dying_engine_can_hang():
    hooks, calls = load("trace.v0", VPATCH_CACHE_TRACE="trace"), []
    scheduler = SimpleNamespace(_vpatch_trace=SimpleNamespace(close=lambda: calls.append("ours")))
    process = SimpleNamespace(engine=SimpleNamespace(scheduler=[scheduler]))
    hooks.engine_dies(lambda process: calls.append("vLLM's"))(process)
    assert calls == ["ours", "vLLM's"]


def test_a_v0_worker_in_another_process_counts_its_own_steps(tmp_path):
    hooks = load("timing.v0", VPATCH_WORKER_STEP_LOG=str(tmp_path / "worker"))
    results = iter([[], None, []])

    class Worker:
        rank = 3
        execute_model = hooks.execute_model(lambda self, request: next(results))

    worker = Worker()
    assert [worker.execute_model(execute_model_req=None) for _ in range(3)] == [[], None, []]
    worker._vpatch_timer.close()
    found = [(row["step"], row["session"], row["rank"]) for row in rows(tmp_path / "worker.r3")]
    assert found == [(1, None, 3), (2, None, 3)]


def test_a_pipeline_stage_that_never_samples_gets_its_rows(tmp_path):
    hooks = load("timing.v1_worker", VPATCH_WORKER_STEP_LOG=str(tmp_path / "worker"))

    class Worker:
        __init__ = hooks.attach(lambda self: setattr(self, "rank", 1))
        execute_model = hooks.execute_model(lambda self, scheduler_output: None)
        sample_tokens = hooks.sample_tokens(lambda self: None)
        shutdown = hooks.shutdown(lambda self: None)

    worker = Worker()
    for step in [1, 2]:
        worker.execute_model(SimpleNamespace(_vpatch_batch=(("session", 2, 8), step, 64)))
    worker.shutdown()
    found = [
        (row["step"], row["dp_rank"], row["sample_us"]) for row in rows(tmp_path / "worker.r1")
    ]
    assert found == [(1, 2, 0), (2, 2, 0)]
