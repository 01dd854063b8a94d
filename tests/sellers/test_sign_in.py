"""Signing in spares a second payment for the same goods. The wallet signs in only where this agent has paid."""

import base64
import json

import httpx
import pytest

from tests.support.stage import DROP, GOODS, SHOP, Raw, failure
from x402_trust import PaymentRequiredError, X402TrustError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("library")]

HEADER = "sign-in-with-x"


@pytest.fixture
def library(stage, internet):
    return stage.seller(sign_in=True)


@pytest.fixture
def buyer(stage):
    return stage.buyer(fetch_sign_in="paid")


def sign_ins(stage):
    return [seen for seen in stage.at_sellers if HEADER in seen.headers]


def lose_the_answer(stage, buyer):
    """Returns the payment that the seller has taken."""
    stage.on_seller = lambda seen, serve: (serve(), DROP)[bool(seen.payment or HEADER in seen.headers)]
    error = failure(X402TrustError, buyer.fetch, url=SHOP)
    stage.on_seller = None
    return error.payment


def test_the_second_call_signs_in_and_pays_nothing(stage, buyer):
    first, second = buyer.fetch(SHOP), buyer.fetch(f"{SHOP}?page=two-of-ten")

    assert (first.charged, second.charged, second.json(), len(stage.sales)) == (True, False, GOODS, 1)
    assert "signed in" in second.warnings[-1]
    [sign_in] = sign_ins(stage)
    proof = json.loads(base64.b64decode(sign_in.headers[HEADER]))
    assert (sign_in.payment, proof["address"], proof["uri"]) == (None, stage.address, SHOP)


def test_it_is_off_by_default_and_the_second_payment_says_so(stage):
    buyer = stage.buyer()

    first, second = buyer.fetch(SHOP), buyer.fetch(SHOP)

    assert (first.warnings, second.charged, sign_ins(stage)) == ((), True, [])
    assert "X402_FETCH_SIGN_IN=paid" in second.warnings[-1]


def test_a_refusal_that_it_would_have_avoided_says_so(stage, buyer):
    capped = {"url": SHOP, "max_usd": "0"}
    assert "SIGN_IN" not in failure(PaymentRequiredError, stage.buyer().fetch, **capped).hint
    buyer.fetch(SHOP)

    assert "X402_FETCH_SIGN_IN=paid" in failure(PaymentRequiredError, stage.buyer().fetch, **capped).hint
    assert buyer.fetch(**capped).json() == GOODS


def test_a_lost_answer_that_it_would_have_collected_says_so(stage):
    buyer = stage.buyer()
    lose_the_answer(stage, buyer)

    error = failure(X402TrustError, buyer.fetch, url=SHOP)

    assert (error.reason, "X402_FETCH_SIGN_IN=paid" in error.hint) == ("charged_answer_lost", True)


@pytest.mark.parametrize("other", [{"url": f"{SHOP}/2"}, {"url": SHOP, "method": "POST"}], ids=["path", "method"])
def test_it_is_only_for_the_method_and_path_that_were_paid_for(stage, buyer, other):
    stage.seller(f"{SHOP}/2", sign_in=True)
    buyer.fetch(SHOP)

    assert (buyer.fetch(**other).charged, sign_ins(stage)) == (True, [])


def test_it_is_only_for_the_agent_that_paid(stage, cli):
    for name in ("ann", "bob"):
        cli("agents", "add", name, "--daily-usd", "1")
    ann, bob, owner = (stage.buyer(agent=name, fetch_sign_in="paid") for name in ("ann", "bob", None))

    assert [each.fetch(SHOP).charged for each in (ann, bob, owner, ann)] == [True, True, True, False]
    assert len(sign_ins(stage)) == 1


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["freeze"], "frozen"),
        (["agents", "remove", "ann"], "unknown_agent"),
    ],
    ids=["freeze", "removed agent"],
)
def test_the_owner_can_stop_it(stage, cli, command, reason):
    cli("agents", "add", "ann", "--daily-usd", "1")
    ann = stage.buyer(agent="ann", fetch_sign_in="paid")
    ann.fetch(SHOP)
    assert cli(*command).code == 0

    assert (failure(PaymentRequiredError, ann.fetch, url=SHOP).reason, sign_ins(stage)) == (reason, [])


def test_there_is_no_sign_in_under_a_denial(stage, buyer, clock):
    buyer.fetch(SHOP)
    clock.jump(24 * 3600)
    stage.edit_answer = lambda report: report.update(recommendation="avoid")
    buyer.trust_score(resource=SHOP)

    assert (failure(PaymentRequiredError, buyer.fetch, url=SHOP).reason, sign_ins(stage)) == ("gate_denied", [])


