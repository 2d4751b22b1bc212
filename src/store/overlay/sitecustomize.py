"""Puts a vllm-patch overlay in force. Python runs this as it starts, if the overlay is on its path.

Every Python that the command starts reads it, so it is quick, and runs on 3.6 and later.
vllm-patch writes over this copy: put your own `sitecustomize` anywhere else on the path.
"""

import fcntl
import os
import sys

# These are loaded already, and `importlib`, which gives them their public names, is not.
from _frozen_importlib import ModuleSpec, module_from_spec
from _frozen_importlib_external import PathFinder

SITE = ".vllm-patch-overlay/current"


class OverlayFinder:
    """Finds an overlay's packages before any others of those names.

    Without it, `python -m` and `python -c` would take a checkout in the current folder first. A
    package is loaded from the overlay's site, where the install's other folders are beside it.
    """

    def __init__(self) -> None:
        self._packages: dict[str, list[str]] = {}

    def packages_in(self, folder: str) -> "list[str]":
        if folder not in self._packages:
            is_overlay = os.path.isdir(os.path.join(folder, SITE))
            self._packages[folder] = os.listdir(folder) if is_overlay else []
        return self._packages[folder]

    def find_spec(self, name: str, path: object = None, _: object = None) -> "ModuleSpec | None":
        if path is not None or name == "sitecustomize":
            return None
        for folder in sys.path:
            if isinstance(folder, str) and name in self.packages_in(folder):
                spec = PathFinder.find_spec(name, [os.path.abspath(os.path.join(folder, SITE))])
                # A namespace package has parts elsewhere too, which only Python's own search finds.
                return spec if spec and spec.loader else None
        return None

    def invalidate_caches(self) -> None:
        self._packages.clear()


def mark_as_in_use() -> None:
    """The file stays open: `status` looks for that, and its lock keeps `cache prune` away."""
    try:
        fcntl.flock(os.open(__file__, os.O_RDONLY), fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return  # `cache prune` cannot lock it either, and so leaves it.


def run_the_hidden_one(finder: OverlayFinder) -> None:
    """Runs the `sitecustomize` that this one took the place of."""
    own = os.path.dirname(os.path.dirname(__file__))
    later = sys.path[sys.path.index(own) :] if own in sys.path else []
    spec = PathFinder.find_spec(__name__, [one for one in later if not finder.packages_in(one)])
    if spec and spec.loader:
        sys.modules[__name__] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


def main() -> None:
    mark_as_in_use()
    finder = OverlayFinder()
    others = [one for one in sys.meta_path if type(one).__name__ != OverlayFinder.__name__]
    sys.meta_path[:] = [finder, *others]
    # `vllm_patch.activate` loads this under another name, long after Python has started.
    if __name__ == "sitecustomize":
        if os.environ.get("VPATCH_COVERAGE"):
            __import__("sitecustomize.tracer").tracer.start(os.environ["VPATCH_COVERAGE"])
        run_the_hidden_one(finder)


main()
