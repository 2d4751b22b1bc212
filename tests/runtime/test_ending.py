"""An engine that vLLM is about to kill gets the time to close its logs, and no more."""

import multiprocessing
import signal
import time

import pytest
from recorder_rig import rows
from vpatch import ending
from vpatch.rowlog import RowLog
from vpatch.sinks import file_sinks


def engine(path, ready):
    """As vLLM's does, it closes its logs first, and then takes its time."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    log = path and RowLog("a log", file_sinks("LOG", path), lambda all: [b"1\n"] * len(all))
    ready.set()
    signal.sigwait([signal.SIGTERM])
    time.sleep(0.2)
    log.add(None)
    log.close()
    time.sleep(3600)


@pytest.mark.parametrize("timeout", [None, 0])
def test_the_kill_comes_once_the_logs_are_closed(tmp_path, monkeypatch, timeout):
    monkeypatch.setattr(ending, "GRACE_S", 3600)
    context, processes = multiprocessing.get_context("spawn"), []
    for path in [str(tmp_path / "log"), None]:
        ready = context.Event()
        processes.append(context.Process(target=engine, args=(path, ready), daemon=True))
        processes[-1].start()
        assert ready.wait(60)

    def shutdown(procs, timeout=None):
        alive = [process.is_alive() for process in procs]
        for process in procs:
            process.kill()
        return alive, timeout

    twice = ending.after_logs_close(ending.after_logs_close(shutdown))
    assert twice(processes, timeout=timeout) == ([True, True], timeout)
    assert rows(tmp_path / "log") == [1]
