"""Purchases from sellers on other people's middlewares, through the gate and with the official facilitator.

Each seller has a name under example.com. That name leads to the stage, which forwards the request to the seller.
"""

import base64
import json

import pytest

from tests.interop.sellers import DOWNLOAD, ON_NODE, forward, node_sellers, origin, payee, pympp_seller, release_stream
from tests.support.official import Books, Facilitator
from tests.support.stage import DROP, GOODS, failure
from x402_trust import PaymentRequiredError, X402TrustError

pytestmark = pytest.mark.interop

PRICE = 10_000
OFFICIAL = ("express", "hono")
ALL = (*ON_NODE, "pympp")


@pytest.fixture(scope="module")
def books():
    return Books(None)


@pytest.fixture(scope="module")
def facilitator(books):
    with Facilitator(books) as facilitator:
        yield facilitator


@pytest.fixture(scope="module")
def servers(facilitator, tmp_path_factory):
    with node_sellers(facilitator, tmp_path_factory.mktemp("sellers")) as node, pympp_seller(facilitator) as python:
        yield dict.fromkeys(ON_NODE, node) | {"pympp": python.url}


class Shop:
    """One seller, with the facilitator's view of what it was paid."""

    def __init__(self, name, server, stage, facilitator):
        self._name, self._server, self._stage, self._facilitator = name, server, stage, facilitator
        self._opening_balance = self._balance()
        stage.on_seller = self.serve

    def serve(self, seen, _=None):
        return forward(seen, self._server)

    def listed(self, path):
        """The URL of a path, about which the service now has a good report."""
        self._stage.seller(url := origin(self._name) + path, PRICE)
        return url

    def _balance(self):
        return self._stage.token.balances[payee(self._name).lower()]

    @property
    def earned(self):
        return self._balance() - self._opening_balance

    @property
    def transactions(self):
        return [settlement.transaction for settlement in self._facilitator.settlements if settlement.success]

    @property
    def nonces(self):
        return [seen.payment["payload"]["authorization"]["nonce"] for seen in self._stage.at_sellers if seen.payment]

    @property
    def sign_ins(self):
        return [seen for seen in self._stage.at_sellers if "sign-in-with-x" in seen.headers]

    def assert_paid_once(self, result):
        assert (result.payment.state, [result.payment.transaction]) == ("settled", self.transactions)
        assert (self.earned, self.nonces) == (PRICE, [result.payment.nonce])


@pytest.fixture
def shop(name, stage, internet, books, facilitator, servers):
    books.token = stage.token
    facilitator.settlements.clear()
    return Shop(name, servers[name], stage, facilitator)


@pytest.mark.parametrize("name", ALL)
def test_the_goods_arrive_for_one_transfer(stage, shop):
    url = shop.listed("/item")

    result = stage.buyer().fetch(f"{url}?city=Zürich")

    assert (result.json(), result.decision.decision, stage.reports) == (GOODS, "allow", [url])
    shop.assert_paid_once(result)


@pytest.mark.parametrize("name", ALL)
def test_a_second_purchase_is_a_second_transfer(stage, shop):
    buyer, url = stage.buyer(), shop.listed("/item")

    results = [buyer.fetch(url), buyer.fetch(url)]

    assert ([result.payment.transaction for result in results], shop.earned) == (shop.transactions, 2 * PRICE)


@pytest.mark.parametrize("name", ALL)
def test_a_repeat_after_a_lost_answer_does_not_pay_again(stage, shop):
    buyer, url = stage.buyer(), shop.listed("/item")
    stage.on_seller = lambda seen, _: (shop.serve(seen), DROP)[bool(seen.payment)]
    failure(X402TrustError, buyer.fetch, url=url)
    stage.on_seller = shop.serve

    error = failure(X402TrustError, buyer.fetch, url=url)

    assert (error.reason, error.payment.state) == ("charged_answer_lost", "settled")
    assert (set(shop.nonces), len(shop.transactions), shop.earned) == ({error.payment.nonce}, 1, PRICE)


@pytest.mark.parametrize("name", ALL)
def test_a_payment_that_was_lost_on_its_way_is_sent_again_and_buys_the_goods(stage, shop):
    buyer, url = stage.buyer(), shop.listed("/item")
    stage.on_seller = lambda seen, _: DROP if seen.payment else shop.serve(seen)
    failure(X402TrustError, buyer.fetch, url=url)
    stage.on_seller = shop.serve

    result = buyer.fetch(url)

    assert (result.json(), [result.payment.transaction]) == (GOODS, shop.transactions)
    assert (shop.nonces, shop.earned) == ([result.payment.nonce] * 2, PRICE)


@pytest.mark.parametrize("name", ALL)
def test_a_post_is_paid_and_its_body_arrives(stage, shop):
    result = stage.buyer().fetch(shop.listed("/order"), body={"to": {"city": "Oslo"}})

    assert result.json() == {"to": {"city": "Oslo"}}
    shop.assert_paid_once(result)


@pytest.mark.parametrize("name", [*OFFICIAL, "version1"])
def test_a_post_that_lacks_a_declared_field_is_not_paid(stage, shop):
    refusal = failure(PaymentRequiredError, stage.buyer().fetch, url=shop.listed("/order"), body={"to": {}})

    assert (refusal.reason, "lacks 'to.city'" in refusal.message, stage.signed) == ("invalid_input", True, 0)


