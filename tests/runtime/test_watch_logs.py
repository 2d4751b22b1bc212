"""`watch` on logs that the test writes and rotates."""

import base64
import gzip
import hashlib
import json
import shutil
import signal
import socket
import subprocess

import pytest
from harness import VPATCH_BIN
from watching import WAIT_S, watching

SESSION = "5e55104a5e55104a"
START_NS = 1_800_000_000 * 10**9
BLOCK = 16
PROMPT = 2 * BLOCK + 1


def line(kind, **fields):
    return json.dumps({"version": 1, "kind": kind, **fields}, separators=(",", ":")) + "\n"


def request(number, **fields):
    """A request of two new blocks and a token."""
    digest = hashlib.sha256(str(number).encode()).digest()
    row = {
        "trace_session_sha256": SESSION,
        "dp_rank": 0,
        "vllm_version": "0.36.0",
        "engine": "v1",
        "ordinal": number,
        "request_id_sha256": digest[16:24].hex(),
        "replay": False,
        "prompt_tokens": PROMPT,
        "observed_effective_cached_tokens": 0,
        "initial_raw_kv_contiguous_hit_blocks": 0,
        "block_size": BLOCK,
        "capacity_blocks": 100,
        "prompt_allocated_blocks": 3,
        "allocated_blocks": 3,
        "full_blocks": 2,
        "hash_key_id": "0123abcd0123abcd",
        "hash_encoding": "base64:8",
        "block_hashes": base64.b64encode(digest[:16]).decode(),
        "admitted_unix_ns": START_NS + number * 10**9,
        "finished_unix_ns": START_NS + number * 10**9 + 1000,
        "preemptions": 0,
        "evicted_blocks": 0,
        "cache_resets": 0,
    }
    return line("request", **{**row, **fields})


def step(number, cost_us=2000, prefill_tokens=0):
    times = {"step_us": cost_us, "execute_us": cost_us, "t_unix_ns": START_NS + number * 10**9}
    zeros = dict.fromkeys(["schedule_us", "update_us", "connector_us"], 0)
    sizes = {"cache_size": 1, "capacity_blocks": 100, "running": 1}
    sizes.update(prefill_tokens=prefill_tokens, decode_tokens=1)
    return line("step", session=SESSION, dp_rank=0, step=number, **times, **zeros, **sizes)


def rows(*numbers):
    return "".join(request(number) + step(number) for number in numbers)


def wait_for_step(watch, number):
    """A step counts as soon as the next is read, so steps show how far `watch` has come."""
    watch.wait_total("step_seconds_count", number - 1)


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def rename(log):
    log.rename(f"{log}.1")


def delete(log):
    log.unlink()


def copy_and_truncate(log):
    shutil.copy(log, f"{log}.1")
    log.write_text("")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


def test_rows_count_once_through_each_rotation_and_a_half_written_line(log):
    log.write_text(rows(1))
    with watching(log) as watch:
        last = 1
        for rotate in [rename, delete, copy_and_truncate]:
            append(log, rows(last + 1))  # which it has had no time to read
            rotate(log)
            append(log, rows(last + 2, last + 3, last + 4))  # more than the old file had
            last += 4
            wait_for_step(watch, last)
        cut = request(last + 2)
        append(log, rows(last + 1) + cut[:99])
        wait_for_step(watch, last + 1)
        append(log, cut[99:] + step(last + 2))
        last += 2
        # The others are counted before this one is, so a repeat cannot be still to come.
        append(log, request(last + 1, prompt_tokens=PROMPT + 1))
        watch.wait_total("prompt_tokens_total", last + 2, result="partial_block")
        assert watch.total("requests_total") == last + 1
        assert watch.total("prompt_tokens_total", result="first_seen") == (last + 1) * 2 * BLOCK
        assert watch.total("step_seconds_count") == last - 1
        assert watch.total("bad_rows_total") == 0
        assert [labels["log"] for labels, _ in watch.samples("requests_total")] == [str(log)]


@pytest.mark.parametrize("rotate", [rename, delete, copy_and_truncate])
def test_losses_count_once(log, rotate):
    log.write_text(line("dropped", rows=7) + rows(1) + line("step", session="?") + rows(2))
    with watching(log) as watch:
        assert (watch.total("dropped_rows_total"), watch.total("bad_rows_total")) == (7, 1)
        rotate(log)
        for number in [3, 4]:
            append(log, rows(number))
            wait_for_step(watch, number)
        assert (watch.total("dropped_rows_total"), watch.total("bad_rows_total")) == (7, 1)


