"""`python -m vllm_patch` is the `vllm-patch` command."""

import os
import sys

from ._binary import find_binary

os.execv(find_binary(), ["vllm-patch", *sys.argv[1:]])
