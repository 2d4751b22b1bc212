"""Fixtures for tests against real vLLM servers.

A start takes about a minute, so use `shared_server` where its settings will do, and `lab.serve`
otherwise. Both `shared_server` and `release` run a test once for each live release; narrow that
with `@pytest.mark.parametrize("release", [NEWEST])`.
"""

import inspect

import pytest
from harness import HAS_WEIGHTS, INSTALLED, LIVE_RELEASES, Lab
from needs import need
from release_params import CI_THEN_FULL


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.getbasetemp()) as lab:
        yield lab


@pytest.fixture(params=CI_THEN_FULL)
def release(request):
    return request.param


@pytest.fixture
def shared_server(lab, release):
    """A ready server with all three patches on. Other tests use it too: send your own prompts."""
    return lab.shared(release)


def pytest_runtest_setup(item):
    need("downloads")
    release = getattr(item, "callspec", None) and item.callspec.params.get("release")
    if INSTALLED and (item.get_closest_marker("cpu_lab") or release not in [None, *LIVE_RELEASES]):
        pytest.skip("needs the tests' own virtualenvs, and not VPATCH_LIVE_PYTHON")
    if not HAS_WEIGHTS and item.get_closest_marker("weights"):
        pytest.skip("needs a model with real weights")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Runs each shared server's tests together, so that it starts once."""

    def turn(item):
        if "shared_server" not in getattr(item, "fixturenames", ()):
            return -1, False
        ends_it = "lab" in inspect.signature(item.function).parameters  # by starting another
        return LIVE_RELEASES.index(item.callspec.params["release"]), ends_it

    items.sort(key=turn)
