"""Each way to get the tool, outside the checkout, patches a real release with the built-ins."""

import os
import sys

import pytest
from harness import CACHE, NEWEST, REPO, VPATCH_BIN
from install_rig import UV, Venv, release, run, unpack
from needs import need

# As a user's machine has them, with dependencies compiled once for all the tests.
PLAIN_CARGO = ["env", "-u", "RUSTFLAGS", "-u", "CARGO_BUILD_TARGET"]
PLAIN_CARGO += [f"CARGO_TARGET_DIR={CACHE / 'target'}"]


@pytest.fixture(scope="module")
def our_wheel(tmp_path_factory):
    need("downloads")  # Each test of it patches a real release.
    folder = tmp_path_factory.mktemp("wheel")
    run(REPO / "scripts/build-wheel", "--out", folder, env={"PROFILE": "dev"})
    (wheel,) = folder.iterdir()
    return wheel


@pytest.fixture
def serving(tmp_path):
    venv = Venv(tmp_path / "serving")
    unpack(release(), venv.site)
    return venv


@pytest.fixture
def unbuilt():
    """Cargo would take the crate as built from one source for that from any other."""
    run(*PLAIN_CARGO, "cargo", "clean", "--release", "--package=vllm-patch", cwd=REPO)


def patches(venv, *command, **env):
    said = run(*command, "apply", env=env, cwd=venv.root).said
    assert f"vllm {NEWEST} at {venv.site}/vllm\n" in said
    assert said.count("  applied  ") == 3
    run(*command, "verify", "cache-trace", "precache-gate", "step-timing", env=env, cwd=venv.root)


FROM_PYTHON = """
import importlib.util, os, vllm_patch
assert vllm_patch.rollback().changed
assert len(vllm_patch.apply(strict=True).outcomes) == 3
assert vllm_patch.verify("step-timing").ok
overlay = vllm_patch.activate("cache-trace").overlay
assert os.path.samefile(importlib.util.find_spec("vllm").origin, overlay + "/vllm/__init__.py")
"""


def patches_from_the_shell_and_from_python(venv):
    patches(venv, venv.root / "bin/vllm-patch")
    run(venv.python, "-c", FROM_PYTHON, env={"VPATCH_CACHE_DIR": venv.root}, cwd=venv.root)
    run(venv.python, "-m", "vllm_patch", "verify", "cache-trace", cwd=venv.root)
    assert (venv.site / "vllm_patch/py.typed").exists()


def test_the_wheel_finds_the_vllm_of_a_venv_that_is_not_active(our_wheel, serving):
    assert "manylinux_2_5_" in our_wheel.name
    serving.pip("install", our_wheel)
    patches_from_the_shell_and_from_python(serving)
    assert list(serving.site.glob("vllm_patch-*.dist-info/licenses/LICENSE"))
    serving.uv("install", f"{our_wheel}[types]")
    on_path = {"PATH": serving.root / "bin"}
    run(serving.root / "bin/vllm-patch", "check", "--types", "--strict", env=on_path)


def test_uvx_finds_the_vllm_on_path(our_wheel, serving, tmp_path):
    uvx = [*UV, "tool", "run", f"--python={sys.executable}", "--from", our_wheel, "vllm-patch"]
    path = f"{serving.root}/bin:{os.environ['PATH']}"
    patches(serving, *uvx, PATH=path, UV_CACHE_DIR=tmp_path / "uv")


@pytest.mark.full
def test_pip_install_from_git(serving):
    """In the profile of the other tests, whose dependencies are compiled already."""
    pip = [sys.executable, "-m", "pip", "--python", serving.python]
    env = {"MATURIN_PEP517_ARGS": "--profile=dev", "CARGO_TARGET_DIR": REPO / "target"}
    static = ["sh", "-ec", '. scripts/static-env; exec "$@"', "sh"]
    try:
        run(*static, *pip, "install", f"git+{REPO.as_uri()}", env=env, cwd=REPO)
    finally:
        (REPO / "src/lib.rs").touch()  # or cargo would take the clone's build for the checkout's
    patches_from_the_shell_and_from_python(serving)


@pytest.mark.full
@pytest.mark.parametrize(
    "source", [["--path", REPO], ["--git", REPO.as_uri()]], ids=["path", "git"]
)
def test_cargo_install(serving, unbuilt, tmp_path, source):
    run(*PLAIN_CARGO, "cargo", "install", "--locked", "--root", tmp_path, *source)
    patches(serving, tmp_path / "bin/vllm-patch", VIRTUAL_ENV=serving.root)


def test_the_librarys_example(serving):
    run("cargo", "run", "--locked", "--example=apply", serving.site, "step-timing", cwd=REPO)
    serving.tool("verify", "step-timing")


def test_the_demo():
    need("downloads")
    said = run(REPO / "scripts/demo", env={"VPATCH_BIN": VPATCH_BIN}).stdout
    for text in ("+++ b/vllm/", "Changed ", "Nothing to do.", "Verified.", "Every file is as it"):
        assert text in said


def test_workflows_pass_actionlint():
    workflows = [*REPO.glob(".github/workflows/*.yml"), *REPO.glob("examples/ci/*.yml")]
    assert len(workflows) == 2
    run("actionlint", *workflows)
