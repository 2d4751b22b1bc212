"""An overlay and a rebase's workdir in format 1 open in every later release.

Never regenerate these fixtures. They were made in `/mnt` and hold that path, so a copy is mounted
there. An overlay is an archive, since its links and its files' times are part of its format.
"""

import shutil
import sys

import pytest
from harness import REPO, VPATCH_BIN
from install_rig import run, snapshot, tool
from needs import UNSHARE

FIXTURES = REPO / "tests/fixtures"
OVERLAY = ["--root=site", "--overlay=over"]


def in_mnt(folder, *arguments, **options):
    script = 'mount --bind "$0" /mnt && cd /mnt && exec "$@"'
    return run(*UNSHARE, "sh", "-c", script, folder, VPATCH_BIN, *arguments, **options)


@pytest.fixture
def overlaid(tmp_path):
    run("tar", "-xf", FIXTURES / "overlay-1/mnt.tar.gz", "--no-same-owner", cwd=tmp_path)
    return tmp_path


def test_an_overlay_verifies_as_it_is_serves_and_rolls_back(overlaid):
    stored, snapshot_of_site = snapshot(overlaid), snapshot(overlaid / "site")
    in_mnt(overlaid, "verify", "--exact", "patches", *OVERLAY)
    assert snapshot(overlaid) == stored
    served = in_mnt(overlaid, "run", "patches", *OVERLAY, "--", "cat", "over/vllm/config.py")
    assert "BLOCK_SIZE = 32" in served.stdout
    assert snapshot(overlaid / "site") == snapshot_of_site
    in_mnt(overlaid, "rollback", *OVERLAY)
    assert snapshot(overlaid / "over") == {}


def test_an_overlay_of_links_gets_real_files_and_keeps_the_users(tmp_path):
    """In it, a user has edited `a.py` and added `mine.py`."""
    run("tar", "-xf", FIXTURES / "overlay-1/links.tar.gz", "--no-same-owner", cwd=tmp_path)
    over, install = tmp_path / "over", snapshot(tmp_path / "site")
    in_mnt(tmp_path, "verify", "--exact", "double.toml", *OVERLAY)
    assert (over / "vllm/b.py").is_symlink()

    code = "from vllm import a, b, config, mine; print(a.A, b.B, config.BLOCK_SIZE, mine.M)"
    for _ in range(2):
        served = in_mnt(tmp_path, "run", "double.toml", *OVERLAY, "--", sys.executable, "-c", code)
        assert served.stdout == "2 1 32 3\n"
        assert "no patch makes, in vllm/a.py\n" in served.stderr
        assert not [path for path in (over / "vllm").rglob("*") if path.is_symlink()]
    in_mnt(tmp_path, "rollback", *OVERLAY)
    saved = over / ".vllm-patch-overlay/edited-1/vllm"
    assert sorted(path.name for path in saved.iterdir()) == ["a.py", "mine.py"]
    assert snapshot(tmp_path / "site") == install


def test_an_overlay_that_was_moved_is_built_anew_with_its_patches(overlaid):
    assert "built anew" in tool("apply", "patches/series.patch", *OVERLAY, cwd=overlaid).stderr
    tool("verify", "--exact", "patches", *OVERLAY, cwd=overlaid)


def test_a_rebase_goes_on_with_the_resolution_that_it_had(tmp_path):
    folder = shutil.copytree(FIXTURES / "rebase-workdir-1", tmp_path / "mnt")
    go_on = ["rebase", "--continue", "--workdir=work"]
    assert "work/step/vllm/engine.py" in in_mnt(folder, *go_on, code=1).stdout
    (folder / "work/step/vllm/engine.py").write_text("def step():\n    return 4\n")
    in_mnt(folder, *go_on)
    diff = tool("diff", "patches", "--root=0.35.0", cwd=folder).stdout
    assert "+BLOCK_SIZE = 32\n" in diff
    assert "+    return 4\n" in diff
