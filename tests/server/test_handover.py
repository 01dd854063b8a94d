"""A host that cancels or disconnects at any moment of a paid call, and then repeats it, pays once.

The calls create or renew watches, as those are never cached: only the open payment makes a repeat free.
"""

import itertools
import json
import os
import re
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress

import httpx
import pytest

from tests.support.host import SERVER, payload
from tests.support.served import ACCEPT, Served
from tests.support.stage import Hold, once, url, wait_for

pytestmark = pytest.mark.slow

TOKEN = "a-token-for-tests"
CAPS = {"max_usd": "0.20", "max_total_usd": "100", "max_calls": 1000}
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}}
RENEW, CREATE = "x402_watch_renew", "x402_watch_create"


def arguments(tool, name):
    return {"watch_id": name} if tool == RENEW else {"endpoint": url(name)}


def bought(stage):
    """How many different authorizations arrived for each name."""
    paid = [(seen.target + seen.body.decode(), seen.payment) for seen in stage.seen if seen.payment]
    signed = {(re.search(r"w_\w+", sent)[0], payment["payload"]["signature"]) for sent, payment in paid}
    return Counter(name for name, _ in signed)


def read_all(connection):
    chunks = []
    with suppress(ConnectionResetError):
        while chunk := connection.recv(65536):
            chunks.append(chunk)
    return b"".join(chunks).decode()


class StdioHost:
    def __init__(self, host):
        self.call, self.start = host.call, host.start
        self._host = host

    def cancel(self, call):
        self._host.notify("notifications/cancelled", {"requestId": call.id})
        return call.done()


