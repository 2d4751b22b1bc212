"""`report` on a fleet's sampled traces, beside a Python loop that only calls `json.loads`.

    python benches/fleet_speed.py [--minutes 60]

40 pods take 50 requests a second each, and record one hash in 64. An hour needs 8 GB of disk.
Times are CPU times of whole processes. A short run is also recorded whole, to give the error.
"""

from __future__ import annotations

import argparse
import json
import math
import random
import sys
import tempfile
from base64 import b64encode
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from binary import vllm_patch
from child import Usage, run

PODS, REQUESTS_A_SECOND, SAMPLE = 40, 2000, 64
BLOCK, CHUNK = 16, 32
APPLICATIONS, CONVERSATIONS, TURNS = 400, 2000, 8
SYSTEM_TOKENS, TURN_TOKENS = 4096, 1024
CHECKED_REQUESTS = 25_000

PYTHON_LOOP = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    for line in open(path):
        json.loads(line)
"""

ROW = (
    '{"version":1,"kind":"request","trace_session_sha256":"%016x","dp_rank":0,'
    '"vllm_version":"0.36.0","engine":"v1","block_size":16,"capacity_blocks":4000000,'
    '"hash_key_id":"b24d7b135ac1f3f7","hash_sample":%d,"ordinal":%d,"request_id_sha256":"%016x",'
    '"trace_request":null,"prompt_index":0,"sample_index":0,"replay":false,"prompt_tokens":%d,'
    '"generated_tokens":1,"observed_effective_cached_tokens":%d,"connector_hit_tokens":0,'
    '"adapter":null,"salted":false,"initial_raw_kv_contiguous_hit_blocks":%d,'
    '"prompt_allocated_blocks":%d,"allocated_blocks":%d,"full_blocks":%d,"admitted_unix_ns":%d,'
    '"finished_unix_ns":%d,"time_in_queue_s":0.0001,"ttft_s":0.0002,"request_latency_s":0.0003,'
    '"finish_reason":"length","preemptions":0,"evicted_blocks":0,"cache_resets":0,'
    '"kv_groups":null,"hash_encoding":"%s:8","block_hashes":"%s","block_positions":%s,'
    '"chunks":"%s","chunk_positions":%s}\n'
)


@dataclass(frozen=True)
class Hashes:
    """The recorded hashes of a text's blocks or chunks, and their positions."""

    data: bytes = b""
    positions: str = ""

    def extended(self, draw: random.Random, places: range, sample: int, end: bytes) -> Hashes:
        """With new text at `places`. Each hash finishes with `end`, which is a chunk's length."""
        if sample == 1:
            return Hashes(self.data + b"".join(draw.randbytes(8 - len(end)) + end for _ in places))
        data, positions, index = self.data, self.positions, -1
        while True:
            index += 1 + int(math.log(1 - draw.random(), 1 - 1 / sample))
            if index >= len(places):
                return Hashes(data, positions)
            data += draw.randbytes(8 - len(end)) + end
            positions += f",{places[index]}"

    def fields(self, sample: int) -> tuple[str, str]:
        return b64encode(self.data).decode(), f"[{self.positions[1:]}]" if sample > 1 else "null"


@dataclass
class Conversation:
    application: int
    pod: int
    blocks: Hashes
    chunks: Hashes
    tokens: int = SYSTEM_TOKENS
    #: How many of its tokens each pod has.
    cached: dict[int, int] = field(default_factory=dict)


def write_fleet(folder: Path, requests: int, pods: int, sample: int) -> None:
    """A turn in five goes to another pod, and an application in five starts with a timestamp."""
    choose, draw = random.Random(0), random.Random(1)

    def blocks(old: Hashes, start: int, end: int) -> Hashes:
        return old.extended(draw, range(start // BLOCK, end // BLOCK), sample, b"")

    def chunks(old: Hashes, start: int, end: int) -> Hashes:
        return old.extended(draw, range(start, end, CHUNK), sample, bytes([CHUNK]))

    systems = [
        (blocks(Hashes(), 0, SYSTEM_TOKENS), chunks(Hashes(), 0, SYSTEM_TOKENS))
        for _ in range(APPLICATIONS)
    ]
    running: dict[int, Conversation] = {}
    ordinals, has_system = [0] * pods, set[tuple[int, int]]()
    for old in folder.iterdir():
        old.unlink()
    with ExitStack() as stack:
        logs = [stack.enter_context(open(folder / f"pod-{pod}.jsonl", "w")) for pod in range(pods)]
        for number in range(requests):
            place = choose.randrange(CONVERSATIONS)
            one = running.get(place)
            if one is None or one.tokens == SYSTEM_TOKENS + TURNS * TURN_TOKENS:
                application = choose.randrange(APPLICATIONS)
                one = Conversation(application, choose.randrange(pods), *systems[application])
                running[place] = one
            pod = one.pod if choose.random() < 0.8 else choose.randrange(pods)
            start, one.tokens = one.tokens, one.tokens + TURN_TOKENS
            one.chunks = chunks(one.chunks, start, one.tokens)
            if one.application % 5 == 0:
                one.blocks, hit = blocks(Hashes(), 0, one.tokens), 0
            else:
                one.blocks = blocks(one.blocks, start, one.tokens)
                hit = one.cached.get(pod, SYSTEM_TOKENS * ((pod, one.application) in has_system))
            one.cached[pod] = one.tokens
            has_system.add((pod, one.application))
            ordinals[pod] += 1
            now_ns = 1_800_000_000 * 10**9 + number * 10**9 // REQUESTS_A_SECOND
            full, encoding = one.tokens // BLOCK, "sampled" if sample > 1 else "base64"
            counts = one.tokens + 1, hit, hit // BLOCK, full + 1, full + 1, full
            hashes = encoding, *one.blocks.fields(sample), *one.chunks.fields(sample)
            head = pod, sample, ordinals[pod], number
            logs[pod].write(ROW % (*head, *counts, now_ns, now_ns + 300_000, *hashes))


def report(folder: Path, requests: int, pods: int, sample: int) -> tuple[Usage, dict[str, Any]]:
    write_fleet(folder, requests, pods, sample)
    usage = run(vllm_patch(), "report", folder, "--json")
    (server,) = json.loads(usage.stdout)["servers"]
    assert server["requests"] == requests
    return usage, server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    requests = int(parser.parse_args().minutes * 60 * REQUESTS_A_SECOND)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        exact, sampled = (report(folder, CHECKED_REQUESTS, PODS, each)[1] for each in (1, SAMPLE))
        assert exact["sample"] == 1
        print(f"stated error: {sampled['sampling_error']:.2%} of the prompt tokens")
        for cause, tokens in exact["misses"].items():
            shares = [each / exact["prompt_tokens"] for each in (tokens, sampled["misses"][cause])]
            if any(shares):
                print(f"{cause}: {shares[0]:.2%} exactly, and {shares[1]:.2%} from the sample")

        ours, server = report(folder, requests, PODS, SAMPLE)
        theirs = run(sys.executable, "-c", PYTHON_LOOP, folder)
        print(f"{requests:,} rows: {ours.cpu_s:.1f} s, {ours.peak_mb:.0f} MB", end=", ")
        print(f"{ours.cpu_s / theirs.cpu_s:.2f} of the Python loop, one hash in {server['sample']}")
        for pods in PODS, 1000:
            short, long = (report(folder, rows, pods, SAMPLE)[0] for rows in (60_000, 600_000))
            print(f"{pods} pods: ten times the rows cost {long.cpu_s / short.cpu_s:.1f} times")


if __name__ == "__main__":
    main()
