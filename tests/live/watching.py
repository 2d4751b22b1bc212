"""Runs `vllm-patch watch` on loopback, and reads its metrics."""

import re
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

from harness import VPATCH_BIN
from harness.server import free_port

#: Rows count after some seconds. The rest is for a machine that is busy.
WAIT_S = 30
SAMPLE = re.compile(r"vllm_patch_(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def unescaped(text):
    return re.sub(r"\\(.)", lambda found: found[1].replace("n", "\n"), text)


class Service:
    """A started process that answers HTTP. Leaving its block ends it."""

    def __init__(self, process, port):
        self.process, self.port = process, port

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def get(self, path):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=WAIT_S)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def wait_for(self, read, wanted=True):
        """Polls until `read()`, which may fail to connect at first, gives `wanted`."""
        deadline, found = time.monotonic() + WAIT_S, None
        while time.monotonic() < deadline:
            assert self.process.poll() is None, self.process.communicate()
            with suppress(ConnectionError):
                if (found := read()) == wanted:
                    return
            time.sleep(0.1)
        raise AssertionError(f"waited for {wanted}, and last found {found}")


class Watch(Service):
    def text(self):
        status, text = self.get("/metrics")
        assert status == 200, text
        return text

    def samples(self, metric):
        """The labels and the value of each series. The name is without `vllm_patch_`."""
        lines = [line for line in self.text().split("\n") if line and line[0] != "#"]
        return [
            ({key: unescaped(text) for key, text in LABEL.findall(labels or "")}, float(value))
            for name, labels, value in (SAMPLE.fullmatch(line).groups() for line in lines)
            if name == metric
        ]

    def total(self, metric, **labels):
        return sum(value for own, value in self.samples(metric) if labels.items() <= own.items())

    def wait_total(self, metric, wanted, **labels):
        self.wait_for(lambda: self.total(metric, **labels), wanted)


@contextmanager
def watching(*paths):
    """A `watch` that has counted what the logs held at its start."""
    port = free_port()
    command = [VPATCH_BIN, "watch", *paths, f"--listen=127.0.0.1:{port}"]
    with Watch(subprocess.Popen(command, stderr=subprocess.PIPE, text=True), port) as watch:
        watch.wait_for(lambda: "vllm_patch_followed_files" in watch.text())
        yield watch
