"""The warm-up's paths, and records for other routes than chat, on real servers."""

import json

import pytest
from harness import INSTALLED, NEWEST, OLDEST
from recorded import BLOCK, ROW_WAIT_S, reported_hit, rows
from small_and_alone import small_model

pytestmark = pytest.mark.full

LIMIT = 8
WARM_UP = {"WARMUP_BRIDGE": "1", "WARMUP_REQUIRE": "1", "WARMUP_NUM_PROMPTS": "2"}
RECORDERS = {"VPATCH_CACHE_TRACE": "trace.jsonl", "VPATCH_STEP_LOG": "steps.jsonl"}
FLAGS = [f"--block-size={BLOCK}", f"--max-num-seqs={LIMIT}", "--max-model-len=512"]
RULES = "Answer as a lighthouse keeper would, briefly, and never guess at the weather. " * 3
ASK = [{"role": "user", "content": "What do you see?"}]


def precaching(folder, *records):
    (folder / "records.jsonl").write_text("\n".join(map(json.dumps, records)))
    dataset = str(folder / "records.jsonl")
    return {"VPATCH_PRECACHE": "1", "PRECACHE_REQUIRE": "strict", "PRECACHE_DATASET": dataset}


def outcome(server):
    server.wait_until(lambda: server.get("/vpatch/ready").json()["state"] != "warming")
    report = server.get("/vpatch/ready").json()
    assert report["state"] == "ready", server.log()[-6000:]
    return report


def test_every_path_is_taken_and_each_record_reaches_its_own_route(lab, release, tmp_path):
    sampling = {"temperature": 0.7, "top_p": 0.9, "response_format": {"type": "json_object"}}
    records = [{"system": RULES, "messages": ASK}, {"messages": ASK, **sampling}]
    if release == NEWEST:
        records.append({"url": "/v1/responses", "body": {"instructions": RULES[9:], "input": "Hi"}})
    env = {**WARM_UP, **RECORDERS, **precaching(tmp_path, *records)}
    quick = [] if INSTALLED or release == OLDEST else small_model()
    with lab.serve(release, *FLAGS, *quick, env=env, wait=False) as server:
        report = outcome(server)
        assert report["done"] == 2 + len(records)
        chat = [{"role": "system", "content": RULES}, *ASK]
        response = server.chat("", messages=chat)
        if release != OLDEST:
            assert reported_hit(response) >= max(BLOCK, response["usage"]["prompt_tokens"] - BLOCK)
        if release == NEWEST:
            assert report["paths"]["skipped"] == 0, server.log()[-6000:]
            assert "was sent without" not in server.log()
            body = {**records[-1]["body"], "max_output_tokens": 1}
            usage = server.request("POST", "/v1/responses", body).json()["usage"]
            assert usage["input_tokens_details"]["cached_tokens"] >= BLOCK
        own = 1 + (release == NEWEST)
        server.wait_until(
            lambda: sum(not row["replay"] for row in rows(server, "trace.jsonl")) >= own, ROW_WAIT_S
        )
    assert sum(not row["replay"] for row in rows(server, "trace.jsonl")) == own
    assert max(step["running"] for step in rows(server, "steps.jsonl")) == LIMIT


def test_a_pooling_model(lab, tmp_path):
    env = {**WARM_UP, **RECORDERS, **precaching(tmp_path, {"input": RULES})}
    with lab.serve(
        NEWEST, *FLAGS, "--runner=pooling", "--convert=embed", env=env, wait=False
    ) as server:
        report = outcome(server)
        assert (report["done"], report["paths"]["done"]) == (3, 4), server.log()[-3000:]
        assert "the path `/classify` is skipped" in server.log()
    assert all(row["replay"] for row in rows(server, "trace.jsonl"))
