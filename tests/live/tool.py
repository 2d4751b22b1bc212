"""The commands that measure, as a test runs them."""

import json
import subprocess

from harness import VPATCH_BIN


def tool(*arguments):
    command = [VPATCH_BIN, *map(str, arguments), "--json"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
