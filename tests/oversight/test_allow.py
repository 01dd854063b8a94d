"""`allow` overrules the gate for one endpoint and payee, up to a price, and overrules nothing else."""

import secrets
from dataclasses import replace

import httpx
import pytest

from tests.support.stage import GOODS, SHOP, Raw, failure, settle_then, when_paid
from x402_trust import PaymentRequiredError, X402TrustError
from x402_trust.sandbox.stalls import THIEF
from x402_trust.store.ledger import SqlLedger

slow = pytest.mark.slow

DAY = 86_400


@pytest.fixture(autouse=True)
def _denied(shop):
    shop.endpoint = replace(shop.endpoint, verdict="avoid")


@pytest.fixture
def allow(cli, shop):
    def run(*options, url=SHOP, usd="0.01", **settings):
        done = cli("allow", url, "--pay-to", shop.endpoint.pay_to, "--up-to-usd", usd, "--json", *options, **settings)
        assert done.code == 0, done
        return done.json["id"]

    return run


def refusal(buyer, url=SHOP, **arguments):
    return failure(PaymentRequiredError, buyer.fetch, url=url, **arguments)


def why(result):
    return result.decision.reasons[0].code


def test_it_overrules_a_denial_until_it_is_withdrawn(stage, shop, cli, allow):
    buyer = stage.buyer()
    assert refusal(buyer).reason == "gate_denied"
    approval_id = allow()

    assert [why(buyer.fetch(url)) for url in (SHOP, f"{SHOP}?page=2")] == ["owner_allowed"] * 2
    listed = cli("approvals").words
    assert all(words in listed for words in (approval_id, SHOP, "up to $0.01 for each", shop.endpoint.pay_to))
    decided = cli("decisions", "--json").json["decisions"][0]
    assert (decided["approvalId"], decided["approvedBy"][:12]) == (approval_id, "command line")

    assert cli("reject", approval_id).code == 0
    assert (refusal(buyer).reason, len(stage.sales), len(stage.reports)) == ("gate_denied", 2, 1)
    assert cli("approvals", "--json").json["approvals"] == []


@slow
def test_it_needs_no_report_and_asks_nobody_for_any_agent_and_method(stage, cli, allow):
    allow()
    cli("agents", "add", "ann", "--daily-usd", "1")
    buyer = stage.buyer(agent="ann", fetch_ask_usd=0, gate_min_score=99, gate_on_review="deny", fetch_trial_usd=1)

    assert buyer.fetch(SHOP, method="DELETE").charged
    assert (stage.reports, [row["trial"] for row in stage.rows()]) == ([], [None])


@slow
@pytest.mark.parametrize("change", ["payee", "price", "path", "below", "host", "port", "wallet", "redirect", "time"])
def test_it_covers_nothing_else(stage, shop, allow, clock, change):
    allow("--days", "2")
    target = {
        "path": f"{SHOP}2",
        "below": f"{SHOP}/2",
        "host": "https://other.example.com/item",
        "redirect": "https://other.example.com/item",
        "port": "https://shop.example.com:8443/item",
    }.get(change, SHOP)
    if target != SHOP:
        stage.seller(target, verdict="avoid", pay_to=shop.endpoint.pay_to)
    if change == "redirect":
        moved, target = Raw(302, headers={"Location": target}), SHOP
        stage.on_seller = lambda seen, serve: moved if seen.host == shop.endpoint.host else serve()
    shop.pay_to = THIEF if change == "payee" else None
    shop.endpoint = replace(shop.endpoint, price=10_000 + (change == "price"))
    clock.jump(2 * DAY + (60 if change == "time" else -60))
    settings = {"private_key": secrets.token_hex(32)} if change == "wallet" else {}

    assert (refusal(stage.buyer(**settings), target).reason, stage.sales) == ("gate_denied", [])


@slow
def test_it_lasts_30_days_and_without_a_key_covers_every_wallet(stage, allow, clock):
    allow(private_key=None)

    clock.jump(30 * DAY - 60)
    assert stage.buyer().fetch(SHOP).charged
    clock.jump(120)
    assert refusal(stage.buyer()).reason == "gate_denied"


@slow
@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"fetch_max_usd": "0.009"}, "call_cap"),
        ({"max_daily_usd": "0.009"}, "daily_cap"),
        ({"fetch_host_daily_usd": "0.009"}, "host_cap"),
        ({"fetch_blocked": "example.com"}, "blocked_host"),
        ({"allowed_pay_to": THIEF}, "no_payable_offer"),
        ({}, "frozen"),
    ],
)
def test_it_lifts_no_cap_and_no_freeze(stage, cli, allow, settings, reason):
    if reason == "frozen":
        cli("freeze")
    allow(usd="5")

    assert (failure(X402TrustError, stage.buyer(**settings).fetch, url=SHOP).reason, stage.payments) == (reason, [])


@slow
def test_a_withdrawal_just_before_the_reservation_stops_the_payment(stage, cli, allow, monkeypatch):
    waiting, reserve = [allow()], SqlLedger.reserve

    async def withdraw_first(self, *arguments):
        if waiting:
            stage.alter("UPDATE approvals SET status = 'rejected' WHERE id = ?", waiting.pop())
        return await reserve(self, *arguments)

    monkeypatch.setattr(SqlLedger, "reserve", withdraw_first)

    assert (refusal(stage.buyer()).reason, stage.sales) == ("gate_denied", [])


