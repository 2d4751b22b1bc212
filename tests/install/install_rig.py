"""Runs the tool, and makes the trees and virtualenvs that it is run on."""

import base64
import functools
import hashlib
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from harness import CACHE, NEWEST, RELEASES, REPO, VPATCH_BIN
from needs import need

PREVIOUS = RELEASES[-2]
# The version of our own small package, which stands for no real release.
SMALL_VERSION = "0.35.0"
CONFIG = "BLOCK_SIZE = 16\n"
FILES = {"__init__.py": "", "config.py": CONFIG, "core/engine.py": "def step():\n    return 1\n"}
# A sync there costs nothing, and is called all the same. Containers often give it too little room.
MEMORY = "/dev/shm" if shutil.disk_usage("/dev/shm").free > 1 << 30 else None
UV = [sys.executable, "-m", "uv", "--quiet"]
# What it takes to run each of these programs.
NEEDS = {"actionlint": "actionlint", "strace": "tracing", "unshare": "mounts"}


def run(*command, code=0, env=None, **options):
    """Runs a command that must exit with `code`, unless that is None. `said` has both outputs."""
    if command[0] in NEEDS:
        need(NEEDS[command[0]])
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    base = {**os.environ, "PATH": path, "VIRTUAL_ENV": "", "VPATCH_CACHE_DIR": str(CACHE)}
    done = subprocess.run(
        [str(part) for part in command],
        env={**base, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        text=True,
        **options,
    )
    done.said = done.stdout + done.stderr
    assert code is None or done.returncode == code, done.said[-5000:]
    return done


def tool(*arguments, **options):
    has_own_cache = "VPATCH_CACHE_DIR" in options.get("env", {})
    if not has_own_cache and any(str(word).startswith("--release") for word in arguments):
        need("downloads")
    return run(VPATCH_BIN, *arguments, **options)


def snapshot(folder, books=True):
    """Each path below `folder`: a file's mode and bytes, a link's target, None for a folder."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            path = os.path.join(parent, name)
            if os.path.islink(path):
                found[path] = os.readlink(path)
            elif name in files:
                found[path] = os.stat(path).st_mode, Path(path).read_bytes()
            else:
                found[path] = None
    found = {path[len(str(folder)) + 1 :]: file for path, file in found.items()}
    if books:
        return found
    ours = (".vllm-patch", ".dist-info", ".git/")
    return {path: file for path, file in found.items() if file and not any(n in path for n in ours)}


def manifest(path, *edits, **keys):
    """Writes a manifest named after its file. Each edit is a dict of its keys."""
    tables = [{"name": path.stem, **keys}, *edits]
    texts = ("".join(f"{key} = {json.dumps(value)}\n" for key, value in t.items()) for t in tables)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("[[edit]]\n".join(texts))
    return path


def replace(file, old, new):
    return {"op": "replace-once", "file": file, "old": old, "new": new}


def add(file, text):
    return {"op": "add-file", "file": file, "text": text}


def build_wheel(folder, version=SMALL_VERSION, files=FILES, package="vllm", tag="py3-none-any"):
    """A small wheel of our own, that real installers accept."""
    info = f"{package}-{version}.dist-info"
    texts = {f"{package}/{path}": text for path, text in files.items()}
    texts[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n"
    texts[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    texts[f"{info}/entry_points.txt"] = f"[console_scripts]\n{package} = {package}:main\n"
    rows = ""
    for path, text in texts.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=")
        rows += f"{path},sha256={digest.decode()},{len(text)}\n"
    texts[f"{info}/RECORD"] = f"{rows}{info}/RECORD,,\n"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{package}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in texts.items():
            wheel.writestr(name, text)
    return path


def unpack(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def python_package(folder):
    """`vllm_patch` and the binary, as `pip install --target` lays them out."""
    shutil.copytree(REPO / "python/vllm_patch", folder / "vllm_patch")
    (folder / "bin").mkdir()
    (folder / "bin/vllm-patch").symlink_to(VPATCH_BIN)
    return folder


@functools.lru_cache(maxsize=None)
def release(version=NEWEST):
    """A real release's wheel, less its compiled libraries, from the tool's own cache."""
    need("downloads")
    path = CACHE / f"releases/vllm-{version}.whl"
    if not path.exists():
        tool("check", "--no-python-check", "--release", version, code=None)
    return path


class Venv:
    def __init__(self, root):
        run(*UV, "venv", "--no-project", "--python", sys.executable, root)
        self.root, self.python = root, root / "bin/python"
        (self.site,) = root.glob("lib/*/site-packages")

    def pip(self, *arguments):
        run(sys.executable, "-m", "pip", "--python", self.python, *arguments)

    def uv(self, command, *arguments, **options):
        run(*UV, "pip", command, "--python", self.python, *arguments, **options)

    def tool(self, *arguments, **options):
        return tool(*arguments, "--python", self.python, **options)

    def block_size(self, **env):
        """What a process that starts now would run with."""
        code = "from vllm.config import BLOCK_SIZE; print(BLOCK_SIZE)"
        env = {"PYTHONDONTWRITEBYTECODE": "", **env}
        return int(run(self.python, "-c", code, env=env, cwd=self.root).stdout)
