"""The installed server over HTTP, and clients for it."""

import json
import os
import re
import subprocess
from contextlib import asynccontextmanager
from functools import cached_property

import httpx
import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from tests.support.host import SERVER, payload
from tests.support.stage import wait_for

ACCEPT = {"Accept": "application/json, text/event-stream"}


class Served:
    """Its stderr goes to the file `log`. `address` is the one in its start-up line."""

    def __init__(self, env, log, *arguments, command=SERVER):
        self.log = log
        with log.open("w") as output:
            command = [*command, "--http", "--port", "0", *arguments]
            self.process = subprocess.Popen(command, env=os.environ | env, stderr=output)
        self._http = httpx.Client(trust_env=False, timeout=60, verify=False)

    @cached_property
    def address(self):
        def listening():
            found = re.search(r"http://127\.0\.0\.1:\d+/mcp", self.log.read_text())
            assert found or self.process.poll() is None, self.log.read_text()
            return found

        return wait_for(listening, 60)[0]

    def get(self, path, token=None):
        return self._http.get(self.address.replace("/mcp", path), headers={"Authorization": f"Bearer {token}"})

    def post(self, token, method, params, headers=None):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        sent = ACCEPT | {"Authorization": f"Bearer {token}"} | (headers or {})
        return self._http.post(self.address, json=message, headers=sent)

    def call(self, token, tool, /, **arguments):
        """A call without a session, as `--stateless` takes it."""
        reply = self.post(token, "tools/call", {"name": tool, "arguments": arguments}).raise_for_status()
        if not (event := re.search(r"^data: (.+)", reply.text, re.MULTILINE)):
            raise httpx.ReadError("the server ended the call without a result")
        return payload(json.loads(event[1])["result"])

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._http.close()


@asynccontextmanager
async def sdk_client(address, token, **options):
    """The official Python SDK's client."""
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60)
    async with http, mcp.Client(streamable_http_client(address, http_client=http), **options) as client:
        yield client
