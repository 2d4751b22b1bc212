"""Chooses the prompts to replay from a dataset file."""

from __future__ import annotations

import os
import random
from typing import Iterable

from . import jsonstream, records
from .config import Precache
from .log import log
from .prompt import Prompt

MALFORMED_TO_NAME = 5


class Unreadable(Exception):
    """The dataset is missing, or gives no prompt."""


def load(mode: Precache) -> list[Prompt]:
    """Blocks for as long as the file takes to read, but lets other threads run."""
    if not mode.dataset:
        raise Unreadable("PRECACHE_DATASET is not set")
    path = os.path.expanduser(mode.dataset)
    try:
        with open(path, encoding="utf-8-sig") as file:
            prompts = _usable(path, jsonstream.records(file))
    except OSError as fault:
        raise Unreadable(f"{path}: {fault.strerror}") from None
    except UnicodeDecodeError:
        raise Unreadable(f"{path} is not UTF-8 text: unpack it, or save it as UTF-8") from None
    except jsonstream.InvalidJson as fault:
        raise Unreadable(f"{path} is not valid JSON or JSON Lines: {fault}") from None
    if not prompts:
        raise Unreadable(f"{path} has no usable record")
    return _choose(prompts, mode)


def _usable(path: str, found: Iterable[tuple[int, object]]) -> list[Prompt]:
    prompts = []
    number = malformed = 0
    for number, (line, record) in enumerate(found, 1):
        origin = f"record {number} (line {line})"
        try:
            fields = records.request_fields(record)
        except records.Malformed as fault:
            malformed += 1
            if malformed <= MALFORMED_TO_NAME:
                log.warning("%s: %s is left out: %s", path, origin, fault)
            continue
        if fields:
            prompts.append(Prompt(origin, fields))
    log.info("%s: %d records, %d usable, %d malformed", path, number, len(prompts), malformed)
    return prompts


def _choose(prompts: list[Prompt], mode: Precache) -> list[Prompt]:
    random.Random(mode.seed).shuffle(prompts)
    chosen = prompts[: mode.num_prompts]
    if mode.subset:
        longest_first = sorted(range(len(chosen)), key=lambda index: -chosen[index].length())
        chosen = [chosen[index] for index in sorted(longest_first[: mode.subset])]
    return chosen
