"""The recorders' log: whole lines, on time, whatever the disk does."""

import fcntl
import json
import multiprocessing
import os
import resource
import signal
import threading

import pytest
from recorder_rig import rows, wait_until
from vpatch import rowlog
from vpatch.rowlog import RowLog
from vpatch.settings import SettingError
from vpatch.sinks import Stream, file_sinks

fork = multiprocessing.get_context("fork")


def render(values):
    return [json.dumps({"value": value}).encode() + b"\n" for value in values]


def open_log(path, **options):
    return RowLog("the log", file_sinks("LOG", str(path)), render, **options)


def values(path):
    return [row.get("value", row) for row in rows(path)]


def in_processes(*actions):
    processes = [fork.Process(target=action) for action in actions]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
        assert process.exitcode == 0


def test_rows_are_appended_while_idle(tmp_path):
    path = tmp_path / "log"
    path.write_text('{"value": "earlier"}\n')
    log = open_log(path)
    log.add("later")
    wait_until(lambda: values(path) == ["earlier", "later"])
    log.close()


def test_a_forked_process_writes_its_rows_as_it_ends(tmp_path):
    in_processes(lambda: open_log(tmp_path / "log").add("last"))
    assert values(tmp_path / "log") == ["last"]


def test_processes_that_share_a_pipe_write_whole_lines():
    """A pipe by itself keeps only 4 KiB together."""
    reader, writer = os.pipe()
    received = []
    with open(reader, "rb") as output:
        collector = threading.Thread(target=lambda: received.extend(output))

        def write(letter):
            sink = Stream(open(writer, "wb", buffering=0), b"> ")  # noqa: SIM115
            for _ in range(20):
                sink.write([letter * 100_000 + b"\n"] * 2, bytes)

        processes = [fork.Process(target=write, args=[letter]) for letter in [b"a", b"b", b"c"]]
        for process in processes:
            process.start()
        os.close(writer)
        collector.start()
        collector.join(60)
    assert len(received) == 120
    assert set(received) == {b"> " + letter * 100_000 + b"\n" for letter in [b"a", b"b", b"c"]}


def test_a_disk_that_fills_mid_row_keeps_whole_rows(tmp_path):
    def write():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
        log = open_log(tmp_path / "log")
        for value in range(10):
            log.add(value)

    in_processes(write)
    assert values(tmp_path / "log") == [0, 1, 2]


def test_a_full_disk_gives_one_warning_and_turns_the_log_off(caplog):
    log = open_log("/dev/full")
    log.add(1)
    wait_until(lambda: caplog.messages)
    log.add(2)
    log.fail(RuntimeError("another fault"))
    log.close()
    assert not log.on
    (warning,) = caplog.messages
    assert "the log is now off" in warning
    assert "No space left" in warning


def test_a_stuck_disk_costs_rows_which_are_counted(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(rowlog, "BACKLOG", 10)
    stuck, released = threading.Event(), threading.Event()
    monkeypatch.setattr(fcntl, "flock", lambda *_: (stuck.set(), released.wait(20)))
    log = open_log(tmp_path / "log")
    log.add("first")
    assert stuck.wait(20)
    for value in range(100):
        log.add(value, size=5)
    released.set()
    wait_until(lambda: len(rows(tmp_path / "log")) == 4)
    log.add("recovered")
    log.close()
    dropped = {"version": 1, "kind": "dropped", "rows": 98}
    assert values(tmp_path / "log") == ["first", 0, 1, dropped, "recovered"]
    assert len(caplog.messages) == 1


def test_a_row_that_is_not_ready_holds_back_later_ones_until_shutdown(tmp_path):
    log = open_log(tmp_path / "log", ready=lambda value: value != 2)
    for value in [1, 2, 3]:
        log.add(value)
    wait_until(lambda: values(tmp_path / "log") == [1])
    log.close()
    assert values(tmp_path / "log") == [1, 2, 3]


@pytest.mark.parametrize("name", ["no-such-folder/log", "."])
def test_a_wrong_path_names_its_variable(tmp_path, name):
    with pytest.raises(SettingError, match=r"LOG=.*expected a file that can be written"):
        open_log(tmp_path / name)