@pytest.mark.parametrize("name", OFFICIAL)
def test_a_failing_handler_costs_nothing_although_paying_upfront_is_offered_first(stage, shop):
    error = failure(X402TrustError, stage.buyer().fetch, url=shop.listed("/broken"))

    assert (error.status, len(shop.nonces), shop.earned) == (500, 1, 0)


@pytest.mark.parametrize("name", OFFICIAL)
def test_a_large_schema_in_chinese_fits_into_nodes_headers(stage, shop):
    result = stage.buyer().fetch(shop.listed("/chinese"))

    assert (result.json(), len(stage.at_sellers[-1].headers["payment-signature"]) > 12_000) == (GOODS, True)
    shop.assert_paid_once(result)


@pytest.mark.parametrize("name", OFFICIAL)
def test_the_plain_offer_is_paid_beside_a_cheaper_one_for_circle_gateway(stage, shop):
    shop.assert_paid_once(stage.buyer().fetch(shop.listed("/gateway")))


@pytest.mark.parametrize("name", OFFICIAL)
def test_a_payee_that_is_new_in_each_quote_is_paid_after_one_approval(stage, shop):
    stage.edit_answer = lambda report: report["stats"].update(payToVaries=True)
    asked = []

    result = stage.buyer(approve=lambda approval: asked.append(approval) or "once").fetch(shop.listed("/deposit"))

    assert (result.json(), result.payment.state, [result.payment.transaction]) == (GOODS, "settled", shop.transactions)
    assert [approval.pay_to.lower() for approval in asked] == [result.payment.pay_to.lower()]


@pytest.mark.parametrize("name", ALL)
def test_a_paid_redirect_is_delivered_and_needs_no_person_afterwards(stage, shop):
    buyer, url = stage.buyer(), shop.listed("/download")

    result = buyer.fetch(url)

    assert (result.status_code, result.headers["location"]) == (302, DOWNLOAD)
    shop.assert_paid_once(result)
    assert buyer.fetch(url).decision.decision == "allow"


@pytest.mark.parametrize("name", ["express"])
def test_a_seller_that_works_for_longer_than_three_timeouts_is_waited_for(stage, shop):
    result = stage.buyer(timeout_ms=1000).fetch(shop.listed("/slow") + "?ms=3500")

    assert result.json() == GOODS
    shop.assert_paid_once(result)


@pytest.mark.parametrize("name", ["mppx"])
def test_a_streams_first_event_arrives_while_the_seller_holds_the_last(stage, shop, servers):
    with stage.buyer().stream(shop.listed("/story")) as answer:
        events = filter(None, answer.iter_lines())

        assert (answer.status_code, next(events)) == (200, "data: first")
        assert release_stream(servers["mppx"])
        assert list(events) == ["data: last"]

    shop.assert_paid_once(answer)


@pytest.mark.parametrize("name", OFFICIAL)
@pytest.mark.parametrize("path", ["/book", "/sequel"], ids=["with a statement", "without"])
def test_a_sign_in_spares_the_second_payment(stage, shop, path):
    buyer, url = stage.buyer(fetch_sign_in="paid"), shop.listed(path)

    first, second = buyer.fetch(url), buyer.fetch(f"{url}?key=secret")

    assert (first.json(), second.json(), second.charged) == (GOODS, GOODS, False)
    shop.assert_paid_once(first)
    (sign_in,) = shop.sign_ins
    proof = json.loads(base64.b64decode(sign_in.headers["sign-in-with-x"]))
    assert (proof["uri"], proof["resources"], "statement" in proof, sign_in.payment) == (url, [url], False, None)


@pytest.mark.parametrize("name", OFFICIAL)
def test_sign_in_is_off_by_default(stage, shop):
    buyer, url = stage.buyer(), shop.listed("/book")

    assert [buyer.fetch(url).json() for _ in range(2)] == [GOODS] * 2
    assert (shop.earned, shop.sign_ins) == (2 * PRICE, [])


@pytest.mark.parametrize("name", OFFICIAL)
def test_there_is_no_sign_in_at_a_path_that_was_not_paid_for(stage, shop):
    buyer = stage.buyer(fetch_sign_in="paid")

    assert [buyer.fetch(shop.listed(path)).json() for path in ("/book", "/sequel")] == [GOODS] * 2
    assert (shop.earned, shop.sign_ins) == (2 * PRICE, [])


@pytest.mark.parametrize("name", OFFICIAL)
def test_a_sign_in_collects_a_paid_answer_that_was_lost(stage, shop):
    buyer, url = stage.buyer(fetch_sign_in="paid"), shop.listed("/book")
    stage.on_seller = lambda seen, _: (shop.serve(seen), DROP)[bool(seen.payment or "sign-in-with-x" in seen.headers)]
    failure(X402TrustError, buyer.fetch, url=url)
    stage.on_seller = shop.serve

    assert buyer.fetch(url).json() == GOODS
    assert (len(set(shop.nonces)), shop.earned) == (1, PRICE)
