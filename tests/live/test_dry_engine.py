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
from tool import tool

pytestmark = pytest.mark.cpu_lab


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
    introduced = [row for row in trace.values() if row["engine_info"]]
    infos = {row["trace_session_sha256"]: row["engine_info"] for row in introduced}
    return SimpleNamespace(
        row=lambda name: trace[digest(f"chatcmpl-{name}")[:16]],
        info=lambda name: infos[trace[digest(f"chatcmpl-{name}")[:16]]["trace_session_sha256"]],
        steps=read("steps.jsonl"),
        work=work,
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


def test_a_sliding_window_alone_has_its_group_and_its_retention(logs):
    fork, info = logs.row("window-fork"), logs.info("window-fork")
    assert fork["kv_groups"] == [{"kind": "sliding_window", "block_size": 16, "hit_tokens": 0}]
    assert (info["sliding_window"], info["retention_interval"]) == (32, 0)


def test_a_hit_inside_a_block_is_told_to_the_token(logs):
    longer, info = logs.row("unit-longer"), logs.info("unit-longer")
    assert (longer["block_size"], info["prefix_match_unit"]) == (128, 16)
    assert (longer["local_hit_tokens"], longer["connector_hit_tokens"]) == (192, 0)
    assert logs.info("window-cold")["prefix_match_unit"] is None


def test_a_connectors_hit_is_told_from_the_local_one(logs):
    longer = logs.row("connector-longer")
    assert (longer["local_hit_tokens"], longer["connector_hit_tokens"]) == (192, 102)
    assert logs.info("connector-longer")["connector"] == "DecodeBenchConnector"


def test_the_report_lays_that_miss_to_the_group_and_explains_every_other(logs):
    report = tool("report", logs.work / "trace.jsonl", "--request=chatcmpl-hybrid-fork")
    assert report["requests"][0]["misses"] == [
        {"from": 0, "to": 128, "cause": "kv_group"},
        {"from": 128, "to": 160, "cause": "first_seen"},
        {"from": 160, "to": 168, "cause": "partial_block"},
    ]
    assert {cache["misses"]["unexplained"] for cache in report["caches"]} == {0}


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
    plain = logs.row("hybrid-cold")["trace_session_sha256"]
    assert {step["connector_us"] for step in logs.steps if step["session"] == plain} == {0}


def test_streamed_input_is_one_row_with_every_piece_and_every_answer(logs):
    row = logs.row("streamed")
    assert (row["prompt_tokens"], row["generated_tokens"]) == (90, 9)
    assert (row["finish_reason"], row["preemptions"], row["full_blocks"]) == ("length", 0, 6)
    assert row["ttft_s"] < row["request_latency_s"]
    steps = [step for step in logs.steps if step["session"] == row["trace_session_sha256"]]
    assert [step["prefill_tokens"] for step in steps] == [20, 0, 0, 30, 0, 0, 40, 0, 0]


def test_blocks_that_a_connector_holds_are_released_later_than_their_request_ends(logs):
    held, meanwhile = logs.row("held"), logs.row("meanwhile")
    assert held["finished_unix_ns"] > meanwhile["finished_unix_ns"]
    ended_ns = (
        held["admitted_unix_ns"] + (held["request_latency_s"] - held["time_in_queue_s"]) * 1e9
    )
    assert ended_ns < meanwhile["admitted_unix_ns"]
    assert (held["finish_reason"], held["full_blocks"]) == ("length", 12)


def test_an_abort_during_a_load_claims_its_evictions_and_no_block_that_never_came(logs):
    loading, after = logs.row("loading"), logs.row("after-loading")
    assert (loading["finish_reason"], loading["admitted_unix_ns"]) == ("abort", None)
    assert len(hashes(loading)) == after["initial_raw_kv_contiguous_hit_blocks"] == 2
    assert (loading["evicted_blocks"], after["evicted_blocks"]) == (9, 0)


def test_an_engine_that_is_dropped_writes_its_last_rows(logs):
    row = logs.row("dropped")
    assert (row["finish_reason"], row["generated_tokens"], len(hashes(row))) == ("abort", 1, 12)
