"""Coverage of a real server, and of a model that torch.compile has compiled."""

import json
import os
from pathlib import Path

import pytest
from harness import NEWEST
from harness.releases import RECIPES
from harness.server import ENV
from install_rig import manifest, replace, tool
from small_and_alone import alone, small_model
from test_compile_cache_key import Install

pytestmark = pytest.mark.cpu_lab

# Each patch's file and def, and the first line of that def's body.
PLACES = {
    "scheduler": ("v1/core/sched/scheduler.py", "Scheduler.schedule", "self.current_step += 1"),
    "worker": ("v1/worker/gpu_worker.py", "Worker.execute_model", "intermediate_tensors = None"),
    "uncalled": ("v1/worker/gpu_worker.py", "Worker.add_lora", "return self.model_runner"),
    "runner": ("v1/worker/xpu_model_runner.py", "XPUModelRunner.__init__", "with _torch_cuda"),
}


def read(file):
    report = json.loads(tool("coverage", file, "--json").stdout)
    assert all(finding["code"] != "untraced" for finding in report["findings"])
    return {patch["name"]: patch for patch in report["patches"]}


@pytest.mark.parametrize("executor", ["mp", pytest.param("ray", marks=pytest.mark.full)])
def test_the_scheduler_a_worker_and_an_unused_runner_are_told_apart(
    lab, tmp_path_factory, executor
):
    folder = tmp_path_factory.mktemp("c")  # a socket's path must be short
    patches = [f"--coverage={folder}/lines"]
    for name, (file, within, line) in PLACES.items():
        edit = {**replace(file, line, f"id(self)\n        {line}"), "within": within}
        patches.append(manifest(folder / f"{name}.toml", edit))
    env = {
        "VLLM_ENABLE_V1_MULTIPROCESSING": "1",
        "VLLM_CPU_SIM_MULTI_NUMA": "0",
        "CPUSHIM_RAY": str(int(executor == "ray")),
        "RAY_OVERRIDE_RESOURCES": '{"GPU": 1}',
        "CUDA_VISIBLE_DEVICES": "0" if executor == "ray" else "",
    }
    flags = [*small_model(), f"--distributed-executor-backend={executor}", f"--uds={folder}/s"]
    with lab.serve(NEWEST, *flags, env=env, patches=patches, within=alone) as server:
        assert read(folder / "lines")["scheduler"]["coverage"] == "never-ran"
        server.complete([1, 2, 3])
        found = read(folder / "lines")
    assert {name: patch["coverage"] for name, patch in found.items()} == {
        "scheduler": "ran",
        "worker": "ran",
        "uncalled": "never-ran",
        "runner": "never-imported",
    }
    (engine,), (worker,) = found["scheduler"]["processes"], found["worker"]["processes"]
    assert len({server.process.pid, engine["pid"], worker["pid"]}) == 3
    tool("coverage", folder / "lines", "--strict", code=1)


@pytest.mark.full
def test_compiled_code_is_not_observable_even_with_a_warm_cache(tmp_path):
    install, recipe = Install(tmp_path), RECIPES[NEWEST]
    edit = replace("model_executor/models/toy_model.py", "return x *", "return 2 * x *")
    command = ["run", manifest(tmp_path / "twice.toml", edit), "--root", install.site]
    program = ["--", install.venv.python, Path(__file__).with_name("compiled_model.py")]
    settings = {
        "PYTHONPATH": f"{install.site}{os.pathsep}{recipe.shim}",
        "VLLM_CACHE_ROOT": tmp_path / "cache",
        "VLLM_USE_AOT_COMPILE": "1",
    }
    for options in [[], ["--coverage", tmp_path / "lines"]]:
        options += ["--overlay", tmp_path / "overlay"]
        done = tool(*command, *options, *program, env={**ENV, **recipe.env, **settings})
        assert '"factor": 2' in done.stdout
    twice = read(tmp_path / "lines")["twice"]
    assert twice["coverage"] == "not-observable"
    assert twice["files"][0]["lines"][0]["why"] == "compiled"
    assert "--enforce-eager" in tool("coverage", tmp_path / "lines", "--strict").stdout
