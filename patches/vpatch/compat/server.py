"""What precache-gate needs from the API server and cannot ask for over HTTP."""

from __future__ import annotations

import argparse
import contextvars
import functools
import importlib
import importlib.metadata
import os
import re
import sys
import uuid
from dataclasses import dataclass
from typing import Any

from ..replay_mark import REPLAY_MARK

# The first release that has each of these.
REQUEST_ID_HEADER = (0, 6, 5)
KEY_FLAG_BEATS_VARIABLE = (0, 8, 3)
RANK_ARGUMENT = (0, 9, 1)
RANK_HEADER = (0, 11, 1)

#: vLLM's own on most GPUs, for a server that does not tell its `max_num_seqs`.
USUAL_BATCH_LIMIT = 256

#: Part of the error for a chat request to a model that has no chat template.
NO_CHAT_TEMPLATE = "default chat template is no longer allowed"

_CACHE_METRIC = re.compile(r"^vllm:cache_config_info\{(.*)\}", re.MULTILINE)

# Set while a replayed request is being handled: the engine that it is meant for.
_replay_engine: contextvars.ContextVar[int] = contextvars.ContextVar("vpatch_replay_engine")


def installed_release() -> tuple[int, ...]:
    """The running vLLM's version, such as `(0, 35, 0)`."""
    try:
        version = importlib.metadata.version("vllm")  # 0.6.3's own `__version__` is "dev"
    except importlib.metadata.PackageNotFoundError:
        version = importlib.import_module("vllm").__version__
    return tuple(int(part) for part in re.findall(r"\d+", version)[:3])


@dataclass(frozen=True)
class PrefixCache:
    """One engine's prefix cache. `None` stands for what this release keeps to the engine."""

    enabled: bool | None
    capacity_tokens: int | None


class ApiServer:
    """The OpenAI app that is about to be served, and the engines behind it.

    `app` takes the requests. `host` has vLLM's state, unless it is some other framework's.
    """

    def __init__(
        self, app: Any, host: Any, args: argparse.Namespace | None, release: tuple[int, ...]
    ) -> None:
        self.app = app
        self._state = getattr(host, "state", None)
        self._args = args or getattr(self._state, "args", None)
        self._release = release
        self._engine_client: Any = getattr(self._state, "engine_client", None)
        # V0 has no `engine_core`, and V1 lists its engines only from 0.8.3.
        core = getattr(self._engine_client, "engine_core", None)
        #: How many data-parallel engines this server sends requests to.
        self.engines = len(getattr(core, "core_engines", ())) or 1
        #: Whether a request can be sent to an engine of our choice.
        self.can_address_engines = release >= RANK_ARGUMENT
        if release < REQUEST_ID_HEADER and self._engine_client is not None:
            self._wrap_generate(self._mark_request_id)
        if self.engines > 1 and RANK_ARGUMENT <= release < RANK_HEADER:
            self._wrap_generate(self._pass_rank)

    def headers(self) -> dict[str, str]:
        """What any request needs to get past the API key check."""
        flag = getattr(self._args, "api_key", None)
        flags = flag if isinstance(flag, list) else [flag]  # a list from 0.10.1
        variable = [os.environ.get("VLLM_API_KEY")]
        keys = flags + variable if self._release >= KEY_FLAG_BEATS_VARIABLE else variable + flags
        key = next(filter(None, keys), None)
        return {"authorization": f"Bearer {key}"} if key else {}

    def batch_limit(self) -> int:
        """The most requests that an engine runs at once."""
        return min(self._limit("max_num_seqs") or USUAL_BATCH_LIMIT, self.queue_limit())

    def queue_limit(self) -> int:
        """One engine's share of the requests that the server takes at once, from 0.29.0."""
        return max(1, (self._limit("max_num_queued_reqs") or sys.maxsize) // self.engines)

    def only_pools(self) -> bool:
        """Old releases have every route, and would let a chat kill an embedding model's engine."""
        return (
            getattr(getattr(self._state, "openai_serving_embedding", None), "_enabled", 0) is True
        )

    def harmful_options(self) -> tuple[str, ...]:
        """V0's engine can die of `prompt_logprobs` on a cached prefix, and `n` needs two places."""
        harmful = () if hasattr(self._engine_client, "engine_core") else ("prompt_logprobs",)
        return harmful if self.queue_limit() > 1 else (*harmful, "n")

    def begin_replay(self, engine: int) -> dict[str, str]:
        """Marks the current task's request as a replay for `engine`, and returns its headers."""
        _replay_engine.set(engine)
        headers = {**self.headers(), "x-request-id": f"{REPLAY_MARK}-{uuid.uuid4().hex}"}
        if self.engines > 1:
            headers["x-data-parallel-rank"] = str(engine)
        return headers

    def prefix_cache(self, metrics: str) -> PrefixCache:
        """From the front end's configuration, with the `/metrics` page filling its gaps.

        Neither is enough: the front end has no configuration before 0.8.5 and does not always
        learn the cache's size, while `--disable-log-stats` empties the page.
        """
        metric = _CACHE_METRIC.search(metrics)
        labels = dict(re.findall(r'(\w+)="([^"]*)"', metric[1])) if metric else {}
        config = getattr(getattr(self._engine_client, "vllm_config", None), "cache_config", None)

        def fact(name: str) -> str:
            value = getattr(config, name, None)
            return labels.get(name, "") if value is None else str(value)

        tokens, blocks, size = map(fact, ("kv_cache_size_tokens", "num_gpu_blocks", "block_size"))
        capacity = None
        if tokens.isdigit():
            capacity = int(tokens)
        elif blocks.isdigit() and size.isdigit():
            capacity = int(blocks) * int(size) // self.engines  # the blocks of all engines
        enabled = {"True": True, "False": False}.get(fact("enable_prefix_caching"))
        return PrefixCache(enabled, capacity)

    def _limit(self, name: str) -> int | None:
        config = getattr(
            getattr(self._engine_client, "vllm_config", None), "scheduler_config", None
        )
        return getattr(config, name, None) or getattr(self._args, name, None)

    def _wrap_generate(self, adjust: Any) -> None:
        """Stands in for a header that this release ignores. Other requests pass unchanged."""
        generate = self._engine_client.generate

        @functools.wraps(generate)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if _replay_engine.get(None) is None:
                return generate(*args, **kwargs)
            return adjust(generate, *args, **kwargs)

        self._engine_client.generate = wrapper

    @staticmethod
    def _mark_request_id(
        generate: Any, prompt: Any, params: Any, request_id: str, **kwargs: Any
    ) -> Any:
        return generate(prompt, params, request_id.replace("-", f"-{REPLAY_MARK}-", 1), **kwargs)

    @staticmethod
    def _pass_rank(generate: Any, *args: Any, **kwargs: Any) -> Any:
        return generate(*args, **kwargs, data_parallel_rank=_replay_engine.get())
