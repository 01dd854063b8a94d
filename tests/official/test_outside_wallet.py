"""The official client pays a quote from our MCP server, which passes the payment on to the official server."""

import pytest
from eth_account import Account
from x402 import x402ClientSync
from x402.http import encode_payment_signature_header
from x402.mechanisms.evm.exact import register_exact_evm_client
from x402.schemas import PaymentRequired, SettleResponse

from tests.support.host import payload
from tests.support.stage import url

pytestmark = pytest.mark.slow


def as_json(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


@pytest.mark.parametrize(
    "attach",
    [
        pytest.param(lambda payment: {"payment": encode_payment_signature_header(payment)}, id="argument"),
        pytest.param(lambda payment: {"meta": {"x402/payment": as_json(payment)}}, id="meta"),
    ],
)
def test_the_official_clients_payment_buys_the_answer_and_gets_its_receipt(serve, service, facilitator, attach):
    host = serve(api_base=service.url, private_key=None)
    wallet = Account.create()
    quote = host.call("x402_trust_score", resource=url(1))
    assert (quote["paid"], service.payments) == (False, [])
    payer = register_exact_evm_client(x402ClientSync(), wallet)
    payment = payer.create_payment_payload(PaymentRequired.model_validate(quote["paymentRequired"]))

    result = host.result("x402_trust_score", resource=url(1), **attach(payment))

    (settlement,) = facilitator.settlements
    assert service.payments == [as_json(payment)]
    assert (settlement.success, settlement.payer) == (True, wallet.address)
    assert SettleResponse.model_validate(result["_meta"]["x402/payment-response"]) == settlement
    answer = payload(result)
    assert (answer["paid"], answer["verification"]["verified"], answer["result"]["resource"]) == (True, True, url(1))
    assert answer["payment"]["transaction"] == settlement.transaction
