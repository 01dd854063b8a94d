"""A later release may write a payment with a network or a method that this one lacks."""

import csv
import io

import pytest

from tests.support.stage import DROP, failure, url
from x402_trust import PaymentRequiredError, PaymentUnknownError


@pytest.mark.parametrize(
    ("network", "method"), [("solana:MixedCase", "svm"), ("eip155:137", "eip3009"), ("eip155:8453", "batch-settlement")]
)
def test_it_is_shown_as_it_is_and_still_counts(stage, cli, clock, network, method):
    stage.on_paid = lambda *_: DROP
    failure(PaymentUnknownError, stage.client().trust_score, resource=url(1))
    stage.alter("UPDATE payments SET network = ?, method = ?, pay_to = 'MixedCasePayee'", network, method)
    stage.on_paid = None

    assert failure(PaymentUnknownError, stage.client().trust_score, resource=url(1)).reason == "payment_outcome_unknown"
    clock.jump(3600)
    [payment] = stage.client().spend().unknown
    [row] = csv.DictReader(io.StringIO(cli("spend", "--output", "-").out))
    assert (payment.network, payment.pay_to) == (row["network"], row["payee"]) == (network, "MixedCasePayee")
    assert [cli(*command).code for command in (["spend"], ["doctor"], ["receipt", payment.id])] == [0, 0, 0]
    assert (
        failure(PaymentRequiredError, stage.client(max_daily_usd="0.009").trust_score, resource=url(2)).reason
        == "daily_cap"
    )
    assert len(stage.payments) == 1