@slow
def test_allowing_again_replaces_the_earlier_price(stage, cli, allow):
    allow()
    lower = allow(usd="0.009")

    assert [(each["id"], each["overrulesGate"]) for each in cli("approvals", "--json").json["approvals"]] == [
        (lower, True)
    ]
    assert refusal(stage.buyer()).reason == "gate_denied"


@slow
@pytest.mark.parametrize("variable", [":id", "{id}"])
def test_a_template_covers_the_urls_that_fit_it(stage, allow, variable):
    stage.seller(f"{SHOP}/{{id}}", verdict="avoid")
    allow(url=f"HTTPS://Shop.example.com:443/item/{variable}")

    assert why(stage.buyer().fetch(f"{SHOP}/7")) == "owner_allowed"
    assert refusal(stage.buyer()).reason == "gate_denied"


@slow
def test_of_several_offers_the_allowed_one_is_paid(stage, shop, allow):
    allow()
    stage.quoting(lambda quote: quote["accepts"].append(quote["accepts"][0] | {"payTo": THIEF, "amount": "1"}))

    assert stage.buyer().fetch(SHOP).payment.pay_to == shop.endpoint.pay_to


@slow
def test_another_payee_at_an_allowed_endpoint_gets_no_trial(stage, shop, allow):
    allow()
    shop.endpoint, shop.pay_to = replace(shop.endpoint, price=1000), THIEF

    assert (refusal(stage.buyer(fetch_trial_usd=1)).reason, stage.sales) == ("gate_denied", [])


@slow
def test_it_overrules_a_failure_to_deliver(stage, allow, clock):
    allow()
    stage.on_seller = when_paid(settle_then(Raw(500)))
    failure(X402TrustError, stage.buyer().fetch, url=SHOP)
    stage.on_seller = None
    clock.jump(3600)

    assert stage.buyer().fetch(SHOP).charged


@slow
def test_the_wallet_signs_in_at_an_allowed_endpoint_and_does_not_pay_twice(stage, shop, allow):
    shop.sign_in, buyer = True, stage.buyer(fetch_sign_in="paid")
    refusal(buyer)
    allow()

    assert ([buyer.fetch(SHOP).json() for _ in range(2)], len(stage.sales)) == ([GOODS] * 2, 1)


@slow
def test_a_job_is_collected(stage, shop, allow):
    shop.job_polls, buyer = 0, stage.buyer()
    refusal(buyer)
    allow()

    assert (buyer.fetch(buyer.fetch(SHOP).job.url).json(), len(stage.sales)) == (GOODS, 1)


@slow
def test_a_dry_run_says_what_the_purchase_would_meet_and_a_check_is_unchanged(stage, shop, allow):
    buyer = stage.buyer(fetch_ask_usd=0, max_daily_usd="0.015")
    assert buyer.check(resource=SHOP).decision == "deny"
    allow()

    tried = buyer.fetch(SHOP, dry_run=True)
    assert (why(tried), tried.obstacles) == ("owner_allowed", ())
    assert why(stage.buyer(private_key=None).fetch(SHOP, dry_run=True)) == "owner_allowed"
    assert buyer.check(resource=SHOP, pay_to=shop.endpoint.pay_to, amount="10000").decision == "deny"
    shop.pay_to = THIEF
    assert [obstacle.reason for obstacle in buyer.fetch(SHOP, dry_run=True).obstacles] == ["gate_denied"]


@slow
def test_a_running_server_the_command_and_the_transport_obey_it(stage, cli, serve, allow):
    server = serve(fetch_max_usd="0.05")
    assert server.call("x402_fetch", url=SHOP)["reason"] == "gate_denied"
    allow()

    assert server.call("x402_fetch", url=SHOP)["paid"]
    assert cli("fetch", SHOP, fetch_max_usd="0.05").code == 0
    with httpx.Client(transport=stage.buyer().transport()) as http:
        assert http.get(SHOP).json() == GOODS
    assert len(stage.sales) == 3


@slow
@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("url", "shop.example.com/item", "The URL is not a URL"),
        ("url", "https://", "The URL has no valid host"),
        ("url", f"{SHOP}?key=hush", "The URL must have no query"),
        ("url", f"{SHOP};key=hush", "The URL must have no query"),
        ("url", "https://me:hush@shop.example.com/item", "The URL must have no query"),
        ("url", f"{SHOP}/*", "The URL cannot have a wildcard"),
        ("--pay-to", "0x123", "The payee must be one address"),
        ("--pay-to", f"{THIEF},{THIEF}", "The payee must be one address"),
        ("--up-to-usd", "0,01", "The highest price cannot be read"),
        ("--up-to-usd", "-1", "The highest price cannot be read"),
        ("--up-to-usd", "0.0000001", "The highest price must be at least"),
        ("--days", "0", "The number of days must be from 1 to 365"),
        ("--days", "366", "The number of days must be from 1 to 365"),
        ("--days", "1.5", "The number of days cannot be read"),
    ],
)
def test_bad_input_gets_a_clear_error_and_changes_nothing(stage, shop, cli, allow, name, value, words):
    allow()
    before = stage.rows("approvals")
    given = {"url": SHOP, "--pay-to": shop.endpoint.pay_to, "--up-to-usd": "0.02"} | {name: value}

    done = cli("allow", given.pop("url"), *(f"{option}={text}" for option, text in given.items()))

    assert (done.code, words in " ".join(done.err.split()), "hush" in done.err) == (2, True, False)
    assert stage.rows("approvals") == before