class HttpHost:
    """Each request has a socket of its own. `kind` is `session`, `stateless` or the protocol of `2026-07-28`."""

    def __init__(self, address, kind):
        self._address, self._meta = httpx.URL(address), {}
        self._headers = ACCEPT | {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        self._headers |= {"Host": "localhost"}
        self._is_modern = kind == "2026-07-28"
        if kind == "session":
            head = self._finish(self._send("initialize", HELLO, id=0, Connection="close"))
            self._headers["Mcp-Session-Id"] = re.search(r"mcp-session-id: (\S+)", head)[1]
        if self._is_modern:
            self._headers |= {"Mcp-Protocol-Version": kind, "Mcp-Method": "tools/call"}
            about = {"protocolVersion": kind, "clientCapabilities": {}}
            self._meta = {"_meta": {f"io.modelcontextprotocol/{name}": value for name, value in about.items()}}
        self.last_id = 0

    def _send(self, method, params, id=None, **headers):
        message = {"jsonrpc": "2.0", "method": method, "params": params} | ({} if id is None else {"id": id})
        body = json.dumps(message)
        lines = [f"{name}: {value}" for name, value in (self._headers | headers).items()]
        connection = socket.create_connection((self._address.host, self._address.port), timeout=60)
        connection.sendall(
            "\r\n".join(["POST /mcp HTTP/1.1", *lines, f"Content-Length: {len(body)}", "", body]).encode()
        )
        return connection

    def _finish(self, connection):
        with connection:
            return read_all(connection)

    def _result(self, connection):
        found = re.search(r'(\{"jsonrpc":"2.0","id":\d+,"result":.*\})\s*', self._finish(connection))
        return found and payload(json.loads(found[1])["result"])

    def start(self, tool, /, headers=None, **arguments):
        self.last_id += 1
        headers = (headers or {}) | ({"Mcp-Name": tool} if self._is_modern else {})
        return self._send("tools/call", {"name": tool, "arguments": arguments} | self._meta, self.last_id, **headers)

    def call(self, tool, /, **arguments):
        return self._result(self.start(tool, {"Connection": "close"}, **arguments))

    def drop(self, call):
        call.shutdown(socket.SHUT_RDWR)
        return self._result(call)

    def send_cancellation(self, request_id):
        self._finish(self._send("notifications/cancelled", {"requestId": request_id}, Connection="close"))

    def cancel(self, call):
        """As the TypeScript SDK does it: the request stays open, and what comes on it is thrown away."""
        self.send_cancellation(self.last_id)
        self.call("x402_watch_list")
        return self.drop(call)


@pytest.fixture
def over_http(stage, tmp_path):
    def start(kind):
        options = ["--stateless"] if kind == "stateless" else []
        served = stack.enter_context(Served(stage.env(http_token=TOKEN, **CAPS), tmp_path / "log", *options))
        return HttpHost(served.address, kind)

    with ExitStack() as stack:
        yield start


def sweep(stage, host, tool, interrupt):
    """Interrupt calls ever later, counted from their start and then from the service's answer, until they outrun it.

    Yields the name of each call, and whether its answer had arrived.
    """
    answered, names = threading.Event(), (f"w_{n}" for n in itertools.count())
    host.call(tool, **arguments(tool, "w_warm"))
    stage.on_paid = lambda seen, serve: (serve(), answered.set())[0]
    for from_the_answer in (False, True):
        delay, outrun = 0, 0
        while outrun < 2:
            answered.clear()
            call = host.start(tool, **arguments(tool, name := next(names)))
            assert not from_the_answer or answered.wait(60)
            time.sleep(delay)
            arrived = bool(interrupt(call))
            yield name, arrived
            delay, outrun = delay * 1.15 + 0.0005, outrun + arrived
            assert delay < 10, "no answer ever arrives"


@pytest.mark.parametrize("tool", [RENEW, CREATE])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_call_that_is_cancelled_at_any_moment_and_repeated_pays_once(stage, serve, over_http, transport, tool):
    host = StdioHost(serve(**CAPS)) if transport == "stdio" else over_http("session")
    expected = Counter(["w_warm"])

    for name, _ in sweep(stage, host, tool, host.cancel):
        assert host.call(tool, **arguments(tool, name))["result"]["watch_id"]
        expected[name] = 1

    assert bought(stage) == expected


@pytest.mark.parametrize(
    ("kind", "tool"), [("session", RENEW), ("session", CREATE), ("stateless", RENEW), ("2026-07-28", RENEW)]
)
def test_an_http_call_that_is_dropped_at_any_moment_pays_once_for_each_answer_that_arrives(
    stage, over_http, kind, tool
):
    host, expected = over_http(kind), Counter(["w_warm"])

    for name, arrived in sweep(stage, host, tool, host.drop):
        assert host.call(tool, **arguments(tool, name))["result"]["watch_id"]
        expected[name] = 1 + arrived

    assert bought(stage) == expected


def test_a_cancellation_that_overtakes_its_call_leaves_the_payment_open(stage, over_http):
    host = over_http("session")
    host.send_cancellation(host.last_id + 1)

    thrown_away, repeat, another = (host.call(RENEW, watch_id="w_1") for _ in range(3))

    assert repeat["result"] == thrown_away["result"] != another["result"]
    assert bought(stage) == {"w_1": 2}


def test_a_cancellation_in_another_session_takes_nothing_back(stage, tmp_path):
    with Served(stage.env(http_token=TOKEN, **CAPS), tmp_path / "log") as served:
        host, other = HttpHost(served.address, "session"), HttpHost(served.address, "session")
        host.call(RENEW, watch_id="w_1")
        other.send_cancellation(host.last_id)
        host.call(RENEW, watch_id="w_1")

    assert bought(stage) == {"w_1": 2}


@pytest.mark.parametrize("how", [socket.SHUT_RDWR, socket.SHUT_WR], ids=["both ways", "stdin only"])
def test_stdio_calls_that_are_cut_off_at_any_moment_pay_once_for_each_answer_that_arrives(stage, serve, how):
    """A server can be cut off only once, so it is given calls at every stage. Node's hosts use sockets too."""
    ours, theirs = socket.socketpair()
    env = os.environ | stage.env(**CAPS)
    with theirs:
        server = subprocess.Popen(SERVER, stdin=theirs, stdout=theirs, stderr=subprocess.PIPE, env=env)

    def send(method, params, **more):
        ours.sendall(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode() + b"\n")

    def renew(name):
        send("tools/call", {"name": RENEW, "arguments": {"watch_id": name}}, id=name)
        names.append(name)

    with ours, server, ExitStack() as stack:
        stack.callback(server.kill)
        ours.settimeout(60)
        names, hold = [], Hold(served=True)
        stage.on_paid = once(hold)
        send("initialize", HELLO, id="hello")
        ours.recv(65536)
        renew("w_held")
        assert hold.arrived.wait(60)
        for n in range(16):
            renew(f"w_{n}")
            wait_for(lambda: any(names[-1] in seen.target for seen in stage.requests))
        ours.recv(1, socket.MSG_PEEK)
        renew("w_last")
        ours.shutdown(how)
        threading.Timer(0.3, hold.release).start()
        messages = map(json.loads, read_all(ours).splitlines())
        arrived = {message["id"] for message in messages if "result" in message}
        said = server.stderr.read().decode()
        assert (server.wait(60), "Traceback" in said) == (0, False), said

    host = serve(**CAPS)
    repeats = [host.start(RENEW, watch_id=name) for name in names]
    assert all(payload(repeat.result(60)["result"])["paid"] for repeat in repeats)
    assert arrived and "w_held" not in arrived
    assert bought(stage) == {name: 1 + (name in arrived) for name in names}


@pytest.mark.parametrize("stdin", ["open", "closed"])
def test_a_server_whose_host_reads_no_more_ends_quietly_and_keeps_the_answer(stage, serve, stdin):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(SERVER, **pipes, env=os.environ | stage.env(**CAPS), text=True) as server:

        def send(method, params):
            print(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}), file=server.stdin)
            server.stdin.flush()

        send("initialize", HELLO)
        server.stdout.readline()
        server.stdout.close()
        send("tools/call", {"name": RENEW, "arguments": {"watch_id": "w_1"}})
        if stdin == "closed":
            wait_for(lambda: stage.payments)
            server.stdin.close()
        assert (server.wait(60), server.stderr.read().splitlines()[1:]) == (0, [])

    assert serve(**CAPS).call(RENEW, watch_id="w_1")["paid"]
    assert bought(stage) == {"w_1": 1}


