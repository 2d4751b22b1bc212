"""The real vLLM in an overlay, for a user who cannot write to the install."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from harness import CACHE, NEWEST, REPO, VPATCH_BIN, overlay
from harness.lab import SHARED_ENV, SHARED_FLAGS
from harness.releases import RECIPES
from harness.server import ENV
from harness.venvs import Venv
from install_rig import add, manifest, python_package, replace, run
from needs import need
from recorded import BLOCK, ROW_WAIT_S, assert_agrees, prompt, rows, trace_row

pytestmark = pytest.mark.cpu_lab

NOBODY = 65534


def as_nobody(work):
    """A command that shows `nobody` what a server needs, read-only, even in root's home."""
    os.chown(work, NOBODY, NOBODY)
    needed = [CACHE, REPO, VPATCH_BIN.parent, Path(sys.base_prefix), work]
    needed = sorted({path.resolve() for path in needed})
    closed = {up for path in needed for up in path.parents if not up.stat().st_mode & 0o001}
    stage = Path(f"{work}-stage")
    lines = []
    for number, path in enumerate(needed):
        (stage / str(number)).mkdir(parents=True)
        lines.append(["mount", "--bind", path, stage / str(number)])
    # The stage may be in a closed folder itself, so it is reached as the current one.
    lines.append(["cd", stage])
    outermost = [up for up in closed if closed.isdisjoint(up.parents)]
    lines += [["mount", "-t", "tmpfs", "-o", "mode=755", "none", up] for up in outermost]
    for number, path in enumerate(needed):
        mode = "rw" if path == work.resolve() else "ro"
        lines.append(["mkdir", "-p", path])
        lines.append(["mount", "--no-canonicalize", "--bind", "-o", mode, number, path])
    lines.append(["cd", work])
    script = "\n".join(shlex.join(map(str, line)) for line in lines) + '\nexec "$@"'
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    home = ["env", f"HOME={work}", f"VLLM_CACHE_ROOT={work}/cache"]
    return ["unshare", "--mount", "sh", "-ec", script, "sh", *user, *home, "HF_HUB_OFFLINE=1"]


@pytest.mark.parametrize("release", [NEWEST])
def test_nobody_serves_with_a_worker_in_its_own_process(lab, release):
    need("root", "mounts", "setpriv")
    flags = [*SHARED_FLAGS, "--distributed-executor-backend=mp"]
    env = {**SHARED_ENV, "VLLM_ENABLE_V1_MULTIPROCESSING": "1"}
    with lab.serve(release, *flags, env=env, within=as_nobody) as server:
        process = Path(f"/proc/{server.process.pid}")
        assert f"Uid:\t{NOBODY}\t" in (process / "status").read_text()
        seen = process / "root" / Venv(release).site_packages.resolve().relative_to("/")
        assert os.statvfs(seen).f_flag & os.ST_RDONLY
        assert server.readiness == [503, 200]
        assert "(Worker" in server.log()

        response = server.complete(prompt("nobody", 2 * BLOCK + 1))
        assert_agrees(server, trace_row(server, response), response)
        for name in ["steps.jsonl", "worker.jsonl.r0"]:
            server.wait_until(
                lambda name=name: (
                    2 * BLOCK + 1 in [row["scheduled_tokens"] for row in rows(server, name)]
                ),
                ROW_WAIT_S,
            )
    assert server.process.returncode == 0


PROBE = """
import importlib.metadata, json, vllm
from vllm.model_executor.layers.fused_moe import fused_moe
from vllm.v1.worker.gpu.sample import gumbel
fused_moe.get_config_file_name = lambda *_: "tuned.json"
plugins = importlib.metadata.entry_points(group="vllm.general_plugins")
print(json.dumps({
    "config": fused_moe.get_moe_configs(1, 1, None),
    "version": importlib.metadata.version("vllm"),
    "plugin": "lora_filesystem_resolver" in plugins.names,
    "linked": "def " in fused_moe.triton.runtime.JITFunction(gumbel._temperature_kernel.fn).src,
    "patched": fused_moe.triton.runtime.JITFunction(fused_moe.added_kernel.fn).src,
}))
"""


def test_a_tuning_config_metadata_and_the_sources_of_kernels_are_found(tmp_path):
    venv, recipe, moe = Venv(NEWEST), RECIPES[NEWEST], "model_executor/layers/fused_moe"
    kernel = "def added_kernel(x):\n    return x\n"
    patch = manifest(
        tmp_path / "tuned.toml",
        add(f"{moe}/configs/tuned.json", '{"1": {"BLOCK_SIZE_M": 7}}'),
        replace(f"{moe}/fused_moe.py", "\nlogger = ", f"\n@triton.jit\n{kernel}\nlogger = "),
    )
    env = {**ENV, **recipe.env, "PYTHONPATH": recipe.shim}
    launcher = overlay.launcher(venv, [patch], tmp_path / "overlay")
    said = run(*launcher, venv.python, "-c", PROBE, env=env, cwd=tmp_path).stdout
    assert json.loads(said.splitlines()[-1]) == {
        "config": {"1": {"BLOCK_SIZE_M": 7}},
        "version": NEWEST,
        "plugin": True,
        "linked": True,
        "patched": kernel,
    }


@pytest.mark.full
def test_rays_set_up_hook_patches_each_worker(tmp_path):
    need("network")
    venv, recipe = Venv(NEWEST), RECIPES[NEWEST]
    env = {**ENV, **recipe.env, "VPATCH_CACHE_DIR": tmp_path / "cache"}
    env["PYTHONPATH"] = f"{python_package(tmp_path / 'site')}{os.pathsep}{recipe.shim}"
    # Ray listens on every interface, so it gets a network that has only loopback.
    alone = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec"]
    script = 'ip link set lo up; "$0" "$1"'
    example = REPO / "examples/ray/patched_workers.py"
    said = run(*alone, script, venv.python, example, env=env, timeout=600).stdout
    assert "minutes: [15, 15]" in said
    assert len(list((tmp_path / "cache/overlays").iterdir())) == 1
    assert "MINS = 5\n" in (venv.site_packages / "vllm/v1/engine/core.py").read_text()
