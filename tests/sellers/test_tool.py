"""`x402_fetch`, as a host sees it."""

import asyncio
import base64
import json
import stat
from pathlib import Path

import httpx
import pytest

from tests.support.host import payload
from tests.support.served import Served, sdk_client
from tests.support.stage import GOODS, SHOP, Raw, when_paid

pytestmark = pytest.mark.usefixtures("shop")

PNG = b"\x89PNG\r\n\x1a\n\x00\xff"


@pytest.fixture
def host(serve):
    return serve(fetch_max_usd="0.05")


def selling(shop, content, kind):
    shop.answer = lambda _: httpx.Response(200, content=content, headers={"content-type": kind})


@pytest.mark.slow
def test_it_is_neither_listed_nor_able_to_pay_without_its_cap(stage, serve):
    host = serve()

    assert "x402_fetch" not in json.dumps([host.tools(), host.hello])
    assert (host.call("x402_fetch", url=SHOP, max_usd="1")["reason"], stage.seen) == ("fetch_off", [])


@pytest.mark.slow
def test_answers_refusals_and_failures_have_their_shapes(stage, shop, host):
    bought = host.call("x402_fetch", url=SHOP, headers=["X-A: b"], body={"a": [1]}, max_usd=0.02)
    assert bought.keys() >= {
        "paid",
        "status",
        "contentType",
        "bytes",
        "priceUsd",
        "checkUsd",
        "decision",
        "savedId",
        "payment",
    }
    assert (json.loads(bought.pop("body")), "stranger" in bought["note"], len(json.dumps(bought)) < 1000) == (
        GOODS,
        True,
        True,
    )
    assert (stage.at_sellers[1].method, stage.at_sellers[1].json) == ("POST", {"a": [1]})

    shop.needs = ("city",)
    refused = host.result("x402_fetch", url=SHOP)
    assert not refused["isError"]
    assert payload(refused).items() >= {"paid": False, "status": 402, "reason": "invalid_input"}.items()
    assert payload(refused)["input"]["query"] == [{"name": "city", "required": True, "type": "string"}]

    dry = host.call("x402_fetch", url=f"{SHOP}?city=Oslo", dry_run=True)
    assert (dry["reason"], dry["quote"]["amountUsd"], dry["decision"]["decision"]) == ("dry_run", 0.01, "allow")

    stage.on_seller = when_paid(lambda *_: Raw(422, b"no such city", {"Content-Type": "text/plain"}))
    failed = host.result("x402_fetch", url=f"{SHOP}?city=Atlantis")
    assert (failed["isError"], payload(failed)["status"], payload(failed)["body"]) == (True, 422, "no such city")
    assert payload(failed)["payment"]["state"] == "unknown"


@pytest.mark.slow
@pytest.mark.parametrize("price", [10_000, 0], ids=["paid", "free"])
def test_long_text_is_read_on_whole_within_the_limit(stage, serve, price):
    text = 'Zażółć "gęślą"\n\x1b[2J' * 1500
    selling(stage.seller(price=price), text.encode(), "text/plain; charset=utf-8")
    host = serve(fetch_max_usd="0.05", max_result_bytes=8000)

    results = [host.result("x402_fetch", url=SHOP)]
    while "nextOffset" in (last := payload(results[-1])):
        results.append(host.result("x402_saved", id=last["savedId"], offset=last["nextOffset"]))

    assert "".join(payload(result)["body"] for result in results) == text
    assert max(len(result["content"][0]["text"].encode()) for result in results) <= 8000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "ending", "blocks"),
    [
        ("image/png", ".png", ["text", "image"]),
        ("application/x-sh", ".bin", ["text"]),
        ("text/plain", ".bin", ["text"]),
        ("../../a", ".bin", ["text"]),
    ],
)
def test_other_bytes_become_a_private_file_and_an_image_is_also_shown(stage, shop, host, kind, ending, blocks):
    selling(shop, PNG, kind)

    result = host.result("x402_fetch", url=SHOP)

    file = Path(payload(result)["file"])
    assert (file.parent, file.suffix, file.read_bytes()) == (stage.state_dir / "files", ending, PNG)
    assert (stat.S_IMODE(file.stat().st_mode), [block["type"] for block in result["content"]]) == (0o600, blocks)
    file.unlink()
    assert Path(host.call("x402_saved", id=payload(result)["savedId"])["file"]).read_bytes() == PNG


@pytest.mark.slow
def test_over_http_they_are_a_resource(stage, shop, tmp_path):
    selling(shop, PNG, "application/pdf")

    async def buy(address):
        async with sdk_client(address, "t") as client:
            result = await client.call_tool("x402_fetch", {"url": SHOP})
            return await client.read_resource(result.structured_content["file"])

    with Served(stage.env(http_token="t", fetch_max_usd="0.05"), tmp_path / "log") as server:
        assert base64.b64decode(asyncio.run(buy(server.address)).contents[0].blob) == PNG
    assert not (stage.state_dir / "files").exists()


@pytest.mark.slow
def test_the_sandbox_gives_a_way_past_a_review_that_works(serve):
    rain = "https://rain.example.com/forecast"
    hint = serve("--sandbox", fetch_ask_usd="0").call("x402_fetch", url=rain)["hint"]
    assert "x402-trust approve" not in hint
    assert "with X402_GATE_ON_REVIEW=allow and without X402_FETCH_ASK_USD" in hint

    assert serve("--sandbox", gate_on_review="allow").call("x402_fetch", url=rain)["paid"]


def test_a_dry_run_without_a_wallet_lists_its_obstacles_and_warnings(stage, shop, serve):
    shop.needs = ("city",)
    stage.quoting(lambda quote: quote["resource"].update(description="long " * 200))
    host = serve(fetch_max_usd="0.05", private_key=None)

    complete = host.call("x402_fetch", url=f"{SHOP}?city=Oslo", dry_run=True)
    lacking = host.call("x402_fetch", url=SHOP, dry_run=True)

    assert (complete["reason"], [each["reason"] for each in complete["obstacles"]]) == ("dry_run", ["no_wallet"])
    assert [each["reason"] for each in lacking["obstacles"]] == ["invalid_input", "no_wallet"]
    assert complete["warnings"] == lacking["warnings"] and "facilitators" in lacking["warnings"][0]


def test_it_is_marked_as_destructive_since_it_can_send_delete(host):
    assert next(tool for tool in host.tools() if tool["name"] == "x402_fetch")["annotations"]["destructiveHint"]
