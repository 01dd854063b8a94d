"""A tool that the service adds needs an overlay entry and nothing else."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.codegen.checkout import DRIFT
from tests.codegen.site import OPENAPI, record
from tests.support.host import Host
from tests.support.needs import ROOT
from tests.support.stage import b64
from x402_trust.sandbox.service import PAY_TO, Response
from x402_trust_api.operations import LOCAL_TOOLS, OPERATIONS, Route

pytestmark = pytest.mark.slow

TOOLS = "codegen/overlay/tools.yaml"
ROUTE = Route("POST", "/v1/uptime", 10_000, None)
RESOURCE = "https://api.example.com/v1/thing"


@pytest.fixture
def grown(mirror):
    """The real site, with a paid tool added as the service would add one."""
    mirror.reword("x402_watch_renew.", "x402_watch_renew, x402_uptime.")
    mirror.reword(
        "- POST /v1/similar:", "- POST /v1/uptime: a zebra's share of answers. $0.01/call.\n- POST /v1/similar:"
    )
    body = record(resource={"type": "string"}, days={"type": "integer"}) | {"required": ["resource"]}
    operation = {
        "x-payment-info": {"price": {"currency": "USD", "amount": "0.010000"}},
        "requestBody": {"content": {"application/json": {"schema": body}}},
    }
    mirror.put(OPENAPI, "/paths/~1v1~1uptime", {"post": operation})
    mirror.publish("uptime", record(resource={"type": "string"}, uptimePct={"type": "number"}))
    return mirror


@pytest.fixture
def regenerated(checkout, grown):
    """The variables under which the unchanged runtime runs on the copy's generated package."""
    entry = re.search(r"(?s)```yaml\n(  x402_uptime:.*?)```", checkout.read("docs/regenerating.md"))[1]
    checkout.append(TOOLS, entry)
    written = checkout.succeed("refresh", grown).written
    assert {path.partition("/")[0] for path in written} == {"codegen", "docs", "generated"}
    return {"PYTHONPATH": os.pathsep.join([str(checkout.root / "generated"), str(ROOT / "runtime")])}


@pytest.fixture
def seller(stage):
    """A service that sells the new answer."""

    def sell(seen, _):
        if not seen.payment:
            quote = stage.service.quote(ROUTE)
            return Response(402, quote, {"PAYMENT-REQUIRED": b64(quote)})
        transaction = stage.token.settle(stage.token.check(seen.payment, PAY_TO, ROUTE.price))
        receipt = {"success": True, "transaction": transaction, "network": stage.token.chain.network}
        answer = {"schemaType": "uptime", "resource": seen.json["resource"], "uptimePct": 99.5}
        return Response(200, stage.service.sign(answer), {"PAYMENT-RESPONSE": b64(receipt)})

    stage.on_request = sell
    return stage


def assert_bought_once(seller):
    request = seller.requests[-1]
    assert (request.method, request.target, request.json) == ("POST", ROUTE.path, {"resource": RESOURCE, "days": 7})
    assert seller.signed == ROUTE.price


def test_the_report_drafts_an_entry_that_builds(checkout, grown):
    run = checkout.fail(DRIFT, "drift", grown)
    [draft] = [change["details"] for change in run.changes if "overlay lacks" in change["summary"]]
    checkout.append(TOOLS, "\n".join(draft))
    checkout.succeed("refresh", grown)

    tool = checkout.load("operations").OPERATIONS["x402_uptime"]
    assert (tool.routes[0].path, tool.model) == (ROUTE.path, "Uptime")
    assert {each.name: each.required for each in tool.parameters if each.wire} == {"resource": True, "days": False}
    assert checkout.succeed("drift", grown).status == "clean"


def test_the_tool_is_in_the_docs(checkout, regenerated):
    section = checkout.read("docs/tools.md").partition("## x402_uptime\n")[2].partition("\n## ")[0]
    assert "See how often an endpoint answered. Costs $0.01." in section
    assert "| `days` | integer | 1 to 90 |" in section
    assert "| `uptime` | published | unknown | `Uptime` |" in checkout.read("docs/regenerating.md")
    assert "zebra" not in checkout.output()


def test_the_client_buys_and_verifies_it(regenerated, seller):
    script = f"""
import json
from x402_trust import Client, models
with Client() as client:
    result = client.uptime(resource={RESOURCE!r}, days=7)
print(json.dumps([type(result.data) is models.Uptime, result.data.uptime_pct, result.verification.verified]))
"""
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | seller.env() | regenerated)
    assert json.loads(output) == [True, 99.5, True]
    assert_bought_once(seller)


def test_the_mcp_server_lists_buys_and_verifies_it(regenerated, seller):
    with Host(seller.env() | regenerated, command=[sys.executable, "-m", "x402_trust.server"]) as host:
        tools = {tool["name"]: tool for tool in host.tools()}
        refused = host.call("x402_uptime", resource=RESOURCE, days=91)
        bought = host.call("x402_uptime", resource=RESOURCE, days=7)

    assert tools.keys() == {*OPERATIONS, *LOCAL_TOOLS, "x402_uptime"} - {"x402_fetch"}
    assert tools["x402_uptime"]["inputSchema"]["required"] == ["resource"]
    assert refused["reason"] == "invalid_arguments"
    assert (bought["paid"], bought["result"]["uptimePct"], bought["verification"]["verified"]) == (True, 99.5, True)
    assert_bought_once(seller)
