"""What the worker's log costs a real server with one request in flight, and the time of a SIGTERM.

    VPATCH_LIVE_PYTHON=… PYTHONPATH=tests/live python benches/worker_cost.py

Two servers differ by more than the log costs, so one server's log is turned off and on, in a
shuffled order. Each turn lasts until the writer has flushed at least once, so its work is counted.
A second server, with no recorder, is there to be stopped.
"""

from __future__ import annotations

import json
import random
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import NEWEST, Lab, Server

PAIRS = 24
TOKENS = 500


def seconds(server: Server, state: str) -> float:
    reply = server.request("POST", "/collective_rpc", {"method": "switch_log", "args": [state]})
    assert reply.status == 200, reply.body
    # This long, the writer holds as many rows at the start of a turn as at its end.
    server.complete("Once", max_tokens=TOKENS * 3 // 4, ignore_eos=True)
    began = time.perf_counter()
    server.complete("Once", max_tokens=TOKENS, ignore_eos=True)
    return time.perf_counter() - began


def seconds_to_stop(server: Server) -> float:
    began = time.perf_counter()
    server.process.terminate()
    server.process.wait()
    return time.perf_counter() - began


def main() -> None:
    on = {
        "VPATCH_CACHE_TRACE": "trace.jsonl",
        "VPATCH_STEP_LOG": "steps.jsonl",
        "VPATCH_WORKER_STEP_LOG": "worker.jsonl",
        "VLLM_SERVER_DEV_MODE": "1",
        "PYTHONPATH": str(Path(__file__).parent.absolute()),
    }
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        flag = "--worker-extension-cls=worker_switch.Switch"
        server = stack.enter_context(Lab(Path(folder)).serve(NEWEST, flag, env=on, wait=False))
        bare = stack.enter_context(Lab(Path(folder)).serve(NEWEST))
        server.wait_ready()
        bare.complete("Once")
        bare_stop = seconds_to_stop(bare)
        costs, paces = [], []
        for _ in range(PAIRS):
            took = {state: seconds(server, state) for state in random.sample(["on", "off"], 2)}
            costs.append(100 * (1 - took["off"] / took["on"]))
            paces.append(took["off"] / TOKENS * 1e3)
        seconds(server, "on")
        stop = seconds_to_stop(server)
        last = [
            json.loads((server.work / name).read_text().splitlines()[-1])
            for name in ["steps.jsonl", "worker.jsonl.r0"]
        ]
    margin = 2 * statistics.stdev(costs) / PAIRS**0.5
    print(f"a token takes {statistics.median(paces):.2f} ms; device_us {last[1]['device_us']}")
    print(f"the worker's log costs {statistics.mean(costs):.1f} ± {margin:.1f}% of tokens a second")
    print(f"  (two standard errors of {PAIRS} pairs; median {statistics.median(costs):.1f}%)")
    print(f"SIGTERM takes {stop:.1f} s with all recorders, and {bare_stop:.1f} s with none")
    print(f"the last rows are of steps {last[0]['step']} and {last[1]['step']}")


if __name__ == "__main__":
    main()
