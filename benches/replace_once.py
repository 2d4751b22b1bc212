"""The peer that people write by hand: a patch script around `replace_once`.

`workloads.script` copies this file and appends a call of `main`. It imports as little as it can,
and reads and writes each file once, so that it is as quick as such a script gets.
"""

from __future__ import annotations

import os
import sys


def replace_once(path: str, text: str, old: str, new: str) -> str:
    if new in text:
        return text
    if text.count(old) != 1:
        sys.exit(f"{path}: expected the anchor once, found it {text.count(old)} times")
    return text.replace(old, new)


def read(path: str) -> str | None:
    if not os.path.exists(path):
        return None
    with open(path, encoding="utf-8") as file:
        return file.read()


def write(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)
    if "--compile" in sys.argv:
        import py_compile

        py_compile.compile(path, doraise=True)


def main(edits: dict[str, list[tuple[str, str]]], added: dict[str, str]) -> None:
    for path, pairs in edits.items():
        before = text = read(path)
        if text is None:
            sys.exit(f"{path}: no such file")
        for old, new in pairs:
            text = replace_once(path, text, old, new)
        if text != before:
            write(path, text)
    for path, text in added.items():
        if read(path) != text:
            write(path, text)
