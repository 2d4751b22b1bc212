"""`--types`, with the real `ty`."""

import json

import pytest
from harness import NEWEST
from install_rig import build_wheel, manifest, replace, tool, unpack
from test_builtins import BUILT_INS, CACHE_KEY

REQUEST = """\
class Request:
    def __init__(self, name: str):
        self.name = name

    def finish(self, reason: str) -> None: ...
"""
SCHEDULER = """\
import torch

from vllm import envs
from vllm.request import Request


def preempt(request: Request, other: "Request | None") -> None:
    print(request.known_fault)
    pass
"""
ENVS = """\
variables = {"VLLM_A": lambda: 1}
def __getattr__(name):
    if name in variables:
        return variables[name]()
    raise AttributeError(name)
"""
MODULE = """\
class Module:
    def register_buffer(self, name: str) -> None: ...
    def train(self) -> None: ...
    def __getattr__(self, name: str) -> "Module": ...
"""
MODEL = """\
import torch
class Layer(torch.nn.Module):
    def __init__(self):
        self.size = 1
        self.register_buffer("scale")
    def forward(self, other: torch.nn.Module):
        pass
"""
FILES = {"__init__.py": "", "request.py": REQUEST, "scheduler.py": SCHEDULER, "envs.py": ENVS}


def warnings(folder, *edits, code=0):
    patch, wheel = manifest(folder / "p.toml", *edits), build_wheel(folder, files=FILES)
    done = tool("check", patch, "--types", "--wheel", wheel, "--json", code=code)
    return json.loads(done.stdout)["findings"]


def adding(*lines):
    return replace("scheduler.py", "    pass\n", "".join(f"    {line}\n" for line in lines))


def test_each_kind_of_crash_is_found_on_its_line(tmp_path):
    faults = {
        "request.priority": "priority",
        "request.finish('a', now=True)": "now",
        "request.finish()": "reason",
        "request.finish('a', 'b')": "Too many",
        "request.name()": "not callable",
        "from typing import Gone": "Gone",
        "request.known_fault": "known_fault",
    }
    found = warnings(tmp_path, adding(*faults))
    assert [(one["code"], one["line"]) for one in found] == [("type", 9 + n) for n in range(7)]
    assert all(word in one["message"] for one, word in zip(found, faults.values()))


def test_what_runs_is_not_warned_of(tmp_path):
    sound = adding(
        "import numpy",
        "torch.anything(1)",
        "other.finish('a')",
        "request.mine = envs.VLLM_A",
        "print(request.mine)",
        "request.finish(3)",
        "request.silenced  # type: ignore[attr-defined]",
        "if hasattr(request, 'new'): print(request.new)",
        "try: request.drain()",
        "except AttributeError: pass",
        "try: request.finish('a', now=True)",
        "except TypeError: pass",
        "(1 - (torch.ones(1) or 0)).unsqueeze(1)",
        "try: from typing import Newer",
        "except ImportError: pass",
    )
    shifts = replace("scheduler.py", "import torch\n", "import os\nimport sys\n\nimport torch\n")
    rewrites = replace("scheduler.py", "print(request.known_fault)", "id(request.known_fault)")
    assert warnings(tmp_path, sound, shifts) == warnings(tmp_path, rewrites) == []


def test_what_another_check_finds_is_told_once(tmp_path):
    broken = adding("from vllm.request import Gone", "import vllm.gone", "envs.VLLM_GONE")
    found = warnings(tmp_path, broken, code=1)
    assert [one["code"] for one in found] == ["import", "import", "attribute"]


def test_the_dependencies_of_an_install_are_used(tmp_path):
    site = unpack(build_wheel(tmp_path, files={**FILES, "model.py": MODEL}), tmp_path / "site")
    torch = {"__init__.py": "from . import nn\n", "nn/__init__.py": "from .modules.module import *"}
    torch |= {"nn/modules/__init__.py": "", "nn/modules/module.py": MODULE}
    unpack(build_wheel(tmp_path / "torch", files=torch, package="torch"), site)
    lines = ["self.size", "self.scale", "other.size", "self.gone", "self.train(fast=True)"]
    edit = replace("model.py", "        pass\n", "".join(f"        {line}\n" for line in lines))
    done = tool("check", manifest(tmp_path / "p.toml", edit), "--types", "--root", site, "--json")
    assert [one["line"] for one in json.loads(done.stdout)["findings"]] == [10, 11]


def test_strict_refuses_it_on_an_install_whatever_the_users_settings(tmp_path):
    site = unpack(build_wheel(tmp_path, files=FILES), tmp_path / "site")
    patch = manifest(tmp_path / "p.toml", adding("request.priority"))
    (tmp_path / "ty.toml").write_text("[rules]\nall = 'ignore'\n")
    settings = {"TY_CONFIG_FILE": tmp_path / "ty.toml", "TMPDIR": tmp_path, "CI_PROJECT_DIR": "/"}
    said = tool("apply", patch, "--types", "--strict", "--root", site, env=settings, code=1).said
    assert "p.toml:6" in said and (site / "vllm/scheduler.py").read_text() == SCHEDULER
    assert not list(tmp_path.glob("vllm-patch-*"))


def test_faults_in_a_real_scheduler(tmp_path):
    line = "        request.num_preemptions += 1\n"
    added = "        self.kv_cache_manager.free(request, eagerly=request.lora_rank)\n"
    patch = manifest(tmp_path / "p.toml", replace("v1/core/sched/scheduler.py", line, line + added))
    said = tool("check", patch, "--types", "--strict", "--release", NEWEST, code=1).stderr
    assert said.count("error: p, edit 1") == 2 and "`eagerly`" in said and "`lora_rank`" in said


@pytest.mark.parametrize(
    "releases", [NEWEST, pytest.param(f">=0.6.3,<={NEWEST}", marks=pytest.mark.full)]
)
def test_the_built_ins_have_no_warning(releases):
    tool("check", *BUILT_INS, CACHE_KEY, "--types", "--strict", "--release", releases)
