"""Where the harness finds the checkout and the tool, and keeps what it downloads."""

import os
from pathlib import Path

REPO = Path(__file__).resolve().parents[3]
CACHE = Path(os.environ.get("VPATCH_TEST_CACHE") or Path.home() / ".cache/vllm-patch-tests")
VPATCH_BIN = Path(os.environ.get("VPATCH_BIN") or REPO / "target/debug/vllm-patch").absolute()
