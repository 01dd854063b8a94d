import os
import signal
import time

import pytest
import trustme
from hypothesis import settings

from tests.support.host import Host
from tests.support.postgres import Postgres
from tests.support.proxy import Proxy, server_context
from tests.support.stage import Clock, Stage
from x402_trust.base import solana

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell leaves SIGINT ignored in what it starts in the background, and the programs that we start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["tests.support.bundle", "tests.support.commands"]


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="keep every stage's state in PostgreSQL")


@pytest.fixture(autouse=True)
def _no_real_settings(monkeypatch, tmp_path):
    """A developer's own wallet and state must never reach a test."""
    for name in list(os.environ):
        if name.startswith("X402_") and not name.startswith("X402_TESTS_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("X402_TRUST_STATE_DIR", str(tmp_path / "default-state"))
    # Nothing listens on this port. Without it, a test that turned Solana on by itself would reach the public node.
    monkeypatch.setattr(solana, "PUBLIC_RPC", "http://127.0.0.1:1")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "default-config"))


@pytest.fixture
def stage(request, tmp_path):
    database = request.getfixturevalue("database") if request.config.option.postgres else None
    with Stage(tmp_path, database) as stage:
        yield stage


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database(postgres):
    with postgres.database() as database:
        yield database


@pytest.fixture
def internet(stage, tmp_path, monkeypatch):
    """A proxy by which every host under example.com leads to the stage's sellers, also from child processes."""
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    proxy = Proxy(stage, server_context(ca, "*.example.com"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ALL_PROXY", f"http://{proxy.address}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    yield proxy
    proxy.close()


@pytest.fixture
def shop(stage, internet):
    """An honest seller at SHOP, for one cent. Its Stall can be changed."""
    return stage.seller()


@pytest.fixture
def clock(request, monkeypatch):
    """`clock.jump(seconds)` moves the time of this process: the client's, the service's and the chain's."""
    clock = Clock()
    if request.config.option.postgres:
        clock.followers.append(request.getfixturevalue("database").set_clock)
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
