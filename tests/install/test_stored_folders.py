"""An overlay and a rebase's workdir in format 1 open in every later release.

Never regenerate these fixtures. Both were made in `/mnt` and hold that path, so a copy is mounted
there. The overlay is an archive, since its links and its files' times are part of its format.
"""

import shutil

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


def test_an_overlay_serves_as_it_is_and_rolls_back(overlaid):
    stored = snapshot(overlaid)
    in_mnt(overlaid, "verify", "--exact", "patches", *OVERLAY)
    served = in_mnt(overlaid, "run", "patches", *OVERLAY, "--", "cat", "over/vllm/config.py")
    assert "BLOCK_SIZE = 32" in served.stdout
    assert snapshot(overlaid) == stored
    in_mnt(overlaid, "rollback", *OVERLAY)
    assert snapshot(overlaid / "over") == {}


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
