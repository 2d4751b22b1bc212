"""`report` on a million step rows, beside a Python loop that only calls `json.loads` on each.

    python benches/report_speed.py

Times are CPU times of whole processes, and the two take turns.
"""

from __future__ import annotations

import json
import random
import statistics
import sys
import tempfile
from pathlib import Path

from binary import vllm_patch
from child import run

ROWS = 1_000_000
ROUNDS = 7
CAPACITY = 60_000

PYTHON_LOOP = """
import json, sys
for line in open(sys.argv[1]):
    json.loads(line)
"""


def write_steps(path: Path, rows: int) -> None:
    """A cache that fills over half the run, under a batch size that wanders from 1 to 256."""
    draw = random.Random(0)
    running, now_ns = 32, 1_800_000_000 * 10**9
    with path.open("w") as log:
        for step in range(1, rows + 1):
            running = min(256, max(1, running + draw.choice([-1, 0, 1])))
            prefill = draw.randrange(1, 8192) if draw.random() < 0.1 else 0
            cache_size = min(CAPACITY - 1, 2 * CAPACITY * step // rows)
            schedule = int(draw.lognormvariate(5, 0.4)) + 2 * running + cache_size // 500
            execute = int(draw.lognormvariate(9, 0.2)) + 40 * running + 12 * prefill
            update = int(draw.lognormvariate(4, 0.5)) + 3 * running
            row = {
                "version": 1,
                "kind": "step",
                "session": "5e5510a5e5510a55",
                "dp_rank": 0,
                "step": step,
                "t_unix_ns": now_ns,
                "step_us": schedule + execute + update,
                "schedule_us": schedule,
                "execute_us": execute,
                "update_us": update,
                "connector_us": 0,
                "cache_size": cache_size,
                "capacity_blocks": CAPACITY,
                "running": running,
                "waiting": 0,
                "scheduled_tokens": running + prefill,
                "prefill_tokens": prefill,
                "decode_tokens": running,
            }
            log.write(json.dumps(row, separators=(",", ":")) + "\n")
            now_ns += 1000 * (schedule + execute + update + 20)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log, page = Path(folder, "steps.jsonl"), Path(folder, "page.html")
        write_steps(log, ROWS)
        ours, theirs = [], []
        for _ in range(ROUNDS):
            ours.append(run(vllm_patch(), "report", log, "--json", "--html", page))
            theirs.append(run(sys.executable, "-c", PYTHON_LOOP, log))
        engine = json.loads(ours[0].stdout)["engines"][0]
        assert engine["steps"] == ROWS
        write_steps(log, 5 * ROWS)
        longer = run(vllm_patch(), "report", log)

    ratios = sorted(a.cpu_s / b.cpu_s for a, b in zip(ours, theirs))
    slope = engine["slope_us_per_1000_blocks"]["schedule"]["estimate"]
    print(f"report       {statistics.median(each.cpu_s for each in ours):.3f} s")
    print(f"Python loop  {statistics.median(each.cpu_s for each in theirs):.3f} s")
    print(f"ratio        {statistics.median(ratios):.3f} ({ratios[0]:.3f} to {ratios[-1]:.3f})")
    print(f"peak memory  {ours[0].peak_mb:.0f} MB; {longer.peak_mb:.0f} MB for five times the rows")
    print(f"slope        {slope:.2f} us per 1,000 blocks; the log was made with 2")


if __name__ == "__main__":
    main()
