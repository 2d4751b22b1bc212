"""Chooses the prompts to replay from a dataset file."""

from __future__ import annotations

import marshal
import os
import random
from typing import Iterable

from . import jsonstream, records
from .config import Precache
from .log import log
from .prompt import Prompt

MALFORMED_TO_NAME = 5
FIELDS_TO_NAME = 20


class Unreadable(Exception):
    """The dataset is missing, or gives no prompt."""


def load(mode: Precache) -> list[Prompt]:
    """Blocks for as long as the file takes to read, but lets other threads run."""
    if not mode.dataset:
        raise Unreadable("PRECACHE_DATASET is not set")
    path = os.path.expanduser(mode.dataset)
    try:
        with open(path, encoding="utf-8-sig") as file:
            usable = _usable(path, jsonstream.records(file))
    except OSError as fault:
        raise Unreadable(f"{path}: {fault.strerror}") from None
    except UnicodeDecodeError:
        raise Unreadable(f"{path} is not UTF-8 text: unpack it, or save it as UTF-8") from None
    except jsonstream.InvalidJson as fault:
        raise Unreadable(f"{path} is not valid JSON or JSON Lines: {fault}") from None
    if not usable:
        raise Unreadable(f"{path} has no usable record")
    random.Random(mode.seed).shuffle(usable)
    chosen = [Prompt(*marshal.loads(packed)) for packed in usable[: mode.num_prompts]]
    return _longest(chosen, mode.subset) if mode.subset else chosen


def _usable(path: str, found: Iterable[tuple[int, object]]) -> list[bytes]:
    """Packed, because the garbage collector would stop the server to walk millions of dicts."""
    usable = []
    unsent: set[str] = set()
    number = malformed = 0
    for number, (line, record) in enumerate(found, 1):
        origin = f"record {number} (line {line})"
        try:
            prompt = records.prompt_of(record, origin, unsent)
        except records.Malformed as fault:
            malformed += 1
            if malformed <= MALFORMED_TO_NAME:
                log.warning("%s: %s is left out: %s", path, origin, fault)
            continue
        if prompt:
            usable.append(marshal.dumps((origin, prompt.fields, prompt.route, prompt.options)))
    if unsent:
        names = ", ".join(sorted(unsent)[:FIELDS_TO_NAME])
        log.warning("%s: these fields are taken for columns, and not sent: %.500s", path, names)
    log.info("%s: %d records, %d usable, %d malformed", path, number, len(usable), malformed)
    return usable


def _longest(prompts: list[Prompt], count: int) -> list[Prompt]:
    """The `count` longest, in the order that they had."""
    by_length = sorted(range(len(prompts)), key=lambda index: -prompts[index].length())
    return [prompts[index] for index in sorted(by_length[:count])]
