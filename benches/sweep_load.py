"""`sweep` holding about 256 streams on a local stub, beside an asyncio and httpx client.

    uv run --no-project --with httpx python benches/sweep_load.py

Both clients do the same work: Poisson arrivals, a random 4,096-word prompt each, every chunk
parsed and timed, and a row saved. They take turns, and CPU time is compared per request.
"""

from __future__ import annotations

import asyncio
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx  # type: ignore[import-not-found, unused-ignore]
from binary import vllm_patch
from child import run

STREAMS = 256
INPUT_TOKENS = 4096
OUTPUT_TOKENS = 256
TOKEN_S = 0.04
RATE = STREAMS / (OUTPUT_TOKENS * TOKEN_S)
DURATION_S = 20
ROUNDS = 3


def event(data: Any) -> bytes:
    line = f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(line), line)


def chunk(delta: dict[str, str], finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    head = {"id": "chatcmpl-" + "0" * 32, "object": "chat.completion.chunk", "created": 0}
    return event({**head, "model": "stub", "choices": [choice]})


async def serve() -> None:
    """Gives every stream one token a step, as an engine does. Ends when its stdin closes."""
    streams: dict[asyncio.StreamWriter, int] = {}
    # As in prose, a token in sixteen needs an escape in JSON.
    tokens = [chunk({"content": f" w{n}" if n % 16 else "\n"}) for n in range(OUTPUT_TOKENS)]
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    end = chunk({"content": " word"}, "length") + event({"choices": [], "usage": usage})

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = head.partition(b"content-length:")[2].split()[:1] or [b"0"]
        body = await reader.readexactly(int(length[0]))
        writer.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\n")
        if b"/chat/completions" in head:
            writer.write(b"transfer-encoding: chunked\r\n\r\n" + chunk({"role": "assistant"}))
            streams[writer] = OUTPUT_TOKENS
        else:
            facts = {"data": [{"id": "stub"}], "count": body.count(b" ") + 1, "max_model_len": 8192}
            writer.write(b"\r\n" + json.dumps(facts).encode())
            writer.close()

    server = await asyncio.start_server(accept, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    parent_gone = asyncio.get_running_loop().run_in_executor(None, sys.stdin.read)
    while not parent_gone.done():
        await asyncio.sleep(TOKEN_S - time.monotonic() % TOKEN_S)
        for writer in list(streams):
            streams[writer] -= 1
            if left := streams[writer]:
                writer.write(tokens[left])
            else:
                writer.write(end + event("[DONE]") + b"0\r\n\r\n")
                del streams[writer]
                writer.close()


async def peer(url: str, output: Path) -> None:
    """The client that one would write in Python."""
    draw = random.Random(1)
    words = [f"w{number}" for number in range(150)]
    rows: list[dict[str, int]] = []
    inflight = 0

    async def request(client: httpx.AsyncClient, due_ns: int, prompt: str) -> None:
        nonlocal inflight
        body = {"messages": [{"role": "user", "content": prompt}], "stream": True}
        row = {"t_due_ns": due_ns, "t_send_ns": time.time_ns(), "inflight_at_send": inflight}
        inflight += 1
        async with client.stream("POST", f"{url}/v1/chat/completions", json=body) as response:
            async for line in response.aiter_lines():
                if line.startswith("data: {"):
                    data = json.loads(line[6:])
                    row.update(data.get("usage") or {})
                    if data["choices"] and data["choices"][0]["delta"].get("content"):
                        row["t_last_token_ns"] = time.time_ns()
                        row.setdefault("t_first_token_ns", row["t_last_token_ns"])
        inflight -= 1
        rows.append(row)

    limits = httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(limits=limits, timeout=120, trust_env=False) as client:
        tasks = []
        start_ns = due_ns = time.time_ns()
        while (due_ns := due_ns + int(draw.expovariate(RATE) * 1e9)) < start_ns + DURATION_S * 1e9:
            prompt = " ".join(draw.choices(words, k=INPUT_TOKENS))
            await asyncio.sleep((due_ns - time.time_ns()) / 1e9)
            tasks.append(asyncio.create_task(request(client, due_ns, prompt)))
        await asyncio.gather(*tasks)
    output.write_text("".join(json.dumps(row) + "\n" for row in rows))


def measure(name: str, url: str) -> tuple[float, list[dict[str, int]]]:
    """One client's CPU seconds for a request, and its rows."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "requests.jsonl")
        if name == "sweep":
            flags = [f"--rate={RATE}", f"--duration={DURATION_S}", "--inflight-cap=512", "--seed=1"]
            usage = run(vllm_patch(), "sweep", "--url", url, "--output-dir", folder, *flags)
        else:
            usage = run(sys.executable, __file__, "peer", url, output)
        rows = [json.loads(line) for line in output.read_text().splitlines()]
    assert all(row["completion_tokens"] == OUTPUT_TOKENS for row in rows)
    return usage.cpu_s / len(rows), rows


def compare() -> None:
    cpu_s: dict[str, list[float]] = {"sweep": [], "httpx": []}
    rows: dict[str, list[dict[str, int]]] = {"sweep": [], "httpx": []}
    command = [sys.executable, __file__, "serve"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stub:
        assert stub.stdout is not None
        url = f"http://127.0.0.1:{int(stub.stdout.readline())}"
        for name in list(cpu_s) * ROUNDS:
            seconds, new_rows = measure(name, url)
            cpu_s[name].append(seconds)
            rows[name] += new_rows

    for name, seconds_each in cpu_s.items():
        late_ms = [(row["t_send_ns"] - row["t_due_ns"]) / 1e6 for row in rows[name]]
        percentiles = statistics.quantiles(late_ms, n=100)
        print(
            f"{name}: {statistics.median(seconds_each) * 1e3:.2f} ms of CPU a request,"
            f" up to {max(row['inflight_at_send'] for row in rows[name])} streams,"
            f" sent late by {percentiles[49]:.2f} ms (p50) and {percentiles[98]:.2f} ms (p99)"
        )
    ratios = sorted(ours / theirs for ours, theirs in zip(cpu_s["sweep"], cpu_s["httpx"]))
    print(f"CPU ratio: {statistics.median(ratios):.3f} ({ratios[0]:.3f} to {ratios[-1]:.3f})")


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        asyncio.run(serve())
    elif sys.argv[1:2] == ["peer"]:
        asyncio.run(peer(sys.argv[2], Path(sys.argv[3])))
    else:
        compare()
