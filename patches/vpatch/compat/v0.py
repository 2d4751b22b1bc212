"""Reads the state of the V0 scheduler, which exists up to 0.10.2."""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple


class Prefill(NamedTuple):
    """A request's share of a step, while its prompt is being computed."""

    group: Any
    hit_tokens: int
    computed_tokens: int


def scheduler_of_process(process: Any) -> Any:
    """An engine in a process of its own has no pipeline stages, and so one scheduler."""
    return process.engine.scheduler[0]


def gpu_allocator(scheduler: Any) -> Any:
    """The allocator that holds the prefix cache, or None if there is no such cache.

    Attention-free models, and 0.6.3's deprecated first block manager, have no `block_allocator`.
    """
    both = getattr(scheduler.block_manager, "block_allocator", None)
    if both is None or not scheduler.cache_config.enable_prefix_caching:
        return None
    return next(allocator for device, allocator in both._allocators.items() if device.name == "GPU")


def cache_size(allocator: Any) -> int:
    return len(allocator._cached_blocks) if allocator else 0


def capacity_blocks(scheduler: Any) -> int:
    """Pipeline stages share the cache out between their schedulers."""
    return int(getattr(scheduler.block_manager, "num_total_gpu_blocks", 0))


def settings(scheduler: Any) -> dict[str, Any]:
    """The fields of `engine_info` that a V0 scheduler knows."""
    config = scheduler.cache_config
    return {"prefix_caching": config.enable_prefix_caching, "sliding_window": config.sliding_window}


def is_only_text(sequence: Any) -> bool:
    return not sequence.multi_modal_data


def prefills(scheduler: Any, batch: Any) -> Iterator[Prefill]:
    """The prefills in what `schedule` returned."""
    metadata_list, outputs, _ = batch
    if not outputs.num_prefill_groups:
        return
    for metadata, scheduled in zip(metadata_list, outputs.scheduled_seq_groups):
        if metadata.is_prompt:
            hit = len(metadata.computed_block_nums or ()) * scheduler.cache_config.block_size
            start = scheduled.seq_group.seqs[0].data.get_num_computed_tokens()
            end = start + scheduled.token_chunk_size
            # The scheduler's chunk includes the hit. The worker skips that, but never all of it.
            yield Prefill(scheduled.seq_group, hit, end - min(max(start, hit), end - 1))


def decode_tokens(batch: Any) -> int:
    metadata_list, outputs, _ = batch
    if not outputs.num_prefill_groups:
        return int(outputs.num_batched_tokens)
    return sum(len(metadata.block_tables) for metadata in metadata_list if not metadata.is_prompt)


def block_hashes(manager: Any, sequence: Any, count: int) -> list[int]:
    """The hashes of the first `count` blocks, as far as it holds them and they are full."""
    table = manager.block_tables.get(sequence.seq_id)
    hashes = [block.content_hash for block in table.blocks[:count]] if table else []
    return [block_hash for block_hash in hashes if block_hash is not None]


def finish_reason(sequence: Any) -> str:
    return str(sequence.status.get_finished_reason(sequence.status) or "abort")
