"""`device_us` on a real GPU: the V1 worker's hooks around torch work of known length."""

import time
from types import SimpleNamespace

import pytest
from recorder_rig import load, rows, wait_until

torch = pytest.importorskip("torch", reason="needs torch and a CUDA GPU")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
def worker(tmp_path, monkeypatch):
    hooks = load("timing.v1_worker")
    monkeypatch.setenv("VPATCH_WORKER_STEP_LOG", str(tmp_path / "worker"))

    class Worker:
        @hooks.attach
        def __init__(self):
            self.rank, self.device, self.steps = 0, torch.device("cuda:0"), 0

        def execute_model(self, scheduler_output):
            scheduler_output.work()

        def sample_tokens(self, work):
            work()

        def shutdown(self):
            pass

        def step(self, work, sampling=lambda: None, pause_s=0):
            self.steps += 1
            stamp = ("0" * 16, 0, 1), self.steps, 1
            self.execute_model(SimpleNamespace(work=work, _vpatch_batch=stamp))
            time.sleep(pause_s)
            self.sample_tokens(sampling)

        def rows(self):
            wait_until(lambda: len(rows(tmp_path / "worker.r0")) == self.steps)
            return rows(tmp_path / "worker.r0")

    worker = Worker()
    yield worker
    worker.shutdown()
    torch.cuda.synchronize()


def spin(cycles):
    return lambda: torch.cuda._sleep(int(cycles))


def products(count):
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    result = torch.empty_like(matrix)
    return lambda: [torch.mm(matrix, matrix, out=result) for _ in range(count)]


def known_us(work):
    """The work's length by the host's clock, which owes nothing to events."""
    lengths = []
    for _ in range(5):
        torch.cuda.synchronize()
        began = time.perf_counter()
        work()
        torch.cuda.synchronize()
        lengths.append((time.perf_counter() - began) * 1e6)
    return sorted(lengths)[2]


def assert_near(row, expected_us, tolerance=0.03):
    print(f"device_us {row['device_us']}, known {expected_us:.0f}, host {row['execute_us']}")
    assert row["device_us"] == pytest.approx(expected_us, rel=tolerance, abs=200)


def test_queued_steps_each_get_their_own_time_and_none_waits(worker):
    works = [spin(4e8), spin(1e7), spin(1e8), spin(2e6)]
    known = [known_us(work) for work in works]
    for work in works:
        worker.step(work)
    assert not torch.cuda.current_stream().query()
    for row, expected_us in zip(worker.rows(), known):
        assert_near(row, expected_us)


def test_matrix_products(worker):
    work = products(20)
    expected_us = known_us(work)
    worker.step(work)
    assert_near(worker.rows()[0], expected_us, tolerance=0.15)  # the clock speed follows the heat


def test_sampling_counts_but_the_pause_before_it_does_not(worker):
    work, sampling = spin(4e7), spin(2e7)
    expected_us = known_us(work) + known_us(sampling)
    worker.step(work, sampling, pause_s=0.2)
    assert_near(worker.rows()[0], expected_us)


def test_a_graph_is_timed_when_replayed_and_not_when_captured(worker):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        worker.step(spin(1e8))
    expected_us = known_us(graph.replay)
    worker.step(graph.replay)
    captured, replayed = worker.rows()
    assert captured["device_us"] is None
    assert_near(replayed, expected_us)


def test_events_are_read_while_a_graph_is_being_captured(worker):
    total, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    expected_us = known_us(spin(2e7))
    with torch.cuda.stream(torch.cuda.Stream()):
        worker.step(spin(2e7))
        graph.capture_begin()
        total += 1
        (row,) = worker.rows()
        total += 1
        graph.capture_end()
    graph.replay()
    assert total.item() == 2
    assert_near(row, expected_us)


def test_shutdown_does_not_wait_for_the_gpu(worker):
    worker.step(spin(4e9))
    worker.shutdown()
    assert not torch.cuda.current_stream().query()
    assert worker.rows()[0]["device_us"] is None
