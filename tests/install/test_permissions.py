"""Another user, a read-only mount, and a full disk."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import VPATCH_BIN
from install_rig import add, manifest, run, snapshot, tool, unpack
from needs import UNSHARE, need

NOBODY = 65534


@pytest.fixture
def site(wheel, patch):
    """In a folder that every user can read, with the tool and the patch."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        shutil.copy(VPATCH_BIN, Path(folder, "vllm-patch"))
        shutil.copy(patch, folder)
        yield unpack(wheel, Path(folder, "site"))


def as_nobody(site, *arguments, **options):
    need("root")
    command = ["./vllm-patch", *arguments, "--root", site]
    return run(*command, cwd=site.parent, user=NOBODY, group=NOBODY, extra_groups=[], **options)


def on_a_read_only_mount(site, *arguments, **options):
    script = 'mount --bind -o ro site site && exec ./vllm-patch "$@" --root site'
    return run(*UNSHARE, "sh", "-c", script, "sh", *arguments, cwd=site.parent, **options)


@pytest.mark.parametrize("way", [as_nobody, on_a_read_only_mount])
def test_with_no_right_to_write(site, way):
    original = snapshot(site)
    assert "permission" in way(site, "apply", "double.toml", "--no-python-check", code=3).stderr
    assert snapshot(site) == original
    tool("apply", site.parent / "double.toml", "--root", site)
    assert "Nothing to do" in way(site, "apply", "double.toml").stdout
    way(site, "verify", "--all", "double.toml")
    assert "permission" in way(site, "rollback", code=3).stderr


def test_owners_are_kept_and_the_owner_rolls_back(site):
    need("root")
    run("chown", "-R", f"{NOBODY}:{NOBODY}", site)
    original = snapshot(site)
    tool("apply", site.parent / "double.toml", "--root", site, umask=0o077)
    assert {path.stat().st_uid for path in site.rglob("*")} == {NOBODY}
    assert all(path.stat().st_mode & 0o004 for path in site.rglob("*"))
    as_nobody(site, "rollback")
    assert snapshot(site) == original


def test_a_deleted_file_comes_back_with_its_owner(site):
    need("root")
    gone = site / "vllm/gone.py"
    gone.touch()
    os.chown(gone, NOBODY, NOBODY)
    diff = "diff --git a/vllm/gone.py b/vllm/gone.py\ndeleted file mode 100644\n"
    tool("apply", manifest(site.parent / "p.toml", {"op": "diff", "text": diff}), "--root", site)
    assert not gone.exists()
    tool("rollback", "--root", site)
    assert (gone.stat().st_uid, gone.stat().st_gid) == (NOBODY, NOBODY)


def test_a_folder_that_cannot_be_written_undoes_the_rest(site):
    need("root")
    run("chown", "-R", f"{NOBODY}:{NOBODY}", site)
    os.chown(site / "vllm/core", 0, 0)
    original = snapshot(site)
    as_nobody(site, "apply", "double.toml", "--no-python-check", code=3)
    assert snapshot(site) == original


def test_at_every_amount_of_free_space(site):
    manifest(site.parent / "big.toml", add("big.txt", "x" * 20_000))
    script = """
        mkdir disk; mount -t tmpfs -o size=512k none disk
        for pages in $(seq 0 32); do
            rm -rf disk/*; cp -a site disk/; head -c $((pages * 4096)) /dev/zero >disk/room
            cat /dev/zero >disk/filler 2>/dev/null; rm disk/room
            ./vllm-patch apply double.toml big.toml --root disk/site --no-python-check >&2
            code=$?
            if [ $code = 0 ]; then ./vllm-patch verify --all --root disk/site >&2
            else diff -r site disk/site >&2; fi
            echo $code $?
        done"""
    done = run(*UNSHARE, "sh", "-c", script, cwd=site.parent)
    results = done.stdout.splitlines()
    assert (results[0], results[-1], set(results)) == ("3 0", "0 0", {"3 0", "0 0"}), done.stderr
    assert "No space left on device" in done.stderr
