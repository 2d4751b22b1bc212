"""A scheduler and a worker such as plugins bring, which hooks on vLLM's own classes would miss."""

import dataclasses
import time

from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.worker.cpu_worker import CPUWorker

DELAY_S = 0.02


class SlowScheduler(Scheduler):
    """It takes time of its own, and returns another batch than it was given."""

    def schedule(self, *args, **kwargs):
        time.sleep(DELAY_S)
        return dataclasses.replace(super().schedule(*args, **kwargs))


class SlowWorker(CPUWorker):
    def execute_model(self, scheduler_output):
        time.sleep(DELAY_S)
        return super().execute_model(scheduler_output)
