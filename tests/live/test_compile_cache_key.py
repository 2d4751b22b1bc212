"""Patches to a compiled model, with caches that are kept from one start to the next."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import NEWEST
from harness.model import model_path
from harness.releases import RECIPES
from harness.server import ENV
from harness.venvs import Venv
from install_rig import manifest, replace, run, tool

pytestmark = pytest.mark.cpu_lab

TOY = """\
import torch
from vllm.compilation.decorators import support_torch_compile
from vllm.model_executor.models import toy_constants


@support_torch_compile
class Toy(torch.nn.Module):
    def __init__(self, **_):
        super().__init__()

    def forward(self, x: torch.Tensor):
        return x * toy_constants.FACTOR
"""
STOCK = {"factor": 1, "supports_pp": True}
FIRST, REVISED = {"factor": 2, "supports_pp": False}, {"factor": 3, "supports_pp": True}


class Install:
    """A copy of the newest release, made of links, that has one more model."""

    def __init__(self, work):
        self.work, self.site, self.venv = work, work / "site", Venv(NEWEST)
        self.site.mkdir()
        (stock,) = self.venv.root.glob("lib/*/site-packages")
        run("cp", "-rs", stock / "vllm", *stock.glob("vllm-*.dist-info"), self.site)
        models = self.site / "vllm/model_executor/models"
        (models / "toy_model.py").write_text(TOY)
        # No function of this module is traced, so vLLM's own check does not look at it.
        (models / "toy_constants.py").write_text("FACTOR = 1\n")

    def apply(self, revision, *flags):
        factor = replace("model_executor/models/toy_constants.py", "1", str(revision["factor"]))
        interface = {
            "op": "decorate",
            "file": "model_executor/models/registry.py",
            "target": "_ModelInfo.from_model_cls",
            "decorator": "@lambda f: lambda model: "
            f"replace(f(model), supports_pp={revision['supports_pp']})",
            "import": "from dataclasses import replace",
        }
        tool(
            "apply",
            manifest(self.work / "toy.toml", factor, interface),
            "--root",
            self.site,
            *flags,
        )

    def python(self, *arguments):
        recipe = RECIPES[NEWEST]
        settings = {
            "PYTHONPATH": f"{self.site}{os.pathsep}{recipe.shim}",
            "VLLM_CACHE_ROOT": str(self.work / "cache"),
            "VLLM_USE_AOT_COMPILE": "1",
        }
        env = {**os.environ, **ENV, **recipe.env, **settings}
        command = [self.venv.python, *arguments]
        said = subprocess.check_output(command, env=env, cwd=self.work, timeout=600)
        return json.loads(said.splitlines()[-1])

    def start(self, *arguments):
        return self.python(Path(__file__).with_name("compiled_model.py"), *arguments)


@pytest.mark.parametrize("cache_dir", [[], pytest.param(["graphs"], marks=pytest.mark.full)])
def test_the_new_code_runs_after_apply_a_revision_and_rollback(tmp_path, cache_dir):
    install = Install(tmp_path)
    assert install.start(*cache_dir) == STOCK
    for revision in (FIRST, REVISED):
        install.apply(revision)
        assert install.start(*cache_dir) == revision
    tool("rollback", "--root", install.site)
    assert install.start(*cache_dir) == STOCK

    install.apply(FIRST, "--no-cache-key")
    assert install.start(*cache_dir) == STOCK, "the caches no longer hide a patch by themselves"


OTHER_KEYS = """\
import json, sys
from vllm.config import CacheConfig, ModelConfig
from vllm.preload.protocol import WeightCacheKey
from vllm.snapshot.runtime import LocalSnapshotTools

model = ModelConfig(sys.argv[1])
weights = WeightCacheKey.from_model_config(model, 1, 0, cache_config=CacheConfig())
print(json.dumps([repr(weights), repr(LocalSnapshotTools()._environment_identity())]))
"""


@pytest.mark.full
def test_a_snapshot_and_the_weight_cache_are_keyed_too(tmp_path):
    install, keys = Install(tmp_path), []
    for revision in (FIRST, REVISED):
        install.apply(revision)
        keys.append(install.python("-c", OTHER_KEYS, model_path(install.venv)))
    assert all(one != other for one, other in zip(*keys))
