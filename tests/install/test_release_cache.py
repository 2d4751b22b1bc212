"""`--release`, with the real pip and an index of our own."""

import json
import tarfile

import pytest
from install_rig import FILES, build_wheel, tool


@pytest.fixture
def check(tmp_path, patch):
    index = tmp_path / "index"
    for version in ("0.9.0", "0.34.0", "0.35.0", "0.36.0rc1"):
        build_wheel(index, version, {**FILES, "_C.abi3.so": "x" * 1_000_000})
    (tmp_path / "setup.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with tarfile.open(index / "vllm-0.37.0.tar.gz", "w:gz") as source:
        source.add(tmp_path / "setup.py", "vllm-0.37.0/setup.py")

    def check(*flags, links=index, code=0):
        env = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": links, "VPATCH_CACHE_DIR": tmp_path / "cache"}
        done = tool("check", patch, "--json", *flags, env=env, code=code)
        done.versions = [each["version"] for each in json.loads(done.stdout).get("packages", [])]
        return done

    return check


def test_releases_come_through_pip_and_then_work_offline(check, tmp_path):
    fetched = check("--release", ">=0.30")
    assert fetched.versions == ["0.34.0", "0.35.0"]
    assert "Saved" in fetched.stderr
    assert sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*.whl")) < 100_000
    assert check("--release=latest").versions == ["0.35.0"]
    for flags in (["--offline"], []):
        offline = check("--release=latest", "--release=0.34", *flags, links=tmp_path / "gone")
        assert offline.versions == ["0.34.0", "0.35.0"]
        assert "only cached releases" in offline.stdout


def test_a_source_distribution_is_never_built(check, tmp_path):
    assert "could not fetch a wheel of vllm 0.37.0" in check("--release=0.37.0", code=3).stderr
    assert not (tmp_path / "ran").exists()
    assert not list((tmp_path / "cache/releases").iterdir())
