"""The guide's commands, on a fork of a real release."""

import os
import re

from harness import REPO, VPATCH_BIN
from install_rig import release, run, unpack

FORK = r"""
git init -q; git config core.compression 0
commit() { git add -A; git commit -qm "$1"; }
rm -r *.dist-info; commit 'The release'; git tag v0.30.0; git checkout -qb ours
log='        logger.info("preempted %s", request.request_id)'
sed -i "s/^        request.num_preemptions += 1/&\n$log/" vllm/v1/core/sched/scheduler.py
mkdir tests; touch tests/test_ours.py; commit 'Log preemptions'
minutes() { sed -i "s/^\(HANDSHAKE_TIMEOUT_MINS =\).*/\1 $1/" vllm/v1/engine/core.py; }
minutes 150; commit 'Wait longer for the handshake'
minutes 15; commit 'Fix the wait'
"""


def test_each_command_gives_what_the_guide_shows(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/vllm-patch").symlink_to(VPATCH_BIN)
    (tmp_path / "gitconfig").write_text("[user]\nname = n\nemail = n@localhost\n")
    env = {
        "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
        "GIT_CONFIG_GLOBAL": tmp_path / "gitconfig",
    }
    run("sh", "-ec", FORK, cwd=unpack(release("0.30.0"), tmp_path / "fork"), env=env)
    page = (REPO / "docs/upgrading.md").read_text()
    steps = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", page, re.MULTILINE)
    assert len(steps) > 12
    for command, shown in steps:
        done = run("sh", "-ec", command, cwd=tmp_path, env=env)
        assert not [line for line in shown.splitlines() if line not in done.said], done.said
        assert "--base" not in command or done.stdout == ""
