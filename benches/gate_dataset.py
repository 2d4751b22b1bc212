"""How long a server's routes wait while precache-gate reads a large ShareGPT file.

    PYTHONPATH=patches python benches/gate_dataset.py

Each reader runs in a thread, beside an event loop that echoes bytes over a socket pair as a probe
would. The peer is the plain way: `json.load`, and then the same choice of prompts.
"""

from __future__ import annotations

import asyncio
import json
import multiprocessing
import random
import resource
import socket
import statistics
import tempfile
import time
from pathlib import Path
from typing import Callable

from vpatch.gate import dataset, synthetic
from vpatch.gate.config import Precache, Require

RECORDS = 90_000
TURNS = 6


def write_sharegpt(path: Path) -> None:
    rng, words = random.Random(1), [*synthetic.WORDS.split(), "café", "\n", "🙂"]
    texts = [" ".join(rng.choices(words, k=rng.randint(10, 350))) for _ in range(1000)]
    with open(path, "w", encoding="utf-8") as file:
        for number in range(RECORDS):
            turns = [{"from": "human", "value": text} for text in rng.choices(texts, k=TURNS)]
            record = json.dumps({"id": number, "conversations": turns}, ensure_ascii=False)
            file.write((",\n" if number else "[") + record)
        file.write("]")


def gate(path: Path) -> None:
    dataset.load(Precache(128, 4, 1, Require.NOTHING, "", dataset=str(path), subset=0))


def plain(path: Path) -> None:
    with open(path, encoding="utf-8") as file:
        usable = [each for each in json.load(file) if len(each["conversations"]) >= 2]
    random.Random(1).shuffle(usable)


async def probe_while(read: Callable[[Path], None], path: Path) -> None:
    loop = asyncio.get_running_loop()
    near, far = socket.socketpair()
    far.setblocking(False)
    pause_s, waits = 0.01, []
    reading = loop.run_in_executor(None, read, path)
    while not reading.done():
        due = time.monotonic() + pause_s
        await asyncio.sleep(pause_s)
        near.send(b".")
        await loop.sock_recv(far, 1)
        waits.append((time.monotonic() - due) * 1000)
    await reading
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{read.__name__:6} {time.process_time():7.1f} {statistics.median(waits):15.1f}"
        f" {max(waits):16.0f} {peak_mb:8.0f}"
    )


def run(read: Callable[[Path], None], path: Path) -> None:
    asyncio.run(probe_while(read, path))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sharegpt.json"
        write_sharegpt(path)
        print(f"{RECORDS} records, {path.stat().st_size / 1e6:.0f} MB")
        print("reader   CPU s  median wait ms  longest wait ms  peak MB")
        for read in (gate, plain) * 2:
            process = multiprocessing.Process(target=run, args=(read, path))  # for its own peak
            process.start()
            process.join()


if __name__ == "__main__":
    main()
