"""A test run's servers. It runs one at a time, and a machine runs at most two."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import locks, overlay
from .paths import REPO
from .server import Server
from .venvs import Venv

SERVERS_PER_MACHINE = 2

PRECACHE_DATASET = REPO / "tests/fixtures/precache/sharegpt.json"
SHARED_FLAGS = ["--block-size=32"]
SHARED_ENV = {
    "VPATCH_PRECACHE": "1",
    "PRECACHE_DATASET": str(PRECACHE_DATASET),
    "PRECACHE_REQUIRE": "strict",
    "VPATCH_CACHE_TRACE": "trace.jsonl",
    "VPATCH_TRACE_RUN": "shared",
    "VPATCH_STEP_LOG": "steps.jsonl",
    "VPATCH_WORKER_STEP_LOG": "worker.jsonl",
}


class Lab(ExitStack):
    """Starts servers, and on exit leaves none behind. Each runs in a new folder under `work`."""

    def __init__(self, work: Path) -> None:
        super().__init__()
        self._work = work
        self._shared: Server | None = None
        self._shared_failures: dict[str, Exception] = {}

    @contextmanager
    def serve(
        self,
        release: str,
        *flags: str,
        env: Mapping[str, str] | None = None,
        patches: Sequence[str] = overlay.ALL_PATCHES,
        wait: bool = True,
        within: Callable[[Path], Sequence[str]] | None = None,
        module: str | None = None,
    ) -> Iterator[Server]:
        """A server of the caller's own. Write each flag as `--name=value`.

        `within` is given the server's folder, and returns a command to start it with. `module`
        takes the place of the `vllm` command.
        """
        self._stop_shared()  # two runs that each held a slot and wanted another would deadlock
        venv = Venv(release)
        with locks.hold("server", SERVERS_PER_MACHINE):
            work = Path(tempfile.mkdtemp(prefix=f"vllm-{release}-", dir=self._work))
            site, launcher = venv.site_packages, list(within(work)) if within else []
            if patches:
                site = work / "overlay"
                launcher += overlay.launcher(venv, patches, site)
            server = Server(venv, launcher, site, work, flags, env or {}, module)
            try:
                if wait:
                    server.wait_ready()
                yield server
            finally:
                server.stop()

    def shared(self, release: str) -> Server:
        """The ready server with every patch on; its recorders write to `SHARED_ENV`'s files."""
        if release in self._shared_failures:
            raise self._shared_failures[release]
        if self._shared is None or self._shared.release != release:
            try:
                self._shared = self.enter_context(
                    self.serve(release, *SHARED_FLAGS, env=SHARED_ENV)
                )
            except Exception as failure:
                self._shared_failures[release] = failure
                raise
        return self._shared

    def _stop_shared(self) -> None:
        self.close()
        self._shared = None
