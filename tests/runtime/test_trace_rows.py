"""The parts of a trace row that are worked out: ids, hashes and where a stop string fell."""

import json
import re
from types import SimpleNamespace

import pytest
from harness import REPO
from vpatch.compat.engine import client_id, dp_rank
from vpatch.timing import engine
from vpatch.trace.content import Encoder
from vpatch.trace.info import Settings
from vpatch.trace.key import Key
from vpatch.trace.rows import Cache, Record, Renderer
from vpatch.trace.stops import WINDOW_TOKENS, tokens_until_stop


def row(request_id="id", **facts):
    record = Record(Cache("session", 0, "1.0", "v1", 16, 8, False, Settings()), request_id, None)
    vars(record).update(facts)
    renderer = Renderer(Encoder(Key("secret"), 1))
    return json.loads(renderer.introduce(renderer.render([record])[0]))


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


def test_an_adapter_and_a_salt_are_told_without_their_text():
    written = row(adapter="acme-legal", salt="tenant-7", cached_tokens=40, first_local_hit=16)
    assert "acme" not in str(written) and "tenant" not in str(written)
    assert written["adapter"] == row(adapter="acme-legal")["adapter"] != row(adapter="b")["adapter"]
    assert (written["salted"], row()["salted"], row()["adapter"]) == (True, False, None)
    assert (written["local_hit_tokens"], written["connector_hit_tokens"]) == (16, 24)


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
    assert documented_fields("cache-trace.md", "The engine") == set(row()["engine_info"])
