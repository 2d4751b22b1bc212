"""`need`, by which a test says what it cannot run without.

Call it where the thing is used, be that a test, a fixture or a helper.
"""

import functools
import os
import shutil
import subprocess

import pytest

IS_ROOT = os.geteuid() == 0
UNSHARE = ["unshare", "--mount", *([] if IS_ROOT else ["--map-root-user"])]

#: Each program that a machine may lack, and how to get it.
PROGRAMS = {
    "actionlint": "micromamba install -c conda-forge actionlint",
    "buildah": "apt-get install buildah",
    "ip": "apt-get install iproute2",
    "logrotate": "apt-get install logrotate",
    "openssl": "apt-get install openssl",
    "prometheus": "apt-get install prometheus",
    "promtool": "apt-get install prometheus",
    "setpriv": "apt-get install util-linux",
    "strace": "apt-get install strace",
    "unshare": "apt-get install util-linux",
}
#: What a container or a kernel may forbid: its own needs, a command that tries it, and advice.
RIGHTS = {
    "mounts": (
        ["unshare"],
        [*UNSHARE, "mount", "-t", "tmpfs", "none", "/tmp"],
        "a mount namespace: allow user namespaces, or run as root with CAP_SYS_ADMIN",
    ),
    "network": (
        ["root", "unshare", "ip"],
        ["unshare", "--net", "ip", "link", "set", "lo", "up"],
        "a network namespace: run as root with CAP_SYS_ADMIN and CAP_NET_ADMIN",
    ),
    "tracing": (
        ["strace"],
        ["strace", "-o", "/dev/null", "true"],
        "the right to trace a child process: allow ptrace",
    ),
}
#: What `--quick` leaves out, even where the machine has it.
NOT_QUICK = {"downloads": "needs a download", "root": "needs root", "time": "takes long"}

#: The run's options, which `conftest.py` sets.
quick = require_tools = False


def need(*things):
    """Skips the test if one of `things` is missing, or with `--require-tools` fails it.

    Each is "downloads", "root", "time", or a key of `PROGRAMS` or of `RIGHTS`.
    """
    for thing in things:
        if quick and thing in NOT_QUICK:
            pytest.skip(f"{NOT_QUICK[thing]}: run without --quick")
    for thing in things:
        if thing in RIGHTS:
            need(*RIGHTS[thing][0])
        if advice := _missing(thing):
            if require_tools:
                pytest.fail(f"needs {advice}", pytrace=False)
            pytest.skip(f"needs {advice}")


@functools.lru_cache(maxsize=None)
def _missing(thing):
    """What to tell the user if the machine lacks `thing`, and otherwise None."""
    if thing in ("downloads", "time"):
        return None  # A download that fails is a failure, since the fault may be the tool's.
    if thing == "root":
        return None if IS_ROOT else "root: run the tests as root"
    if thing in RIGHTS:
        _, trial, advice = RIGHTS[thing]
        return advice if subprocess.run(trial, capture_output=True).returncode else None
    advice = f"{thing}: {PROGRAMS[thing]}"
    return None if shutil.which(thing) else advice
