"""What both recorders cost beside the newest release's real scheduler, and their memory.

    python benches/scheduler_cost.py [share] [long] [memory]

It starts itself again in the live tests' environment of that release, and puts the manifests'
decorators on the scheduler's classes in memory. The recorders then hook the scheduler itself.

A difference of 1% between two runs is lost in the noise of most machines, so the hooks are timed
where they stand: one stopwatch goes around each decorated method and one inside its decorators.
The stopwatches' own time is found the same way, with no decorator between them, and taken off. The
CPU time of the writers' threads is added.
"""

from __future__ import annotations

import functools
import gc
import importlib
import itertools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import tomllib

REPO = Path(__file__).resolve().parents[1]
RUNNING = 64
ROUNDS = 9
STEPS = 256
#: Prompt and output: long answers, and `vllm-patch sweep`'s load, which ends one every 4 steps.
LENGTHS = [(256, 2048), (4096, 256)]
CACHE_BLOCKS = [20_000, 200_000]
#: A longer wait between two stopwatches is the kernel running another process.
DESCHEDULED_NS = 1_000_000

#: The methods that the recorders hook on the scheduler itself.
OWN_METHODS = ["add_request", "schedule", "update_from_output", "_free_request"]

Method = Callable[..., Any]


def hooked_methods() -> dict[tuple[type, str], list[Method]]:
    """The decorators that the manifests put on the V1 scheduler and its cache."""
    hooks: dict[tuple[type, str], list[Method]] = {}
    for manifest, package in [("cache-trace", "trace"), ("step-timing", "timing")]:
        decorators = importlib.import_module(f"vpatch.{package}.v1")
        for edit in tomllib.loads((REPO / f"manifests/{manifest}.toml").read_text())["edit"]:
            file = edit["file"] if isinstance(edit["file"], str) else edit["file"][0]
            if edit["op"] == "decorate" and file.startswith("v1/core/"):
                module = importlib.import_module("vllm." + file[: -len(".py")].replace("/", "."))
                class_name, name = edit["target"].split(".")
                owner = getattr(module, class_name)
                if name in vars(owner):
                    decorator = getattr(decorators, edit["decorator"].split(".")[1])
                    hooks.setdefault((owner, name), []).append(decorator)
    return hooks


class Stopwatch:
    """Adds up the time that is spent between an outer and an inner wrapper."""

    def __init__(self) -> None:
        self.ns = 0
        self._inside = 0

    def around(self, method: Method, decorators: list[Method]) -> Method:
        return self.outside(decorate(self.inside(method), decorators))

    def inside(self, method: Method) -> Method:
        def inner(*args: Any, **kwargs: Any) -> Any:
            began = time.perf_counter_ns()
            result = method(*args, **kwargs)
            self._inside = time.perf_counter_ns() - began
            return result

        return inner

    def outside(self, method: Method) -> Method:
        def outer(*args: Any, **kwargs: Any) -> Any:
            began = time.perf_counter_ns()
            result = method(*args, **kwargs)
            between = time.perf_counter_ns() - began - self._inside
            self.ns += between if between < DESCHEDULED_NS else 0
            return result

        return outer


def decorate(method: Method, decorators: list[Method]) -> Method:
    for decorator in decorators:
        method = decorator(method)
    return method


def installed(wrap: Callable[[Method, list[Method]], Method]) -> Callable[[], ExitStack]:
    """Wraps each hooked method. The result puts those in place for the length of a `with`."""
    wrapped: dict[tuple[type, str], Any] = {}
    for (owner, name), decorators in hooked_methods().items():
        method = vars(owner)[name]
        if isinstance(method, classmethod):
            wrapped[owner, name] = classmethod(wrap(method.__func__, decorators))
        else:
            wrapped[owner, name] = wrap(method, decorators)

    def install() -> ExitStack:
        stack = ExitStack()
        for (owner, name), method in wrapped.items():
            stack.enter_context(mock.patch.object(owner, name, method))
        return stack

    return install


