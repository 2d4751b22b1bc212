"""The keywords that each command takes. `vllm-patch COMMAND --help` says what they do."""

from __future__ import annotations

from typing import Iterable, TypedDict

from ._binary import StrPath


class Overlay(TypedDict, total=False):
    overlay: StrPath | None
    package: str | None
    assume_version: str | None


class Target(Overlay, total=False):
    root: StrPath | None
    python: StrPath | None


class Diffs(TypedDict, total=False):
    strip: int | None
    fuzz: int
    exclude: str | Iterable[str]


class CacheKey(TypedDict, total=False):
    no_cache_key: bool


class Leniency(TypedDict, total=False):
    allow: str | Iterable[str]
    no_python_check: bool


class Checks(Diffs, CacheKey, Leniency, total=False):
    strict: bool
    types: bool


class Activate(Overlay, Checks, total=False):
    force: bool
    locked: StrPath | None


class Change(Activate, Target, total=False):
    dry_run: bool


class Check(Target, Checks, total=False):
    release: str | Iterable[str]
    wheel: StrPath | Iterable[StrPath]
    offline: bool


class Verify(Target, Diffs, CacheKey, total=False):
    exact: bool
    all: bool
    locked: StrPath | None


class Rollback(Target, CacheKey, Leniency, total=False):
    force: bool


class Test(Checks, total=False):
    root: StrPath | None
    python: StrPath | None
    package: str | None
    assume_version: str | None
    only: str | Iterable[str]
    timeout: float


class Coverage(TypedDict, total=False):
    strict: bool
    lcov: StrPath | None
