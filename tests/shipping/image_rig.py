"""Builds images with buildah, on a base that is made here: Python and a real vLLM wheel."""

import io
import json
import os
import re
import shlex
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from install_rig import release, run, unpack

PYTHON = "python{}.{}".format(*sys.version_info)
SITE = f"usr/local/lib/{PYTHON}/site-packages"
CORE = f"{SITE}/vllm/v1/engine/core.py"
STAND_IN = """\
#!/usr/local/bin/python3
import importlib.util, os, re, sys
folder = importlib.util.find_spec("vllm").submodule_search_locations[0]
minutes = re.search("MINS = (.*)", open(f"{folder}/v1/engine/core.py").read())[1]
print("started: vllm", *sys.argv[1:], f"as {os.getuid()}, from {folder}, with {minutes} minutes")
"""


def make_base(root):
    """This interpreter, a shell, the libraries that they load, and the release."""
    unused = shutil.ignore_patterns("site-packages", "test", "__pycache__", "config-*", "idlelib")
    shutil.copytree(Path(os.__file__).parent, root / SITE / "..", ignore=unused, dirs_exist_ok=True)
    programs = {"usr/local/bin/python3": os.path.realpath(sys.executable)}
    programs.update({"bin/sh": "/bin/sh", "bin/cp": "/bin/cp"})
    for library in re.findall(r"(/\S+) \(0x", run("ldd", *programs.values()).stdout):
        programs[library[1:]] = library
    for path, source in programs.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / path)
    unpack(release(), root / SITE)
    # The server itself is the live tests' job.
    (root / "usr/local/bin/vllm").write_text(STAND_IN)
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


def start(root, *command, user="65534:65534", mounts=(), env=None, code=0):
    """Runs a command on a read-only root. Each mount is a folder, its place, and `ro` or `rw`."""
    lines = ['mount --bind -o ro "$0" "$0"']
    mounts = [("/dev", "/dev", "rw"), *mounts]
    for folder, place, mode in mounts:
        (root / place[1:]).mkdir(parents=True, exist_ok=True)
        lines.append(shlex.join(["mount", "--rbind", "-o", mode, str(folder), f"{root}{place}"]))
    script = "\n".join([*lines, f'exec chroot --userspec={user} "$0" "$@"'])
    settings = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/bin", **(env or {})}
    return run("unshare", "--mount", "sh", "-ec", script, root, *command, env=settings, code=code)
