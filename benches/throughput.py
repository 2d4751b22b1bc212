#!/usr/bin/env python3
"""Tokens a second of servers that are set up differently, beside each other.

    python benches/throughput.py stock=URL stock=URL recorders=URL recorders=URL

All are under load at once, so that the machine's drift is the same for each; they need two cores
apiece. Two processes with the same settings differ too, so give several under each name. The first
name is the peer.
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


def client(url: str, seed: int, args: argparse.Namespace, start: float, end: float) -> float:
    """The tokens that it is sent between `start` and `end`. Its prompts share nothing."""
    rng, tokens = random.Random(seed), 0.0
    time.sleep(seed / 2)
    while (asked := time.monotonic()) < end:
        count = args.in_flight // CLIENTS
        prompts = [rng.choices(range(10, 200), k=args.prompt) for _ in range(count)]
        settings = {"max_tokens": args.output, "ignore_eos": True, "temperature": 0}
        body = json.dumps({"model": args.model, "prompt": prompts, **settings}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{url}/v1/completions", body, headers)
        with DIRECT.open(request, timeout=120) as response:
            answer = json.load(response)["usage"]["completion_tokens"]
        answered = time.monotonic()
        tokens += answer * max(0, min(answered, end) - max(asked, start)) / (answered - asked)
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("servers", nargs="+", metavar="NAME=URL")
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--in-flight", type=int, default=256)
    parser.add_argument("--prompt", type=int, default=512)
    parser.add_argument("--output", type=int, default=256)
    parser.add_argument("--warm-up", type=float, default=25, metavar="SECONDS")
    parser.add_argument("--seconds", type=float, default=120)
    args = parser.parse_args()
    servers = [server.split("=", 1) for server in args.servers]
    start = time.monotonic() + args.warm_up
    window = start, start + args.seconds
    with ThreadPoolExecutor(CLIENTS * len(servers)) as pool:
        clients = {
            url: [pool.submit(client, url, seed, args, *window) for seed in range(CLIENTS)]
            for _, url in servers
        }
    rates = {url: sum(one.result() for one in own) / args.seconds for url, own in clients.items()}
    peer = statistics.mean(rates[url] for name, url in servers if name == servers[0][0])
    print(f"{args.in_flight} in flight for {args.seconds:g} s; the peer gives {peer:,.0f} tokens/s")
    for name in dict(servers):
        ratios = [rates[url] / peer for own, url in servers if own == name]
        each = " ".join(f"{ratio:.3f}" for ratio in ratios)
        print(f"{name:12} {statistics.mean(ratios):.3f} of the peer; each server: {each}")


if __name__ == "__main__":
    main()
