"""Sends a list of prompts to every engine, several at a time and in order."""

from __future__ import annotations

import asyncio
from typing import Iterable, Sequence

from .client import Client, Failed, Refused
from .log import log
from .progress import Progress
from .prompt import Prompt


class Replay:
    """A refused prompt fails the replay, but the rest are still sent. Any other failure ends it:
    the server is broken, and each further prompt would cost minutes.
    """

    def __init__(
        self, client: Client, progress: Progress, max_tokens: int, concurrency: int
    ) -> None:
        self._client = client
        self._progress = progress
        self._max_tokens = max_tokens
        self._concurrency = concurrency
        self._refused = False
        self._broken = False

    async def run(self, prompts: Sequence[Prompt]) -> bool:
        """Whether every engine answered every prompt."""
        engines = range(self._client.server.engines)
        await asyncio.gather(*(self._warm_engine(engine, prompts) for engine in engines))
        return not self._refused and not self._broken

    async def _warm_engine(self, engine: int, prompts: Sequence[Prompt]) -> None:
        queue = iter(prompts)
        # Until one is answered they go alone: that one compiles kernels, and caches a system
        # prompt that the others would each compute.
        for prompt in queue:
            if await self._send(engine, prompt, first=True) or self._broken:
                break
        lanes = min(self._concurrency, len(prompts))
        await asyncio.gather(*(self._drain(engine, queue) for _ in range(lanes)))

    async def _drain(self, engine: int, queue: Iterable[Prompt]) -> None:
        for prompt in queue:
            if self._broken:
                return
            await self._send(engine, prompt, first=False)

    async def _send(self, engine: int, prompt: Prompt, first: bool) -> bool:
        try:
            tokens = await self._client.generate(prompt, self._max_tokens, engine, first)
        except Refused as fault:
            log.warning("%s was refused: %s", prompt.origin, fault)
            self._refused = True
            return False
        except Failed as fault:
            log.warning("%s failed, so the replay stops: %s", prompt.origin, fault)
            self._broken = True
            return False
        self._progress.count(tokens)
        return True
