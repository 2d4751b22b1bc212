"""Records which lines of the patches run, for `vllm-patch run --coverage`.

The file's first row says what to watch. Each event is appended at once, as a row of its own and
only the first time, so a kill loses nothing. It takes no lock, so a fork may come at any moment.
"""

import atexit
import dis
import json
import os
import sys
import threading
from types import CodeType, FrameType

# `typing` is slow to import, and every Python of the server imports this.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

#: Files in which an `__init__` is given a function that a compiler is about to read, with the name
#: of that parameter and of the event. Python never runs such a function's lines.
COMPILERS = {
    "/torch/_dynamo/symbolic_convert.py": ("f_code", "compiled"),
    "/triton/runtime/jit.py": ("fn", "kernel"),
}


def own_lines(code: CodeType) -> "set[int]":
    return {line for _, line in dis.findlinestarts(code) if line}


def with_nested(code: CodeType) -> "Iterator[CodeType]":
    yield code
    for constant in code.co_consts:
        # Python 3.14 evaluates annotations only on demand.
        if isinstance(constant, CodeType) and constant.co_name != "__annotate__":
            yield from with_nested(constant)


class Log:
    """The coverage file. It is opened for each row, since a daemon may close what is left open."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._unwritten: list[str] = []
        self._has_failed = False
        atexit.register(self.flush)

    def write(self, event: str, **details: object) -> None:
        try:
            with open("/proc/self/comm", errors="replace") as comm:
                process = comm.read().strip()
        except OSError:
            process = "python"
        row = {"event": event, "pid": os.getpid(), "process": process, **details}
        self._unwritten.append(json.dumps(row) + "\n")
        self.flush()

    def flush(self) -> None:
        """Rows that cannot be written, as for want of a descriptor, go with the next."""
        rows = []
        try:
            while self._unwritten:
                rows.append(self._unwritten.pop())
        except IndexError:  # Another thread has taken the last.
            pass
        try:
            with open(os.open(self._path, os.O_WRONLY | os.O_APPEND), "wb", buffering=0) as file:
                file.write("".join(rows).encode())
        except OSError as error:
            self._unwritten += rows
            if rows and not self._has_failed:
                self._has_failed = True
                warn(error)


class Module:
    """A patched file, and those of its lines that this process has yet to report."""

    def __init__(self, log: Log, index: int, entry: "dict[str, Any]") -> None:
        self._log, self._index, self._entry = log, index, entry
        self._watched = frozenset(entry["lines"])
        self._uncalled = {event: set(self._watched) for event in ("call", "lambda")}
        self._lines: dict[CodeType, set[int]] = {}
        self._compiled: set[CodeType] = set()
        self._has_loaded = False
        self.unseen = set(self._watched)

    def lines_of(self, code: CodeType) -> "set[int]":
        if code not in self._lines:
            self._lines[code] = (own_lines(code) | {code.co_firstlineno}) & self._watched
        return self._lines[code]

    def start(self, code: CodeType) -> None:
        if code.co_name == "<module>" and not self._has_loaded:
            self._has_loaded = True
            lines = {line for one in with_nested(code) for line in own_lines(one)}
            self._write("import" if self._is_unchanged() else "changed", lines & self._watched)
        elif code.co_name == "<lambda>" or not code.co_name.startswith(("<", "__annotate__")):
            event, line = "lambda" if code.co_name == "<lambda>" else "call", code.co_firstlineno
            if line in self._uncalled[event]:
                self._uncalled[event].discard(line)
                self._write(event, {line})

    def reach(self, line: int) -> None:
        if line in self.unseen:
            self.unseen.discard(line)
            self._write("line", {line})

    def compile(self, code: CodeType, event: str) -> None:
        if code not in self._compiled and self.lines_of(code):
            self._compiled.add(code)
            self._write(event, self.lines_of(code))

    def _is_unchanged(self) -> bool:
        try:
            now = os.stat(self._entry["path"])
        except OSError:
            return False
        return bool([now.st_size, now.st_mtime_ns] == self._entry["stamp"])

    def _write(self, event: str, lines: "set[int]") -> None:
        self._log.write(event, file=self._index, lines=sorted(lines))


class Files(dict):  # type: ignore[type-arg]
    """By a code object's file name: a `Module`, an entry of `COMPILERS`, or `None`."""

    def __init__(self, log: Log, entries: "list[dict[str, Any]]") -> None:
        self._modules = {one["path"]: Module(log, n, one) for n, one in enumerate(entries)}
        self._names = {os.path.basename(path) for path in self._modules}

    def __missing__(self, name: str) -> "Module | tuple[str, str] | None":
        found: Module | tuple[str, str] | None = None
        if name.rpartition("/")[2] in self._names:
            found = self._modules.get(os.path.realpath(name))
        self[name] = found or next(
            (key for end, key in COMPILERS.items() if name.endswith(end)), None
        )
        return self[name]  # type: ignore[no-any-return]

    def note_compiled(self, frame: FrameType, parameter: str, event: str) -> None:
        given = frame.f_locals.get(parameter)
        code = getattr(given, "__code__", given)
        module = self[code.co_filename] if isinstance(code, CodeType) else None
        if isinstance(module, Module):
            module.compile(code, event)  # type: ignore[arg-type]


