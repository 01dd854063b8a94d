"""The manual's webhook receiver, on loopback, against the connection test that comes before a watch is charged."""

import hashlib
import hmac
import socket
import threading

import httpx
import pytest
import uvicorn

from tests.manual.test_python import run
from tests.support.stage import failure, url
from x402_trust import Client, ServiceError, Settings, verify_webhook

HOOK = "https://hooks.example.com/hook"
EVENT = b'{"type": "payto_change"}'
PING = b'{"type": "connection_test"}'


@pytest.fixture
def post(monkeypatch):
    """Posts to the example, which starts without a secret, and returns the status."""
    monkeypatch.delenv("WATCH_SECRET", raising=False)
    server = uvicorn.Server(uvicorn.Config(run("verify_webhook")["app"], log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener, httpx.Client(trust_env=False, timeout=60) as http:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/hook"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield lambda body, headers: http.post(address, content=body, headers=headers).status_code
        server.should_exit = True
        thread.join()


def signed(body, secret):
    key = hashlib.sha256(secret.encode()).hexdigest().encode()
    return {"x-signature": "sha256=" + hmac.new(key, body, "sha256").hexdigest()}


@pytest.mark.parametrize("known", [None, "the secret of an older watch"])
def test_the_ping_is_accepted_and_nothing_unverified_is_acted_on(post, monkeypatch, capsys, known):
    if known:
        monkeypatch.setenv("WATCH_SECRET", known)
    disguised = b'{"type": "payto_change", "note": "connection_test"}'

    assert post(PING, signed(PING, "not known yet")) == 200
    assert [post(EVENT, headers) for headers in ({}, signed(EVENT, ""), signed(EVENT, "a guess"))] == [401] * 3
    post(disguised, signed(disguised, ""))
    assert capsys.readouterr().out == ""


def test_a_watch_is_bought_with_the_receiver_and_its_events_arrive(stage, post, monkeypatch, capsys):
    pings = []

    def deliver(_, body, headers):
        pings.append((body, headers["x-signature"]))
        return post(body, headers) == 200

    stage.service.watches.deliver = deliver

    watch = stage.client(max_usd="0.20").watch_create(endpoint=url(1), webhook_url=HOOK).data
    monkeypatch.setenv("WATCH_SECRET", watch.secret)

    assert [verify_webhook(*ping, watch.secret).verified for ping in pings] == [True]
    assert post(EVENT, signed(EVENT, watch.secret)) == 200
    assert capsys.readouterr().out == "{'type': 'payto_change'}\n"


def test_a_receiver_that_refuses_the_ping_costs_nothing(stage):
    stage.service.watches.deliver = lambda *_: False
    before = stage.balance

    error = failure(ServiceError, stage.client(max_usd="0.20").watch_create, endpoint=url(1), webhook_url=HOOK)

    assert "connection test" in error.message and stage.balance == before


def test_the_sandbox_passes_the_test_without_sending_anything(monkeypatch):
    def refuse(*_):
        raise AssertionError("the sandbox reached for the network")

    with Client.sandbox(Settings(max_usd="0.20")) as client:
        monkeypatch.setattr(socket, "getaddrinfo", refuse)
        monkeypatch.setattr(socket.socket, "connect", refuse)
        watch = client.watch_create(endpoint=url(1), webhook_url=HOOK).data

    assert watch.delivery["connection_test"] == [{"url": HOOK, "ok": True}]