@pytest.mark.parametrize("end", ["closed stdin", "SIGTERM"])
def test_a_renewal_that_was_heard_just_before_the_end_can_be_bought_again(stage, serve, end):
    host = serve(**CAPS)
    host.call(RENEW, watch_id="w_1")
    host.process.terminate() if end == "SIGTERM" else host.process.stdin.close()
    assert host.process.wait(60) == 0

    assert stage.client(**CAPS).watch_renew(watch_id="w_1").charged


def test_a_call_cancelled_by_a_host_that_then_leaves_at_once_is_not_paid_again(stage, serve):
    host = serve(**CAPS)
    (call := host.start(RENEW, watch_id="w_1")).result(60)
    host.notify("notifications/cancelled", {"requestId": call.id})
    assert host.close() == 0

    assert not stage.client(**CAPS).watch_renew(watch_id="w_1").charged


def test_after_a_host_has_killed_the_server_spend_and_doctor_name_the_call_to_repeat(stage, serve, cli):
    stage.on_paid = once(hold := Hold())
    host = serve(**CAPS)
    host.start(RENEW, watch_id="w_1")
    assert hold.arrived.wait(60)
    host.process.stdin.close()
    with pytest.raises(subprocess.TimeoutExpired):
        host.process.wait(0.5)
    host.kill()

    host = serve(**CAPS)
    for told in (
        " ".join(host.call("x402_spend")["warnings"]),
        cli("spend", "--json").out,
        cli("doctor", "--json").out,
    ):
        assert re.search(r"x402_watch_renew for w_1 .*Repeating the call within \d+ s", told)
    assert host.call(RENEW, watch_id="w_1")["paid"]
    hold.release()
    assert (bought(stage), host.call("x402_spend")["warnings"]) == ({"w_1": 1}, [])


def test_a_call_cancelled_and_never_repeated_is_named_with_its_saved_answer(stage, serve):
    stage.on_paid = hold = Hold(served=True)
    host = serve(**CAPS)
    call = host.start(CREATE, endpoint=url(1))
    assert hold.arrived.wait(60)
    StdioHost(host).cancel(call)
    host.call("x402_saved")
    hold.release()
    wait_for(lambda: host.call("x402_saved")["answers"])

    (warning,) = host.call("x402_spend")["warnings"]

    assert f"x402_watch_create for {url(1)}" in warning and "saved answer free" in warning


def test_deep_nesting_sent_over_http_after_a_payment_is_a_bad_request(stage, tmp_path):
    with Served(stage.env(http_token=TOKEN), tmp_path / "log") as served:
        host = HttpHost(served.address, "session")
        assert host.call("x402_trust_score", resource=url(1))["paid"]
        headers = ACCEPT | {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        for body, version in itertools.product((b"[" * 200_000, b'{"a":' * 40_000), ("2025-06-18", "2026-07-28")):
            sent = headers | {"Mcp-Protocol-Version": version}
            assert httpx.post(served.address, content=body, headers=sent, trust_env=False).status_code == 400
        assert host.call("x402_trust_score", resource=url(2))["paid"]
