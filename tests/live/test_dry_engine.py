"""Hybrid caches and KV connectors, on the real scheduler of the patched newest release."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import NEWEST, overlay
from harness.releases import RECIPES
from harness.server import ENV
from harness.venvs import Venv
from recorded import digest, hashes


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    work, venv, recipe = tmp_path_factory.mktemp("dry"), Venv(NEWEST), RECIPES[NEWEST]
    with tempfile.TemporaryDirectory() as folder:
        overlay.build(venv, ["step-timing", "cache-trace"], Path(folder))
        settings = {
            "PYTHONPATH": f"{folder}{os.pathsep}{recipe.shim}",
            "VLLM_CACHE_ROOT": str(venv.root / "vllm-cache"),
            "VPATCH_CACHE_TRACE": "trace.jsonl",
            "VPATCH_STEP_LOG": "steps.jsonl",
        }
        subprocess.run(
            [venv.python, Path(__file__).with_name("dry_scenarios.py")],
            env={**os.environ, **ENV, **recipe.env, **settings},
            cwd=work,
            check=True,
            timeout=600,
        )

    def read(name):
        return [json.loads(line) for line in (work / name).read_text().splitlines()]

    trace = {row["request_id_sha256"]: row for row in read("trace.jsonl")}
    return SimpleNamespace(
        row=lambda name: trace[digest(f"chatcmpl-{name}")[:16]], steps=read("steps.jsonl")
    )


def test_a_state_miss_that_shortens_an_attention_hit_shows(logs):
    cold, same, fork = (logs.row(f"hybrid-{name}") for name in ["cold", "same", "fork"])
    assert fork["kv_groups"] == [
        {"kind": "full_attention", "block_size": 16, "hit_tokens": 128},
        {"kind": "mamba", "block_size": 32, "hit_tokens": 0},
    ]
    assert fork["observed_effective_cached_tokens"] == 0
    assert [group["hit_tokens"] for group in cold["kv_groups"]] == [0, 0]
    assert [group["hit_tokens"] for group in same["kv_groups"]] == [192, 192]
    assert same["observed_effective_cached_tokens"] == 192


def test_a_hybrid_row_counts_and_hashes_in_one_block_size(logs):
    same, fork = logs.row("hybrid-same"), logs.row("hybrid-fork")
    assert (same["block_size"], same["full_blocks"]) == (32, 6)
    assert same["initial_raw_kv_contiguous_hit_blocks"] == 6
    assert [a == b for a, b in zip(hashes(same), hashes(fork))] == [True] * 4 + [False]


def test_a_connectors_tokens_are_cached_but_not_local(logs):
    first, longer = logs.row("connector-first"), logs.row("connector-longer")
    for row, local_blocks in [(first, 0), (longer, 12)]:
        assert row["observed_effective_cached_tokens"] == row["prompt_tokens"] - 1
        assert row["initial_raw_kv_contiguous_hit_blocks"] == local_blocks


def test_connector_time_is_part_of_scheduling(logs):
    session = logs.row("connector-first")["trace_session_sha256"]
    steps = [step for step in logs.steps if step["session"] == session]
    assert [step["prefill_tokens"] for step in steps] == [1, 0, 1, 0]
    assert all(0 < step["connector_us"] < step["schedule_us"] for step in steps)
    assert {step["connector_us"] for step in logs.steps if step["session"] != session} == {0}
