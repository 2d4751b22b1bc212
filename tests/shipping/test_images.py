"""The Dockerfiles, built by buildah."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import CACHE, NEWEST, REPO, VPATCH_BIN
from image_rig import CORE, SITE, start
from install_rig import run, snapshot, tool


@pytest.fixture(scope="module")
def example(buildah):
    """The example's folder with the tool in it. Its first stage is built as `patched`."""
    folder = shutil.copytree(REPO / "examples/docker", buildah.folder / "example")
    shutil.copy(VPATCH_BIN, folder / "vllm-patch")
    buildah.build("patched", folder, "--target=patched")
    return folder


def test_the_layer_holds_the_touched_files_and_is_the_same_each_time(buildah, example):
    layer = buildah.last_layer("patched")
    books = ["vllm/.vllm-patch/originals", "vllm/.vllm-patch/state.json"]
    books += [f"vllm-{NEWEST}.dist-info/RECORD"]
    key = tool("diff", "compile-cache-key", "--release", NEWEST).stdout
    others = books + re.findall(r"^\+\+\+ b/(.*)", key, re.MULTILINE)
    # buildah leaves the empty files that it mounts over.
    assert {path for path in layer if layer[path]} == {CORE, *(f"{SITE}/{path}" for path in others)}
    assert b"HANDSHAKE_TIMEOUT_MINS = 15\n" in layer[CORE]
    buildah.build("again", example, "--target=patched", "--no-cache")
    assert buildah.last_layer("again") == layer


def test_a_drifted_patch_fails_the_build_readably(buildah, example, tmp_path):
    context = shutil.copytree(example, tmp_path / "context")
    manifest = context / "patches/longer-handshake.toml"
    manifest.write_text(manifest.read_text().replace("MINS = 5", "MINS = 3"))
    log = buildah.build("drifted", context, "--no-cache", code=1).said
    for line in ("longer-handshake.toml:8", "+HANDSHAKE_TIMEOUT_MINS = 5", "Nothing was written"):
        assert line in log
    assert "\x1b" not in log


def test_the_container_verifies_as_nobody_on_a_read_only_root(buildah, example):
    buildah.build("served", example)
    root, _ = buildah.files("served")
    shutil.copytree(example / "patches", root / "patches")
    config = json.loads(buildah("inspect", "--type=image", "served").stdout)["OCIv1"]["config"]

    said = start(root, *config["Entrypoint"], "a model").said
    assert f"started: vllm serve a model as 65534, from /{SITE}/vllm, with 15 minutes" in said
    assert "Nothing to do" in start(root, "vllm-patch", "apply", "/patches").said
    (root / CORE).write_text("")
    assert "started" not in start(root, *config["Entrypoint"], code=1).said


def test_the_readmes_line_and_a_rollback_in_a_later_layer(buildah):
    (line,) = re.findall(r"^RUN --mount.*", (REPO / "README.md").read_text(), re.MULTILINE)
    assert "from=" not in line  # which some of buildx's drivers cannot look up among local images
    context = buildah.folder / "tool"
    buildah.build_text("built-ins", f"FROM base\n{line}\n", context)
    assert f"{SITE}/vllm/_vpatch/rowlog.py" in buildah.last_layer("built-ins")
    rollback = line.replace("apply --strict", "rollback")
    buildah.build_text("restored", f"FROM built-ins\n{rollback}\n", context)
    root, _ = buildah.files("restored")
    assert snapshot(root / SITE) == snapshot(buildah.folder / "base/root" / SITE)


@pytest.mark.full
def test_the_tools_own_image(buildah):
    """This machine's toolchain is mounted in place of the Rust image's."""
    empty = Path(tempfile.mkdtemp(dir=buildah.folder))
    cargo = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    toolchain = run("rustc", "--print", "sysroot").stdout.strip()
    (empty / "root/tmp").mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (empty / "root" / name).symlink_to(f"usr/{name}")
    settings = f"PATH={toolchain}/bin:/usr/bin CARGO_HOME={cargo} CARGO_NET_OFFLINE=true"
    settings += " CARGO_TARGET_DIR=/target"
    buildah.build_text("toolchain", f"FROM scratch\nCOPY root /\nENV {settings}\n", empty)
    (CACHE / "image-target").mkdir(exist_ok=True)
    volumes = [f"{path}:{path}:ro" for path in ("/usr", "/etc/alternatives", toolchain)]
    volumes += [f"{cargo}:{cargo}", f"{CACHE}/image-target:/target"]
    flags = ["--build-arg=RUST=toolchain", *(f"--volume={volume}" for volume in volumes)]
    buildah.build("own", REPO, f"--output={empty / 'out'}", *flags)
    assert "cache-trace" in run(empty / "out/vllm-patch", "list").stdout
    assert list(buildah.last_layer("own")) == ["vllm-patch"]
    _, container = buildah.files("own")
    assert "cache-trace" in buildah("run", container, "/vllm-patch", "list").stdout
