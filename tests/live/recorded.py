"""Reads a live server's cache trace and step logs, and makes prompts for them to record."""

import base64
import hashlib
import json
import random
from contextlib import closing, contextmanager

from harness import MODEL, OLDEST

BLOCK = 32
#: Rows are promised within about a second. The rest is for a machine that is busy.
ROW_WAIT_S = 20


def prompt(name, length):
    """Token ids that share no block with those of another name."""
    return random.Random(name).choices(range(1000, 30000), k=length)


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def rows(server, name):
    text = (server.work / name).read_text()
    return [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]


def trace_rows(server, response_id):
    wanted = digest(response_id)[:16]
    return [row for row in rows(server, "trace.jsonl") if row["request_id_sha256"] == wanted]


def await_trace_rows(server, response_id, count=1):
    server.wait_until(lambda: len(trace_rows(server, response_id)) >= count, ROW_WAIT_S)
    return trace_rows(server, response_id)


def trace_row(server, response):
    (row,) = await_trace_rows(server, response["id"])
    return row


def hashes(row):
    assert row["hash_encoding"] == "base64:8"
    packed = base64.b64decode(row["block_hashes"], validate=True)
    assert len(packed) == 8 * row["full_blocks"]
    return [packed[start : start + 8] for start in range(0, len(packed), 8)]


def reported_hit(response):
    """Older releases give no details for a miss."""
    details = response["usage"]["prompt_tokens_details"]
    return details["cached_tokens"] if details else 0


def assert_agrees(server, row, response):
    """The row says what the response says."""
    usage = response["usage"]
    assert row["prompt_tokens"] == usage["prompt_tokens"]
    assert row["generated_tokens"] == usage["completion_tokens"]
    assert row["total_tokens"] == usage["total_tokens"]
    assert row["finish_reason"] == response["choices"][0]["finish_reason"]
    if server.release != OLDEST:  # whose usage has no such count
        assert row["observed_effective_cached_tokens"] == reported_hit(response)


@contextmanager
def endless_stream(server, tokens, headers=None):
    """The id of a request that has begun to answer. Leaving the block hangs up on it."""
    body = {
        "model": MODEL,
        "prompt": tokens,
        "temperature": 0,
        "max_tokens": 400,
        "ignore_eos": True,
        "stream": True,
    }
    with closing(server.connect()) as connection:
        headers = {"Content-Type": "application/json", **(headers or {})}
        connection.request("POST", "/v1/completions", json.dumps(body), headers)
        with connection.getresponse() as response:
            yield json.loads(response.readline()[len("data: ") :])["id"]
