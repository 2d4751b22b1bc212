"""What a server does when its logs cannot be written."""

import pytest
from harness import NEWEST, ServerExited
from recorded import ROW_WAIT_S

pytestmark = [pytest.mark.full, pytest.mark.parametrize("release", [NEWEST])]
PATCHES = ["cache-trace", "step-timing"]


def test_a_full_disk_leaves_serving_unharmed(lab, release, tmp_path):
    (tmp_path / "worker.r0").symlink_to("/dev/full")
    env = {
        "VPATCH_CACHE_TRACE": "/dev/full",
        "VPATCH_STEP_LOG": "/dev/full",
        "VPATCH_WORKER_STEP_LOG": str(tmp_path / "worker"),
    }
    with lab.serve(release, env=env, patches=PATCHES) as server:

        def answer():
            return server.chat("Name three rivers.", max_tokens=8)["choices"][0]["message"]

        before = answer()
        server.wait_until(lambda: server.log().count("No space left") == 3, ROW_WAIT_S)
        assert answer() == answer() == before

    for name in ["the cache trace", "the step log", "the step log of worker 0"]:
        assert server.log().count(f"{name} is now off") == 1


def test_a_wrong_path_stops_start_up(lab, release):
    env = {"VPATCH_CACHE_TRACE": "no-such-folder/trace.jsonl"}
    with lab.serve(release, env=env, patches=PATCHES, wait=False) as server:
        with pytest.raises(ServerExited):
            server.wait_ready()
        assert "VPATCH_CACHE_TRACE='no-such-folder/trace.jsonl': expected a file" in server.log()
