"""How long each kind of first request takes after the gate opens, beside a server with no gate.

    VPATCH_LIVE_PYTHON=… PYTHONPATH=tests/live python benches/stalls.py

It is for an installed vLLM on a GPU, named as for the live tests. Both servers start with empty
compile caches. Each kind of request is timed once, and then five times more with new prompts. Their
values differ from those of the warm-up. vLLM's own monitor counts the kernels that compile late.
"""

from __future__ import annotations

import itertools
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness import NEWEST, Lab, Server

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOP_P = {"temperature": 0.8, "top_p": 0.95}
TOP_K = {"temperature": 0.6, "top_k": 40}
KINDS: dict[str, list[dict[str, Any]]] = {
    "Greedy": [{}],
    "`temperature`": [{"temperature": 0.9}],
    "`top_p`": [TOP_P],
    "`top_k`": [TOP_K],
    "Both, and a seed": [{**TOP_K, **TOP_P, "seed": 7}],
    "Penalties": [{"temperature": 0.9, "frequency_penalty": 0.2, "repetition_penalty": 1.05}],
    "`logprobs`": [{"logprobs": True, "top_logprobs": 3}],
    "A JSON schema": [
        {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "place", "schema": SCHEMA},
            },
            "ignore_eos": False,
        }
    ],
    "64 at once, `top_p`": [TOP_P] * 64,
    "24 at once, mixed": [{}, TOP_P, TOP_K] * 8,
}
LATE = "compilation during inference"
NUMBERS = itertools.count()


def milliseconds(server: Server, requests: list[dict[str, Any]]) -> float:
    def send(fields: dict[str, Any]) -> None:
        text = f"{next(NUMBERS)}: which harbour is the oldest, and why?"
        server.chat(text, **{"max_tokens": 16, "ignore_eos": True, **fields})

    with ThreadPoolExecutor(len(requests)) as clients:
        began = time.perf_counter()
        list(clients.map(send, requests))
        return (time.perf_counter() - began) * 1e3


def column(server: Server) -> list[str]:
    cells, before = [], server.log().count(LATE)
    for requests in KINDS.values():
        first, *again = (milliseconds(server, requests) for _ in range(6))
        repeat = statistics.median(again)
        cells.append(f"{first:,.0f} / {repeat:,.0f} | **{first / repeat:.2f}**")
    late = [line for line in server.log().splitlines() if LATE in line][before:]
    return [*cells, f"{len(late)} | ", *late]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        servers = []
        for switch in "10":
            caches = ["VLLM_CACHE_ROOT", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"]
            env = {name: f"{folder}/{switch}/{name}" for name in [*caches, "CUDA_CACHE_PATH"]}
            env["WARMUP_BRIDGE"] = switch
            flags = ["--max-num-seqs=64", "--jit-monitor-verbose"]
            serving = Lab(Path(folder)).serve(NEWEST, *flags, env=env, wait=False)
            servers.append(stack.enter_context(serving))
        for server in servers:
            server.wait_ready()
        gated, bare = map(column, servers)
        print("| First request with | Gate: first / again, ms | Ratio | No gate | Ratio |")
        print("|---|---|---|---|---|")
        for cells in zip([*KINDS, "Kernels compiled late"], gated, bare):
            print(f"| {' | '.join(cells)} |")
        print(*gated[len(KINDS) + 1 :], sep="\n")
        print(*(line for line in servers[0].log().splitlines() if "gate is" in line))


if __name__ == "__main__":
    main()
