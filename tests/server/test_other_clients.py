"""Results as programs written for the npm package, or on the official x402 SDK, read them."""

import json

import jsonschema
import pytest
from eth_account import Account
from x402 import x402ClientSync
from x402.mcp.types import MCPToolResult
from x402.mcp.utils import extract_payment_required_from_result
from x402.mechanisms.evm.exact import register_exact_evm_client
from x402.mechanisms.evm.signers import EthAccountSigner

from tests.support.stage import url

pytestmark = pytest.mark.slow

X402_FORMAT = {"X402_TRUST_QUOTE_FORMAT": "x402"}


def quote_found_by_the_sdk(result):
    return extract_payment_required_from_result(
        MCPToolResult(result["content"], result["isError"], structured_content=result.get("structuredContent"))
    )


@pytest.mark.parametrize("limit", [0, 2000], ids=["whole", "summary"])
def test_a_bulk_result_names_its_tier(stage, serve, limit):
    stage.edit_answer = lambda answer: answer.pop("tier")

    result = serve(max_usd="1", max_result_bytes=limit).call("x402_trust_bulk", resources=[url(n) for n in range(11)])

    assert (result["tier"], "tier" in result["result"], result["verification"]["verified"]) == (50, False, True)


def test_only_a_new_watch_has_the_reminder_about_its_secret(serve):
    host = serve(max_usd="1")

    made = host.call("x402_watch_create", endpoint=url(1))

    assert "secret" in made["important"]
    assert "important" not in host.call("x402_watch_renew", watch_id=made["result"]["watch_id"])


def test_the_official_sdk_finds_and_pays_a_quote_in_the_x402_format(stage, serve):
    host = serve(private_key=None, env=X402_FORMAT)
    payer = x402ClientSync()
    register_exact_evm_client(payer, EthAccountSigner(Account.from_key(stage.private_key)))

    refusal = host.result("x402_trust_score", resource=url(1))
    payment = payer.create_payment_payload(quote_found_by_the_sdk(refusal)).model_dump(by_alias=True)
    paid = host.result("x402_trust_score", resource=url(1), meta={"x402/payment": payment})

    assert (paid["structuredContent"]["paid"], stage.signed) == (True, 5000)
    assert refusal["structuredContent"] == json.loads(refusal["content"][0]["text"])
    (tool,) = (tool for tool in host.tools() if tool["name"] == "x402_trust_score")
    jsonschema.validate(refusal["structuredContent"], tool["outputSchema"])


def test_no_quote_is_offered_to_the_sdk_by_default_or_by_a_tool_that_takes_no_payment(serve):
    default, asked = serve(private_key=None), serve(private_key=None, env=X402_FORMAT)

    assert not default.result("x402_trust_score", resource=url(1))["isError"]
    assert not asked.result("x402_score_many", resources=[url(1)])["isError"]
    assert not asked.result("x402_check", resource=url(1))["isError"]
