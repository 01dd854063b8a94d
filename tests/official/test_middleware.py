"""Our payments, judged by the official server middleware and facilitator."""

import pytest

from tests.support.official import PAY_TO, SCORE_PRICE
from tests.support.stage import DROP, b64, url
from x402_trust import PaymentUnknownError


def test_the_official_server_accepts_our_payment(stage, service, facilitator):
    before = stage.balance

    result = stage.client(api_base=service.url).trust_score(resource=url(1))

    (payment,), (verdict,), (settlement,) = service.payments, facilitator.verdicts, facilitator.settlements
    assert (verdict.is_valid, verdict.payer, settlement.success) == (True, stage.address, True)
    assert payment["payload"]["authorization"]["to"] == PAY_TO
    assert before - stage.balance == SCORE_PRICE
    assert (result.data.resource, result.verification.verified, result.warnings) == (url(1), True, ())
    assert (result.payment.state, result.payment.transaction) == ("settled", settlement.transaction)


def test_a_payment_changed_on_its_way_is_refused_by_the_official_verification(stage, client, service, facilitator):
    def change_nonce(seen, _serve):
        payment = seen.payment
        payment["payload"]["authorization"]["nonce"] = "0x" + "11" * 32
        seen.headers["payment-signature"] = b64(payment)
        return service.relay(seen)

    stage.on_request, stage.on_paid = service.relay, change_nonce

    with pytest.raises(PaymentUnknownError) as caught:
        client.trust_score(resource=url(1))

    (verdict,) = facilitator.verdicts
    assert not verdict.is_valid
    assert "signature" in verdict.invalid_reason
    assert facilitator.settlements == []
    assert (caught.value.reason, caught.value.payment.error_reason) == ("payment_rejected", verdict.invalid_reason)


@pytest.mark.parametrize("rpc_answers", [True, False], ids=["proven by the chain", "on the facilitator's word"])
def test_a_dropped_answer_is_charged_once_and_reported_as_lost(stage, client, service, facilitator, rpc_answers):
    before = stage.balance
    stage.on_request = service.relay
    stage.on_paid = lambda seen, _serve: service.relay(seen) and DROP
    with pytest.raises(PaymentUnknownError, match="may have been charged"):
        client.trust_score(resource=url(1))

    stage.on_paid = None
    stage.on_rpc = None if rpc_answers else lambda _seen, _serve: DROP
    with pytest.raises(PaymentUnknownError, match="charged, answer lost") as caught:
        client.trust_score(resource=url(1))

    first, second = service.payments
    assert first == second
    assert caught.value.reason == "charged_answer_lost"
    assert caught.value.payment.nonce == first["payload"]["authorization"]["nonce"]
    assert [verdict.is_valid for verdict in facilitator.verdicts] == [True, False]
    assert before - stage.balance == SCORE_PRICE
