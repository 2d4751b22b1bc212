"""`--release`, with the real pip or uv and an index of our own."""

import json
import shutil
import sys
import tarfile

import pytest
from harness import VPATCH_BIN
from install_rig import FILES, build_wheel, run, tool, unpack


@pytest.fixture(params=["pip", "uv"])
def index(request, tmp_path, venv):
    """The environment in which only that installer is there, with a folder as its index."""
    links = tmp_path / "index"
    for version in ("0.9.0", "0.34.0", "0.35.0", "0.36.0rc1"):
        build_wheel(links, version, {**FILES, "_C.abi3.so": "x" * 1_000_000})
    (tmp_path / "setup.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with tarfile.open(links / "vllm-0.37.0.tar.gz", "w:gz") as source:
        source.add(tmp_path / "setup.py", "vllm-0.37.0/setup.py")
    (tmp_path / "pins.txt").write_text("vllm==0.9.0\n")
    pins = dict.fromkeys(["PIP_CONSTRAINT", "UV_CONSTRAINT", "UV_OVERRIDE"], tmp_path / "pins.txt")
    env = {**pins, "VPATCH_CACHE_DIR": tmp_path / "cache"}
    if request.param == "pip":
        return {**env, "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": links}
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = [{str(links)!r}]\n")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/uv").symlink_to(run(sys.executable, "-c", FIND_UV).stdout.strip())
    env.update(PATH=f"{venv.root}/bin:{tmp_path}/bin", UV_CACHE_DIR=tmp_path / "uv")
    return {**env, "UV_CONFIG_FILE": tmp_path / "uv.toml"}


FIND_UV = "import uv; print(uv.find_uv_bin())"


@pytest.fixture
def check(index, patch):
    def check(*flags, code=0):
        done = tool("check", patch, "--json", *flags, env=index, code=code)
        done.versions = [each["version"] for each in json.loads(done.stdout).get("packages", [])]
        return done

    return check


def test_releases_come_through_the_installer_and_then_work_offline(check, tmp_path):
    fetched = check("--release", ">=0.30")
    assert fetched.versions == ["0.34.0", "0.35.0"]
    assert "0.34.0" in fetched.stderr
    assert sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*.whl")) < 100_000
    assert check("--release=latest").versions == ["0.35.0"]
    shutil.rmtree(tmp_path / "index")
    for flags in (["--offline"], []):
        offline = check("--release=latest", "--release=0.34", *flags)
        assert offline.versions == ["0.34.0", "0.35.0"]
        assert "only cached releases" in offline.stdout


def test_which_releases_exist_does_not_depend_on_the_python_that_asks(check, tmp_path):
    for version, tag in [
        ("0.35.1", "cp310-cp310-manylinux1_x86_64"),
        ("0.36.0", "cp320-abi3-manylinux_2_28_x86_64"),
        ("0.36.1", "cp38-abi3-win_amd64"),
    ]:
        build_wheel(tmp_path / "index", version, tag=tag)
    assert check("--release=latest").versions == ["0.36.0"]
    assert check("--release=>=0.35").versions == ["0.35.0", "0.35.1", "0.36.0"]


def test_a_source_distribution_is_never_built(check, tmp_path):
    assert "could not fetch a wheel of vllm 0.37.0" in check("--release=0.37.0", code=3).stderr
    assert not (tmp_path / "ran").exists()
    assert not list((tmp_path / "cache/releases").iterdir())


def test_capture_fetches_the_release_that_is_installed(index, wheel, tmp_path):
    site = unpack(wheel, tmp_path / "site")
    (site / "vllm/config.py").write_text("BLOCK_SIZE = 64\n")
    tool("capture", "--name=mine", "--root", site, "--output", tmp_path / "mine.toml", env=index)
    assert "BLOCK_SIZE = 64" in (tmp_path / "mine.toml").read_text()


@pytest.mark.parametrize("index", ["uv"], indirect=True)
def test_a_version_that_uv_was_not_asked_for_is_not_cached(check, index, tmp_path):
    settings = index["UV_CONFIG_FILE"]
    settings.write_text(settings.read_text() + 'override-dependencies = ["vllm==0.9.0"]\n')
    assert "its settings gave 0.9.0 instead" in check("--release=0.35.0", code=3).stderr
    assert "its settings override the version" in check("--release=>0.30", code=3).stderr
    assert not list((tmp_path / "cache/releases").iterdir())


def test_with_neither_installer_the_error_names_both(venv, patch, tmp_path):
    env = {"PATH": venv.root / "bin", "VPATCH_CACHE_DIR": tmp_path / "cache", "UV": ""}
    done = run(VPATCH_BIN, "check", patch, "--release=0.35.0", env=env, code=3)
    assert "has no pip, and uv is not on PATH" in done.stderr
