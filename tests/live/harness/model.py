"""The model that the servers load, as a folder that they can read with no network and no home."""

import subprocess

from . import locks
from .paths import CACHE
from .releases import DEFAULT_MODEL, MODEL
from .venvs import Venv

FILES = [
    "config.json",
    "generation_config.json",
    "merges.txt",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
]
DOWNLOAD = """
import sys, huggingface_hub
for name in sys.argv[3:]:
    huggingface_hub.hf_hub_download(sys.argv[1], name, local_dir=sys.argv[2])
"""


def model_path(venv: Venv) -> str:
    """Downloads the default model on first use. Any other is left to vLLM to find."""
    if MODEL != DEFAULT_MODEL:
        return MODEL
    folder = CACHE / "model"
    with locks.hold("model"):
        # Each file is asked for by name, since a mirror of the hub may not list a commit's files.
        if missing := [name for name in FILES if not (folder / name).exists()]:
            subprocess.run([venv.python, "-c", DOWNLOAD, MODEL, folder, *missing], check=True)
    return str(folder)
