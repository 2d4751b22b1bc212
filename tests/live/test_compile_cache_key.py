"""A revised patch to model code, with a cache that is kept from one start to the next."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import NEWEST, overlay
from harness.releases import RECIPES
from harness.server import ENV
from harness.venvs import Venv
from install_rig import add, manifest

pytestmark = [pytest.mark.full, pytest.mark.cpu_lab]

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
OLD, NEW = {"factor": 2, "supports_pp": True}, {"factor": 3, "supports_pp": False}


def starts(work, *patches):
    """What runs with a patch's old revision, and then with its new one."""
    venv, recipe, results = Venv(NEWEST), RECIPES[NEWEST], []
    with tempfile.TemporaryDirectory() as folder:
        for revision in (OLD, NEW):
            interface = {
                "op": "decorate",
                "file": "model_executor/models/registry.py",
                "target": "_ModelInfo.from_model_cls",
                "decorator": "@lambda f: lambda model: "
                f"replace(f(model), supports_pp={revision['supports_pp']})",
                "import": "from dataclasses import replace",
            }
            toy = add("model_executor/models/toy_model.py", TOY)
            # No function of this module is traced, so vLLM's own check does not look at it.
            factor = add("model_executor/models/toy_constants.py", f"FACTOR = {revision['factor']}")
            patch = manifest(work / "toy.toml", toy, factor, interface)
            overlay.build(venv, [*patches, patch], Path(folder))
            settings = {
                "PYTHONPATH": f"{folder}{os.pathsep}{recipe.shim}",
                "VLLM_CACHE_ROOT": str(work / "cache"),
                "VLLM_USE_AOT_COMPILE": "1",
            }
            said = subprocess.check_output(
                [venv.python, Path(__file__).with_name("compiled_model.py")],
                env={**os.environ, **ENV, **recipe.env, **settings},
                cwd=work,
                timeout=600,
            )
            results.append(json.loads(said.splitlines()[-1]))
    return results


def test_both_caches_keep_the_old_code(tmp_path):
    assert starts(tmp_path) == [OLD, OLD]


def test_with_the_key_the_new_code_runs(tmp_path):
    assert starts(tmp_path, "compile-cache-key") == [OLD, NEW]
