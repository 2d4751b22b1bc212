"""The `--full` option, which adds the slow tests to a run."""

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--full", action="store_true", help="also run every live release and the slow scenarios"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--full"):
        return
    for item in items:
        if item.get_closest_marker("full"):
            item.add_marker(pytest.mark.skip(reason="slow: run with --full"))
