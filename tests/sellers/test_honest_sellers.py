"""Sellers that are odd and honest. Each gets an offer that works, and we get the goods."""

import base64
import hashlib
import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import rfc8785

from tests.support.stage import DROP, GOODS, SHOP, Hold, Raw, b64, failure, once, when_paid
from x402_trust import PaymentRequiredError, PaymentUnknownError, ServiceError

pytestmark = pytest.mark.usefixtures("shop")

GATEWAY = {"name": "GatewayWalletBatched", "version": "1", "verifyingContract": "0x" + "7" * 40}


def paid_to_sellers(stage):
    return [seen.payment for seen in stage.at_sellers if seen.payment]


def first_offer(**terms):
    """An edit that lists a changed copy of the offer before the offer itself."""
    return lambda quote: quote["accepts"].insert(0, quote["accepts"][0] | terms)


def test_a_slow_seller_is_waited_for_while_the_payment_can_be_redeemed(stage):
    buyer, hold = stage.buyer(timeout_ms=700, fetch_trusted="shop.example.com"), Hold()
    stage.on_seller = when_paid(hold)
    with ThreadPoolExecutor() as pool:
        purchase = pool.submit(buyer.fetch, SHOP)
        assert hold.arrived.wait(60)
        # The seller's work, which takes longer than three times the timeout.
        time.sleep(2.5)
        hold.release()

    assert (purchase.result().json(), len(stage.sales)) == (GOODS, 1)


@pytest.mark.parametrize("extra", [GATEWAY, {"name": GATEWAY["name"]}, GATEWAY | {"name": "USD Coin"}])
def test_a_cheaper_offer_for_another_contract_is_skipped(stage, extra):
    stage.quoting(first_offer(amount="9000", extra=extra))

    assert stage.buyer().fetch(SHOP).payment.amount == 10_000


def test_a_quote_with_only_another_contract_is_refused_with_that_reason(stage):
    stage.quoting(lambda quote: quote["accepts"][0].update(extra=GATEWAY))

    refusal = failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP)

    assert (refusal.reason, "another contract" in refusal.message, stage.signed) == ("no_payable_offer", True, 0)


def test_a_misspelt_token_name_is_paid_with_a_warning(stage):
    stage.quoting(lambda q: (offer := q["accepts"][0])["extra"].update(name="USDC", verifyingContract=offer["asset"]))

    result = stage.buyer().fetch(SHOP)

    assert (result.json(), ["'USDC'" in warning for warning in result.warnings]) == (GOODS, [True])


@pytest.mark.parametrize("flow", ["upfront", "escrow"])
@pytest.mark.parametrize("trusted", [None, "shop.example.com"])
@pytest.mark.parametrize(("amount", "is_taken"), [("10000", False), ("9999", True)])
def test_at_one_price_the_offer_that_settles_after_the_work_is_taken(stage, flow, trusted, amount, is_taken):
    stage.quoting(first_offer(amount=amount, extra={"paymentFlow": flow}))

    stage.buyer(fetch_trusted=trusted).fetch(SHOP)

    assert ("paymentFlow" in paid_to_sellers(stage)[0]["accepted"]["extra"]) == is_taken


def test_a_quote_is_echoed_in_utf_8(stage):
    stage.quoting(lambda quote: quote["resource"].update(description="天气预报" * 100))

    stage.buyer().fetch(SHOP)

    assert ("天气预报" * 100).encode() in base64.b64decode(stage.at_sellers[-1].headers["payment-signature"])


def test_a_description_that_was_cut_inside_an_emoji_is_paid_and_echoed_as_it_came(stage, serve):
    def sell(seen, serve):
        if seen.payment:
            return serve()
        quote = json.loads(serve().body)
        quote["resource"]["description"] = "Sunny \ud83c"
        return Raw(402, b"{}", {"Payment-Required": b64(quote)})

    stage.on_seller, host = sell, serve(fetch_max_usd="0.05")

    assert host.call("x402_fetch", url=SHOP, dry_run=True)["reason"] == "dry_run"
    assert json.loads(host.call("x402_fetch", url=SHOP)["body"]) == GOODS
    assert paid_to_sellers(stage)[0]["resource"]["description"] == "Sunny \ud83c"


