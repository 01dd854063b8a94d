"""Streamable HTTP: who may connect, and what they share."""

import asyncio
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import mcp
import pytest

from tests.support.host import SERVER, payload
from tests.support.stage import Hold, url, wait_for

TOKEN = "a-token-for-tests"
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}}


class Connection:
    def __init__(self, address):
        self.address = address
        self.headers = {"Accept": "application/json, text/event-stream", "Authorization": f"Bearer {TOKEN}"}
        self.headers["Mcp-Session-Id"] = self.post("initialize", HELLO).headers["mcp-session-id"]

    def post(self, method, params, **headers):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        sent = {name: value for name, value in (self.headers | headers).items() if value is not None}
        return httpx.post(self.address, json=message, headers=sent, timeout=60, trust_env=False)

    def call(self, tool, **arguments):
        reply = self.post("tools/call", {"name": tool, "arguments": arguments})
        return payload(json.loads(re.search(r"^data: (.+)", reply.text, re.MULTILINE)[1])["result"])


@pytest.fixture
def listen(stage):
    """Starts the server on a free port, and gives its process and its address."""

    def start(*arguments, **settings):
        env = os.environ | stage.env(**{"http_token": TOKEN} | settings)
        process = subprocess.Popen([*SERVER, "--http", "--port", "0", *arguments], env=env, stderr=subprocess.PIPE)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process, re.search(r"http://\S+/mcp", process.stderr.readline().decode())[0]

    with ExitStack() as stack:
        yield start


def test_it_does_not_start_without_a_token(stage):
    done = subprocess.run(
        [*SERVER, "--http", "--port", "0"], env=os.environ | stage.env(), capture_output=True, timeout=60, check=False
    )

    assert (done.returncode, b"X402_TRUST_HTTP_TOKEN" in done.stderr) == (2, True)


@pytest.mark.slow
def test_the_sandbox_needs_no_token_and_serves_the_python_sdk_on_loopback(listen):
    _, address = listen("--sandbox", http_token=None)

    async def buy():
        async with mcp.Client(address) as client:
            return await client.call_tool("x402_trust_score", {"resource": url(1)})

    assert address.startswith("http://127.0.0.1:")
    assert asyncio.run(buy()).structured_content["paid"]


@pytest.mark.slow
def test_without_the_token_nothing_is_spent_or_read_even_in_an_open_session(stage, listen):
    connection = Connection(listen()[1])
    saved_id = connection.call("x402_trust_score", resource=url(1))["savedId"]
    stage.seen.clear()
    calls = [("x402_trust_score", {"resource": url(2)}), ("x402_saved", {"id": saved_id}), ("x402_watch_list", {})]

    for given in (None, "Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", TOKEN, b"Bearer \xff"):
        for name, arguments in calls:
            reply = connection.post("tools/call", {"name": name, "arguments": arguments}, Authorization=given)

            assert (reply.status_code, reply.json().keys()) == (401, {"error"})
    session = {"Mcp-Session-Id": connection.headers["Mcp-Session-Id"], "Accept": "text/event-stream"}
    for method in ("GET", "DELETE"):
        assert httpx.request(method, connection.address, headers=session, trust_env=False).status_code == 401
    assert stage.seen == []


def test_host_origin_and_size_are_checked(stage, listen):
    # The SDK checks by default only when it is bound to 127.0.0.1.
    connection = Connection(listen("--host", "127.0.0.2", "--allow-host", "mcp.example.com")[1])

    def status(params=None, **headers):
        return connection.post("ping", params or {}, **headers).status_code

    assert status() == status(Host="mcp.example.com") == status(Origin="http://localhost:3000") == 200
    assert status(Host="evil.example.com") == status(Host="localhost.evil.example.com") == 421
    assert status(Origin="https://evil.example.com") == status(Origin="null") == 403
    assert status({"padding": "x" * 4 * 1024 * 1024}) == 413


@pytest.mark.slow
def test_all_connections_share_the_caps(stage, listen):
    _, address = listen(max_total_usd="0.01")

    results = [Connection(address).call("x402_trust_score", resource=url(n)) for n in range(3)]

    assert [result["paid"] for result in results] == [True, True, False]
    assert stage.signed == 10_000


@pytest.mark.slow
def test_sigterm_lets_a_payment_in_flight_finish_and_be_answered(stage, listen):
    process, address = listen()
    stage.on_paid = hold = Hold(served=True)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(Connection(address).call, "x402_trust_score", resource=url(1))
        assert hold.arrived.wait(60)

        process.terminate()
        wait_for(lambda: httpx.get(address.replace("/mcp", "/healthz"), trust_env=False).status_code == 503)
        hold.release()

    assert call.result()["paid"]
    assert process.wait(60) == 0
    assert [(line.subject, line.payment.state) for line in stage.client().saved()] == [(url(1), "settled")]
