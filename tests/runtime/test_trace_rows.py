"""The parts of a trace row that are worked out: ids, hashes and where a stop string fell."""

import base64
import json
import re
from types import SimpleNamespace

import pytest
from harness import REPO
from vpatch.compat.engine import client_id, dp_rank
from vpatch.timing import engine
from vpatch.trace.rows import Cache, Record, pack, render
from vpatch.trace.stops import WINDOW_TOKENS, tokens_until_stop


def row(request_id="id", **facts):
    record = Record(Cache("session", 0, "1.0", "v1", 16, 8, False), request_id, None)
    vars(record).update(facts)
    return json.loads(render([record])[0])


@pytest.mark.parametrize(
    ("engine_id", "randomised", "expected"),
    [
        ("chatcmpl-abc-0123abcd", True, ("chatcmpl-abc", 0, 0)),
        ("chatcmpl-mine-0123abcd", False, ("chatcmpl-mine-0123abcd", 0, 0)),
        ("chatcmpl-case-7-0123abcd", True, ("chatcmpl-case-7", 0, 0)),
        ("cmpl-case-7-2-01234567", True, ("cmpl-case-7", 2, 0)),
        ("3_cmpl-abc-2-0123abcd", True, ("cmpl-abc", 2, 3)),
        ("cmpl-abc-2_parallel_sample_3", False, ("cmpl-abc", 2, 3)),
        ("embd-abc-11", False, ("embd-abc", 11, 0)),
        ("17", False, ("17", 0, 0)),
    ],
)
def test_the_id_that_the_client_saw(engine_id, randomised, expected):
    assert client_id(engine_id, randomised) == expected


def test_any_id_can_be_hashed():
    assert len(row("chatcmpl-\ud800é")["request_id_sha256"]) == 16


def test_engines_of_a_dense_model_are_told_apart_by_index():
    assert dp_rank(SimpleNamespace(data_parallel_rank=0, data_parallel_index=3)) == 3
    assert dp_rank(SimpleNamespace(data_parallel_rank=2)) == 2


@pytest.mark.parametrize(
    ("hashes", "packed"),
    [
        ([bytes(range(32)), bytes(range(32, 64))], bytes([*range(24, 32), *range(56, 64)])),
        ([bytes(range(16))], bytes(range(8, 16))),
        ([-1, 2**200 + 1], b"\xff" * 8 + bytes(7) + b"\x01"),
        ([], b""),
    ],
    ids=["sha256", "xxhash", "numbers", "none"],
)
def test_a_hash_is_its_low_64_bits(hashes, packed):
    written = row(hashes=pack(hashes))
    assert base64.b64decode(written["block_hashes"]) == packed
    assert written["full_blocks"] == len(hashes)


def test_a_request_that_ended_in_the_queue():
    written = row(prompt_tokens=20)
    for field in ["admitted_unix_ns", "time_in_queue_s", "ttft_s", "observed_input_tps"]:
        assert written[field] is None
    assert (written["prompt_allocated_blocks"], written["allocated_blocks"]) == (2, 0)


@pytest.mark.parametrize(
    ("output", "min_tokens", "expected"),
    [
        ("a b END c d", 0, 3),
        ("a E ND c END", 0, 3),
        ("END", 0, 1),
        ("a b c", 0, None),
        ("END b c", 2, None),
        ("END b END c", 2, 3),
        ("a " * 2 * WINDOW_TOKENS + "END b", 5, 2 * WINDOW_TOKENS + 1),
    ],
)
def test_where_a_stop_string_fell(output, min_tokens, expected):
    tokenizer = SimpleNamespace(decode=lambda tokens, skip_special_tokens: "".join(tokens))
    params = SimpleNamespace(stop=["?", "END"], min_tokens=min_tokens, skip_special_tokens=True)
    assert tokens_until_stop(tokenizer, params, output.split()) == expected


def documented_fields(page, heading):
    section = (REPO / "docs" / page).read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    return set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE))))


def test_the_docs_list_every_field():
    (line,) = engine.render([((("session", 0, 8), 1, 1, 1, 0, 0, 0, 0, (1, 0)), 0, 0)])
    assert documented_fields("step-timing.md", "Engine rows") == set(json.loads(line))
    assert documented_fields("cache-trace.md", "Rows") == set(row())
