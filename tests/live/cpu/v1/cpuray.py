"""The CPU platform for vLLM's Ray executors, which place each worker on a device."""

from typing import Any

from vllm.platforms.cpu import CpuPlatform


class Platform(CpuPlatform):
    """Ray only counts its GPUs, so it can be told of some that are not there."""

    ray_device_key = "GPU"

    @classmethod
    def device_count(cls) -> int:
        return 2

    @classmethod
    def check_and_update_config(cls, config: Any) -> None:
        """Older releases would put their own executor in Ray's place."""
        wanted = config.parallel_config.distributed_executor_backend
        super().check_and_update_config(config)
        config.parallel_config.distributed_executor_backend = wanted
