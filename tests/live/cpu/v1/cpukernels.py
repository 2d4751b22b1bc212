"""vLLM's compiled CPU kernels in plain torch. Parameter names are vLLM's.

KV really lives in the paged cache, shaped `[blocks, kv_heads, block_size, head_size]`, so a wrong
prefix-cache hit gives wrong tokens.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor


def map_slots(
    query_start_loc: Tensor,
    positions: Tensor,
    block_table: Tensor,
    slot_mapping: Tensor,
    block_size: int,
) -> None:
    """Fills `slot_mapping` with each scheduled token's place in the cache."""
    starts = query_start_loc.tolist()
    for request, (start, end) in enumerate(zip(starts, starts[1:])):
        blocks = block_table[request, positions[start:end] // block_size].long()
        slot_mapping[start:end] = blocks * block_size + positions[start:end] % block_size


def write_cache(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slot_mapping: Tensor,
    *_: Any,
    **__: Any,
) -> None:
    """Stores each token's key and value in its slot. A negative slot is padding."""
    slots = slot_mapping.flatten().long()
    real = (slots >= 0).nonzero().flatten()
    slots, block_size = slots[real], key_cache.shape[2]
    key_cache[slots // block_size, :, slots % block_size] = key[real]
    value_cache[slots // block_size, :, slots % block_size] = value[real]


def attend(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    output: Tensor,
    query_start_loc: Tensor,
    seq_lens: Tensor,
    scale: float,
    block_table: Tensor,
    **_: Any,
) -> None:
    """Causal attention of each request's new tokens over its cached ones."""
    starts, block_size = query_start_loc.tolist(), key_cache.shape[2]
    for request, (start, end, length) in enumerate(zip(starts, starts[1:], seq_lens.tolist())):
        new = end - start
        if new == 0 or length == 0:
            continue
        blocks = block_table[request, : -(-length // block_size)].long()
        keys, values = (
            cache[blocks].transpose(0, 1).flatten(1, 2)[None, :, :length]
            for cache in (key_cache, value_cache)
        )
        mask = None if new == 1 else torch.ones(new, length, dtype=torch.bool).tril(length - new)
        queries = query[start:end].transpose(0, 1)[None]
        output[start:end] = torch.nn.functional.scaled_dot_product_attention(
            queries, keys, values, attn_mask=mask, scale=scale, enable_gqa=True
        )[0].transpose(0, 1)


def keep_likeliest(logits: Tensor, k: Tensor | None, p: Tensor | None) -> None:
    """Masks all but each row's `k` likeliest tokens, and then all but the fewest that reach `p`."""
    ranked, order = logits.sort(dim=-1, descending=True)
    if k is not None:
        ranked.masked_fill_(torch.arange(ranked.shape[-1]) >= k[:, None], -torch.inf)
    if p is not None:
        chances = ranked.softmax(-1)
        beyond = chances.cumsum(-1) - chances >= p[:, None]
        # The likeliest token always stays, and so does a whole row whose `p` is 1.
        beyond[:, 0] = beyond[p >= 1] = False
        ranked.masked_fill_(beyond, -torch.inf)
    logits.scatter_(-1, order, ranked)


def sdpa_forward(
    self: Any,
    layer: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    kv_cache: Tensor,
    metadata: Any,
    *_: Any,
    **__: Any,
) -> Tensor:
    """`TorchSDPABackendImpl.forward` in terms of the kernels above."""
    if metadata is None:
        return query
    batch, head_size = metadata.common, self.head_size
    query, key, value = (each.view(len(each), -1, head_size) for each in (query, key, value))
    caches = kv_cache.view(2, kv_cache.shape[1], self.num_kv_heads, -1, head_size)
    output = query.new_empty(query.shape)
    write_cache(key, value, *caches, batch.slot_mapping)
    starts, lengths = batch.query_start_loc_cpu, batch.seq_lens_cpu
    attend(query, *caches, output, starts, lengths, self.scale, batch.block_table_tensor)
    return output.flatten(1)
