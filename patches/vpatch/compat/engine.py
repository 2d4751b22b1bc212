"""What both engines have: the release, the data-parallel rank and the form of request ids."""

from __future__ import annotations

import re
import sys
from importlib import metadata
from typing import Any, NamedTuple

_RANDOM_SUFFIX = re.compile(r"-[0-9a-f]{8}$")
# V1 puts a sample's number before the id, and V0 after it.
_SAMPLE = re.compile(r"(\d+)_(.+)|(.+)_parallel_sample_(\d+)")
# Routes that take a list of prompts number each one, even an only one.
_PROMPT = re.compile(r"((?:cmpl|embd|pool|pooling|classify|score|rerank)-.+)-(\d+)")


class ClientId(NamedTuple):
    """The `id` of a response, and which part of that response an engine's request is."""

    id: str
    prompt_index: int
    sample_index: int


def version() -> str:
    try:
        return metadata.version("vllm")  # 0.6.3's own `__version__` is "dev"
    except metadata.PackageNotFoundError:
        return str(sys.modules["vllm"].__version__)


def dp_rank(parallel_config: Any) -> int:
    """From 0.14.0 the engines of a dense model all have rank 0, and differ only in index."""
    rank = getattr(parallel_config, "data_parallel_rank", 0)
    return int(getattr(parallel_config, "data_parallel_index", rank))


def adapter(request: Any) -> str | None:
    """The name of its LoRA adapter."""
    return getattr(request.lora_request, "lora_name", None)


def ids_are_randomised() -> bool:
    """Whether the front end appends random digits to each id, as it does from 0.14.0."""
    request_type = sys.modules["vllm.v1.engine"].EngineCoreRequest
    disabled = getattr(sys.modules["vllm.envs"], "VLLM_DISABLE_REQUEST_ID_RANDOMIZATION", False)
    return hasattr(request_type, "external_req_id") and not disabled


def client_id(engine_id: str, randomised: bool) -> ClientId:
    """Undoes what the front end added to the id that it shows the client."""
    name, prompt, sample = engine_id, "0", "0"
    if found := _SAMPLE.fullmatch(name):
        name, sample = found[2] or found[3], found[1] or found[4]
    if randomised:
        name = _RANDOM_SUFFIX.sub("", name)
    if found := _PROMPT.fullmatch(name):
        name, prompt = found.groups()
    return ClientId(name, int(prompt), int(sample))
