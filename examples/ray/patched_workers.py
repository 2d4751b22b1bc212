"""Patches vLLM in every Ray worker, before any task or actor can import it.

Each node needs the vllm-patch wheel, and can keep its vLLM read-only. `patches` travels with the
job. The first worker on a node builds the overlay, and the others wait for it.
"""

from pathlib import Path

import ray


def patch_vllm() -> None:
    import vllm_patch

    # A worker's current folder is its copy of `working_dir`.
    vllm_patch.activate("patches", strict=True)


@ray.remote
class Rollout:
    def handshake_minutes(self) -> int:
        from vllm.v1.engine.core import HANDSHAKE_TIMEOUT_MINS

        return int(HANDSHAKE_TIMEOUT_MINS)


if __name__ == "__main__":
    folder = str(Path(__file__).parent)
    ray.init(runtime_env={"working_dir": folder, "worker_process_setup_hook": patch_vllm})
    workers = [Rollout.remote() for _ in range(2)]
    print("minutes:", ray.get([worker.handshake_minutes.remote() for worker in workers]))
