import os
import time

import pytest
from hypothesis import settings

from tests.support.host import Host
from tests.support.stage import Clock, Stage

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_real_settings(monkeypatch, tmp_path):
    """A developer's own wallet and state must never reach a test."""
    for name in list(os.environ):
        if name.startswith("X402_") and not name.startswith("X402_TESTS_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("X402_TRUST_STATE_DIR", str(tmp_path / "default-state"))


@pytest.fixture
def stage(tmp_path):
    with Stage(tmp_path) as stage:
        yield stage


@pytest.fixture
def clock(monkeypatch):
    """`clock.jump(seconds)` moves the time of this process: the client's, the service's and the chain's."""
    clock = Clock()
    monkeypatch.setattr(time, "time", clock)
    return clock


@pytest.fixture
def client(stage):
    return stage.client()


@pytest.fixture
def serve(stage):
    """Starts the installed MCP server against the stage. Keywords are settings; `env` adds other variables."""
    hosts = []

    def start(*arguments, env=None, **settings):
        hosts.append(Host(stage.env(**settings) | (env or {}), *arguments))
        return hosts[-1]

    yield start
    for host in hosts:
        host.kill()
