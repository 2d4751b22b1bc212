"""One `vllm serve` process group on loopback: start it, talk to it, read its log, end it."""

import json
import os
import re
import signal
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage, HTTPSConnection
from pathlib import Path
from typing import Any

from .model import model_path
from .releases import MODEL, RECIPES
from .venvs import Venv

START_S = 900
REQUEST_S = 300
STOP_S = 30

ENV = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: loopback is the node's address
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "",  # without bytecode every start takes minutes
}
FLAGS = ["--host=127.0.0.1", "--max-model-len=2048", "--enable-prefix-caching"]


class ServerExited(Exception):
    """The server ended while a test was waiting for it."""


@dataclass(frozen=True)
class Reply:
    """An HTTP response."""

    status: int
    headers: HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class Server:
    """A started server, run in the folder `work`, where relative paths in its settings lead.

    The client methods follow the flags: `--uds=`, `--ssl-certfile=` and `--api-key=`.
    """

    def __init__(
        self,
        venv: Venv,
        launcher: Sequence[str],
        site: Path,
        work: Path,
        flags: Sequence[str],
        env: Mapping[str, str],
        module: str | None = None,
    ) -> None:
        self.release, self.site, self.work = venv.release, site, work
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        #: Each status that `/v1/models` went through while `wait_ready` watched it.
        self.readiness: list[int] = []
        self._options = dict(flag.split("=", 1) for flag in flags if "=" in flag)
        recipe = RECIPES[venv.release]
        command = [
            str(venv.python),
            "-m",
            module or recipe.module,
            "serve",
            model_path(venv),
            f"--served-model-name={MODEL}",
            f"--port={self.port}",
        ]
        self._has_shim = recipe.shim is not None
        folders = [env.get("PYTHONPATH"), recipe.shim or os.environ.get("PYTHONPATH")]
        paths = {"PYTHONPATH": os.pathsep.join(map(str, filter(None, folders)))}
        cache = {"VLLM_CACHE_ROOT": str(venv.root / "vllm-cache")}
        with open(work / "server.log", "wb") as log:
            self.process = subprocess.Popen(
                [*launcher, *command, *FLAGS, *recipe.flags, *flags],
                env={**os.environ, **ENV, **recipe.env, **cache, **env, **paths},
                cwd=work,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def log(self) -> str:
        """Everything that the server has printed so far."""
        return (self.work / "server.log").read_text(errors="replace")

    def connect(self) -> HTTPConnection:
        """A new connection, for a test that streams or hangs up."""
        if certificate := self._options.get("--ssl-certfile"):
            trust = ssl.create_default_context(cafile=certificate)
            return HTTPSConnection("127.0.0.1", self.port, timeout=REQUEST_S, context=trust)
        if path := self._options.get("--uds"):
            return _UnixConnection(path)
        return HTTPConnection("127.0.0.1", self.port, timeout=REQUEST_S)

    def request(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        sent = {"Content-Type": "application/json"}
        if key := self._options.get("--api-key"):
            sent["Authorization"] = f"Bearer {key}"
        with closing(self.connect()) as connection:
            payload = None if body is None else json.dumps(body)
            connection.request(method, path, payload, {**sent, **(headers or {})})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path: str) -> Reply:
        return self.request("GET", path)

    def chat(self, content: str, **fields: Any) -> Any:
        """The greedy chat completion of one user message."""
        messages = [{"role": "user", "content": content}]
        return self._generate("/v1/chat/completions", {"messages": messages, **fields})

    def complete(self, prompt: str | list[int], **fields: Any) -> Any:
        """The greedy completion of a prompt."""
        return self._generate("/v1/completions", {"prompt": prompt, **fields})

    def _generate(self, path: str, fields: Mapping[str, Any]) -> Any:
        model = self._options.get("--served-model-name", MODEL)
        body = {"model": model, "temperature": 0, "max_tokens": 4, **fields}
        reply = self.request("POST", path, body)
        assert reply.status == 200, reply.body
        return reply.json()

    def wait_until(self, condition: Callable[[], object], timeout_s: float = START_S) -> None:
        """Polls `condition`, which may fail to connect at first, for as long as the server runs."""
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            with suppress(ConnectionError, FileNotFoundError):
                if condition():
                    return
            if self.process.poll() is not None:
                raise ServerExited(f"exit code {self.process.returncode}\n{self.log()[-6000:]}")
            time.sleep(0.1)
        raise TimeoutError(f"still waiting after {timeout_s} s\n{self.log()[-6000:]}")

    def wait_ready(self) -> None:
        """Waits for a 200 from `/v1/models`, and checks that the vLLM in `site` serves."""

        def ready() -> bool:
            status = self.get("/v1/models").status
            if self.readiness[-1:] != [status]:
                self.readiness.append(status)
            return status == 200

        self.wait_until(ready)
        loaded = set(re.findall(r"cpushim: vLLM is (\S+)", self.log()))
        wanted = {(self.site / "vllm/__init__.py").resolve()}
        assert not self._has_shim or {Path(file).resolve() for file in loaded} == wanted, loaded

    def stop(self) -> None:
        """Sends SIGTERM as an orchestrator would, then kills whatever is left of the group."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_S)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class _UnixConnection(HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(REQUEST_S)
        self.sock.connect(self._path)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
