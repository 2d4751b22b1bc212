"""The manual's query for days of logs gives the report's figures."""

import gzip
import json
import re
import subprocess
from pathlib import Path

import duckdb
import pytest
from harness import VPATCH_BIN

REPO = Path(__file__).parents[2]


def test_the_manuals_query_agrees_with_the_report(tmp_path, monkeypatch):
    (query,) = re.findall(r"(?s)```sql\n(.*?)```", (REPO / "docs/report.md").read_text())
    rows = (REPO / "tests/fixtures/logs/v1/trace.jsonl").read_bytes().splitlines(keepends=True)
    monkeypatch.chdir(tmp_path)
    Path("logs").mkdir()
    Path("logs/trace.jsonl.1.gz").write_bytes(gzip.compress(b"".join(rows[:5])))
    dropped = b'{"version":1,"kind":"dropped","rows":4}\n'
    Path("logs/trace.jsonl").write_bytes(b"".join([dropped, *rows[5:]]))

    ((_, requests, hit_rate),) = duckdb.sql(query).fetchall()
    report = subprocess.check_output([VPATCH_BIN, "report", "logs", "--json"])
    (server,) = json.loads(report)["servers"]
    assert (requests, hit_rate) == (server["requests"], pytest.approx(server["hit_rate"]))