class Load:
    """Keeps an engine busy with requests that share nothing."""

    def __init__(self, dry: Any, config: Any, blocks: int, prompt: int, output: int) -> None:
        self.engine = dry.DryEngine(config, blocks, dry.attention())
        self.scheduler = self.engine.scheduler
        self.numbers = itertools.count()
        self.prompt, self.output = list(range(prompt - 1)), output

    def add(self, output: int) -> None:
        number = next(self.numbers)
        self.scheduler.add_request(self.engine.request(str(number), [number, *self.prompt], output))

    def fill(self) -> None:
        """Fills the cache, so that every new block evicts one, and staggers the requests' ends."""
        pool = self.scheduler.kv_cache_manager.block_pool
        for block in pool.blocks[1:]:
            pool._insert_block_hash(os.urandom(36), block, None)
        for index in range(RUNNING):
            self.add(self.output * (index + 1) // RUNNING + 40)
        self.run(40)

    def run(self, steps: int) -> int:
        """The CPU time that `schedule` and `update_from_output` took, in nanoseconds."""
        scheduler, total = self.scheduler, 0
        for _ in range(steps):
            while len(scheduler.requests) < RUNNING:
                self.add(self.output)
            began = time.thread_time_ns()
            batch = scheduler.schedule()
            scheduled = time.thread_time_ns()
            output = self.engine.execute(batch)
            executed = time.thread_time_ns()
            scheduler.update_from_output(batch, output)
            total += scheduled - began + time.thread_time_ns() - executed
        return total

    def close(self) -> None:
        """Waits for the writers. Requests still running are left out of the trace."""
        for slot in ["_vpatch_trace", "_vpatch_timer"]:
            if hasattr(self.scheduler, slot):
                getattr(self.scheduler, slot).log.close()


def other_threads_ns() -> int:
    return time.process_time_ns() - time.thread_time_ns()


def share_of(make_load: Callable[[], Load]) -> tuple[float, float]:
    """The microseconds of a step that are the scheduler's, and those that the recorders add."""
    watch = Stopwatch()
    setups = [installed(lambda method, hooks: watch.around(method, [])), installed(watch.around)]
    loads = []
    kind = importlib.import_module("vllm.v1.core.sched.scheduler").Scheduler
    inner = ExitStack()
    for name in OWN_METHODS:
        inner.enter_context(mock.patch.object(kind, name, watch.inside(vars(kind)[name])))
    for setup in setups:
        with setup():
            loads.append(make_load())
            scheduler = loads[-1].scheduler
            for name in OWN_METHODS:
                setattr(scheduler, name, watch.outside(getattr(scheduler, name)))
            loads[-1].fill()
    gc.freeze()  # as vLLM's engine does
    time.sleep(1)  # for the writers to drain
    background_ns = other_threads_ns()
    scheduler_ns, added_ns = [], []
    for _ in range(ROUNDS):
        watched_ns = []
        for setup, load in zip(setups, loads):
            with setup():
                watch.ns = 0
                total_ns = load.run(STEPS)
                watched_ns.append(watch.ns)
        scheduler_ns.append(total_ns - watched_ns[1])
        added_ns.append(watched_ns[1] - watched_ns[0])
    loads[1].close()
    background_ns = (other_threads_ns() - background_ns) // ROUNDS
    gc.unfreeze()
    inner.close()
    added = statistics.median(added_ns) + background_ns
    return statistics.median(scheduler_ns) / STEPS / 1000, added / STEPS / 1000


def share(dry: Any, config: Any) -> None:
    print(f"{RUNNING} running, cache full; microseconds a step, median of {ROUNDS} rounds")
    print("  prompt  output  cache blocks  scheduler  recorders  share")
    for (prompt, output), blocks in itertools.product(LENGTHS, CACHE_BLOCKS):
        scheduler, added = share_of(functools.partial(Load, dry, config, blocks, prompt, output))
        print(
            f"{prompt:8}{output:8}{blocks:14}{scheduler:11.0f}{added:11.1f}{added / scheduler:7.1%}"
        )


def long(dry: Any, config: Any) -> None:
    def finish(with_hooks: bool) -> tuple[float, float]:
        with installed(decorate if with_hooks else lambda method, hooks: method)():
            load = Load(dry, config, 40_000, 500_000, 10)
            load.add(10)
            (request,) = load.scheduler.requests.values()
            while request.num_output_tokens < 9:
                batch = load.scheduler.schedule()
                load.scheduler.update_from_output(batch, load.engine.execute(batch))
            batch = load.scheduler.schedule()
            output = load.engine.execute(batch)
            background, began = other_threads_ns(), time.thread_time_ns()
            load.scheduler.update_from_output(batch, output)
            serving_ns = time.thread_time_ns() - began
            load.close()
            return serving_ns / 1e6, (other_threads_ns() - background) / 1e6

    rounds = [(finish(False)[0], *finish(True)) for _ in range(5)]
    plain, hooked, writers = map(statistics.median, zip(*rounds))
    print(f"ending a 500,000-token request: {plain:.1f} ms in vLLM alone, {hooked:.1f} ms with the")
    print(f"  recorders ({hooked / plain:.2f} times), and {writers:.1f} ms in their threads")


def memory(dry: Any, config: Any) -> None:
    print("requests  resident MB  Python's allocated blocks, with the logs drained")
    with installed(decorate)():
        load = Load(dry, config, 2_000, 64, 1)
        for tens_of_thousands in range(1, 11):
            load.run(10_000 // RUNNING + 1)
            time.sleep(1.5)
            gc.collect()
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            resident_mb = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
            print(f"{tens_of_thousands * 10_000:8}{resident_mb:13.1f}{sys.getallocatedblocks():10}")
        load.close()


def restart_in_release() -> None:
    sys.path.insert(0, str(REPO / "tests/live"))
    harness = importlib.import_module("harness")
    venv, recipe = harness.venvs.Venv(harness.NEWEST), harness.releases.RECIPES[harness.NEWEST]
    paths = {
        "PYTHONPATH": os.pathsep.join(map(str, [REPO / "patches", sys.path[0], recipe.shim])),
        "VLLM_CACHE_ROOT": str(venv.root / "vllm-cache"),
        "VLLM_LOGGING_LEVEL": "ERROR",
        "IN_RELEASE": "1",
    }
    env = {**os.environ, **harness.server.ENV, **recipe.env, **paths}
    os.execve(venv.python, [venv.python, *sys.argv], env)


def main() -> None:
    if "IN_RELEASE" not in os.environ:
        restart_in_release()
    parts = {part.__name__: part for part in [share, long, memory]}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VPATCH_CACHE_TRACE"] = f"{folder}/trace.jsonl"
        os.environ["VPATCH_STEP_LOG"] = f"{folder}/steps.jsonl"
        dry = importlib.import_module("dry_engine")
        config = dry.configure()
        for name in sys.argv[1:] or parts:
            parts[name](dry, config)


if __name__ == "__main__":
    main()
