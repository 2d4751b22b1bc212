"""Generated merges, judged by the calls that the merged programs make."""

import json
import sys

from harness import REPO, VPATCH_BIN
from install_rig import run


def test_no_generated_merge_is_wrong():
    bench = [sys.executable, REPO / "benches/merge_oracle.py", "--merges=300", "--json"]
    done = run(*bench, env={"VPATCH_BIN": VPATCH_BIN})
    counts = json.loads(done.stdout)
    assert "rebase wrong" not in counts, done.stderr
    assert counts["rebase right"] > 1.3 * counts["git right"]
    # The judge can tell a wrong merge: git makes some.
    assert counts["git wrong"] > 2
