"""How often `report` names a trend in step logs that have none, and finds one that was planted.

    python benches/trends.py [--logs N] [--seed N]

Each phase has noise of its own, in two parts: one that carries over from step to step, and one that
does not. A planted trend makes every phase 5% longer at a full cache than at an empty one.
"""

from __future__ import annotations

import argparse
import json
import math
import random
import subprocess
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from binary import vllm_patch

CAPACITY = 30_000
PLANTED = 0.05
ROW = (
    '{"version":1,"kind":"step","session":"5e5510a5e5510a55","dp_rank":0,"step":%d,"t_unix_ns":%d,'
    '"step_us":%d,"schedule_us":%d,"execute_us":%d,"update_us":%d,"connector_us":%d,'
    '"cache_size":%d,"capacity_blocks":30000,"running":%d,"waiting":0,'
    '"scheduled_tokens":%d,"prefill_tokens":0,"decode_tokens":%d}\n'
)


class Noise(NamedTuple):
    steps: int
    #: The correlation between one step's lasting noise and the next one's.
    carry: float
    #: The standard deviations of the two parts, as shares of the phase.
    lasting: float
    passing: float
    #: Whether the number of running requests wanders.
    wanders: bool = False


CASES = [
    Noise(20_000, 0.0, 0.0, 0.10),
    Noise(2_000, 0.9, 0.03, 0.0),
    Noise(20_000, 0.95, 0.05, 0.05),
    Noise(20_000, 0.99, 0.03, 0.05),
    Noise(20_000, 0.99, 0.03, 0.05, wanders=True),
    Noise(20_000, 0.99, 0.10, 0.05),
    Noise(20_000, 0.999, 0.05, 0.05),
    Noise(20_000, 0.999, 0.05, 0.05, wanders=True),
    Noise(5_000, 0.999, 0.10, 0.05),
]


def factors(noise: Noise, draw: random.Random) -> Iterator[float]:
    lasting, fresh = draw.gauss(0, noise.lasting), noise.lasting * math.sqrt(1 - noise.carry**2)
    while True:
        lasting = noise.carry * lasting + draw.gauss(0, fresh)
        yield math.exp(lasting + draw.gauss(0, noise.passing))


def log(noise: Noise, trend: float, seed: str) -> str:
    draw = random.Random(seed)
    phases = [factors(noise, draw) for _ in range(4)]
    lines, now_ns, running = [], 1_800_000_000 * 10**9, 8
    for step in range(1, noise.steps + 1):
        if noise.wanders and draw.random() < 0.05:
            running = min(32, max(1, running + draw.choice([-1, 1])))
        filled = step / noise.steps
        usual = [100 + 8 * running, 5000 + 40 * running, 80 + 6 * running, 70]
        schedule, execute, update, connector = (
            round(time * next(phase) * (1 + trend * filled)) for time, phase in zip(usual, phases)
        )
        times = schedule + execute + update, schedule, execute, update, connector
        lines.append(ROW % (step, now_ns, *times, CAPACITY * filled, running, running, running))
        now_ns += 1000 * (times[0] + 20)
    return "".join(lines)


def trends(job: tuple[str, Noise, float, str]) -> list[str]:
    command, rows = [job[0], "report", "-", "--json"], log(*job[1:])
    report = json.loads(subprocess.check_output(command, input=rows, text=True))
    return list(report["engines"][0]["trends"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    binary = str(vllm_patch())
    print(" steps  carry  lasting  passing  load     any false  step's 5% found")
    with ProcessPoolExecutor() as pool:
        for noise in CASES:
            seeds = [f"{args.seed} {noise} {number}" for number in range(args.logs)]
            false = sum(map(bool, pool.map(trends, [(binary, noise, 0, seed) for seed in seeds])))
            planted = pool.map(trends, [(binary, noise, PLANTED, seed) for seed in seeds])
            found = sum("cost" in names for names in planted)
            print(
                f"{noise.steps:6,} {noise.carry:6} {noise.lasting:8.0%} {noise.passing:8.0%}"
                f"  {'wanders' if noise.wanders else 'steady ':7} {false / args.logs:10.1%}"
                f" {found / args.logs:16.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
