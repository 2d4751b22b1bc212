"""The CPU platform for vLLM's Ray executors, which place each worker on a device."""

from typing import Any

from triton.backends import backends
from vllm.platforms.cpu import CpuPlatform

# Once Ray has named devices, vLLM would turn Triton off for want of a driver.
backends["nvidia"].driver.is_active = lambda: True


class Platform(CpuPlatform):
    """Ray only counts its GPUs, so it can be told of some that are not there."""

    ray_device_key = "GPU"

    @classmethod
    def device_count(cls) -> int:
        return 2

    @classmethod
    def set_device(cls, device: Any) -> None:
        pass

    @classmethod
    def check_and_update_config(cls, config: Any) -> None:
        """Older releases would put their own executor in Ray's place."""
        wanted = config.parallel_config.distributed_executor_backend
        super().check_and_update_config(config)
        config.parallel_config.distributed_executor_backend = wanted


def give_workers_a_device() -> None:
    """The compiled graph insists on one, which the CPU worker of 0.19.1 does not keep."""
    from vllm.v1.worker.cpu_worker import CPUWorker

    init_device = CPUWorker.init_device

    def init_and_keep(worker: Any) -> None:
        init_device(worker)
        worker.device = worker.model_runner.device

    CPUWorker.init_device = init_and_keep
