"""Fixtures for all tests. tests/rig/__init__.py shows their use."""

import contextlib
import os

import pytest

from tests.rig import LlamaServer, Proxy, Stage, find_llama_server, models


@pytest.fixture(scope="session")
def llama_server():
    return find_llama_server() or pytest.skip("llama-server was not found: put it on the PATH, or set LLAMA_SERVER")


@pytest.fixture
def running():
    """Stops what a test has started, last first."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start_server(llama_server, running):
    def start(model=None, *flags, **options):
        return running.enter_context(LlamaServer(model or models.tiny(), *flags, **options))

    return start


@pytest.fixture
def start_stage(running):
    return lambda server=None, **options: running.enter_context(Stage(server, **options))


@pytest.fixture
def start_proxy(running, tmp_path):
    def start(upstream, *arguments, data=None, **options):
        proxy = running.enter_context(Proxy(upstream, data or tmp_path / "data", *arguments, **options))
        running.callback(lambda: print(proxy.log[-8000:]))  # pytest shows it when the test fails
        return proxy

    return start


@pytest.fixture
def stage(start_stage):
    return start_stage()


@pytest.fixture
def real_stage(start_stage, start_server):
    return start_stage(start_server(None, "-np", "1"))


def _forbid_skip(report):
    """CI installs everything, so a skip there is a test that has silently stopped running."""
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"No test may skip when CI=true. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
