"""A person's approval reaches a seller whose payee varies by design, and covers no more than it says."""

import itertools

import pytest

from tests.support.stage import GOODS, SHOP, failure
from x402_trust import GatePolicy, PaymentRequiredError

OTHER = "0x" + "9" * 40
TRUSTED = {"fetch_trusted": "shop.example.com", "fetch_ask_usd": "0"}


def refusal(client, **arguments):
    return failure(PaymentRequiredError, client.fetch, url=SHOP, **arguments)


def rotate(stage, shop):
    """A new payee in each quote. The seller takes only the latest."""
    numbers = itertools.count(1)

    def sell(seen, serve):
        if not seen.payment:
            shop.pay_to = f"0x{next(numbers):040x}"
        return serve()

    stage.on_seller = sell


@pytest.fixture(params=["by its report", "at a trusted origin"])
def varying(request, stage, shop):
    """The settings under which the seller's payee is known to vary."""
    rotate(stage, shop)
    if request.param == "at a trusted origin":
        return TRUSTED
    stage.edit_answer = lambda answer: answer["stats"].update(payToVaries=True)
    return {}


def test_after_an_answer_within_the_call_the_quote_that_was_shown_is_paid(stage, varying, clock):
    asked = []

    def think(approval):
        asked.append(approval)
        return "once"

    results = [stage.buyer(approve=think, **varying).fetch(SHOP) for _ in range(2)]

    assert [(result.json(), result.payment.pay_to) for result in results] == [(GOODS, each.pay_to) for each in asked]
    assert all(each.payee_varies and "any payee" in each.question for each in asked)


@pytest.mark.parametrize(("options", "purchases"), [((), 1), (("--always",), 3)])
def test_a_new_approval_says_that_the_payee_varies_and_covers_that(stage, varying, cli, options, purchases):
    buyer = stage.buyer(**varying)
    approval = refusal(buyer).approval
    assert (refusal(buyer).approval.id, "payee_varies" in approval.reasons) == (approval.id, True)
    assert cli("approve", approval.id, "--yes", *options).code == 0

    assert all(buyer.fetch(SHOP).charged for _ in range(purchases))
    assert options or refusal(buyer).reason == "approval_required"


def test_an_approval_that_named_one_payee_keeps_it(stage, shop, cli):
    buyer = stage.buyer(**TRUSTED)
    approval = refusal(buyer).approval
    assert (approval.payee_varies, cli("approve", approval.id, "--yes", "--always").code) == (False, 0)
    rotate(stage, shop)

    assert (refusal(buyer).approval.payee_varies, stage.sales) == (True, [])


def test_a_trusted_origin_that_has_changed_its_payee_once_does_not_vary(stage, shop):
    buyer = stage.buyer(fetch_trusted="shop.example.com")
    buyer.fetch(SHOP)
    shop.pay_to = OTHER

    approval = refusal(buyer).approval

    assert (list(approval.reasons), approval.payee_varies) == (["payee_changed"], False)


class TestAnotherPayeeOnAnotherChain:
    """The report saw the seller's payee on Polygon. The quote pays another on Base."""

    @pytest.fixture(autouse=True)
    def kept(self, stage, shop):
        kept = {"network": "eip155:137", "asset": "0x" + "3" * 40, "payTo": shop.endpoint.pay_to}
        stage.edit_answer = lambda answer: answer["advertised"].update(network="eip155:137", asset="0x" + "3" * 40)
        shop.pay_to = OTHER
        stage.quoting(lambda quote: quote["accepts"].append(quote["accepts"][0] | kept))
        return kept

    def test_needs_the_owner_and_no_policy_or_callback_will_do(self, stage, cli):
        asked = []
        buyer = stage.buyer(gate_on_review="allow", approve=lambda approval: asked.append(approval) or "always")

        refused = refusal(buyer, policy=GatePolicy(on_review="allow"))

        assert (refused.reason, "payee_on_another_chain" in refused.approval.reasons) == ("approval_required", True)
        assert (asked, stage.sales) == ([], [])
        assert cli("approve", refused.approval.id, "--yes").code == 0
        assert buyer.fetch(SHOP).payment.pay_to == OTHER

    @pytest.mark.parametrize("change", [{"payTo": OTHER}, {"network": "eip155:10"}, {"amount": ""}])
    def test_is_denied_unless_the_quote_still_has_the_observed_offer(self, stage, kept, change):
        kept.update(change)

        assert refusal(stage.buyer()).reason == "gate_denied"