def monitor(files: Files, log: Log) -> None:
    """From Python 3.12. Each event switches itself off, so a warm server pays nothing."""
    monitoring = getattr(sys, "monitoring")  # noqa: B009
    # Debuggers, coverage.py and profilers expect the first three to be free.
    tool = next((tool for tool in (4, 3) if monitoring.get_tool(tool) is None), None)
    if tool is None:
        return log.write("displaced")

    def on_start(code: CodeType, _: int) -> object:
        file = files[code.co_filename]
        if isinstance(file, Module):
            file.start(code)
            if file.lines_of(code):
                monitoring.set_local_events(tool, code, monitoring.events.LINE)
        elif file and code.co_name == "__init__":
            files.note_compiled(sys._getframe(1), *file)
            return None
        return monitoring.DISABLE

    def on_line(code: CodeType, line: int) -> object:
        files[code.co_filename].reach(line)
        return monitoring.DISABLE

    monitoring.use_tool_id(tool, "vllm-patch")
    monitoring.register_callback(tool, monitoring.events.PY_START, on_start)
    monitoring.register_callback(tool, monitoring.events.LINE, on_line)
    monitoring.set_events(tool, monitoring.events.PY_START)
    # Python takes this module apart after the last exit handler, which is this one.
    atexit.register(monitoring.set_events, tool, 0)
    atexit.register(monitoring.register_callback, tool, monitoring.events.LINE, None)


def trace(files: Files, log: Log) -> None:
    """Before Python 3.12. Every call comes here, but only patched functions are traced by line."""

    def on_call(frame: FrameType, *_: object) -> "Any":
        file = files[frame.f_code.co_filename]
        if file is None:
            return None
        code = frame.f_code
        if isinstance(file, Module):
            file.start(code)
            return None if file.unseen.isdisjoint(file.lines_of(code)) else on_line
        if code.co_name == "__init__":
            files.note_compiled(frame, *file)
        return None

    def on_line(frame: FrameType, event: str, _: object) -> "Any":
        if event == "line":
            files[frame.f_code.co_filename].reach(frame.f_lineno)
        return on_line

    class Watchdog:
        """A thread has one tracer. This checks that it is ours: as it is set from Python, and for
        those that are set from C, at each import and at exit."""

        has_reported = False

        def find_spec(self, *_: object, **__: object) -> None:
            if sys.gettrace() is None and threading.get_ident() != threading.main_thread().ident:
                settrace(on_call)  # `threading` has not started this thread.
            self.check()

        def settrace(self, tracer: "Any") -> None:
            settrace(tracer)
            self.check()

        def check(self) -> None:
            if sys.gettrace() is not on_call and not self.has_reported:
                self.has_reported = True
                log.write("displaced")

    watchdog, settrace = Watchdog(), sys.settrace
    sys.settrace = watchdog.settrace
    sys.meta_path.insert(0, watchdog)
    atexit.register(settrace, None)
    atexit.register(sys.meta_path.remove, watchdog)
    atexit.register(watchdog.check)
    threading.settrace(on_call)
    sys.settrace(on_call)


def warn(error: Exception) -> None:
    print(f"vllm-patch: process {os.getpid()} cannot record coverage: {error}", file=sys.stderr)


def start(path: str) -> None:
    log = Log(path)
    try:
        with open(path, "rb") as file:
            files = Files(log, json.loads(file.readline())["watched"])
    except (OSError, ValueError, KeyError) as error:
        return warn(error)
    can_monitor = hasattr(sys, "monitoring")
    log.write("start" if can_monitor else "start-old")
    (monitor if can_monitor else trace)(files, log)
