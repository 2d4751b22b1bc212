"""Overlays of what real installers make, and overlays whose builder is killed."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import VPATCH_BIN
from install_rig import (
    FILES,
    MEMORY,
    SMALL_VERSION,
    build_wheel,
    manifest,
    replace,
    run,
    snapshot,
    tool,
    unpack,
)
from kill_points import in_place, kill_everywhere

MAIN = """\
def main():
    from importlib.metadata import version
    from vllm.config import BLOCK_SIZE
    print(BLOCK_SIZE, version("vllm"))
"""


@pytest.mark.parametrize("mode", ["hardlink", "symlink"])
def test_the_commands_own_virtualenv_is_found_and_its_metadata_works(venv, patch, tmp_path, mode):
    wheel = build_wheel(tmp_path / "main", files={**FILES, "__init__.py": MAIN})
    venv.uv("install", f"--link-mode={mode}", f"--cache-dir={tmp_path / 'uv'}", wheel)
    before = snapshot(venv.site), snapshot(tmp_path / "uv")
    env = {"VPATCH_CACHE_DIR": tmp_path / "cache", "PYTHONDONTWRITEBYTECODE": ""}
    assert (
        tool("run", patch, "--", venv.root / "bin/vllm", env=env).stdout == f"32 {SMALL_VERSION}\n"
    )
    assert (snapshot(venv.site), snapshot(tmp_path / "uv")) == before


def test_a_vllm_of_another_environment_is_refused(venv, wheel, patch, tmp_path):
    venv.uv("install", wheel)
    flags = ["--root", unpack(wheel, tmp_path / "other"), "--overlay", tmp_path / "over"]
    said = tool("run", patch, *flags, "--", venv.root / "bin/vllm", code=1).stderr
    assert f"belongs to another install, {venv.site}/vllm" in said


def test_a_library_finds_its_own_and_its_neighbours_by_origin(venv, wheel, patch, tmp_path):
    unpack(wheel, venv.site)

    def library(path, source, *flags):
        (venv.site / path).parent.mkdir(parents=True, exist_ok=True)
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", venv.site / path, *flags]
        run(*command, input=source)

    library("vllm.libs/libone.so", "int one(void) { return 1; }")
    library("vllm/lib/libtwo.so", "int two(void) { return 2; }")
    flags = [f"-L{venv.site}/vllm.libs", f"-L{venv.site}/vllm/lib", "-lone", "-ltwo"]
    source = "int one(void), two(void); int sum(void) { return one() + two(); }"
    source += "char large[1 << 20] = {1};"
    library("vllm/_C.so", source, *flags, "-Wl,-rpath,$ORIGIN/../vllm.libs:$ORIGIN/lib")
    code = "import ctypes, vllm; print(ctypes.CDLL(vllm.__path__[0] + '/_C.so').sum())"
    command = ["run", patch, "--overlay", tmp_path / "over", "--", venv.python, "-c", code]
    assert tool(*command).stdout == "3\n"
    assert (tmp_path / "over/vllm/_C.so").is_symlink()


def test_an_editable_install(venv, patch, tmp_path):
    for path, text in FILES.items():
        (tmp_path / "checkout/vllm" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "checkout/vllm" / path).write_text(text)
    (venv.site / "vllm.pth").write_text(str(tmp_path / "checkout"))
    before = snapshot(tmp_path / "checkout")
    venv.tool("apply", patch, "--overlay", tmp_path / "over")
    assert venv.block_size(PYTHONPATH=tmp_path / "over") == 32
    assert snapshot(tmp_path / "checkout") == before


def served(stage):
    """The files that Python would import from the overlay."""
    root = stage / "over/vllm"
    files = [Path(at, name) for at, _, names in os.walk(root) for name in names]
    # A link leads to where the stage stood, whose install is the same.
    return {str(f.relative_to(root)): f.read_bytes() for f in files if "/." not in str(f)}


@pytest.mark.parametrize("step", ["build", "rebuild", "rollback"])
def test_a_killed_run_leaves_the_old_or_the_new_and_the_next_one_ends_it(wheel, step):
    with tempfile.TemporaryDirectory(dir=MEMORY) as folder:
        stage = Path(folder, "stage")
        site = unpack(wheel, stage / "site")
        manifest(stage / "p.toml", replace("config.py", "16", "32"))
        flags = ["--no-python-check", "--root=site", "--overlay=over"]
        command = sync = ["sync", "p.toml", *flags]
        if step != "build":
            tool(*sync, cwd=stage)
        if step == "rebuild":
            (site / "vllm/config.py").write_text("BLOCK_SIZE = 16\nNEW = 1\n")
        elif step == "rollback":
            command = ["rollback", *flags]
        old, install = served(stage), snapshot(site)
        done = shutil.copytree(stage, Path(folder, "done"), symlinks=True)
        in_place(done, stage, VPATCH_BIN, *sync)
        new = served(done)
        assert b"32" in new["config.py"]

        def check(copy):
            unpatched = {**new, "config.py": FILES["config.py"].encode()}
            assert served(copy) in ([old, new] if step != "rollback" else [old, unpatched, {}])
            if served(copy) != new:
                in_place(copy, stage, VPATCH_BIN, "verify", *flags[1:], code=1)
            in_place(copy, stage, VPATCH_BIN, *sync)
            in_place(copy, stage, VPATCH_BIN, "verify", "--all", *flags[1:])
            assert served(copy) == new
            in_place(copy, stage, VPATCH_BIN, "rollback", *flags)
            assert (snapshot(copy / "over"), snapshot(copy / "site")) == ({}, install)

        kill_everywhere(stage, command, check)
