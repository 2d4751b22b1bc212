#!/usr/bin/env python3
"""What the checks say of each whole diff from one listed release to the next.

A release runs, so a failure here is a false alarm. Each warning is printed, to be read.
"""

from __future__ import annotations

import json
import subprocess
import tempfile
from pathlib import Path

from binary import RELEASES, vllm_patch, wheel
from upstream import History


def main() -> None:
    failures = warnings = 0
    with tempfile.TemporaryDirectory() as folder:
        history, diff = History(Path(folder, "git")), Path(folder, "release.diff")
        for old, new in zip(RELEASES, RELEASES[1:]):
            diff.write_bytes(history.diff(old, new, "--find-renames"))
            command = [vllm_patch(), "check", str(diff), "--wheel", str(wheel(old)), "--json"]
            report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
            (patch,) = report["packages"][0]["patches"]
            for reason in {
                e["reason"] for e in patch["edits"] if e["outcome"] != "applied" and "reason" in e
            }:
                print(f"{new}: FAILURE {reason}", flush=True)
            for one in patch.get("warnings", []):
                when = "at load" if one["breaks_at_load"] else "later"
                print(f"{new}: {one['file']}:{one['line']} ({when}): {one['message']}", flush=True)
            failures += not report["ok"]
            warnings += len(patch.get("warnings", []))
    print(f"{len(RELEASES) - 1} diffs: {failures} failed, {warnings} warnings")


if __name__ == "__main__":
    main()
