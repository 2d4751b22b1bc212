"""The Kubernetes examples: their schema, and their commands in the layout that a pod would have."""

import os
import subprocess
from pathlib import Path

import image_rig
import pytest
import yaml
from harness import NEWEST, REPO
from harness.server import free_port
from install_rig import run
from watching import WAIT_S, Watch

EXAMPLES = REPO / "examples/kubernetes"
IMAGES = {
    f"vllm/vllm-openai:v{NEWEST}": "base",
    "registry.example.com/vllm-patch": "vllm-patch",
    "registry.example.com/vllm-patch:init": "init",
}
DROPPED = '{"version":1,"kind":"dropped","rows":3}\n'


def test_they_pass_a_schema_checker():
    files = sorted(EXAMPLES.iterdir())
    assert run("kubernetes-validate", "--strict", *files).stdout.count(" passed ") == len(files)


def project(folder, data):
    """Writes a ConfigMap as the kubelet does: each key is a link, by way of `..data`."""
    stamped = folder / "..2026_01_01_00_00_00.1"
    stamped.mkdir()
    (folder / "..data").symlink_to(stamped.name)
    for name, text in data.items():
        (stamped / name).write_text(text)
        (folder / name).symlink_to(f"..data/{name}")


def in_background(*command, **options):
    """Stands in for `run`, and leaves a container running."""
    if command[0] != "unshare":
        return run(*command, **options)
    return subprocess.Popen(command, env=options["env"], stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("example", "has_series"), [("init-container", True), ("image-volume", False)]
)
def test_the_pod_starts_patched(buildah, tmp_path, monkeypatch, example, has_series):
    pod = yaml.safe_load((EXAMPLES / f"{example}.yaml").read_text())["spec"]["template"]["spec"]
    config_map = yaml.safe_load((EXAMPLES / "patches.yaml").read_text())
    if not has_series:
        del config_map["data"]["series"]
    buildah.build_text("init", "FROM base\nCOPY --from=vllm-patch /vllm-patch /\n")
    volumes = {}
    for volume in pod["volumes"]:
        folder = volumes[volume["name"]] = tmp_path / volume["name"]
        folder.mkdir()
        if "image" in volume:
            volumes[volume["name"]], _ = buildah.files(IMAGES[volume["image"]["reference"]])
        elif "configMap" in volume:
            assert volume["configMap"]["name"] == config_map["metadata"]["name"]
            project(folder, config_map["data"])
        else:
            os.chown(folder, 0, pod["securityContext"]["fsGroup"])
            folder.chmod(0o2777)

    def run_container(container):
        assert container["securityContext"]["readOnlyRootFilesystem"]
        mounts = [
            (volumes[mount["name"]], mount["mountPath"], "ro" if mount.get("readOnly") else "rw")
            for mount in container["volumeMounts"]
        ]
        return image_rig.start(
            buildah.files(IMAGES[container["image"]])[0],
            *container["command"],
            *container.get("args", []),
            user="{runAsUser}:{runAsGroup}".format(**pod["securityContext"]),
            mounts=mounts,
            env={one["name"]: one["value"] for one in container.get("env", [])},
        )

    for container in pod.get("initContainers", []):
        run_container(container)
    server, sidecar = pod["containers"]
    place = "/overlay/.vllm-patch-overlay/current/vllm"
    started = f"started: vllm serve Qwen/Qwen3-8B as 65534, from {place}, with 15 minutes\n"
    for outcome in ["applied", "unchanged"]:  # a restart finds the overlay there
        done = run_container(server)
        assert done.stdout == started
        assert done.stderr.count(f"  {outcome}  ") == (5 if has_series else 2), done.stderr
        assert "note:" not in done.stderr

    # The sidecar runs on, and here it listens on loopback only.
    (exposed,) = sidecar["ports"]
    assert sidecar["command"].pop() == "0.0.0.0:{containerPort}".format(**exposed)
    port = free_port()
    sidecar["command"].append(f"127.0.0.1:{port}")
    monkeypatch.setattr(image_rig, "run", in_background)
    with Watch(run_container(sidecar), port) as watch:
        settings = {one["name"]: one["value"] for one in server["env"]}
        mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in server["volumeMounts"]}
        for log in [Path(settings["VPATCH_CACHE_TRACE"]), Path(settings["VPATCH_STEP_LOG"])]:
            (mounts[str(log.parent)] / log.name).write_text(DROPPED)
            watch.wait_total("dropped_rows_total", 3, log=str(log))
        watch.process.terminate()
        assert watch.process.wait(WAIT_S) == 0
