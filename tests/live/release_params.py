"""The live releases as test parameters: some in every run, and the rest only with `--full`."""

import pytest
from harness import CI_RELEASES, LIVE_RELEASES, NEWEST


def _then_full(always):
    return [
        pytest.param(release, marks=[] if release in always else [pytest.mark.full])
        for release in LIVE_RELEASES
    ]


CI_THEN_FULL = _then_full(CI_RELEASES)
NEWEST_THEN_FULL = _then_full([NEWEST])
