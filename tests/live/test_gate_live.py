"""precache-gate on the shared server, whose dataset has three usable conversations."""

import json

import pytest
from harness import OLDEST, PRECACHE_DATASET
from recorded import reported_hit, trace_row
from release_params import NEWEST_THEN_FULL

FIRST_TURNS = {
    record["id"]: record["conversations"][0]["value"]
    for record in json.loads(PRECACHE_DATASET.read_text(encoding="utf-8"))
}
PRECACHED = [FIRST_TURNS[name] for name in ("lighthouse", "bakery", "orchard")]
NOT_PRECACHED = "Nobody has asked this before. " + PRECACHED[0]
BLOCK_SIZE = 32


def cached_tokens(server, response):
    """0.6.3 does not tell the client, so there the cache trace answers."""
    if server.release != OLDEST:
        return reported_hit(response)
    return trace_row(server, response)["observed_effective_cached_tokens"]


def test_readiness_goes_from_503_to_200(shared_server):
    assert shared_server.readiness == [503, 200]


def test_the_route_and_the_log_report_the_replay(shared_server):
    reply = shared_server.get("/vpatch/ready")
    report = reply.json()
    assert (reply.status, report["state"], report["done"], report["total"]) == (200, "ready", 3, 3)
    assert f"ready, 3/3 requests, {report['prompt_tokens']} prompt tokens" in shared_server.log()
    assert "5 records, 3 usable, 0 malformed" in shared_server.log()


def test_a_precached_prompt_hits_on_its_first_request(shared_server):
    responses = [shared_server.chat(prompt, max_tokens=1) for prompt in PRECACHED]
    lengths = [response["usage"]["prompt_tokens"] for response in responses]
    assert sum(lengths) == shared_server.get("/vpatch/ready").json()["prompt_tokens"]
    for response, length in zip(responses, lengths):
        assert length - BLOCK_SIZE <= cached_tokens(shared_server, response) < length


def test_another_prompt_misses(shared_server):
    assert cached_tokens(shared_server, shared_server.chat(NOT_PRECACHED, max_tokens=1)) == 0


@pytest.mark.weights
@pytest.mark.parametrize("release", NEWEST_THEN_FULL)
def test_greedy_output_equals_the_unpatched_servers(shared_server, lab, release):
    def outputs(server):
        prompts = [*PRECACHED, "Name three rivers."]
        responses = [server.chat(prompt, max_tokens=12, ignore_eos=True) for prompt in prompts]
        return [response["choices"][0]["message"]["content"] for response in responses]

    patched = outputs(shared_server)
    with lab.serve(release, f"--block-size={BLOCK_SIZE}", patches=()) as unpatched:
        assert unpatched.get("/vpatch/ready").status == 404
        assert outputs(unpatched) == patched
    assert len(set(patched)) == len(patched)
