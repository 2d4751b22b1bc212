"""Prints what a compiled model computes, and what vLLM knows of Llama, through both caches.

It runs under the newest release's interpreter, to which `toy_model` has been added. An argument is
the `cache_dir`.
"""

import json
import sys

import torch
from vllm.compilation.passes.utility.fix_functionalization import FixFunctionalizationPass
from vllm.config import CompilationConfig, CompilationMode, VllmConfig, set_current_vllm_config
from vllm.forward_context import set_forward_context
from vllm.model_executor.models import ModelRegistry
from vllm.model_executor.models.toy_model import Toy

config = VllmConfig(compilation_config=CompilationConfig(mode=CompilationMode.VLLM_COMPILE))
# The CPU platform turns these off, and they are what a GPU runs with.
config.compilation_config.mode = CompilationMode.VLLM_COMPILE
config.compilation_config.compile_sizes = []
config.compilation_config.cache_dir = "".join(sys.argv[1:])
FixFunctionalizationPass.__call__ = lambda *_: None  # It looks up CUDA kernels.
with set_current_vllm_config(config), set_forward_context({}, config):
    result = Toy(vllm_config=config)(torch.ones(4))
info = ModelRegistry.models["LlamaForCausalLM"].inspect_model_cls()
print(json.dumps({"factor": int(result[0]), "supports_pp": info.supports_pp}))
