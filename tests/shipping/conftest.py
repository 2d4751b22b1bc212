import shutil
import tempfile
from pathlib import Path

import pytest
from harness import VPATCH_BIN
from image_rig import Buildah, make_base
from needs import need


@pytest.fixture(scope="session")
def buildah():
    """It has the images `base`, with vLLM, and `vllm-patch`, with the tool alone."""
    need("downloads", "root", "buildah", "mounts")
    with tempfile.TemporaryDirectory() as folder:
        buildah = Buildah(Path(folder))
        make_base(buildah.folder / "base/root")
        buildah.build_text("base", "FROM scratch\nCOPY root /\n", buildah.folder / "base")
        (buildah.folder / "tool").mkdir()
        shutil.copy(VPATCH_BIN, buildah.folder / "tool/vllm-patch")
        tool = "FROM scratch\nCOPY vllm-patch /\n"
        buildah.build_text("vllm-patch", tool, buildah.folder / "tool")
        yield buildah
