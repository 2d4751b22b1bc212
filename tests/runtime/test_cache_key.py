"""`compile-cache-key` on a stand-in for vLLM. `tests/live` has the real caches."""

import json
import shutil
import sys

from install_rig import add, build_wheel, manifest, run, tool, unpack

FILES = {
    "__init__.py": "",
    "config/vllm.py": """\
class VllmConfig:
    def compile_factors(self, include_version=True):
        return {"model": 1}
""",
    "model_executor/models/registry.py": """\
class _LazyRegisteredModel:
    def _get_cache_filename(self):
        return "llama.json"
""",
}
KEYS = """\
import json
from vllm._vpatch import cache_key
from vllm.config.vllm import VllmConfig
from vllm.model_executor.models.registry import _LazyRegisteredModel as Model

older = cache_key.config(lambda self: "0123456789")(None)
assert len(older) == 10 and VllmConfig().compile_factors(include_version=False) == {"model": 1}
print(json.dumps([VllmConfig().compile_factors(), older, Model()._get_cache_filename()]))
"""


def test_every_key_follows_the_patched_code_and_nothing_else(tmp_path):
    site = unpack(build_wheel(tmp_path, files=FILES), tmp_path / "site")
    unpack(build_wheel(tmp_path, package="kernels"), site)

    def keys(name, text, **settings):
        patch = manifest(tmp_path / f"{name}.toml", add("x.py", text), **settings)
        tool("apply", patch, "--root", site)
        found = json.loads(run(sys.executable, "-Bc", KEYS, cwd=site).stdout)
        tool("rollback", "--root", site)
        return found

    first = keys("a", "X = 1")
    assert keys("renamed", "X = 1") == first
    for others in ([first, keys("a", "X = 2")], [keys("k", t, package="kernels") for t in "12"]):
        assert all(one != other for one, other in zip(*others))


def test_with_no_saved_state_it_says_so(tmp_path):
    site = unpack(build_wheel(tmp_path, files=FILES), tmp_path / "site")
    tool("apply", "compile-cache-key", "--root", site)
    shutil.rmtree(site / "vllm/.vllm-patch")
    assert run(sys.executable, "-Bc", KEYS, cwd=site).stderr.count("cannot read which patches") == 1