def on_mppx(quote):
    quote["extensions"]["mppx"] = {"info": {"_mppx_scope": "GET /item"}}


def test_a_seller_on_mppx_gets_a_nonce_that_binds_its_quote_and_its_receipt_is_read(stage):
    def with_their_receipt(seen, serve):
        reply = serve()
        transaction = json.loads(base64.b64decode(reply.headers.pop("Payment-Response")))["transaction"]
        reply.headers["Payment-Receipt"] = b64({"status": "success", "reference": transaction}).rstrip("=")
        return reply

    stage.quoting(on_mppx)
    stage.on_seller = when_paid(with_their_receipt)

    payments = [stage.buyer().fetch(SHOP).payment for _ in range(2)]

    for payment, sent in zip(payments, paid_to_sellers(stage), strict=True):
        parts = (
            base64.urlsafe_b64encode(rfc8785.dumps(sent[n])).rstrip(b"=")
            for n in ("accepted", "resource", "extensions")
        )
        assert payment.nonce == "0x" + hashlib.sha256(b"|".join(parts)).hexdigest()
        assert (payment.state, len(payment.transaction)) == ("settled", 66)


class TestARepeatAfterTheQuoteHasChanged:
    @pytest.fixture
    def rotating(self, stage):
        """The seller's quote has an id that changes when the function that is returned is called."""
        ids = itertools.count(1)
        current = {"quoteId": 0}
        stage.quoting(lambda quote: quote["accepts"][0]["extra"].update(current))
        return lambda: current.update(quoteId=next(ids))

    @pytest.mark.parametrize("identified", [False, True])
    def test_sends_the_same_authorization_with_the_new_quote(self, stage, rotating, identified):
        stage.quoting(lambda quote: identified and quote["extensions"].update({"payment-identifier": {"info": {}}}))
        stage.on_seller = when_paid(once(lambda _, serve: (rotating(), serve())[1]))
        assert failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP).reason == "payment_rejected"

        assert stage.buyer().fetch(SHOP).json() == GOODS
        first, second = paid_to_sellers(stage)
        assert (second["payload"], second["extensions"]) == (first["payload"], first["extensions"])

    @pytest.mark.parametrize(
        "edit", [on_mppx, lambda quote: quote["extensions"].update({"payment-identifier": {}})], ids=["mppx", "id"]
    )
    def test_sends_the_very_same_bytes_where_the_seller_needs_them(self, stage, rotating, edit):
        stage.quoting(edit)
        stage.on_seller = when_paid(lambda *_: (rotating(), DROP)[1])
        for _ in range(2):
            failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP)

        first, second = paid_to_sellers(stage)
        assert first == second


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Raw(402, b'{"error": "Top up your credits"}'), ["Top up your credits"]),
        (Raw(402, b"Subscribe first, SECRET-KEY", {"Content-Type": "text/plain"}), ["Subscribe first, ***"]),
        (Raw(402, b"", {"WWW-Authenticate": 'Payment id="a", method="tempo"'}), ["MPP", "'tempo'"]),
        (Raw(402, b"", {"WWW-Authenticate": 'L402 macaroon="a"'}), ["Lightning"]),
    ],
)
def test_a_402_that_is_no_quote_is_explained_in_the_sellers_words(stage, reply, words):
    stage.on_seller = lambda *_: reply

    error = failure(ServiceError, stage.buyer().fetch, url=f"{SHOP}?key=SECRET-KEY")

    assert (error.reason, [word for word in words if word not in error.message]) == ("invalid_quote", [])
    assert ("again later" in error.hint, error.response.status_code, stage.signed) == (False, 402, 0)


MCP_QUOTE = {"x402Version": 2, "accepts": [{"scheme": "exact", "amount": "20000"}]}


