"""A required gate under launchers other than a plain `vllm serve`."""

import subprocess
from pathlib import Path

import pytest
from harness import NEWEST, PRECACHE_DATASET, ServerExited, overlay
from harness.model import model_path
from harness.releases import RECIPES
from harness.server import ENV, free_port
from harness.venvs import Venv
from install_rig import run
from small_and_alone import alone, small_model

pytestmark = [pytest.mark.full, pytest.mark.cpu_lab]

GATE = ["precache-gate"]
REQUIRED = {
    "VPATCH_PRECACHE": "1",
    "PRECACHE_REQUIRE": "strict",
    "PRECACHE_DATASET": str(PRECACHE_DATASET),
    "PYTHONPATH": str(Path(__file__).with_name("plugins")),
}


@pytest.mark.parametrize(("host", "by_host"), [("app", "0"), ("middleware", "1")])
def test_a_host_that_serves_an_app_itself_is_gated(lab, host, by_host):
    env = {**REQUIRED, "HOST": host, "VPATCH_GATE_BY_HOST": by_host}
    with lab.serve(NEWEST, env=env, patches=GATE, module="host") as server:
        assert (server.readiness, server.get("/vpatch/ready").json()["done"]) == ([503, 200], 3)


def test_a_host_that_takes_only_the_handlers_stops(lab):
    env = {**REQUIRED, "HOST": "handlers"}
    with lab.serve(NEWEST, env=env, patches=GATE, module="host", wait=False) as server:
        with pytest.raises(ServerExited):
            server.wait_ready()
        assert "does not serve vLLM's app, but is required by PRECACHE_REQUIRE" in server.log()


def test_a_host_that_drives_the_engine_stops(tmp_path):
    venv, recipe = Venv(NEWEST), RECIPES[NEWEST]
    code = "import vllm; vllm.AsyncLLMEngine.from_engine_args(vllm.AsyncEngineArgs(%r))"
    env = {**ENV, **recipe.env, **REQUIRED, "PYTHONPATH": recipe.shim}
    launcher = overlay.launcher(venv, GATE, tmp_path / "overlay")
    done = run(*launcher, venv.python, "-c", code % model_path(venv), env=env, code=1, timeout=300)
    assert "a host that drives the engine itself, but is required" in done.said


def test_a_short_queue_and_the_automatic_front_end_open_the_gate(lab):
    env = {"WARMUP_BRIDGE": "1", "WARMUP_REQUIRE": "1", "WARMUP_LONGEST_TOKENS": "64"}
    env |= {"VLLM_USE_RUST_FRONTEND": "auto", "VPATCH_GATE_PATHS": "0"}
    flags = [*small_model(), "--max-num-queued-reqs=2"]
    with lab.serve(NEWEST, *flags, env=env, patches=GATE) as server:
        assert server.get("/vpatch/ready").json()["done"] == 32
        assert "frontend=python mode=auto" in server.log()
        assert "waits for room" not in server.log()


def test_the_supervisor_starts_to_answer_only_after_both_gates(lab):
    flags = small_model(num_experts=1)  # it serves only what claims to be a mixture of experts
    flags += ["--data-parallel-multi-port-external-lb", "--dp-supervisor-probe-interval-s=0.1"]
    flags += ["--data-parallel-size=2", "--data-parallel-size-local=2"]
    env = {**REQUIRED, "VLLM_CPU_SIM_MULTI_NUMA": "0", "PRECACHE_MAX_TOKENS": "16"}
    with lab.serve(NEWEST, *flags, env=env, patches=GATE, wait=False, within=alone) as server:
        server.wait_until(lambda: "Started DPSupervisor" in server.log())
        before = server.log().partition("Started DPSupervisor")[0]
        assert before.count("the gate is open") == 2


def test_the_rust_front_ends_own_launcher_stops(tmp_path):
    venv, recipe = Venv(NEWEST), RECIPES[NEWEST]
    command = [venv.site_packages / "vllm/vllm-rs", "serve", model_path(venv)]
    command += ["--python", venv.python, "--host=127.0.0.1", f"--port={free_port()}"]
    env = {**ENV, **recipe.env, **REQUIRED, "PYTHONPATH": recipe.shim}
    launcher = overlay.launcher(venv, GATE, tmp_path / "overlay")
    done = run(*launcher, *command, env=env, code=None, stdin=subprocess.DEVNULL, timeout=300)
    assert done.returncode != 0
    assert "cannot run in the Rust front end, but is required" in done.said
