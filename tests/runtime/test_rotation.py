"""Logs that are rotated, by another program or by their writers."""

import gzip
import json
import multiprocessing
import os

import pytest
from install_rig import run
from needs import need
from recorder_rig import wait_until
from vpatch import rowlog, sinks
from vpatch.settings import SettingError

fork = multiprocessing.get_context("fork")


def open_log(path):
    def render(values):
        return [b'{"value":%d,"padding":"%s"}\n' % (value, b"x" * 80) for value in values]

    def introduce(line):
        return line.replace(b"{", b'{"introduced":true,', 1)

    return rowlog.RowLog("log", sinks.file_sinks("LOG", str(path)), render, introduce=introduce)


def files(folder):
    """The rows of each file, by its name."""
    found = {}
    for path in folder.glob("log*"):
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        found[path.name] = [json.loads(line) for line in text.splitlines()]
    return found


def values(folder):
    return sorted(row["value"] for rows in files(folder).values() for row in rows)


def assert_each_stands_alone(folder):
    assert all(rows[0].get("introduced") for rows in files(folder).values() if rows)


@pytest.mark.parametrize("mode", ["create", "nocreate", "copytruncate"])
def test_logrotate_loses_no_row_of_two_writers(tmp_path, mode):
    need("logrotate")
    (tmp_path / "conf").write_text(f"{tmp_path}/log {{\nrotate 9\ncompress\n{mode}\n}}\n")
    logs = [open_log(tmp_path / "log") for _ in range(2)]
    for turn in range(3):
        for index, log in enumerate(logs):
            log.add(2 * turn + index)
        wait_until(lambda: len(values(tmp_path)) == 2 * turn + 2)  # noqa: B023
        run("logrotate", "--force", "--state", tmp_path / "state", tmp_path / "conf")
    logs[0].add(6)
    for log in logs:
        log.close()
    assert values(tmp_path) == list(range(7))
    assert sorted(files(tmp_path)) == ["log", "log.1.gz", "log.2.gz", "log.3.gz"]
    assert_each_stands_alone(tmp_path)


def test_a_file_that_is_taken_away_during_a_write_gets_its_rows_again(tmp_path, monkeypatch):
    def write_after_removal(*arguments):
        monkeypatch.undo()
        (tmp_path / "log").unlink()
        return os.write(*arguments)

    sink = sinks.LogFile(str(tmp_path / "log"))
    monkeypatch.setattr(os, "write", write_after_removal)
    sink.write([b'{"value":1}\n'], bytes)
    assert values(tmp_path) == [1]


def test_a_relative_path_stays_where_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = open_log("log")
    monkeypatch.chdir("/")
    log.add(1)
    log.close()
    assert values(tmp_path) == [1]


def test_processes_that_share_a_file_rotate_it_by_size(tmp_path, monkeypatch):
    monkeypatch.setenv("VPATCH_LOG_MAX_MB", "0.01")
    monkeypatch.setenv("VPATCH_LOG_KEEP", "1000")
    monkeypatch.setattr(rowlog, "FLUSH_INTERVAL_S", 0.001)

    def write(first):
        log = open_log(tmp_path / "log")
        for value in range(first, 8000, 4):
            log.add(value)

    processes = [fork.Process(target=write, args=[first]) for first in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    assert values(tmp_path) == list(range(8000))
    sizes = [path.stat().st_size for path in tmp_path.glob("log.*")]
    assert min(sizes) > 10_000 and max(sizes) <= 0.01 * 2**20
    assert_each_stands_alone(tmp_path)


@pytest.mark.parametrize(("keep", "kept"), [("2", [7, 8, 9]), ("0", [9]), ("", [*range(4, 10)])])
def test_the_oldest_files_go(tmp_path, monkeypatch, keep, kept):
    monkeypatch.setenv("VPATCH_LOG_MAX_MB", "0.00001")
    monkeypatch.setenv("VPATCH_LOG_KEEP", keep)
    log = open_log(tmp_path / "log")
    for value in range(10):
        log.add(value)
    log.close()
    assert (values(tmp_path), files(tmp_path)["log"][0]["value"]) == (kept, 9)


@pytest.mark.parametrize("size", ["0", "-1", "100MB", "nan", "inf"])
def test_a_size_that_makes_no_sense_stops_start_up(tmp_path, monkeypatch, size):
    monkeypatch.setenv("VPATCH_LOG_MAX_MB", size)
    with pytest.raises(SettingError, match="VPATCH_LOG_MAX_MB"):
        open_log(tmp_path / "log")


def test_a_folder_that_was_moved_away_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(sinks, "REOPEN_S", 0.0)
    (tmp_path / "logs").mkdir()
    log = open_log(tmp_path / "logs/log")
    (tmp_path / "logs").rename(tmp_path / "old")
    log.add(1)
    log.close()
    assert values(tmp_path / "logs") == [1]
