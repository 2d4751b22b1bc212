"""The CPU time that step timing adds to a step, beside `json.dumps` and a line-buffered write.

    python benches/step_cost.py

The hooks wrap a scheduler that does nothing, so no vLLM is needed. The time is the process's, with
the writer's thread in it. Steps come in bursts of 500, and the writer is woken as often, as in an
engine that makes 500 steps a second. The worker's hooks are timed as well, and again with CUDA
events if torch finds a GPU.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable

BURST = 500
BURSTS = 20
STEPS = BURST * BURSTS
PAUSE_S = 0.02
ROUNDS = 11


class Batch:
    scheduled_new_reqs = ()
    num_scheduled_tokens = dict.fromkeys(map(str, range(64)), 1)
    total_num_scheduled_tokens = 64


class Scheduler:
    def __init__(self) -> None:
        cached = dict.fromkeys(range(50_000))
        pool = SimpleNamespace(num_gpu_blocks=100_000, cached_block_hash_to_block=cached)
        self.kv_cache_manager = SimpleNamespace(block_pool=pool)
        self.running, self.waiting = [None] * 64, [None] * 3

    def schedule(self) -> Batch:
        return Batch()

    def update_from_output(self, batch: Batch, output: None) -> None:
        pass


def cpu_us(step: Callable[[], object], close: Callable[[], object] = lambda: None) -> float:
    began = time.process_time()
    for _ in range(BURSTS):
        for _ in range(BURST):
            step()
        time.sleep(PAUSE_S)
    close()
    return (time.process_time() - began) / STEPS * 1e6


def stepper(scheduler: Any) -> Callable[[], object]:
    return lambda: scheduler.update_from_output(scheduler.schedule(), None)


def time_engine(hooks: Any, folder: Path) -> None:
    class Hooked(Scheduler):
        __init__ = hooks.attach(Scheduler.__init__)

    def plain(row: dict[str, Any]) -> float:
        with open(folder / "plain.jsonl", "w", buffering=1) as file:
            return cpu_us(lambda: file.write(json.dumps(dict(row)) + "\n")) - cpu_us(lambda: None)

    def one_round() -> tuple[float, float]:
        hooked: Any = Hooked()
        added = cpu_us(stepper(hooked), hooked._vpatch_timer.close) - cpu_us(stepper(Scheduler()))
        log = folder / "steps.jsonl"
        lines = log.read_text().splitlines()
        log.unlink()
        if len(lines) != STEPS:
            sys.exit(f"{len(lines)} rows for {STEPS} steps")
        return added, plain(json.loads(lines[-1]))

    rounds = [one_round() for _ in range(ROUNDS)]
    added, peer = map(statistics.median, zip(*rounds))
    ratios = sorted(a / b for a, b in rounds)
    print(f"step timing, all told        {added:6.2f} us a step")
    print(f"json.dumps and write, alone  {peer:6.2f} us a step")
    print(f"ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


def time_worker(device: Any) -> None:
    hooks = importlib.import_module("vpatch.timing.v1_worker")

    class Worker:
        __init__ = hooks.attach(lambda self: setattr(self, "device", device))

        def execute_model(self, batch: object) -> None: ...

        def sample_tokens(self) -> None: ...

        def shutdown(self) -> None: ...

    worker: Any = Worker()
    batch = SimpleNamespace(_vpatch_batch=(("0" * 16, 0, 1), 1, 64))

    def step() -> None:
        worker.execute_model(batch)
        worker.sample_tokens()

    print(
        f"worker timing on {device or 'the CPU'!s:12}{cpu_us(step, worker.shutdown):6.2f} us a step"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VPATCH_STEP_LOG"] = f"{folder}/steps.jsonl"
        os.environ["VPATCH_WORKER_STEP_LOG"] = f"{folder}/worker.jsonl"
        sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "patches"))
        hooks = importlib.import_module("vpatch.timing.v1")
        vars(sys.modules["vpatch.rowlog"])["FLUSH_INTERVAL_S"] = PAUSE_S
        time_engine(hooks, Path(folder))
        time_worker(None)
        if importlib.util.find_spec("torch"):
            torch = importlib.import_module("torch")
            if torch.cuda.is_available():
                time_worker(torch.zeros(1, device="cuda").device)


if __name__ == "__main__":
    main()
