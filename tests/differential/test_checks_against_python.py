"""The checks' verdicts on generated packages, beside what real interpreters do with them."""

import collections
import difflib
import json
import os
import subprocess
from pathlib import Path

import pytest
from install_rig import tool
from needs import need
from packages import generate
from pythons import interpreter

CHANGES = int(os.environ.get("VPATCH_DIFFERENTIAL_CHANGES", "200"))


def write(site, files):
    for path, text in files.items():
        (site / "vllm" / path).parent.mkdir(parents=True, exist_ok=True)
        (site / "vllm" / path).write_text(text)
    return site


def diff_of(before, after):
    return "".join(
        line
        for path, text in before.items()
        for line in difflib.unified_diff(
            text.splitlines(True),
            after.get(path, "").splitlines(True),
            f"a/vllm/{path}",
            f"b/vllm/{path}" if path in after else "/dev/null",
            n=1000,
        )
    )


def judge(python, sites):
    command = [python, "-B", "-S", Path(__file__).with_name("judge.py"), *sites]
    return map(json.loads, subprocess.check_output(command, text=True).splitlines())


@pytest.mark.parametrize(
    "minor", [10, 12, 14, *(pytest.param(minor, marks=pytest.mark.full) for minor in (11, 13))]
)
def test_no_error_is_false_and_few_failures_are_missed(tmp_path, minor):
    need("time")
    python = interpreter(f"3.{minor}")
    seeds = range(minor * 10**6, minor * 10**6 + CHANGES)
    cases = [generate(seed) for seed in seeds]
    sites = [
        write(tmp_path / f"{seed}-{side}" / f"lib/python3.{minor}/site-packages", files)
        for seed, both in zip(seeds, cases)
        for side, files in enumerate(both)
    ]
    outcomes = list(judge(python, sites))
    counts, false, missed = collections.Counter(), [], []
    for seed, case, site, old, new in zip(seeds, cases, sites[::2], outcomes[::2], outcomes[1::2]):
        # A fault of the original could hide one of the change.
        if any(old.values()) or case[0] == case[1]:
            continue
        (tmp_path / "change.diff").write_text(diff_of(*case))
        report = tool("check", tmp_path / "change.diff", "--root", site, "--json", code=None)
        errors, warnings = map(json.loads(report.stdout).get, ["failures", "warnings"])
        failures = {entry: error for entry, error in new.items() if error}
        when = max((when for when, _ in failures.values()), default="never")
        counts[when, "refused" if errors else "warned" if warnings else "passed"] += 1
        if errors and not failures:
            false.append(f"seed {seed}: {errors}\n{diff_of(*case)}")
        elif when == "load" and not errors:
            missed.append(f"seed {seed}: {warnings or failures}\n{diff_of(*case)}")
    print(f"Python 3.{minor}: {dict(sorted(counts.items()))}", *missed, sep="\n")
    assert not false, "\n".join(false)
    assert min(counts["load", "refused"], counts["never", "passed"]) > CHANGES / 8
    # A cycle through a branch of the original's is only a warning, since it may not be taken.
    assert counts["load", "passed"] <= 0.02 * counts["load", "refused"] + 1
    assert counts["load", "warned"] <= 0.04 * counts["load", "refused"] + 1
