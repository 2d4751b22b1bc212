"""What the worker's log costs a real server with one request in flight.

    VPATCH_LIVE_PYTHON=… PYTHONPATH=tests/live python benches/worker_cost.py

Two servers differ by more than the log costs, and so does one from second to second. So one
server's log is turned off and on every few steps. The median difference within a pair of turns is
what the serving thread pays. The writer's thread shares its lock, so all of its time is added.
"""

from __future__ import annotations

import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import NEWEST, Lab, Server
from worker_switch import TURN

SECONDS = 25
TOKENS = 100 * TURN


def call(server: Server, method: str) -> Any:
    reply = server.request("POST", "/collective_rpc", {"method": method})
    assert reply.status == 200, reply.body
    return reply.json()["results"][0]


def measure(server: Server) -> None:
    server.complete("Once", max_tokens=TURN, ignore_eos=True)
    call(server, "begin_turns")
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        server.complete("Once", max_tokens=TOKENS, ignore_eos=True)
    found = call(server, "end_turns")
    added = [on - off for on, off in zip(found["on"], found["off"])]
    step, (low, serving, high) = statistics.median(found["off"]), statistics.quantiles(added)
    margin = 1.57 * (high - low) / len(added) ** 0.5  # 95%, for a median
    print(f"a step takes {step:,.0f} us")
    print(
        f"the log adds {serving:.0f} ± {margin:.0f} us, and {found['writer']:.0f} us in its thread"
    )
    print(f"that is {(serving + found['writer']) / step:.1%} ± {margin / step:.1%}")


def main() -> None:
    env = {
        "VPATCH_WORKER_STEP_LOG": "worker.jsonl",
        "VLLM_SERVER_DEV_MODE": "1",
        "PYTHONPATH": str(Path(__file__).parent.absolute()),
    }
    flag = "--worker-extension-cls=worker_switch.Switch"
    with tempfile.TemporaryDirectory() as work, Lab(Path(work)).serve(NEWEST, flag, env=env) as one:
        measure(one)


if __name__ == "__main__":
    main()
