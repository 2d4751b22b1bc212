"""Each manifest installs all the Python that its hooks import, so that it works alone."""

import re
import shutil
import subprocess
import sys

import pytest
from harness import REPO

MANIFESTS = sorted(REPO.glob("manifests/*.toml"))


def added_files(manifest):
    for file, source in re.findall(r'file = "(_vpatch/.*)"\nsource = "(.*)"', manifest.read_text()):
        folder = manifest.parent / source
        below = [f"/{path.relative_to(folder)}" for path in folder.rglob("*.py")] or [""]
        yield from ((file + name, source + name) for name in below)


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda path: path.stem)
def test_a_patch_imports_with_no_other_beside_it(manifest, tmp_path):
    for file, source in added_files(manifest):
        (tmp_path / "vllm" / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(manifest.parent / source, tmp_path / "vllm" / file)
    imports = set(re.findall(r'import = "(from vllm\._vpatch.*)"', manifest.read_text()))
    assert imports
    # -S leaves only the standard library.
    subprocess.run([sys.executable, "-S", "-c", "\n".join(imports)], cwd=tmp_path, check=True)


def test_every_module_is_installed_under_its_own_name():
    installed = {pair for manifest in MANIFESTS for pair in added_files(manifest)}
    package = REPO / "patches/vpatch"
    modules = [path.relative_to(package) for path in package.rglob("*.py")]
    assert installed == {(f"_vpatch/{name}", f"../patches/vpatch/{name}") for name in modules}
