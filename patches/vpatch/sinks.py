"""Where the recorders' lines go: a stream, or a file that may be shared and rotated."""

from __future__ import annotations

import errno
import fcntl
import io
import os
import stat
import time
from contextlib import contextmanager, suppress
from typing import Callable, Iterator, Protocol

from . import settings

#: Changes the first line of each write, so that any file that gets it stands alone.
Introduce = Callable[[bytes], bytes]

DEFAULT_KEEP = 5
#: How long a path may be out of reach, as it is while logrotate sets a new file's owner.
REOPEN_S = 5.0
#: These name a descriptor, and not the file that it may lead to.
_DESCRIPTORS = ("/dev/std", "/dev/fd/", "/proc/")


class Sink(Protocol):
    def write(self, lines: list[bytes], introduce: Introduce) -> None: ...

    def close(self) -> None: ...


class Stream:
    """A pipe, a terminal or standard output. Each line goes behind `prefix`."""

    def __init__(self, file: io.FileIO, prefix: bytes = b"") -> None:
        self._file = file
        self._prefix = prefix

    def write(self, lines: list[bytes], introduce: Introduce) -> None:
        # A pipe keeps only 4 KiB together. Processes share one descriptor, so `flock` would not do.
        with _locked(self._file, fcntl.lockf):
            lines = [introduce(lines[0]), *lines[1:]]
            _append(self._file, self._prefix + self._prefix.join(lines))

    def close(self) -> None:
        self._file.close()


class LogFile:
    """Whichever file is at `path` now. It is opened for each write, and so follows a rotation.

    With `most_bytes` it rotates the file itself, to `path.1` and on to `path.KEEP`.
    """

    def __init__(self, path: str, most_bytes: int | None = None, keep: int = DEFAULT_KEEP) -> None:
        self._path = os.path.abspath(path)
        self._most_bytes = most_bytes
        self._keep = keep

    def write(self, lines: list[bytes], introduce: Introduce) -> None:
        while lines:
            with self._open() as file, _locked(file, fcntl.flock):
                if not self._is_at_path(file):
                    continue
                piece = self._as_many_as_fit([introduce(lines[0]), *lines[1:]], file)
                if not piece:
                    self._rotate()
                    continue
                _append(file, b"".join(piece))
                # If it was moved just now, gzip may have read it already. Readers skip repeats.
                if self._is_at_path(file):
                    lines = lines[len(piece) :]

    def close(self) -> None:
        """It holds nothing open."""

    def _open(self) -> io.FileIO:
        deadline = time.monotonic() + REOPEN_S
        while time.monotonic() < deadline:
            with suppress(PermissionError, FileNotFoundError):
                return io.FileIO(self._path, "a")
            time.sleep(0.1)
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        return io.FileIO(self._path, "a")

    def _is_at_path(self, file: io.FileIO) -> bool:
        try:
            return os.path.samestat(os.fstat(file.fileno()), os.stat(self._path))
        except FileNotFoundError:
            return False

    def _as_many_as_fit(self, lines: list[bytes], file: io.FileIO) -> list[bytes]:
        """An empty file takes one line of any length."""
        if self._most_bytes is None:
            return lines
        size = os.fstat(file.fileno()).st_size
        for count, line in enumerate(lines):
            if size and size + len(line) > self._most_bytes:
                return lines[:count]
            size += len(line)
        return lines

    def _rotate(self) -> None:
        """The locked file moves last, so no other process can start on a new one meanwhile."""
        path, last = os.path.realpath(self._path), 1
        while last < self._keep and os.path.exists(f"{path}.{last}"):
            last += 1
        for number in range(last, 1, -1):
            os.replace(f"{path}.{number - 1}", f"{path}.{number}")
        if self._keep:
            os.replace(path, f"{path}.1")
        else:
            os.remove(path)


def file_sinks(variable: str, path: str) -> list[Sink]:
    """The file that `variable` names. A wrong path stops start-up; a full disk only warns."""
    megabytes = settings.positive("VPATCH_LOG_MAX_MB")
    keep = settings.integer("VPATCH_LOG_KEEP", default=DEFAULT_KEEP, minimum=0)
    try:
        file = io.FileIO(path, "a")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise settings.SettingError(
                variable, path, f"a file that can be written ({error.strerror})"
            ) from None
        settings.logger("log").warning("vllm-patch: %s is off: %s", variable, error)
        return []
    if path.startswith(_DESCRIPTORS) or not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        return [Stream(file)]
    file.close()
    if megabytes and not os.access(os.path.dirname(os.path.realpath(path)), os.W_OK):
        expected = "a file in a folder that can be written, as VPATCH_LOG_MAX_MB is set"
        raise settings.SettingError(variable, path, expected)
    return [LogFile(path, int(megabytes * 2**20) if megabytes else None, keep)]


@contextmanager
def _locked(file: io.FileIO, lock: Callable[[io.FileIO, int], object]) -> Iterator[None]:
    """Some file systems have no locks. An append to a local file is atomic without one."""
    with suppress(OSError):
        lock(file, fcntl.LOCK_EX)
    try:
        yield
    finally:
        with suppress(OSError):
            lock(file, fcntl.LOCK_UN)


def _append(file: io.FileIO, data: bytes) -> None:
    written = 0
    try:
        while written < len(data):
            written += os.write(file.fileno(), memoryview(data)[written:])
    except OSError:
        # A full disk leaves half a line, which is taken back unless this is a pipe.
        if half := written - (data.rfind(b"\n", 0, written) + 1):
            with suppress(OSError):
                file.truncate(file.tell() - half)
        raise
