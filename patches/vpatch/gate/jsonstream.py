"""Reads the records of a JSON or JSON Lines file one at a time.

`json.load` holds the GIL for a whole file, which on a large one freezes every route for seconds.
"""

from __future__ import annotations

import json
import re
import time
from typing import Any, Iterator, TextIO

CHUNK_CHARS = 1 << 18
MAX_RECORD_CHARS = 1 << 25

_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder()
# A record that a chunk's end has cut fails to parse this near that end, unless it is in a string.
_LONGEST_LITERAL = len("-Infinity")
# What people write that the parser's own message does not explain, by the text at the fault.
_HABITS = {
    ("//", "/*", "#"): "JSON has no comments",
    ("```",): "Remove the Markdown fence",
    ("'", "\u201c", "\u201d"): "JSON strings need plain double quotes",
    ("True", "False", "None"): "JSON has true, false and null, in lower case",
    ("}", "]"): "A value is missing, or a comma is one too many",
    ("version https://git-lfs",): "This is a Git LFS pointer: run git lfs pull",
}


class InvalidJson(ValueError):
    """Says where and why, and quotes nothing from the file."""


def records(file: TextIO) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line number. A top-level array gives its items instead."""
    reader = _Reader(file)
    while reader.peek():
        if reader.take("["):
            yield from _items(reader)
        else:
            yield reader.value()


def _items(reader: _Reader) -> Iterator[tuple[int, Any]]:
    while not reader.take("]"):
        yield reader.value()
        if not reader.take(",") and reader.peek() != "]":
            raise reader.error("Expecting ',' or ']'")


class _Reader:
    """A cursor in a window that slides over the file."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._window = ""
        self._cursor = 0
        self._line = 1  # of the cursor
        self._column = 1

    def peek(self) -> str:
        """Skips white space, and returns the next character; nothing at the end of the file."""
        while True:
            space = _SPACE.match(self._window, self._cursor)
            assert space
            self._advance(space.end())
            if self._cursor < len(self._window) or not self._read_more():
                return self._window[self._cursor : self._cursor + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        if found:
            self._advance(self._cursor + 1)
        return found

    def value(self) -> tuple[int, Any]:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._cursor)
            except json.JSONDecodeError as fault:
                cut = fault.msg.startswith("Unterminated") or self._near_end(fault.pos)
                if cut and self._read_more():
                    continue
                self._advance(fault.pos)
                raise self.error(re.sub(r"( starting)? at$", "", fault.msg)) from None
            except RecursionError:
                raise self.error("Nested too deeply") from None
            if self._near_end(end) and self._read_more():  # a number may go on
                continue
            line = self._line
            self._advance(end)
            return line, value

    def error(self, cause: str) -> InvalidJson:
        if self._cursor == len(self._window):
            cause = "The file ends too soon"
        for starts, advice in _HABITS.items():
            if self._window.startswith(starts, self._cursor):
                cause += f". {advice}"
        return InvalidJson(f"line {self._line}, column {self._column}: {cause}")

    def _near_end(self, position: int) -> bool:
        return len(self._window) - position <= _LONGEST_LITERAL

    def _advance(self, position: int) -> None:
        newline = self._window.rfind("\n", self._cursor, position)
        if newline < 0:
            self._column += position - self._cursor
        else:
            self._line += self._window.count("\n", self._cursor, position)
            self._column = position - newline
        self._cursor = position

    def _read_more(self) -> bool:
        rest = self._window[self._cursor :]
        if len(rest) >= MAX_RECORD_CHARS:
            raise self.error(f"A record is longer than {MAX_RECORD_CHARS:,} characters")
        time.sleep(1e-6)  # hands the GIL to the server's thread, which otherwise waits 5 ms a turn
        # Doubling keeps the cost of a long record's retries linear.
        more = self._file.read(min(max(CHUNK_CHARS, len(rest)), MAX_RECORD_CHARS - len(rest)))
        if more:
            self._window, self._cursor = rest + more, 0
        return bool(more)
