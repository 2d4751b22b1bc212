"""The newest release's real scheduler and cache manager, with made-up tokens in place of a model.

It runs under that release's interpreter. It reaches what a small model on a CPU cannot: hybrid
caches, KV connectors, hundreds of thousands of tokens and a hundred thousand requests.
"""

from __future__ import annotations

from typing import Any

import torch
from vllm import SamplingParams
from vllm.config import KVTransferConfig
from vllm.engine.arg_utils import EngineArgs
from vllm.utils.hashing import get_hash_fn_by_name
from vllm.v1.core import kv_cache_utils
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.core.single_type_kv_cache_manager import (
    FullAttentionManager,
    MambaManager,
    SlidingWindowManager,
)
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheConfig, KVCacheGroup, MambaSpec
from vllm.v1.outputs import KVConnectorOutput, ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_TOKENS = 2**19
BLOCK = 16


def configure(connector: str | None = None, **options: Any) -> Any:
    transfer = connector and KVTransferConfig(kv_connector=connector, kv_role="kv_both")
    return EngineArgs(
        model=MODEL,
        hf_overrides={"max_position_embeddings": MAX_TOKENS},
        max_model_len=MAX_TOKENS,
        max_num_seqs=64,
        max_num_batched_tokens=8192,
        block_size=BLOCK,
        enable_prefix_caching=True,
        enforce_eager=True,
        skip_tokenizer_init=True,
        kv_transfer_config=transfer,
        **options,
    ).create_engine_config()


def attention() -> Any:
    spec = AttentionSpec(block_size=BLOCK, num_kv_heads=1, head_size=8, dtype=torch.bfloat16)
    return FullAttentionManager.layer_config(spec)


def sliding_window(tokens: int) -> Any:
    return SlidingWindowManager.layer_config(attention().spec, sliding_window=tokens)


def mamba(block_size: int) -> Any:
    spec = MambaSpec(block_size=block_size, shapes=((1, 1),), dtypes=(torch.float32,))
    return MambaManager.layer_config(spec, enable_prefix_caching=True)


class DryEngine:
    """An engine with one KV cache group for each of `layers`."""

    def __init__(self, config: Any, blocks: int, *layers: Any) -> None:
        groups = [KVCacheGroup.from_layers({str(n): layer}) for n, layer in enumerate(layers)]
        retention = config.cache_config.prefix_cache_retention_interval
        cache = KVCacheConfig(blocks, [], groups, prefix_cache_retention_interval=retention)
        config.cache_config.num_gpu_blocks = blocks
        block_size, hash_size = kv_cache_utils.resolve_kv_cache_block_sizes(cache, config)
        outputs = StructuredOutputManager(config)
        self.scheduler = Scheduler(
            config, cache, outputs, block_size, hash_size, collect_stats=True
        )
        hash_function = get_hash_fn_by_name(config.cache_config.prefix_caching_hash_algo)
        kv_cache_utils.init_none_hash(hash_function)
        self._hasher = kv_cache_utils.get_request_block_hasher(hash_size, hash_function, 0)

    def request(self, name: str, prompt: list[int], max_tokens: int, **more: Any) -> Any:
        params = SamplingParams(max_tokens=max_tokens, ignore_eos=True, temperature=0)
        request_id = f"chatcmpl-{name}-0123abcd"
        return Request(request_id, prompt, params, None, block_hasher=self._hasher, **more)

    def execute(self, batch: Any) -> Any:
        """What a model would answer: a token for each request whose prompt is done."""
        ids, requests = list(batch.num_scheduled_tokens), self.scheduler.requests
        return ModelRunnerOutput(ids, [[] if requests[i].is_prefill_chunk else [7] for i in ids])

    def step(self, **transfers: set[str]) -> None:
        """`transfers` are those that a KV connector has finished."""
        batch = self.scheduler.schedule()
        output = self.execute(batch)
        output.kv_connector_output = KVConnectorOutput(**transfers) if transfers else None
        self.scheduler.update_from_output(batch, output)

    def run(self, request: Any) -> None:
        """Serves one request to its end."""
        self.scheduler.add_request(request)
        for _ in range(100):
            self.step()
            if request.is_finished():
                return
        raise TimeoutError(f"{request.request_id} is still {request.status.name}")
