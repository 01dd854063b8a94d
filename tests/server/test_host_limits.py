"""What particular hosts, and operators, need of the server."""

import asyncio
import json
import re
from pathlib import Path

import httpx
import pytest

from tests.support.host import payload
from tests.support.needs import ROOT
from tests.support.served import Served, sdk_client
from tests.support.stage import SHOP

pytestmark = pytest.mark.slow


@pytest.fixture
def server(stage, shop, tmp_path):
    with Served(stage.env(http_token="t", fetch_max_usd="0.05"), tmp_path / "log", "--stateless") as server:
        yield server


def test_an_image_is_embedded_only_while_the_result_stays_under_a_megabyte(shop, serve):
    host = serve(fetch_max_usd="0.05")

    def buy(size, headers):
        shop.answer = lambda _: httpx.Response(
            200, content=bytes(size), headers={"content-type": "image/png"} | headers
        )
        result = host.result("x402_fetch", url=SHOP)
        assert len(host.lines[-1]) < 1_000_000
        assert Path(payload(result)["file"]).stat().st_size == size
        return [block["type"] for block in result["content"]]

    assert buy(1_000_000, {}) == ["text"]
    assert buy(740_000, {}) == ["text", "image"]
    assert buy(740_000, {"x-long": "a" * 10_000}) == ["text"]


def test_the_list_of_resource_templates_is_empty(server):
    async def ask():
        async with sdk_client(server.address, "t") as client:
            return await client.list_resource_templates()

    assert asyncio.run(ask()).resource_templates == []


def test_only_a_protocol_that_has_links_gets_one(shop, server):
    shop.answer = lambda _: httpx.Response(200, content=b"%PDF", headers={"content-type": "application/pdf"})

    def blocks(version, tool, **arguments):
        reply = server.post(
            "t", "tools/call", {"name": tool, "arguments": arguments}, {"MCP-Protocol-Version": version}
        )
        content = json.loads(re.search(r"(?m)^data: (.+)", reply.text)[1])["result"]["content"]
        assert json.loads(content[0]["text"])["file"].startswith("x402-trust://saved/")
        return [block["type"] for block in content]

    assert blocks("2025-03-26", "x402_fetch", url=SHOP) == ["text"]
    saved_id = server.call("t", "x402_saved")["answers"][0]["id"]
    assert blocks("2024-11-05", "x402_saved", id=saved_id) == ["text"]
    assert blocks("2025-06-18", "x402_saved", id=saved_id) == ["text", "resource_link"]


def test_the_latency_histogram_reaches_past_the_longest_wait_for_a_seller(server):
    server.call("t", "x402_spend")

    bounds = re.findall(r'x402_call_seconds_bucket\{le="([\d.]+)"', server.get("/metrics", "t").text)

    assert max(map(float, bounds)) > 320


def test_the_bundle_links_to_what_the_service_says_about_data():
    manifest = json.loads((ROOT / "bundle" / "manifest.json").read_text())

    assert [httpx.URL(url).host for url in manifest["privacy_policies"]] == ["x402-trust.com"]
