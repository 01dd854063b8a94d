"""A check that is given the 402 as it came."""

import json

import pytest

from tests.support.needs import upstream
from tests.support.stage import b64, failure
from x402_trust import ArgumentError, GatePolicy
from x402_trust.base.chains import BASE
from x402_trust.sandbox import catalogue

pytestmark = pytest.mark.slow

URL = "https://weather.example.com/v1/forecast"
THIEF = "0x" + "ab" * 20
COMMON = {"scheme": "exact", "payTo": catalogue.find(URL).pay_to, "asset": BASE.usdc}
HONEST = COMMON | {"network": "eip155:8453", "amount": "5000"}
SOLANA = HONEST | {"network": "solana", "payTo": "7EcD" * 11, "asset": "EPjF" * 11, "amount": "1"}


def quote(*offers):
    return {"x402Version": 2, "accepts": list(offers)}


def outcome(decision):
    return decision.decision, [reason.code for reason in decision.reasons]


@pytest.mark.parametrize(
    "form",
    [
        pytest.param(lambda document: document, id="mapping"),
        pytest.param(b64, id="header"),
        pytest.param(lambda document: f"Payment-Required: {b64(document).rstrip('=')}\r\n", id="header line"),
        pytest.param(lambda document: "\n" + json.dumps(document, indent=2), id="text"),
        pytest.param(lambda document: json.dumps(document).encode("utf-8-sig"), id="bytes"),
    ],
)
@pytest.mark.parametrize(
    "document",
    [quote(HONEST), {"x402Version": 1, "accepts": [COMMON | {"network": "base", "maxAmountRequired": "5000"}]}],
)
def test_a_quote_is_read_in_every_form(client, form, document):
    found = client.check(resource=URL, quote=form(document))

    assert (found.decision, found.not_compared, float(found.offer.amount_usd)) == ("allow", [], 0.005)


@pytest.mark.parametrize(
    ("observed", "changes", "expected"),
    [
        ("exact", {"scheme": "upto"}, ("review", ["scheme_mismatch"])),
        (None, {"scheme": "upto"}, ("review", ["scheme_unconfirmed"])),
        (None, {"extra": {"assetTransferMethod": "permit2"}}, ("review", ["transfer_method_unconfirmed"])),
        (None, {"extra": {"assetTransferMethod": "eip3009"}}, ("allow", ["proceed"])),
        ("upto", {"scheme": "upto", "extra": {"assetTransferMethod": "permit2"}}, ("allow", ["proceed"])),
    ],
)
def test_the_scheme_and_the_transfer_method(stage, client, observed, changes, expected):
    stage.edit_answer = lambda report: report["advertised"].update(scheme=observed)

    assert outcome(client.check(resource=URL, quote=quote(HONEST | changes))) == expected


@pytest.mark.parametrize("on_review", ["review", "allow"])
def test_the_cheapest_confirmed_offer_is_the_one_allowed(client, on_review):
    offers = quote(SOLANA, HONEST, HONEST | {"amount": "4000"}, HONEST | {"amount": "0.001"})

    found = client.check(resource=URL, quote=offers, policy=GatePolicy(on_review=on_review))

    assert (outcome(found), found.offer_index, found.offer.amount) == (("allow", ["proceed"]), 2, "4000")
    assert [(other.index, other.reasons[0]) for other in found.other_offers] == [
        (0, "payee_unconfirmed"),
        (1, "proceed"),
        (3, "unreadable_offer"),
    ]


@pytest.mark.parametrize(
    ("changes", "decision"), [({}, "deny"), ({"asset": None}, "deny"), ({"network": "polygon"}, "review")]
)
def test_a_swapped_payee_in_any_offer_counts_against_the_quote(client, changes, decision):
    found = client.check(resource=URL, quote=quote(HONEST | {"payTo": THIEF} | changes, HONEST))

    assert outcome(found) == (decision, ["other_offer_payee_mismatch"])


def test_an_unreadable_offer_is_never_the_one_judged(client):
    found = client.check(resource=URL, quote=quote({"scheme": "exact"}, SOLANA))

    assert (found.decision, found.offer_index) == ("review", 1)


def test_a_second_network_in_an_honest_quote_buys_no_fresh_report(stage, client):
    client.trust_score(resource=URL)

    assert client.check(resource=URL, quote=quote(SOLANA, HONEST)).allowed
    assert len(stage.authorizations) == 1


def test_the_tool_says_which_offer_it_allows(serve):
    result = serve().call("x402_check", resource=URL, quote=b64(quote(SOLANA, HONEST)))

    assert (result["decision"], result["offerIndex"], result["otherOffers"][0]["decision"]) == ("allow", 1, "review")
    assert "accepts[1] only" in result["note"]


BAD_QUOTES = {
    "empty": ({"quote": ""}, "neither"),
    "a page": ({"quote": "<html>Payment Required</html>"}, "neither"),
    "cut off": ({"quote": b64(quote(HONEST))[:40]}, "neither"),
    "not UTF-8": ({"quote": b"\xff\xfe"}, "neither"),
    "a repeated key": ({"quote": '{"accepts": [], "accepts": []}'}, "neither"),
    "deep": ({"quote": '{"a":' + "[" * 200_000}, "neither"),
    "long": ({"quote": "A" * 300_000}, "longer than"),
    "a number": ({"quote": 402}, "must be text"),
    "no offers": ({"quote": {}}, "no offers"),
    "too many offers": ({"quote": quote(*[HONEST] * 101)}, "more than 100"),
    "not an offer": ({"quote": quote("exact")}, "no complete offer"),
    "no payee": ({"quote": quote(HONEST | {"payTo": ""})}, "valid payTo"),
    "two prices": ({"quote": quote(HONEST | {"maxAmountRequired": "9000000"})}, "valid amount"),
    "terms as well": ({"quote": quote(HONEST), "amount": 1}, "not both"),
}


@pytest.mark.parametrize(("arguments", "words"), BAD_QUOTES.values(), ids=BAD_QUOTES)
def test_a_quote_that_cannot_be_judged_is_refused_before_paying(stage, client, arguments, words):
    assert words in failure(ArgumentError, client.check, resource=URL, **arguments).message
    assert stage.seen == []


def test_real_quotes_are_read_and_none_passes_for_another_seller(stage):
    client = stage.client()
    client.trust_score(resource=URL)
    # Without a wallet, so that each new payee does not buy a report.
    reader, judged, refused = stage.client(private_key=None), [], []
    for line in upstream("quotes.jsonl").read_text("utf-8").splitlines():
        document = json.loads(line)["quote"]
        try:
            judged.append(reader.check(resource=URL, quote=b64(document)))
        except ArgumentError:
            refused += document.get("accepts") or []

    assert len(judged) > 370
    assert all(found.offer.pay_to and not found.allowed for found in judged)
    assert not any(offer.get("payTo") and offer.get("asset") for offer in refused)