def test_a_dry_run_does_not_sign_in(stage, buyer):
    buyer.fetch(SHOP)

    assert (bool(buyer.fetch(SHOP, dry_run=True).quote), sign_ins(stage)) == (True, [])


def test_it_collects_a_paid_answer_that_was_lost(stage, buyer):
    lost = lose_the_answer(stage, buyer)

    result = buyer.fetch(SHOP)

    assert (result.json(), result.charged, result.payment.id, len(stage.sales)) == (GOODS, False, lost.id, 1)
    assert json.loads(buyer.saved(id=result.saved_id).content) == GOODS


def test_it_collects_a_stream_that_was_cut(stage, library, buyer):
    def cut():
        yield b"one "
        raise ConnectionError

    bodies = iter([cut(), iter([b"one ", b"two"])])
    library.answer = lambda _: httpx.Response(200, content=next(bodies))
    error = failure(X402TrustError, buyer.fetch, url=SHOP)

    result = buyer.fetch(SHOP)

    assert (result.content, result.payment.id, len(stage.sales)) == (b"one two", error.payment.id, 1)


def test_it_collects_a_job_whose_202_was_lost(stage, library, buyer):
    library.job_polls = 0
    lose_the_answer(stage, buyer)

    assert buyer.fetch(buyer.fetch(SHOP).job.url).json() == GOODS
    assert len(stage.sales) == 1


def test_a_seller_that_refuses_the_proof_is_paid(stage, buyer):
    buyer.fetch(SHOP)
    stage.on_seller = lambda seen, serve: Raw(401) if HEADER in seen.headers else serve()

    assert (buyer.fetch(SHOP).charged, len(sign_ins(stage))) == (True, 1)


def test_a_proof_does_not_follow_a_redirect(stage, buyer):
    buyer.fetch(SHOP)
    moved = Raw(302, b"", {"Location": "https://other.example.com/file"})
    stage.on_seller = lambda seen, serve: moved if HEADER in seen.headers else serve()

    assert buyer.fetch(SHOP).status_code == 302
    assert {seen.host for seen in stage.at_sellers} == {"shop.example.com"}


def test_a_proof_that_the_seller_repeats_reaches_neither_the_caller_nor_the_store(stage, buyer):
    lose_the_answer(stage, buyer)

    def echo(seen, serve):
        proof = seen.headers.get(HEADER)
        return Raw(500, json.dumps({"error": f"bad proof {proof}"}).encode(), {"X-Got": proof}) if proof else serve()

    stage.on_seller = echo
    result = buyer.fetch(SHOP)

    assert result.status_code == 500
    assert sign_ins(stage)[-1].headers[HEADER] not in repr([result.content, result.headers.raw, stage.rows("answers")])


@pytest.mark.parametrize("change", [{"domain": "bank.example.com"}, {"uri": "https://bank.example.com/login"}], ids=str)
def test_a_challenge_for_another_origin_is_not_signed(stage, buyer, change):
    buyer.fetch(SHOP)
    stage.quoting(lambda quote: quote["extensions"][HEADER]["info"].update(change))

    refusal = failure(PaymentRequiredError, buyer.fetch, url=SHOP, max_usd="0")

    assert ("for another site" in refusal.hint, sign_ins(stage)) == (True, [])


def test_a_challenge_without_offers_is_met_too(stage, buyer):
    buyer.fetch(SHOP)
    stage.quoting(lambda quote: quote.update(accepts=[]))

    assert buyer.fetch(SHOP).json() == GOODS


def test_the_server_signs_in_without_loading_eth_account(stage, serve):
    """That import takes a second, and lifts the recursion limit for the calls that run meanwhile."""
    host = serve(fetch_max_usd="0.05", fetch_sign_in="paid", env={"PYTHONPROFILEIMPORTTIME": "1"})

    results = [host.call("x402_fetch", url=SHOP) for _ in range(2)]

    assert ([json.loads(result["body"]) for result in results], len(stage.sales)) == ([GOODS] * 2, 1)
    assert ("eth_keys" in host.stderr, "eth_account" in host.stderr) == (True, False)


def test_a_proof_that_the_seller_repeats_in_a_header_of_the_goods_is_not_stored(stage, buyer):
    lose_the_answer(stage, buyer)
    stage.on_seller = lambda seen, serve: (
        Raw(200, b"goods", {"X-Got": seen.headers[HEADER]}) if HEADER in seen.headers else serve()
    )

    assert buyer.fetch(SHOP).saved_id
    assert sign_ins(stage)[-1].headers[HEADER] not in repr(stage.rows("answers"))
