import itertools
from contextlib import ExitStack

import pytest

from tests.support.host import SERVER
from tests.support.served import Served


@pytest.fixture
def add_agent(cli):
    """Gives the agent's token."""
    return lambda name, usd="1": cli("agents", "add", name, "--daily-usd", usd, "--json").json["token"]


@pytest.fixture
def server(stage, tmp_path):
    """Starts an HTTP server whose owner's token is `owner`. Keywords are settings."""
    numbers = itertools.count()

    def start(*arguments, command=SERVER, **settings):
        env = stage.env(**{"http_token": "owner", "fetch_max_usd": "0.05", "max_usd": "0.20"} | settings)
        return servers.enter_context(Served(env, tmp_path / f"{next(numbers)}.log", *arguments, command=command))

    with ExitStack() as servers:
        yield start
