"""Test-only stand-in for the GPU worker of vLLM 0.6.3 (V0). Llama models, greedy only.

The API server, engine, executor, scheduler and block manager are vLLM's. KV lives in the blocks
that the block manager hands out and computed blocks are skipped, so a wrong hit gives wrong tokens.
"""

from __future__ import annotations

import socket
from types import SimpleNamespace
from typing import Any

import torch
import transformers
import vllm
from vllm.executor.gpu_executor import GPUExecutor
from vllm.model_executor.layers.sampler import SamplerOutput
from vllm.sequence import CompletionSequenceGroupOutput, Logprob, SequenceOutput
from vllm.worker import worker_base


def install() -> None:
    """The plugin's entry point."""
    print(f"cpushim: vLLM is {vllm.__file__}")
    GPUExecutor._get_worker_module_and_class = lambda self: ("cpushim", "Worker", None)
    worker_base.get_pp_group = lambda: SimpleNamespace(is_first_rank=True, is_last_rank=True)


class Worker:
    """Runs the model with transformers, one sequence at a time."""

    # vLLM's own outer method, which step-timing hooks, runs over this class's parts.
    execute_model = worker_base.LocalOrDistributedWorkerBase.execute_model
    rank = 0
    kv_cache = observability_config = None

    def __init__(self, model_config: Any, cache_config: Any, **_: Any) -> None:
        self.model_name = model_config.model
        self.block_size = cache_config.block_size
        self.blocks = cache_config.num_gpu_blocks_override or 512
        self.model_runner = SimpleNamespace(execute_model=self._run_batch)

    def init_device(self) -> None:
        pass

    def load_model(self) -> None:
        self.model = transformers.AutoModelForCausalLM.from_pretrained(self.model_name)

    def determine_num_available_blocks(self) -> tuple[int, int]:
        return self.blocks, 0

    def initialize_cache(self, gpu_blocks: int, cpu_blocks: int) -> None:
        config = self.model.config
        head_size = config.hidden_size // config.num_attention_heads
        slots = gpu_blocks * self.block_size
        shape = (config.num_hidden_layers, 2, config.num_key_value_heads, slots, head_size)
        self.kv = torch.empty(shape)

    def prepare_input(self, request: Any) -> tuple[Any, Any, dict[str, Any]]:
        groups = request.seq_group_metadata_list
        copies = torch.tensor(request.blocks_to_copy)
        return groups, worker_base.WorkerInput(len(groups), blocks_to_copy=copies), {}

    def execute_worker(self, worker_input: Any) -> None:
        blocks = self.kv.unflatten(3, (-1, self.block_size))
        for source, target in worker_input.blocks_to_copy:
            blocks[:, :, :, target] = blocks[:, :, :, source]

    @torch.no_grad()
    def _run_batch(self, model_input: Any, **_: Any) -> list[SamplerOutput]:
        return [SamplerOutput([self._run(group) for group in model_input])]

    def _run(self, group: Any) -> CompletionSequenceGroupOutput:
        samples = []
        for seq_id, data in group.seq_data.items():
            start = data.get_num_computed_tokens()
            end = start + group.token_chunk_size
            if group.is_prompt and group.computed_block_nums:
                start = min(max(start, len(group.computed_block_nums) * self.block_size), end - 1)
            tokens = list(data.get_token_ids()[:end])
            token, logprob = self._next_token(tokens, start, group.block_tables[seq_id])
            if group.do_sample:
                sample = SequenceOutput(seq_id, token, {token: Logprob(logprob, 1)})
                samples += [sample] * (group.sampling_params.n if group.is_prompt else 1)
        return CompletionSequenceGroupOutput(samples, None)

    def _next_token(self, tokens: list[int], start: int, table: list[int]) -> tuple[int, float]:
        """Computes `tokens[start:]` on top of the KV that the blocks in `table` hold."""
        positions, size = torch.arange(len(tokens)), self.block_size
        slots = torch.tensor(table)[positions // size] * size + positions % size
        past = transformers.DynamicCache()
        if start:
            for layer, (keys, values) in enumerate(self.kv[:, :, :, slots[:start]]):
                past.update(keys[None], values[None], layer)
        logits = self.model(
            torch.tensor([tokens[start:]]), past_key_values=past, num_logits_to_keep=1
        ).logits
        for layer, stored in enumerate(self.kv):
            for half, computed in zip(stored, past[layer]):
                half[:, slots[start:]] = computed[0, :, start:]
        logprob, token = logits[0, -1].float().log_softmax(-1).max(-1)
        return int(token), float(logprob)


def _bind_loopback_only() -> None:
    """0.6.3 binds every interface, whatever `--host` says."""
    bind = socket.socket.bind

    def bind_loopback(sock: socket.socket, address: Any) -> None:
        everywhere = sock.family == socket.AF_INET and address[0] == ""
        bind(sock, ("127.0.0.1", address[1]) if everywhere else address)

    socket.socket.bind = bind_loopback


if __name__ == "__main__":
    from vllm.scripts import main

    _bind_loopback_only()
    main()
