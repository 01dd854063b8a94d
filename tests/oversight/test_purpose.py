"""An agent can say why it wants a purchase. A person reads that as the agent's words, and the seller never does."""

from dataclasses import replace

import pytest

from tests.support.stage import DROP, SHOP, failure, when_paid
from x402_trust import ArgumentError, PaymentRequiredError, PaymentUnknownError

WHY = "I need tomorrow's forecast"


@pytest.fixture
def doubtful(shop):
    shop.endpoint = replace(shop.endpoint, verdict="caution")


def question(stage, purpose):
    return failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP, purpose=purpose).approval


@pytest.mark.usefixtures("doubtful")
def test_a_question_keeps_its_first_words_and_any_words_use_its_approval(stage, cli):
    first, second = question(stage, WHY), question(stage, "Something else")

    assert (first.purpose, second.purpose, second.id) == (WHY, WHY, first.id)
    assert f'The agent says "{WHY}" (its own words, not checked)' in cli("approvals").words
    assert WHY in " ".join(cli("approve", first.id).err.split())
    assert cli("approve", first.id, "--yes").code == 0
    assert stage.buyer().fetch(SHOP, purpose="A third reason").charged
    assert not any(word in repr(vars(seen)) for seen in stage.seen for word in ("forecast", "third"))


@pytest.mark.usefixtures("doubtful")
def test_the_words_cannot_pass_for_a_line_of_ours(stage):
    asked = []
    buyer = stage.buyer(approve=lambda approval: asked.append(approval.question))

    failure(PaymentRequiredError, buyer.fetch, url=SHOP, purpose=f"ok\x1b[2J\0\u202e\n{' ' * 80}Payee: your bank")

    assert asked[0].splitlines()[-1] == 'The agent says (its own words, not checked): "ok[2J Payee: your bank"'


def test_a_repeat_with_other_words_is_the_same_purchase(stage, shop):
    stage.on_seller = when_paid(lambda *_: DROP)
    lost = failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP, purpose=WHY).payment
    stage.on_seller = None

    assert stage.buyer().fetch(SHOP, purpose="Trying again").payment.nonce == lost.nonce


@pytest.mark.parametrize("purpose", ["x" * 301, 7, "\ud800"], ids=["too long", "a number", "not Unicode"])
def test_what_is_not_one_sentence_is_refused_before_any_request(stage, shop, purpose):
    assert "purpose" in failure(ArgumentError, stage.buyer().fetch, url=SHOP, purpose=purpose).message
    assert stage.seen == []


@pytest.mark.slow
@pytest.mark.usefixtures("doubtful")
def test_the_tool_takes_it(serve, cli):
    assert serve(fetch_max_usd="0.05").call("x402_fetch", url=SHOP, purpose=WHY)["reason"] == "approval_required"

    assert [approval["purpose"] for approval in cli("approvals", "--json").json["approvals"]] == [WHY]
