"""The recorders' decorators: absent when off, and harmless when vLLM is not as expected."""

import gc
import re
import sys
import weakref
from types import SimpleNamespace

import pytest
from harness import REPO
from recorder_rig import load, rows

MANIFESTS = {"trace": "cache-trace", "timing": "step-timing"}


def decorators(package, module):
    """The names of the decorators that a manifest takes from one module."""
    text = (REPO / "manifests" / f"{MANIFESTS[package]}.toml").read_text()
    names = set(re.findall(rf'decorator = "@\w+\.(\w+)"\nimport = ".* import {module} as ', text))
    assert names
    return names


@pytest.mark.parametrize("module", ["trace.v0", "trace.v1", "timing.v0", "timing.v1"])
def test_a_hook_that_is_off_returns_the_very_function(module):
    hooks = load(module)

    def method():
        pass

    for name in decorators(*module.split(".")):
        assert getattr(hooks, name)(method) is method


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
            self.block_size, self.running, self.waiting, self.requests = 16, [], [], {}

        def schedule(self, result):
            if isinstance(result, Exception):
                raise result
            return result

        def update_from_output(self, scheduler_output):
            return "outputs"

        add_request = _free_request = update_from_output

    Scheduler.adopt = staticmethod(trace.adopt(timing.adopt(lambda core: None)))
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
    assert sorted(message.split(" is now off")[0] for message in caplog.messages) == [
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


def test_a_subclass_is_timed_whole_with_the_parts_that_it_has_replaced(hooked):
    class Own(hooked):
        def __init__(self):
            super().__init__(num_gpu_blocks=8)
            self.kv_cache_manager = hooked(num_gpu_blocks=99).kv_cache_manager

        def schedule(self, result):
            super().schedule(batch(1))
            return result

    scheduler = Own()
    hooked.adopt(SimpleNamespace(scheduler=scheduler, model_executor=None))
    scheduler.update_from_output(scheduler.schedule(batch(5)))
    scheduler._vpatch_timer.close()
    (row,) = rows("steps")
    assert (row["scheduled_tokens"], row["capacity_blocks"]) == (5, 99)


def test_a_scheduler_of_another_lineage_is_told_of_once(hooked, caplog):
    class Foreign:
        pass

    core = SimpleNamespace(scheduler=Foreign(), model_executor=None)
    hooked.adopt(core)
    hooked.adopt(core)
    assert len(caplog.messages) == 2
    assert all("'Foreign' object has no attribute" in message for message in caplog.messages)


def test_a_scheduler_that_is_dropped_is_freed_at_once_and_its_rows_are_written(hooked):
    gc.disable()
    try:
        scheduler = hooked(num_gpu_blocks=8)
        scheduler.update_from_output(scheduler.schedule(batch(3)))
        alive, logs = (
            weakref.ref(scheduler),
            [scheduler._vpatch_timer.log, scheduler._vpatch_trace.log],
        )
        del scheduler
        assert alive() is None
    finally:
        gc.enable()
    assert (len(rows("steps")), [log.on for log in logs]) == (1, [False, False])


def test_a_v0_trace_is_closed_before_a_dying_engine_can_hang():
    hooks, calls = load("trace.v0", VPATCH_CACHE_TRACE="trace"), []
    scheduler = SimpleNamespace(_vpatch_trace=SimpleNamespace(close=lambda: calls.append("ours")))
    process = SimpleNamespace(engine=SimpleNamespace(scheduler=[scheduler]))
    hooks.engine_dies(lambda process: calls.append("vLLM's"))(process)
    assert calls == ["ours", "vLLM's"]


def test_a_v0_worker_in_another_process_counts_its_own_steps(tmp_path, monkeypatch):
    monkeypatch.setenv("VPATCH_WORKER_STEP_LOG", str(tmp_path / "worker"))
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
