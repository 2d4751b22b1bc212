"""Kills a command at each system call that writes, with strace."""

import collections
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import VPATCH_BIN
from install_rig import run
from needs import UNSHARE, need

CALLS = "/^(open|write|fsync|fdatasync|rename|link|symlink|unlink|mkdir|rmdir|f?chmod)"
KILL, ERRORS = "signal=KILL", ["error=ENOSPC", "error=EIO"]
TRACE_LINE = re.compile(r"^(\d+) +(\w+)\((.*?)(?:\) += | <unfinished)", re.MULTILINE)


def for_each(points, check):
    need("time")
    assert len(points) >= 20
    print(len(points), "points")

    def named(point):
        try:
            check(point)
        except AssertionError as error:
            raise AssertionError(f"at {point}") from error

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(named, points))


def kill_everywhere(stage, command, check):
    """Calls `check` with a copy of `stage` in which `command` was killed, for each point."""
    need("tracing")

    def traced(*flags):
        copy = Path(tempfile.mkdtemp(dir=stage.parent), "stage")
        run("cp", "-a", stage, copy)
        # A workdir or an overlay remembers paths, so each copy stands in for the stage.
        line = ["strace", "-fqy", "-o", copy.parent / "log", *flags, VPATCH_BIN, *command]
        in_place(copy, stage, *line, code=None)
        return copy, (copy.parent / "log").read_text()

    counts, points = collections.Counter(), []
    calls = TRACE_LINE.findall(traced("-e", f"trace={CALLS}")[1])
    for thread, call, arguments in (one for one in calls if one[0] == calls[0][0]):
        counts[thread, call] += 1
        if str(stage) in arguments and (not call.startswith("open") or "O_CREAT" in arguments):
            points.append((call, counts[thread, call]))

    def kill(point):
        copy, log = traced(
            "-e", f"trace={point[0]}", "-e", "inject={}:{KILL}:when={}".format(*point, KILL=KILL)
        )
        assert "killed by SIGKILL" in log
        check(copy)

    for_each(points, kill)


def in_place(copy, stage, *command, code=0):
    script = 'mount --bind "$0" "$1" && cd "$1" && shift && exec "$@"'
    return run(*UNSHARE, "sh", "-c", script, copy, stage, *command, code=code)
