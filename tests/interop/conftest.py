import os
import secrets
from contextlib import ExitStack

import pytest

from tests.support.host import SERVER
from tests.support.served import Served


@pytest.fixture(params=["stdio", "http"])
def entry(request, stage, tmp_path):
    """Makes our server's entry in a host's `mcpServers`, for each transport. Keywords are settings."""

    def make(**settings):
        network = {name: os.environ[name] for name in ("ALL_PROXY", "SSL_CERT_FILE") if name in os.environ}
        if request.param == "stdio":
            return {"type": "stdio", "command": SERVER[0], "args": [], "env": stage.env(**settings) | network}
        token = secrets.token_urlsafe()
        url = servers.enter_context(Served(stage.env(http_token=token, **settings), tmp_path / "server.log")).address
        return {"type": "http", "url": url, "headers": {"Authorization": f"Bearer {token}"}}

    with ExitStack() as servers:
        yield make
