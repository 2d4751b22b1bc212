"""Runs the modes that are on, and decides from their outcomes whether the gate opens."""

from __future__ import annotations

import asyncio
import concurrent.futures
import threading

from ..compat.server import ApiServer
from . import dataset, synthetic
from .client import Client, Failed, is_healthy
from .config import READY_ROUTE, Config, Precache, Require, Warmup
from .log import log
from .progress import Progress, State
from .prompt import Prompt
from .rehearsal import Rehearsal
from .replay import Replay


class Warming:
    def __init__(self, config: Config, server: ApiServer, progress: Progress) -> None:
        self._config = config
        self._server = server
        self._progress = progress

    async def run(self) -> bool:
        """Whether the gate may open."""
        outcomes = {mode: await self._outcome(mode) for mode in self._config.modes}
        is_up = await is_healthy(self._server)
        self._progress.finish(max(outcomes.values()))
        holders = [
            mode.require_variable
            for mode, outcome in outcomes.items()
            if outcome is State.FAILED and mode.require is not Require.NOTHING
        ]
        if holders:
            log.error("%s: the gate stays shut, as %s asks", self._progress, " and ".join(holders))
        elif not is_up:
            log.error("%s: the engine is unhealthy, so %s gives 503", self._progress, READY_ROUTE)
        elif self._progress.state is State.READY:
            log.info("%s: the gate is open", self._progress)
        else:
            log.warning("%s: the gate is open, since nothing requires more", self._progress)
        return not holders

    async def _outcome(self, mode: Warmup | Precache) -> State:
        try:
            return State.READY if await self._replay(mode) else State.FAILED
        except dataset.Unreadable as fault:
            log.warning("nothing to precache: %s", fault)
            return State.FAILED if mode.require is Require.STRICT else State.SKIPPED
        except Failed as fault:
            log.warning("/v1/models failed, so nothing is replayed: %s", fault)
        except Exception:  # or the gate would say "warming" for ever
            log.exception("the replay failed")
        return State.FAILED

    async def _replay(self, mode: Warmup | Precache) -> bool:
        client = await Client.connect(self._server, mode.require is not Require.NOTHING)
        engines = self._server.engines
        concurrency = min(self._config.concurrency, self._server.queue_limit())
        if isinstance(mode, Precache):
            prompts, source = await _load_in_thread(mode), f"prompts from {mode.dataset}"
        else:
            prompts, source = synthetic.prompts(mode, client.max_model_len), "synthetic prompts"
        each = f" on each of {engines} engines" if engines > 1 else ""
        log.info("replaying %d %s%s", len(prompts), source, each)
        if engines > 1 and not self._server.can_address_engines:
            log.warning("this vLLM picks each request's engine itself: some may miss a prompt")
        self._progress.total += len(prompts) * engines
        before = self._progress.prompt_tokens
        replay = Replay(client, self._progress, mode.max_tokens, concurrency)
        complete = await replay.run(prompts)
        if isinstance(mode, Precache):
            await _check_cache(client, (self._progress.prompt_tokens - before) // engines)
        elif complete and self._config.warms_paths:
            return await Rehearsal(client, self._progress, mode.seed, concurrency).run()
        return complete


async def _check_cache(client: Client, tokens: int) -> None:
    cache = await client.prefix_cache()
    if cache.enabled is False:
        log.warning("prefix caching is off, so no prompt is kept: pass --enable-prefix-caching")
    elif cache.capacity_tokens and tokens > cache.capacity_tokens:
        log.warning(
            "the prompts have %d tokens and the cache holds %d: unless they share prefixes, the"
            " first ones have been evicted. Lower PRECACHE_NUM_PROMPTS or set PRECACHE_SUBSET_N",
            tokens,
            cache.capacity_tokens,
        )


async def _load_in_thread(mode: Precache) -> list[Prompt]:
    """A daemon thread, unlike an executor's, does not hold up shutdown with a slow file."""
    result: concurrent.futures.Future[list[Prompt]] = concurrent.futures.Future()
    result.set_running_or_notify_cancel()

    def load() -> None:
        try:
            result.set_result(dataset.load(mode))
        except Exception as fault:
            result.set_exception(fault)

    threading.Thread(target=load, name="vpatch-dataset", daemon=True).start()
    return await asyncio.wrap_future(result)
