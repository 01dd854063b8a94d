"""A trial buys without a report, within two limits, and only from an endpoint of which we know nothing."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.host import payload
from tests.support.stage import SHOP, Raw, failure, settle_then, when_paid
from x402_trust import GatePolicy, PaymentRequiredError, SettingsError, X402TrustError
from x402_trust.sandbox.stalls import THIEF
from x402_trust.store.database import Database
from x402_trust.store.ledger import SqlLedger

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("internet")]
slow = pytest.mark.slow

DAY = 86_400
ON = {"fetch_trial_usd": "1"}


def hosts(stage, count, price=5000):
    return [stage.seller(f"https://shop{n}.example.com/item", price=price).endpoint.resource for n in range(count)]


def why(result):
    return result.decision.reasons[0].code


def refusal(buyer, url=SHOP, **arguments):
    return failure(PaymentRequiredError, buyer.fetch, url=url, **arguments)


@slow
@pytest.mark.parametrize(("trials", "cost", "reports"), [("0.50", 500_000, 0), (None, 1_000_000, 100)])
def test_one_purchase_each_from_100_hosts_costs_half_as_much(stage, trials, cost, reports):
    buyer, stage.balance = stage.buyer(fetch_trial_usd=trials), 2_000_000

    assert all(buyer.fetch(url).charged for url in hosts(stage, 100))

    assert (2_000_000 - stage.balance, len(stage.sales), len(stage.reports)) == (cost, 100, reports)


def test_a_host_has_trials_up_to_the_price_of_a_report_over_all_its_endpoints(stage):
    urls = [stage.seller(f"{SHOP}/{n}", price=price).endpoint.resource for n, price in enumerate((2000, 3000, 1))]
    buyer = stage.buyer(**ON)

    assert [why(buyer.fetch(url)) for url in urls] == ["trial", "trial", "proceed"]
    assert stage.reports == urls[2:]


@pytest.mark.parametrize(("price", "trials"), [(5001, "1"), (5000, "0.004999"), (1, "0")])
def test_a_price_above_either_limit_gets_a_report(stage, price, trials):
    stage.seller(price=price)

    assert why(stage.buyer(fetch_trial_usd=trials).fetch(SHOP)) == "proceed"


@slow
def test_subdomains_share_only_the_daily_limit_which_renews_while_a_hosts_does_not(stage, clock):
    urls, buyer = hosts(stage, 5), stage.buyer(fetch_trial_usd="0.01")
    assert [why(buyer.fetch(url)) for url in urls[:3]] == ["trial", "trial", "proceed"]

    clock.jump(DAY - 60)
    assert why(buyer.fetch(urls[3])) == "proceed"

    clock.jump(120)
    assert [why(buyer.fetch(url)) for url in (urls[0], urls[4])] == ["proceed", "trial"]


@slow
def test_a_port_or_another_agent_gives_a_host_no_second_trial(stage, cli):
    stage.seller(price=5000)
    stage.seller("https://shop.example.com:8443/item", price=5000)
    assert cli("agents", "add", "ann", "--daily-usd", "1").code == 0
    stage.buyer(**ON).fetch(SHOP)

    assert why(stage.buyer(**ON).fetch("https://SHOP.example.com:8443/item")) == "proceed"
    assert why(stage.buyer(agent="ann", **ON).fetch(SHOP)) == "proceed"


@slow
@pytest.mark.parametrize("limit", ["host", "day"])
def test_purchases_that_all_saw_room_cannot_pass_a_limit_and_the_losers_buy_reports(stage, monkeypatch, limit):
    on_one_host = [stage.seller(f"{SHOP}/{n}", price=2500).endpoint.resource for n in range(6)]
    urls, trials = (on_one_host, "1") if limit == "host" else (hosts(stage, 6), "0.01")
    everyone, reserve = threading.Barrier(6, timeout=60), SqlLedger.reserve

    async def reserve_together(self, search, *rest):
        # Each buyer has an event loop of its own, so this blocks no other.
        if search.order.trial:
            everyone.wait()
        return await reserve(self, search, *rest)

    monkeypatch.setattr(SqlLedger, "reserve", reserve_together)
    buyers = [stage.buyer(fetch_trial_usd=trials) for _ in urls]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda buyer, url: buyer.fetch(url), buyers, urls))

    assert (Counter(map(why, results)), len(stage.reports), len(stage.sales)) == ({"trial": 2, "proceed": 4}, 4, 6)
    assert sum(bool(row["trial"]) for row in stage.rows()) == 2


@slow
def test_two_servers_share_the_daily_limit(stage, serve):
    servers = [serve(fetch_max_usd="0.05", fetch_trial_usd="0.015") for _ in range(2)]
    for server in servers:
        server.call("x402_spend")

    calls = [servers[n % 2].start("x402_fetch", url=url) for n, url in enumerate(hosts(stage, 10))]

    assert all(payload(call.result(60)["result"])["paid"] for call in calls)
    assert (len(stage.sales), len(stage.reports)) == (10, 7)


@slow
@pytest.mark.parametrize("known_by", ["score", "bulk", "old score", "pruned denial", "spelling", "redirect"])
def test_what_we_know_of_an_endpoint_binds(stage, clock, known_by):
    shop, buyer, target = stage.seller(price=1000, verdict="avoid"), stage.buyer(**ON), SHOP
    if known_by == "bulk":
        buyer.trust_bulk(resources=[SHOP])
    elif known_by in ("score", "old score"):
        buyer.trust_score(resource=SHOP)
    else:
        assert buyer.check(resource=SHOP).decision == "deny"

    if known_by == "old score":
        clock.jump(3 * DAY)
    elif known_by == "pruned denial":
        stage.alter("DELETE FROM scored_urls")
        stage.alter("DELETE FROM answers")
    elif known_by == "spelling":
        target = "https://shop.example.com/%69tem/"
    elif known_by == "redirect":
        moved = Raw(302, headers={"Location": hosts(stage, 1)[0]})
        stage.on_seller = lambda seen, serve: moved if seen.host == shop.endpoint.host else serve()

    assert (refusal(buyer, target).reason, stage.sales) == ("gate_denied", [])


@slow
@pytest.mark.parametrize("template", ["/item/:id", "/item/{id}"])
@pytest.mark.parametrize("reported", ["template", "url"])
def test_naming_or_dropping_a_template_does_not_make_an_endpoint_unknown(stage, template, reported):
    stage.seller(f"{SHOP}/{{id}}", price=1000, verdict="caution")
    buyer = stage.buyer(**ON)
    buyer.trust_score(resource=f"https://shop.example.com{template}" if reported == "template" else f"{SHOP}/7")
    named = {"bazaar": {"routeTemplate": template}} if reported == "url" else {}
    stage.quoting(lambda quote: quote.update(extensions=named))

    assert buyer.fetch(f"{SHOP}/7", dry_run=True).decision is None


def test_a_saved_report_catches_a_swapped_payee(stage):
    shop, buyer = stage.seller(price=1000), stage.buyer(**ON)
    buyer.trust_score(resource=SHOP)
    shop.pay_to = THIEF

    assert (why(refusal(buyer)), stage.sales) == ("payee_mismatch", [])


@slow
def test_a_trial_that_is_not_delivered_ends_the_hosts_trials(stage, clock):
    stage.seller(price=1000)
    other, buyer = stage.seller(f"{SHOP}/other", price=1000).endpoint.resource, stage.buyer(**ON)
    stage.on_seller = when_paid(settle_then(Raw(500)))
    failure(X402TrustError, buyer.fetch, url=SHOP)
    stage.on_seller = None
    clock.jump(3600)

    assert list(refusal(buyer).approval.reasons) == ["undelivered"]
    assert why(buyer.fetch(other)) == "proceed"


def test_a_payment_that_was_never_signed_uses_up_no_trial(stage):
    class Broken:
        address = stage.address

        def sign_typed_data(self, *_, **__):
            raise RuntimeError

    stage.seller(price=5000)
    assert refusal(stage.buyer(signer=Broken(), private_key=None, **ON)).reason == "signer_failed"

    assert why(stage.buyer(**ON).fetch(SHOP)) == "trial"


@slow
def test_a_trial_lifts_nothing_else(stage, cli):
    stage.seller(price=1000)

    assert refusal(stage.buyer(max_daily_usd="0.0009", **ON)).reason == "daily_cap"
    assert list(refusal(stage.buyer(fetch_ask_usd=0, **ON)).approval.reasons) == ["above_ask_price"]
    assert why(refusal(stage.buyer(**ON), policy=GatePolicy(min_score=99))) == "low_score"
    cli("freeze")
    assert (refusal(stage.buyer(**ON), hosts(stage, 1)[0]).reason, stage.sales) == ("frozen", [])


def test_a_check_still_buys_its_report(stage):
    stage.seller(price=1000, verdict="avoid")

    assert stage.buyer(**ON).check(resource=SHOP, amount="1000").decision == "deny"


@slow
def test_a_dry_run_says_whether_the_purchase_would_be_a_trial_and_uses_up_nothing(stage):
    stage.seller(price=5000)
    buyer, without_key = stage.buyer(max_total_usd="0.012", **ON), stage.buyer(private_key=None, **ON)
    tight = stage.buyer(max_daily_usd="0.005", **ON).fetch(SHOP, dry_run=True)
    assert (why(tight), tight.obstacles, why(without_key.fetch(SHOP, dry_run=True))) == ("trial", (), "trial")

    assert why(buyer.fetch(SHOP)) == "trial"

    # The next purchase would fit under the cap, but its report would not.
    assert refusal(buyer, dry_run=True).reason == "total_cap"
    assert without_key.fetch(SHOP, dry_run=True).decision is None


@slow
def test_the_command_records_a_trial_and_its_receipt_verifies(stage, cli, tmp_path):
    stage.seller(price=1000, verdict="avoid")
    assert "This is a trial" in cli("fetch", SHOP, "--dry-run", **ON).words

    bought = cli("fetch", SHOP, "--json", fetch_max_usd="0.05", **ON).json

    assert (len(stage.sales), stage.reports) == (1, [])
    assert cli("decisions", "--json").json["decisions"][0]["reasons"][0]["code"] == "trial"
    assert cli("receipt", bought["payment"]["id"], "--output", tmp_path / "receipt.json").code == 0
    assert cli("verify", tmp_path / "receipt.json").code == 0


@pytest.mark.parametrize("value", ["0,50", "-1", "lots", "1e3", float("nan"), True])
def test_a_setting_that_cannot_be_read_turns_payment_off(stage, value):
    stage.seller(price=1000)
    buyer = stage.buyer(fetch_trial_usd=value)

    assert "X402_FETCH_TRIAL_USD cannot be read" in failure(SettingsError, buyer.fetch, url=SHOP).message
    assert failure(PaymentRequiredError, buyer.trust_score, resource=SHOP).reason == "invalid_settings"
    assert stage.payments == []


def test_without_trials_and_allowances_a_purchase_looks_neither_up(stage, shop, monkeypatch):
    buyer, modules, read_latest = stage.buyer(), Counter(), Database.read_latest

    def counting(self, work, *arguments, **options):
        modules[work.__module__.rpartition(".")[2]] += 1
        return read_latest(self, work, *arguments, **options)

    monkeypatch.setattr(Database, "read_latest", counting)
    buyer.fetch(SHOP)

    assert (modules["experience"], modules["trials"], modules["allowances"]) == (1, 0, 0)
