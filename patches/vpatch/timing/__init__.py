"""The `step-timing` patch: one row for each engine step, and one for each worker's share of it.

`v0`, `v1` and `v1_worker` hook engines and workers, and fill the logs of `engine` and `worker`.
"""

from __future__ import annotations

from .. import settings

ENGINE_FILE = settings.lookup("VPATCH_STEP_LOG", "AGENTIC_STEP_LOG_PATH")
WORKER_VARIABLES = "VPATCH_WORKER_STEP_LOG", "CT_WORKER_STEP_LOG_PATH"
WORKER_FILE = settings.lookup(*WORKER_VARIABLES)
