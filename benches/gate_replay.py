"""Times precache-gate's replay at several concurrencies, beside one request at a time.

    PYTHONPATH=patches:tests/live python benches/gate_replay.py

The gate's own replay code drives one real vLLM server. Every pass sends the same prompts under a
new cache salt, so none hits, and each round runs every concurrency once, in a shuffled order.
"""

from __future__ import annotations

import asyncio
import json
import os
import random
import statistics
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import NEWEST, Lab, Server
from vpatch.compat.server import ApiServer
from vpatch.gate import asgi, synthetic
from vpatch.gate.client import Client
from vpatch.gate.config import Require, Warmup
from vpatch.gate.progress import Progress
from vpatch.gate.prompt import Prompt
from vpatch.gate.replay import Replay

CONCURRENCIES = (1, 2, 4, 8, 16, 32)
ROUNDS = 3
MAX_TOKENS = 4
# 16 to 128 tokens. The first goes alone, which leaves 32.
PROMPTS = synthetic.prompts(Warmup(33, MAX_TOKENS, 1, Require.NOTHING, "", 128), max_model_len=151)


class RemoteApp:
    """An ASGI app that hands each request to a server in another process."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._threads = ThreadPoolExecutor(max(CONCURRENCIES))

    async def __call__(self, scope: asgi.Message, receive: asgi.Receive, send: asgi.Send) -> None:
        body = json.loads((await receive())["body"] or "null")
        reply = await asyncio.get_running_loop().run_in_executor(
            self._threads, self._server.request, scope["method"], scope["path"], body
        )
        await asgi.answer(send, reply.status, reply.json())


def cpu_seconds(server: Server) -> float:
    """CPU time of the server's process group, which other load on the machine affects less."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = path.read_text().rpartition(")")[2].split()
        except OSError:  # it has just ended
            continue
        group, user, system = (int(fields[index]) for index in (2, 11, 12))
        if group == server.process.pid:
            ticks += user + system
    return ticks / os.sysconf("SC_CLK_TCK")


async def one_pass(server: Server, client: Client, concurrency: int) -> tuple[float, float]:
    """Wall and CPU seconds."""
    salt = uuid.uuid4().hex
    prompts = [Prompt(each.origin, {**each.fields, "cache_salt": salt}) for each in PROMPTS]
    random.Random(1).shuffle(prompts)
    wall, cpu = time.monotonic(), cpu_seconds(server)
    if not await Replay(client, Progress(), MAX_TOKENS, concurrency).run(prompts):
        raise SystemExit("the replay failed")
    return time.monotonic() - wall, cpu_seconds(server) - cpu


async def measure(server: Server) -> None:
    release = tuple(map(int, server.release.split(".")))
    client = await Client.connect(
        ApiServer(RemoteApp(server), None, None, release), is_required=False
    )
    await one_pass(server, client, max(CONCURRENCIES))  # warms the server up
    rounds = []
    for number in range(ROUNDS):
        order = random.Random(number).sample(CONCURRENCIES, len(CONCURRENCIES))
        rounds.append({each: await one_pass(server, client, each) for each in order})

    print(f"vLLM {server.release}, {len(PROMPTS)} prompts; medians of {ROUNDS} rounds")
    print("in flight   wall s   speed-up (range)     CPU s   speed-up (range)")
    for concurrency in CONCURRENCIES:
        line = f"{concurrency:9}"
        for clock in (0, 1):
            seconds = statistics.median(each[concurrency][clock] for each in rounds)
            ratios = [each[1][clock] / each[concurrency][clock] for each in rounds]
            line += f"{seconds:9.1f}   {statistics.median(ratios):.2f}x"
            line += f" ({min(ratios):.2f}-{max(ratios):.2f})"
        print(line)


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        flag = f"--max-num-seqs={max(CONCURRENCIES)}"
        with Lab(Path(work)).serve(NEWEST, flag, patches=()) as server:
            asyncio.run(measure(server))


if __name__ == "__main__":
    main()
