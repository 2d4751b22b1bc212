"""Requests that take the server down each path where it compiles or sets up on first use.

Kernels are compiled for each way of sampling, and many for each class of batch size too. A batch
is one request with a list of prompts.
"""

from __future__ import annotations

import random
from dataclasses import dataclass, replace
from typing import Any, Iterator

from . import routes
from .prompt import Prompt
from .synthetic import WORDS

DECODE_STEPS = 4
#: Samplers choose their kernels by batch size only below this.
LARGEST_FOR_EACH = 128
#: vLLM takes no more prompts in one request.
LARGEST = 1024

_TOP_P = {"temperature": 0.7, "top_p": 0.9}
_TOP_K = {"temperature": 0.7, "top_k": 20}
_BOTH = {**_TOP_K, **_TOP_P}
_PENALTIES = {"presence_penalty": 0.5, "frequency_penalty": 0.5, "repetition_penalty": 1.1}
_SCHEMA = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
_FORMAT = {"type": "json_schema", "json_schema": {"name": "word", "schema": _SCHEMA}}

#: By name, the options of requests that go alone.
_ALONE: dict[str, list[dict[str, Any]]] = {
    "temperature": [{"temperature": 1}, {"temperature": 0.7}],
    "top_p": [_TOP_P],
    "top_k": [_TOP_K, _BOTH],
    "min_p": [{"temperature": 0.7, "min_p": 0.05}],
    "seed": [{**one, "seed": 1} for one in [{"temperature": 0.7}, _TOP_P, _TOP_K, _BOTH]],
    "n": [{"temperature": 0.7, "n": 2}],
    "penalties": [{"temperature": 0.7, **_PENALTIES}],
    "logit_bias": [{"temperature": 0, "logit_bias": {"100": 1}}],
    "min_tokens": [{"min_tokens": 2, "ignore_eos": False}],
    "bad_words": [{"temperature": 0, "bad_words": ["salt water"]}],
    "stop": [{"stop": ["salt water"]}],
    # One for each width that Triton compiles for, up to the 20 that vLLM allows by default.
    "logprobs": [{"logprobs": True, "top_logprobs": count} for count in (0, 1, 2, 5, 10, 15, 20)],
    "prompt_logprobs": [{"prompt_logprobs": 1}],
    "json_object": [{"response_format": {"type": "json_object"}}],
    "json_schema": [{"response_format": _FORMAT}],
    "stream": [{"stream": True}],
}
#: By name, the options of the parts of a batch. A seed keeps the batch from FlashInfer's sampler,
#: which is the same for every size, and so reaches Triton's, which is not.
_TOGETHER: dict[str, list[dict[str, Any]]] = {
    "greedy": [{}],
    "top_p": [{**_TOP_P, "seed": 1}],
    "top_k": [{**_TOP_K, "seed": 1}],
    "top_k with top_p": [{**_BOTH, "seed": 1}],
    "mixed": [{**_TOP_P, "seed": 1}, {**_TOP_K, **_PENALTIES, "logprobs": 5}],
}
_UP_TO_THE_LIMIT = ("greedy", "mixed")


@dataclass(frozen=True)
class Round:
    """Requests that are sent at once."""

    prompts: list[Prompt]
    max_tokens: int = DECODE_STEPS


@dataclass(frozen=True)
class Path:
    name: str
    rounds: list[Round]


class Paths:
    """The paths of a server that runs up to `limit` requests at once."""

    def __init__(self, seed: int, limit: int, max_model_len: int) -> None:
        self._random = random.Random(f"paths {seed}")
        self._words = WORDS.split()
        self._limit = min(limit, LARGEST)
        self._most_tokens = max(1, max_model_len // 2)

    def generating(self, without: tuple[str, ...]) -> Iterator[Path]:
        for name, variants in _ALONE.items():
            if name not in without:
                yield Path(name, [Round([replace(self.chat(), options=one)]) for one in variants])
        for name, parts in _TOGETHER.items():
            largest = self._limit if name in _UP_TO_THE_LIMIT else LARGEST_FOR_EACH
            rounds = [self._batch(size, parts) for size in self._sizes() if size <= largest]
            yield Path(f"{name} batches", rounds)

    def pooling(self, route: str) -> Iterator[Path]:
        """`route` is one that is known to work."""
        for each in routes.POOLING:
            yield Path(each, [Round([self.chat().to(each)])])
        batches = [Prompt("", {"input": self._texts(size)}).to(route) for size in self._sizes()]
        yield Path("batches", [Round([batch]) for batch in batches])

    def chat(self) -> Prompt:
        return Prompt(
            "a plain prompt", {"messages": [{"role": "user", "content": self._texts(1)[0]}]}
        )

    def _sizes(self) -> list[int]:
        """Powers of two; and the limit, and one less, as Triton tells multiples of 16 apart."""
        sizes = {2**power for power in range(1, LARGEST_FOR_EACH.bit_length())}
        return sorted(
            size for size in {*sizes, self._limit - 1, self._limit} if 1 < size <= self._limit
        )

    def _batch(self, size: int, parts: list[dict[str, Any]]) -> Round:
        texts = self._texts(size)
        prompts = [
            Prompt("", {"prompt": texts[index :: len(parts)]}, routes.COMPLETIONS, options)
            for index, options in enumerate(parts)
        ]
        # They reach the engine one by one, and the first must still be running when the last does.
        return Round(prompts, min(DECODE_STEPS + size // 4, self._most_tokens))

    def _texts(self, count: int) -> list[str]:
        lengths = (self._random.randint(2, 6) for _ in range(count))
        return [" ".join(self._random.choices(self._words, k=length)) for length in lengths]
