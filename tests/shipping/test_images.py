"""The Dockerfiles, built by buildah on a base that is made here: Python and a real vLLM wheel."""

import io
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
from harness import CACHE, REPO, VPATCH_BIN
from install_rig import release, run, snapshot, unpack

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="buildah needs root to mount here")

EXAMPLE = REPO / "examples/docker"
PYTHON = "python{}.{}".format(*sys.version_info)
SITE = f"usr/local/lib/{PYTHON}/site-packages"
CORE = f"{SITE}/vllm/v1/engine/core.py"


def make_base(root):
    """This interpreter, a shell, the libraries that they load, and the release."""
    unused = shutil.ignore_patterns("site-packages", "test", "__pycache__", "config-*", "idlelib")
    shutil.copytree(Path(os.__file__).parent, root / SITE / "..", ignore=unused, dirs_exist_ok=True)
    programs = {"usr/local/bin/python3": os.path.realpath(sys.executable), "bin/sh": "/bin/sh"}
    for library in re.findall(r"(/\S+) \(0x", run("ldd", *programs.values()).stdout):
        programs[library[1:]] = library
    for path, source in programs.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / path)
    unpack(release(), root / SITE)
    # The server itself is the live tests' job.
    (root / "usr/local/bin/vllm").write_text('#!/bin/sh\necho "started: vllm $*"\n')
    (root / "usr/local/bin/vllm").chmod(0o755)


class Buildah:
    def __init__(self, folder):
        self.folder = folder
        self.command = ["buildah", f"--root={folder}/root", f"--runroot={folder}/run"]
        self.command += ["--storage-driver=vfs"]

    def __call__(self, *arguments, **options):
        return run(*self.command, *arguments, env={"BUILDAH_ISOLATION": "chroot"}, **options)

    def build(self, tag, context, *flags, **options):
        flags = ["--layers", "--pull-never", "--build-arg=BASE=base", *flags]
        return self("bud", *flags, "--tag", tag, context, **options)

    def build_text(self, tag, dockerfile, context=None):
        context = context or Path(tempfile.mkdtemp(dir=self.folder))
        (context / "Dockerfile").write_text(dockerfile)
        self.build(tag, context)

    def files(self, image):
        """The root folder of a new container, and its name."""
        container = self("from", "--pull-never", image).stdout.strip()
        return Path(self("mount", container).stdout.strip()), container

    def last_layer(self, image):
        """The files that it holds."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        self("push", "--disable-compression", image, f"dir:{folder}")
        digest = json.loads((folder / "manifest.json").read_text())["layers"][-1]["digest"]
        with tarfile.open(fileobj=io.BytesIO((folder / digest[7:]).read_bytes())) as layer:
            return {file.name: layer.extractfile(file).read() for file in layer if file.isfile()}


@pytest.fixture(scope="module")
def buildah():
    with tempfile.TemporaryDirectory() as folder:
        buildah = Buildah(Path(folder))
        make_base(buildah.folder / "base/root")
        base = "FROM scratch\nCOPY root /\n"
        buildah.build_text("base", base, buildah.folder / "base")
        (buildah.folder / "tool").mkdir()
        shutil.copy(VPATCH_BIN, buildah.folder / "tool/vllm-patch")
        buildah.build_text(
            "vllm-patch", "FROM scratch\nCOPY vllm-patch /\n", buildah.folder / "tool"
        )
        buildah.build("patched", EXAMPLE, "--target=patched")
        yield buildah


def test_the_layer_holds_the_touched_files_and_is_the_same_each_time(buildah):
    layer = buildah.last_layer("patched")
    books = ["vllm/.vllm-patch/originals", "vllm/.vllm-patch/state.json"]
    books += ["vllm-0.35.0.dist-info/RECORD"]
    # buildah leaves the empty files that it mounts over.
    assert {path for path in layer if layer[path]} == {CORE, *(f"{SITE}/{path}" for path in books)}
    assert b"HANDSHAKE_TIMEOUT_MINS = 15\n" in layer[CORE]
    buildah.build("again", EXAMPLE, "--target=patched", "--no-cache")
    assert buildah.last_layer("again") == layer


def test_a_drifted_patch_fails_the_build_readably(buildah, tmp_path):
    context = shutil.copytree(EXAMPLE, tmp_path / "context")
    manifest = context / "patches/longer-handshake.toml"
    manifest.write_text(manifest.read_text().replace("MINS = 5", "MINS = 3"))
    log = buildah.build("drifted", context, "--no-cache", code=1).said
    for line in ("longer-handshake.toml:8", "+HANDSHAKE_TIMEOUT_MINS = 5", "Nothing was written"):
        assert line in log
    assert "\x1b" not in log


def test_the_container_verifies_as_nobody_on_a_read_only_root(buildah):
    buildah.build("served", EXAMPLE)
    root, _ = buildah.files("served")
    shutil.copytree(EXAMPLE / "patches", root / "patches")
    config = json.loads(buildah("inspect", "--type=image", "served").stdout)["OCIv1"]["config"]

    def start(*command, code=0):
        script = """
            mkdir -p "$0/dev"; mount --bind -o ro "$0" "$0"; mount --rbind /dev "$0/dev"
            exec chroot --userspec=65534:65534 "$0" "$@"
        """
        env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/bin"}
        return run(
            "unshare", "--mount", "sh", "-ec", script, root, *command, env=env, code=code
        ).said

    assert "started: vllm serve a model" in start(*config["Entrypoint"], "a model")
    assert "Nothing to do" in start("vllm-patch", "apply", "/patches")
    (root / CORE).write_text("")
    assert "started" not in start(*config["Entrypoint"], code=1)


def test_the_readmes_line_and_a_rollback_in_a_later_layer(buildah):
    (line,) = re.findall(r"^RUN --mount.*", (REPO / "README.md").read_text(), re.MULTILINE)
    buildah.build_text("built-ins", f"FROM base\n{line}\n")
    assert f"{SITE}/vllm/_vpatch/rowlog.py" in buildah.last_layer("built-ins")
    buildah.build_text("restored", f"FROM built-ins\n{line.replace('apply', 'rollback')}\n")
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
    buildah.build("own", REPO, "--build-arg=RUST=toolchain", *(f"--volume={v}" for v in volumes))
    assert list(buildah.last_layer("own")) == ["vllm-patch"]
    _, container = buildah.files("own")
    assert "cache-trace" in buildah("run", container, "/vllm-patch", "list").stdout
