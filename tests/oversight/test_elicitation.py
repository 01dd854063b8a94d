"""Asking at the host, with the official Python client, in both generations of the protocol."""

import asyncio
import os
from contextlib import ExitStack
from dataclasses import replace

import mcp
import mcp_types
import pytest

from tests.support.host import SERVER, Host
from tests.support.served import Served, sdk_client
from tests.support.stage import SHOP, wait_for

pytestmark = pytest.mark.slow

SETTINGS = {"fetch_max_usd": "0.05", "fetch_ask_usd": "0", "http_token": "t"}


def form(**content):
    return mcp_types.ElicitResult(action="accept", content=content)


@pytest.fixture
def connect(stage, shop, tmp_path):
    def connect(transport, **options):
        if transport == "stdio":
            return mcp.Client(
                mcp.StdioServerParameters(command=SERVER[0], env=os.environ | stage.env(**SETTINGS)), **options
            )
        served = Served(stage.env(**SETTINGS), tmp_path / "log", *["--stateless"] * (transport == "stateless"))
        return sdk_client(servers.enter_context(served).address, "t", **options)

    with ExitStack() as servers:
        yield connect


@pytest.mark.parametrize(
    ("transport", "mode"), [("stdio", "legacy"), ("stdio", "auto"), ("http", "legacy"), ("stateless", "auto")]
)
def test_a_person_approves_refuses_or_ignores(stage, shop, connect, transport, mode):
    def raise_the_price():
        shop.endpoint = replace(shop.endpoint, price=20_000)
        return form(answer="once")

    script = [
        (form(answer="once"), None),
        (form(answer="no"), "approval_rejected"),
        *((reply, "approval_required") for reply in (form(), form(answer="sure"), form(answer=True))),
        *((mcp_types.ElicitResult(action=action), "approval_required") for action in ("decline", "cancel")),
        (raise_the_price, "approval_required"),
        (form(answer="always"), None),
    ]
    questions = []

    async def person(_context, question):
        questions.append(question)
        reply = script[len(questions) - 1][0]
        return reply() if callable(reply) else reply

    async def buy():
        async with connect(transport, mode=mode, elicitation_callback=person) as client:
            return [
                (await client.call_tool("x402_fetch", {"url": SHOP})).structured_content for _ in range(len(script) + 1)
            ]

    results = asyncio.run(buy())

    assert [result.get("reason") for result in results] == [*(reason for _, reason in script), None]
    assert [sale.amount for sale in stage.sales] == [10_000, 20_000, 20_000]
    schema = questions[0].requested_schema
    assert (schema["required"], schema["properties"]["answer"]["enum"]) == (["answer"], ["once", "always", "no"])
    assert "default" not in schema["properties"]["answer"] and shop.endpoint.pay_to in questions[0].message


@pytest.mark.parametrize(
    ("transport", "options"), [("stdio", {}), ("stateless", {"mode": "legacy", "elicitation_callback": print})]
)
def test_a_host_that_cannot_ask_gets_an_id(stage, connect, transport, options):
    async def buy():
        async with connect(transport, **options) as client:
            return (await client.call_tool("x402_fetch", {"url": SHOP})).structured_content

    result = asyncio.run(buy())

    assert (result["reason"], result["approvalId"] in result["hint"], stage.sales) == ("approval_required", True, [])


def test_no_argument_or_forged_or_replayed_state_approves(stage, connect):
    async def buy():
        async with connect("stdio", elicitation_callback=print) as client:

            async def call(state=None, reply=form(answer="always")):  # noqa: B008
                again = {"request_state": state, "input_responses": {"approval": reply}} if state else {}
                return await client.session.call_tool("x402_fetch", {"url": SHOP}, allow_input_required=True, **again)

            ticket = (await call()).request_state
            approval_id = (await call(ticket, mcp_types.ElicitResult(action="cancel"))).structured_content["approvalId"]
            for state in (ticket, approval_id, f"{approval_id}.", f"{approval_id}.00", "\x00'"):
                assert (await call(state)).structured_content["reason"] == "approval_required"
            assert (await client.call_tool("x402_fetch", {"url": SHOP, "approvalId": approval_id})).is_error
            assert stage.sales == []

            ticket = (await call()).request_state
            return [(await call(ticket, form(answer="once"))).structured_content["paid"] for _ in range(2)]

    assert (asyncio.run(buy()), len(stage.sales)) == ([True, False], 1)


def test_after_a_form_that_was_never_shown_the_repeat_gets_the_id_at_once(stage, shop):
    with Host(stage.env(**SETTINGS), capabilities={"elicitation": {}}) as host:
        first = host.start("x402_fetch", url=f"{SHOP}?to=ann")
        [form] = wait_for(lambda: [n for n in host.notifications if n["method"] == "elicitation/create"])
        host.notify("notifications/cancelled", {"requestId": first.id})

        repeat = host.start("x402_fetch", url=f"{SHOP}?to=ann").result(30)["result"]["structuredContent"]

    assert (repeat["reason"], repeat["approvalId"]) == ("approval_required", stage.rows("approvals")[0]["id"])
    assert "Query: to=ann" in form["params"]["message"]


def test_a_host_that_repeats_a_call_without_the_answer_gets_the_id(connect):
    async def buy():
        async with connect("stdio", elicitation_callback=print) as client:
            arguments = {"url": f"{SHOP}?to=ann"}
            return [await client.session.call_tool("x402_fetch", arguments, allow_input_required=True) for _ in "12"]

    asked, repeat = asyncio.run(buy())

    assert "Query: to=ann" in asked.input_requests["approval"].params.message
    assert repeat.structured_content["reason"] == "approval_required"


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_no_form_lifts_another_payee_on_another_chain(stage, shop, connect, mode):
    kept = {"network": "eip155:137", "payTo": shop.endpoint.pay_to}
    stage.edit_answer = lambda answer: answer["advertised"].update(network="eip155:137")
    stage.quoting(lambda quote: quote["accepts"].append(quote["accepts"][0] | kept))
    shop.pay_to = "0x" + "9" * 40

    async def person(_context, _question):
        return form(answer="always")

    async def buy():
        async with connect("stdio", mode=mode, elicitation_callback=person) as client:
            return (await client.call_tool("x402_fetch", {"url": SHOP})).structured_content

    assert (asyncio.run(buy())["reason"], stage.sales) == ("approval_required", [])
