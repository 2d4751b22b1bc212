#!/usr/bin/env python3
"""Tokens a second of servers that are set up differently, beside each other.

    python benches/throughput.py stock=URL stock=URL recorders=URL recorders=URL

The servers take turns, one at a time. Two processes with the same settings differ too, so give
several under each name. The first name is the peer.
"""

from __future__ import annotations

import argparse
import json
import random
import statistics
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

CLIENTS = 8
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def make_bodies(args: argparse.Namespace, seed: int) -> list[bytes]:
    """One request for each client, whose prompts share nothing."""
    rng, bodies = random.Random(seed), []
    for _ in range(CLIENTS):
        count = args.in_flight // CLIENTS
        prompts = [rng.choices(range(10, 200), k=args.prompt) for _ in range(count)]
        settings = {"max_tokens": args.output, "ignore_eos": True, "temperature": 0}
        bodies.append(json.dumps({"model": args.model, "prompt": prompts, **settings}).encode())
    return bodies


def tokens_a_second(url: str, bodies: list[bytes], pause_s: float) -> float:
    def ask(body: bytes) -> int:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{url}/v1/completions", body, headers)
        with DIRECT.open(request, timeout=120) as response:
            return int(json.load(response)["usage"]["completion_tokens"])

    def client(index: int) -> int:
        time.sleep(index * pause_s)
        return sum(map(ask, bodies[index::CLIENTS]))

    began = time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(client, range(CLIENTS))) / (time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("servers", nargs="+", metavar="NAME=URL")
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--in-flight", type=int, default=256)
    parser.add_argument("--prompt", type=int, default=512)
    parser.add_argument("--output", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=180, help="no round starts after this")
    args = parser.parse_args()
    servers = [server.split("=", 1) for server in args.servers]
    rates: dict[str, list[float]] = {url: [] for _, url in servers}
    began, seed = time.monotonic(), 0
    while seed < 3 or time.monotonic() - began < args.seconds:
        # Each client sends two, so that the recorders write the first ones' rows under load.
        bodies = make_bodies(args, 2 * seed) + make_bodies(args, 2 * seed + 1)
        for url in random.Random(seed).sample(list(rates), len(rates)):
            rate = tokens_a_second(url, bodies, 0.01)
            rates[url] += [rate] if seed else []  # The first round warms up.
        seed += 1
    medians = {url: statistics.median(all_rates) for url, all_rates in rates.items()}
    peer = statistics.mean(medians[url] for name, url in servers if name == servers[0][0])
    print(f"{args.in_flight} in flight; medians of {seed - 1} rounds; the peer gives {peer:,.0f}/s")
    for name in dict(servers):
        ratios = [medians[url] / peer for own, url in servers if own == name]
        each = " ".join(f"{ratio:.3f}" for ratio in ratios)
        print(f"{name:12} {statistics.mean(ratios):.3f} of the peer; each server: {each}")


if __name__ == "__main__":
    main()
