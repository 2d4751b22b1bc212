"""Test-only vLLM plugin: runs the official CUDA wheel on vLLM's own CPU platform.

Only the compiled CPU kernels, which that wheel lacks, are replaced. vLLM loads this module while
it is itself being imported, so every other import waits until `install`.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import tempfile
from typing import Any


def platform() -> str:
    """The platform plugin's entry point."""
    if os.environ.get("CPUSHIM_RAY") == "1":
        return "cpuray.Platform"
    return "vllm.platforms.cpu.CpuPlatform"


def install() -> None:
    """The general plugin's entry point, called in each of vLLM's processes."""
    import vllm

    print(f"cpushim: vLLM is {vllm.__file__}")
    _replace_kernels()
    _speed_up_sampling()
    _rendezvous_by_file()
    if os.environ.get("CPUSHIM_RAY") == "1":
        importlib.import_module("cpuray").give_workers_a_device()
    if os.environ.get("CPUSHIM_ASYNC") == "1":
        _keep_async_scheduling()
        if os.environ.get("CPUSHIM_STREAMS") == "1":
            _replace_streams()


def _replace_kernels() -> None:
    import cpukernels
    import torch

    torch.ops._C.init_cpu_memory_env = lambda *_: None
    torch.ops._C.compute_slot_mapping_kernel_impl = cpukernels.map_slots
    torch.ops._C.cpu_topk_topp_exact = cpukernels.keep_likeliest
    torch.ops._C.silu_and_mul = None  # looked up, but never called with custom_ops=none
    name = "vllm._cpu_ops" if importlib.util.find_spec("vllm._cpu_ops") else "vllm._custom_ops"
    ops = importlib.import_module(name)
    if hasattr(ops, "cpu_attention_with_kv_cache"):
        ops.cpu_attn_get_scheduler_metadata = lambda *_, **__: None
        ops.cpu_attn_reshape_and_cache = cpukernels.write_cache
        ops.cpu_attention_with_kv_cache = cpukernels.attend
    else:
        _replace_sdpa_backend()


def _replace_sdpa_backend() -> None:
    """0.11.0's CPU attention needs IPEX for a prefix hit, and for any block size but 16."""
    import cpukernels
    from vllm.platforms import cpu
    from vllm.v1.attention.backends import cpu_attn

    cpu.find_spec = lambda name: True  # it looks for nothing but IPEX
    build = cpu_attn.TorchSDPAMetadataBuilderV1.build

    def build_keeping_common(
        self: Any, common_prefix_len: int, common_attn_metadata: Any, *args: Any, **kwargs: Any
    ) -> Any:
        metadata = build(self, common_prefix_len, common_attn_metadata, *args, **kwargs)
        metadata.common = common_attn_metadata
        return metadata

    cpu_attn.TorchSDPAMetadataBuilderV1.build = build_keeping_common
    cpu_attn.TorchSDPABackendImpl.forward = cpukernels.sdpa_forward


def _speed_up_sampling() -> None:
    """Triton's interpreter cannot run top-k, and spends most of a step on sampling."""
    importlib.import_module("vllm.v1.sample.ops.topk_topp_sampler").HAS_TRITON = False
    try:
        gumbel = importlib.import_module("vllm.v1.worker.gpu.sample.gumbel")
    except ImportError:
        return

    def sample(logits: Any, idx_mapping: Any, temperature: Any, *args: Any, **kwargs: Any) -> Any:
        samples = temperature[idx_mapping.long()].unsqueeze(1) > 0
        noise = -logits.new_empty(logits.shape).exponential_().log() if samples.any() else 0
        return (logits + noise * samples).argmax(-1)

    def logprobs(logits: Any, token_ids: Any) -> Any:
        return logits.float().log_softmax(-1).gather(-1, token_ids.long())

    gumbel.gumbel_sample = sample
    importlib.import_module("vllm.v1.worker.gpu.sample.logprob").compute_token_logprobs = logprobs


def _rendezvous_by_file() -> None:
    """torch's TCPStore listens on every interface, whatever VLLM_HOST_IP says."""
    import torch.distributed

    init = torch.distributed.init_process_group

    def init_process_group(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("world_size") == 1 and str(kwargs.get("init_method")).startswith("tcp://"):
            kwargs["init_method"] = f"file://{tempfile.mkdtemp(dir=os.getcwd())}/store"
        return init(*args, **kwargs)

    torch.distributed.init_process_group = init_process_group


def _keep_async_scheduling() -> None:
    """The CPU platform turns async scheduling off, but GPUs have it on by default."""
    from vllm.platforms.cpu import CpuPlatform

    check = CpuPlatform.check_and_update_config.__func__

    def check_and_keep(cls: type, config: Any) -> None:
        wanted = config.scheduler_config.async_scheduling
        check(cls, config)
        config.scheduler_config.async_scheduling = wanted

    CpuPlatform.check_and_update_config = classmethod(check_and_keep)


class _Finished:
    """A CUDA stream or event on a CPU, where work is done by the time that it is queued."""

    def __init__(self, *_: Any, **__: Any) -> None:
        self.record = self.synchronize = self.wait_stream = lambda *_: None


def _replace_streams() -> None:
    """With async scheduling, the CPU runner of 0.19.1 uses CUDA's streams."""
    import torch
    from vllm.v1.worker import cpu_model_runner

    cpu_model_runner._torch_cuda_wrapper = contextlib.nullcontext
    torch.Event = torch.cuda.Event = torch.cuda.Stream = _Finished
    torch.cuda.current_stream = _Finished
    torch.cuda.stream = contextlib.nullcontext
