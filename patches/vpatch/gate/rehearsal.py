"""Takes every engine down each of the `paths`."""

from __future__ import annotations

import asyncio

from .client import Client, Failed, Refused
from .log import log
from .paths import DECODE_STEPS, Path, Paths, Round
from .progress import Progress
from .prompt import Prompt
from .routes import POOLING


class Rehearsal:
    """A path that fails is skipped. Only a server that then fails a plain prompt too is broken."""

    def __init__(self, client: Client, progress: Progress, seed: int, concurrency: int) -> None:
        self._client = client
        self._progress = progress
        self._concurrency = concurrency
        self._paths = Paths(seed, client.server.batch_limit(), client.max_model_len)

    async def run(self) -> bool:
        """Whether the server still works. It must have answered a chat in some form already."""
        route = self._client.form_of(self._paths.chat()).route
        if route in POOLING:
            paths = list(self._paths.pooling(route))
        else:
            paths = list(self._paths.generating(self._client.server.harmful_options()))
        engines = range(self._client.server.engines)
        self._progress.paths_total += len(paths) * len(engines)
        log.info("warming %d paths: ways of sampling, routes and batch sizes", len(paths))
        return all(await asyncio.gather(*(self._rehearse(each, paths) for each in engines)))

    async def _rehearse(self, engine: int, paths: list[Path]) -> bool:
        for path in paths:
            fault = None
            for one in path.rounds:
                fault = fault or await self._send(engine, one)
            self._progress.count_path(was_skipped=bool(fault))
            if fault:
                log.warning("the path `%s` is skipped: %s", path.name, fault)
            if fault and not isinstance(fault, Refused):
                try:
                    await self._client.generate(self._paths.chat(), DECODE_STEPS, engine, False)
                except Failed as failure:
                    log.warning("a plain prompt fails now too, so the replay stops: %s", failure)
                    return False
        return True

    async def _send(self, engine: int, one: Round) -> Failed | None:
        lanes = asyncio.Semaphore(self._concurrency)

        async def send(prompt: Prompt) -> Failed | None:
            async with lanes:
                try:
                    await self._client.try_once(prompt, one.max_tokens, engine)
                except Failed as fault:
                    return fault
            return None

        return next(filter(None, await asyncio.gather(*map(send, one.prompts))), None)