def test_rotated_files_are_read_at_the_start_and_compressed_ones_are_not(log):
    log.write_text(rows(4))
    log.with_name("log.jsonl.1").write_text(rows(3, 4))
    log.with_name("log.jsonl.2.gz").write_bytes(gzip.compress(rows(1, 2).encode()))
    with watching(log.parent) as watch:
        assert (watch.total("requests_total"), watch.total("followed_files")) == (2, 2)


def test_a_connectors_hits_are_apart(log):
    hits = {"observed_effective_cached_tokens": 2 * BLOCK, "connector_hit_tokens": BLOCK}
    log.write_text(request(1, initial_raw_kv_contiguous_hit_blocks=1, **hits))
    with watching(log) as watch:
        found = watch.samples("prompt_tokens_total")
    results = {labels["result"]: value for labels, value in found if value}
    assert results == {"local_hit": BLOCK, "connector_hit": BLOCK, "partial_block": 1}


def test_a_stall_is_counted_and_is_not_a_steps_cost(log):
    log.write_text("".join(map(step, range(1, 20))) + step(20, cost_us=500_000) + step(21))
    with watching(log) as watch:
        assert watch.total("stalls_total", during="serving") == 1
        assert watch.total("stall_seconds_total") == 0.5
        assert watch.total("step_seconds_sum") == pytest.approx(19 * 0.002)


def test_a_stall_of_a_rare_size_is_counted(log):
    rare = step(20, cost_us=30_000_000, prefill_tokens=64)
    log.write_text("".join([*map(step, range(1, 20)), rare, *map(step, range(900, 920))]))
    with watching(log) as watch:
        assert watch.total("stalls_total", during="serving") == 1


def test_labels_are_escaped_and_cut(tmp_path):
    odd = 'a"} 1\nvllm_patch_followed_files 99\n\\n\\'
    log = tmp_path / 'a"\nb.jsonl'
    log.write_text(
        request(1, engine_info={"host": odd, "model": "é" * 9999, "patches": {odd: odd}})
    )
    with watching(tmp_path) as watch:
        ((engine, _),) = watch.samples("engine_info")
        ((patch, _),) = watch.samples("applied_patch_info")
        assert watch.total("followed_files") == 1
    assert (engine["log"], engine["host"], engine["model"]) == (str(log)[:200], odd, "é" * 200)
    assert (patch["patch"], patch["revision"]) == (odd, odd)


def test_the_series_are_bounded_and_no_request_is_lost(log):
    ranks = [
        request(1, dp_rank=rank, trace_session_sha256=f"{rank:016x}") for rank in range(1, 400)
    ]
    patches = {f"patch-{number}": "1" for number in range(400)}
    hosts = [request(n, engine_info={"host": f"host-{n}", "patches": patches}) for n in (1, 2, 3)]
    log.write_text("".join(hosts + ranks))
    with watching(log) as watch:
        assert len(watch.samples("requests_total")) == 256 + 1
        assert watch.total("requests_total", log="other", dp_rank="other") == 400 - 256
        assert watch.total("requests_total") == len(hosts + ranks)
        assert len(watch.samples("applied_patch_info")) == 256
        assert [labels["host"] for labels, _ in watch.samples("engine_info")] == ["host-3"]


def test_no_hash_or_id_is_served(log):
    written = request(1, trace_request="ab" * 12, adapter="cd" * 8, engine_info={"host": "h"})
    log.write_text(written + step(1) + step(2))
    with watching(log) as watch:
        assert watch.total("requests_total") == watch.total("step_seconds_count") == 1
        text = watch.text()
    row = json.loads(written)
    fields = ["trace_session_sha256", "request_id_sha256", "trace_request", "adapter"]
    private = [row[field] for field in [*fields, "hash_key_id", "block_hashes"]]
    private.append(base64.b64decode(row["block_hashes"]).hex())
    assert [value for value in private if value[:8] in text] == []


@pytest.mark.parametrize("name", ["later", "later/log.jsonl"])
def test_a_path_need_not_be_there_yet(tmp_path, name):
    with watching(tmp_path / name) as watch:
        assert watch.samples("followed_files") == [({}, 0)]
        (tmp_path / "later").mkdir()
        append(tmp_path / "later/log.jsonl", rows(1, 2))
        wait_for_step(watch, 2)
        watch.process.terminate()
        assert f"waiting for {tmp_path / name}" in watch.process.stderr.read()


def test_a_taken_port_is_an_error(log):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = "{}:{}".format(*taken.getsockname())
        command = [VPATCH_BIN, "watch", log, "--listen", address]
        done = subprocess.run(command, capture_output=True, text=True, timeout=WAIT_S)
    assert done.returncode == 2
    assert f"cannot listen on {address}: Address" in done.stderr
    assert "in use" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_well(log, number):
    log.write_text(rows(1))
    with watching(log) as watch:
        watch.process.send_signal(number)
        assert watch.process.wait(WAIT_S) == 0
