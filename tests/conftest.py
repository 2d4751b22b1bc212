"""The options that choose which tests run, and which may be skipped."""

import needs
import pytest


def pytest_addoption(parser):
    for option, text in {
        "--full": "also run every live release and the slow scenarios",
        "--quick": "skip the tests that need a download, root or much time",
        "--require-tools": "fail a test that lacks a program or a right, in place of skipping it",
    }.items():
        parser.addoption(option, action="store_true", help=text)


def pytest_configure(config):
    needs.quick = config.getoption("--quick")
    needs.require_tools = config.getoption("--require-tools")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--full"):
        return
    for item in items:
        if item.get_closest_marker("full"):
            item.add_marker(pytest.mark.skip(reason="slow: run with --full"))
