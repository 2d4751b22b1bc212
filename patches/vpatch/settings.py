"""Reads the patches' environment variables, and gives out their loggers.

Every reader takes a variable's name followed by its aliases; the first that is set wins. An empty
value counts as unset, as it does in a launch script's `NAME=${NAME:-}`.
"""

from __future__ import annotations

import logging
import math
import os
from contextlib import suppress
from typing import Mapping, TypeVar

T = TypeVar("T")

SWITCH = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("0", "false", "no", "off"), False),
}


class SettingError(ValueError):
    """A variable's value makes no sense. Left uncaught, so that it stops start-up."""

    def __init__(self, name: str, value: str, expected: str) -> None:
        super().__init__(name, value, expected)  # all three, so that it survives pickling

    def __str__(self) -> str:
        return "vllm-patch: {}={!r}: expected {}".format(*self.args)


def logger(patch: str) -> logging.Logger:
    """A child of vLLM's logger, so that the operator's logging configuration applies."""
    return logging.getLogger(f"vllm.vpatch.{patch}")


def lookup(*names: str) -> tuple[str, str] | None:
    """The name and value of the first of these variables that is set."""
    for name in names:
        value = os.environ.get(name, "").strip()
        if value:
            return name, value
    return None


def text(*names: str) -> str | None:
    """A free-form value, such as a path."""
    found = lookup(*names)
    return found[1] if found else None


def choice(*names: str, options: Mapping[str, T], default: T) -> T:
    """What `options` maps the value to, whatever its case."""
    found = lookup(*names)
    if not found:
        return default
    name, value = found
    if value.lower() not in options:
        raise SettingError(name, value, "one of " + ", ".join(options))
    return options[value.lower()]


def flag(*names: str, default: bool = False) -> bool:
    """An on or off switch."""
    return choice(*names, options=SWITCH, default=default)


def integer(*names: str, default: int, minimum: int | None = None) -> int:
    """A whole number, no less than `minimum`."""
    found = lookup(*names)
    if not found:
        return default
    name, value = found
    try:
        number = int(value)
    except ValueError:
        raise SettingError(name, value, "a whole number") from None
    if minimum is not None and number < minimum:
        raise SettingError(name, value, f"{minimum} or more")
    return number


def positive(*names: str) -> float | None:
    """A number above zero, which may have a fraction."""
    found = lookup(*names)
    if not found:
        return None
    with suppress(ValueError):
        if 0 < float(found[1]) < math.inf:
            return float(found[1])
    raise SettingError(*found, "a number above 0")
