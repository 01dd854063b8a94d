"""The client that most hosts are built on, in both its major versions and both eras of the protocol."""

import json
import subprocess
from pathlib import Path

import pytest
from mcp_types import INVALID_PARAMS

from tests.interop.programs import MODULES, installed
from tests.support.host import payload
from tests.support.stage import SHOP, Hold, url
from x402_trust.server.listing import TOOLS

pytestmark = pytest.mark.interop

CLIENTS = {
    "v1": ("sdk", {"sdk": 1}, "legacy"),
    "v2": ("client", {"sdk": 2, "protocol": "legacy"}, "legacy"),
    "v2-stateless": ("client", {"sdk": 2, "protocol": "auto"}, "modern"),
}


class SdkClient:
    def __init__(self, options):
        command = ["node", Path(__file__).with_name("sdk_client.mjs"), json.dumps(options | {"modules": str(MODULES)})]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.called = set()
        self.on_progress = lambda _report: None
        self.hello = self._read()

    def _read(self):
        line = self._process.stdout.readline()
        assert line, "the client has exited: see its stderr"
        return json.loads(line)

    def outcome(self, tool, /, **arguments):
        self.called.add(tool)
        print(json.dumps({"name": tool, "arguments": arguments}), file=self._process.stdin, flush=True)
        while "progress" in (message := self._read()):
            self.on_progress(message["progress"])
        return message

    def call(self, tool, /, **arguments):
        outcome = self.outcome(tool, **arguments)
        assert "result" in outcome and not outcome["result"].get("isError"), outcome
        return payload(outcome["result"])

    def close(self):
        try:
            self._process.communicate(timeout=60)
        finally:
            self._process.kill()
        assert self._process.returncode == 0


@pytest.fixture(params=CLIENTS)
def connect(request, entry):
    package, options, era = CLIENTS[request.param]
    installed(f"@modelcontextprotocol/{package}")

    def start(replies=None, **settings):
        client = SdkClient(options | {"entry": entry(**settings), "replies": replies})
        request.addfinalizer(client.close)
        assert (client.hello["server"]["name"], client.hello["era"]) == ("x402-trust", era)
        return client

    return start


def test_every_tool_gives_a_result_that_the_sdk_accepts(stage, shop, connect):
    before = stage.balance
    client = connect(max_usd="0.20", fetch_max_usd="0.05")
    assert [tool["name"] for tool in client.hello["tools"]] == list(TOOLS)
    assert all(tool["outputSchema"] for tool in client.hello["tools"])

    score = client.call("x402_trust_score", resource=url(1))
    watch = client.call("x402_watch_create", endpoint=url(1))["result"]["watch_id"]
    values = {"query": "weather", "resource": url(2), "resources": [url(3), url(4)], "watch_id": watch, "url": SHOP}
    for tool in sorted(client.hello["tools"], key=lambda tool: tool["name"] == "x402_watch_cancel"):
        required = tool["inputSchema"].get("required", [])
        if tool["name"] == "x402_watch_edit":
            client.call(tool["name"], watch_id=watch, liveness_sensitivity_n=3)
        elif tool["name"] not in client.called and values.keys() >= set(required):
            client.call(tool["name"], **{name: values[name] for name in required})

    assert client.called == set(TOOLS)
    assert (score["paid"], score["verification"]["verified"], score["result"]["resource"]) == (True, True, url(1))
    assert client.call("x402_spend")["spentUsd"] == (before - stage.balance) / 1e6


def test_progress_summaries_quotes_and_errors_reach_the_host(stage, connect):
    client = connect(max_usd="0.20", max_calls=2, max_result_bytes=4000)
    client.call("x402_trust_score", resource=url(0))
    # The saved row is reported at once. The rest waits, as the SDK drops a report that arrives with the result.
    stage.on_paid, reports = Hold(), []
    client.on_progress = lambda report: (reports.append(report), stage.on_paid.release())

    many = client.call("x402_score_many", resources=[url(n) for n in range(51)])
    quote = client.call("x402_trust_score", resource=url(99))
    mistake = client.outcome("x402_trust_score")["result"]
    unknown = client.outcome("x402_nothing")["error"]

    assert (reports[0]["progress"], reports[0]["total"], many["summary"]) == (1, 51, True)
    assert (quote["paid"], len(stage.payments)) == (False, 2)
    assert mistake["isError"] and "resource" in json.dumps(payload(mistake))
    assert unknown["code"] == INVALID_PARAMS


def test_a_person_approves_refuses_or_ignores_a_question(stage, shop, connect):
    forms = [{"action": "accept", "content": {"answer": answer}} for answer in ("once", "no")]
    client = connect([*forms, {"action": "cancel"}], fetch_max_usd="0.05", fetch_ask_usd="0")

    results = [client.call("x402_fetch", url=SHOP) for _ in range(3)]

    assert [result.get("reason") for result in results] == [None, "approval_rejected", "approval_required"]
    assert (results[0]["paid"], len(stage.sales)) == (True, 1)
