#!/usr/bin/env python3
"""What the checks say of each whole diff from one listed release to the next.

A release runs, so an error here is a false alarm, or a fault on a path that upstream never took.
Each error and warning is printed, to be read.
"""

from __future__ import annotations

import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from binary import RELEASES, vllm_patch, wheel
from upstream import History


def main() -> None:
    counts: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        history, diff = History(Path(folder, "git")), Path(folder, "release.diff")
        for old, new in zip(RELEASES, RELEASES[1:]):
            diff.write_bytes(history.diff(old, new, "--find-renames"))
            command = [vllm_patch(), "check", str(diff), "--wheel", str(wheel(old)), "--json"]
            report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
            for one in report["findings"]:
                if one["severity"] != "note":
                    place = f"{one.get('file')}:{one.get('line')}"
                    print(f"{new}: {one['severity']} {one['code']}: {place}: {one['message']}")
                    counts[one["severity"], one["code"]] += 1
    print(f"{len(RELEASES) - 1} diffs: {dict(sorted(counts.items()))}")


if __name__ == "__main__":
    main()
