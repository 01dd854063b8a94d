import secrets
from contextlib import ExitStack

import pytest

from tests.interop.programs import http_server
from tests.support.host import SERVER


@pytest.fixture(params=["stdio", "http"])
def entry(request, stage, tmp_path):
    """Makes our server's entry in a host's `mcpServers`, for each transport. Keywords are settings."""

    def make(**settings):
        if request.param == "stdio":
            return {"type": "stdio", "command": SERVER[0], "args": [], "env": stage.env(**settings)}
        token = secrets.token_urlsafe()
        url = servers.enter_context(http_server(stage.env(http_token=token, **settings), tmp_path / "server.log"))
        return {"type": "http", "url": url, "headers": {"Authorization": f"Bearer {token}"}}

    with ExitStack() as servers:
        yield make
