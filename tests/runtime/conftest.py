import json
import os

import pytest
from gate_rig import TEXTS
from harness import RELEASES
from vpatch.compat import server as compat
from vpatch.gate import client, hooks


@pytest.fixture
def env(monkeypatch, tmp_path, caplog):
    """Precaching of `TEXTS` on the newest release, with no wait between tries."""
    path = tmp_path / "prompts.jsonl"
    chats = [{"messages": [{"role": "user", "content": text}]} for text in TEXTS]
    path.write_text("\n".join(map(json.dumps, chats)))
    monkeypatch.setattr(os, "environ", {"VPATCH_PRECACHE": "1", "PRECACHE_DATASET": str(path)})
    newest = tuple(map(int, RELEASES[-1].split(".")[:3]))
    monkeypatch.setattr(compat, "installed_release", lambda: newest)
    monkeypatch.setattr(client, "RETRY_DELAY_S", 0)
    monkeypatch.setattr(hooks._Process, "may_build_app", False)
    monkeypatch.setattr(hooks._Process, "is_settled", False)
    caplog.set_level("INFO")
    yield os.environ
    assert "secret" not in caplog.text