@pytest.mark.parametrize("wrap", ["{}", "event: message\ndata: {}\n\n"], ids=["json", "events"])
@pytest.mark.parametrize(
    "message",
    [
        {"result": {"isError": True, "structuredContent": MCP_QUOTE}},
        {"result": {"isError": True, "content": [{"type": "text", "text": json.dumps(MCP_QUOTE)}]}},
        {"error": {"code": 402, "data": MCP_QUOTE}},
    ],
)
def test_an_mcp_tools_quote_is_not_taken_for_a_free_answer(stage, message, wrap):
    body = wrap.format(json.dumps({"jsonrpc": "2.0", "id": 1, **message})).encode()
    stage.on_seller = lambda *_: Raw(200, body)

    result = stage.buyer().fetch(SHOP)

    assert (result.content, "MCP tool" in result.warnings[0], "$0.02" in result.warnings[0]) == (body, True, True)


@pytest.mark.parametrize(
    ("length", "said", "hinted"),
    [
        (501, {}, True),
        (501, {"error": "Payment required"}, True),
        (500, {}, False),
        (501, {"error": "no_funds"}, False),
    ],
)
def test_a_refusal_without_a_reason_points_to_a_long_description(stage, length, said, hinted):
    stage.quoting(lambda quote: quote["resource"].update(description="x" * length))
    stage.on_seller = when_paid(lambda *_: Raw(402, json.dumps(said).encode()))

    assert ("facilitators refuse" in failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP).hint) == hinted


class TestADryRun:
    def test_needs_no_wallet(self, stage):
        result = stage.buyer(private_key=None).fetch(SHOP, dry_run=True)

        assert (float(result.quote.amount_usd), [found.reason for found in result.obstacles]) == (0.01, ["no_wallet"])

    def test_lists_every_obstacle_at_once(self, stage, shop):
        shop.needs = ("city",)
        buyer = stage.buyer(private_key=None, fetch_max_usd="0.001", fetch_host_daily_usd="0.001", fetch_ask_usd="0")

        refusal = failure(PaymentRequiredError, buyer.fetch, url=SHOP, dry_run=True)

        reasons = [found.reason for found in refusal.obstacles]
        assert reasons == ["invalid_input", "call_cap", "host_cap", "no_wallet", "approval_required"]
        assert (refusal.input.query[0].name, stage.payments, stage.rows("approvals")) == ("city", [], [])

    def test_shows_the_input_and_the_reason_of_a_quote_that_cannot_be_paid(self, stage, shop):
        shop.needs = ("city",)
        stage.quoting(lambda quote: quote["accepts"][0].update(extra=GATEWAY))

        refusal = failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP, dry_run=True)

        assert [found.reason for found in refusal.obstacles] == ["no_payable_offer", "invalid_input"]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda quote: quote["accepts"][0].update(extra=GATEWAY), "another contract"),
        (lambda quote: quote["accepts"][0].update(extra={"paymentFlow": "later"}), "payment flow"),
        (first_offer(amount="9000", extra=GATEWAY), "accepts[0]"),
    ],
)
def test_a_check_warns_of_a_quote_that_fetch_cannot_pay(stage, shop, edit, words):
    client = stage.client()
    assert client.check(resource=SHOP, quote=stage.service.market.quote(shop)).warnings == []
    stage.quoting(edit)

    [warning] = client.check(resource=SHOP, quote=stage.service.market.quote(shop)).warnings

    assert ("`fetch` cannot pay" in warning, words in warning) == (True, True)


@pytest.mark.parametrize("reply", [(302, {"Location": "https://files.example.com/a"}), (304, {}), (300, {})])
def test_a_paid_redirect_or_304_is_delivered(stage, shop, reply):
    shop.answer = lambda _: httpx.Response(reply[0], headers=reply[1])

    results = [stage.buyer().fetch(SHOP) for _ in range(2)]

    assert [(r.status_code, r.payment.delivered, r.decision.allowed) for r in results] == [(reply[0], True, True)] * 2


def test_a_free_answer_with_json_in_text_in_json_is_handed_over(stage):
    message = {"accepts": []}
    for _ in range(12):
        message = {"jsonrpc": json.loads("[" * 60 + json.dumps(json.dumps(message)) + "]" * 60)}
    stage.on_seller = lambda *_: Raw(200, json.dumps(message).encode())

    assert stage.buyer().fetch(SHOP).json() == message
