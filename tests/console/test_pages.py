"""What the console's pages show, and what their forms do."""

import csv
import io
import re
import time

import httpx
import pytest

from tests.support.console import PASSWORD, words
from tests.support.stage import DROP, SHOP, failure, once, when_paid
from x402_trust import Owner, PaymentRequiredError, PaymentUnknownError, X402TrustError
from x402_trust.sandbox.service import FACILITATOR_PATH

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

DOUBTFUL = "https://rain.example.com/forecast"
BROKEN = "https://broken.example.com/item"
MARKUP = "<script>alert(1)</script>"


def listed(response):
    return [int(number) for number in re.findall(r'href="/purchases/(\d+)"', response.text)]


def test_each_empty_page_says_what_will_appear_on_it(owner):
    for page, help_text in {
        "/": "Ask your agent to fetch a paid URL",
        "/purchases": "Every payment will be listed here",
        "/sellers": "No seller has been paid yet",
        "/agents": "There are no named agents",
        "/jobs": "No job has a budget",
        "/audit": "No control has been changed",
    }.items():
        assert help_text in owner.read(page)


def test_now_shows_the_balance_the_caps_the_days_and_what_waits(stage, cli, owner):
    cli("budget", "--monthly-usd", "0.025")
    stage.balance = 1_000_000
    stage.buyer().fetch(SHOP)
    failure(PaymentRequiredError, stage.buyer().fetch, url=DOUBTFUL)

    page = owner.get("/")

    for text in ("Balance $0.98", "Last 24 hours $0.02", "This month $0.02 of $0.025", "Waiting for your answer rain."):
        assert text in words(page)
    assert '<progress class="warn" value="0.8">' in page.text
    assert re.findall(r"<title>\d+ \w+: (.*?)</title>", page.text) == ["$0.00"] * 29 + ["$0.02"]


def test_freezing_stops_a_running_agent_until_it_is_lifted(stage, owner):
    buyer = stage.buyer()

    assert "Frozen." in words(owner.submit("/", "/freeze"))
    assert failure(PaymentRequiredError, buyer.fetch, url=SHOP).reason == "frozen"
    assert "allowed again" in words(owner.submit("/", "/unfreeze")) and buyer.fetch(SHOP).charged


@pytest.mark.parametrize(("choice", "purchases"), [("once", 1), ("always", 2), ("no", 0)])
def test_the_link_in_a_refusal_leads_through_the_sign_in_to_the_question(stage, cli, visitor, choice, purchases):
    cli("agents", "add", "ann", "--daily-usd", "1")
    person = visitor()
    buyer = stage.buyer(agent="ann", console_password=PASSWORD, console_port=person.base_url.port)
    refusal = failure(PaymentRequiredError, buyer.fetch, url=DOUBTFUL + "?city=Oslo", purpose="To plan a picnic.")
    assert refusal.approval_url in refusal.hint and "Oslo" not in person.get(refusal.approval_url).text

    page = person.sign_in(page=refusal.approval_url)

    for text in ("Pay $0.001?", f"GET {DOUBTFUL}", refusal.approval.pay_to, "Agent ann", "To plan a picnic.", "city"):
        assert text in words(page)
    for text in (*refusal.approval.reasons.values(), "advises caution", "58.2 out of 100", "over two seconds"):
        assert text in words(page)
    person.submit(page, page.url.path, choice=choice)
    for _ in range(purchases):
        assert buyer.fetch(DOUBTFUL + "?city=Oslo").charged
    if choice != "always":
        reason = failure(PaymentRequiredError, buyer.fetch, url=DOUBTFUL + "?city=Oslo").reason
        assert reason == ("approval_required" if purchases else "approval_rejected")


def test_there_is_no_link_without_a_console(stage, cli):
    assert "approvalUrl" not in cli("fetch", DOUBTFUL, "--json", fetch_max_usd="0.05").json


def test_a_report_that_was_changed_in_the_database_is_not_shown(stage, owner):
    asked = failure(PaymentRequiredError, stage.buyer().fetch, url=DOUBTFUL).approval
    body = bytes(stage.rows("reports")[0]["body"])
    stage.alter("UPDATE reports SET body = ?", body.replace(b'"caution"', b'"proceed"'))

    assert "There is no verified report" in owner.read(f"/questions/{asked.id}")


def test_an_approval_in_force_can_be_withdrawn(stage, cli, owner):
    allowed = cli("allow", DOUBTFUL, "--pay-to", "0x" + "11" * 20, "--up-to-usd", "0.01", "--json").json["id"]
    assert f"/questions/{allowed}" in owner.get("/agents").text

    owner.submit(f"/questions/{allowed}", f"/questions/{allowed}", choice="no")

    assert "No approval is in force" in owner.read("/agents")


def test_purchases_are_filtered_and_exported(stage, cli, owner):
    cli("agents", "add", "ann", "--daily-usd", "1")
    stage.seller(BROKEN, answer=lambda _: httpx.Response(500))
    trusting = {"fetch_trusted": "shop.example.com, broken.example.com"}
    stage.buyer(**trusting).fetch(SHOP)
    stage.buyer(agent="ann", **trusting).fetch(SHOP)
    failure(X402TrustError, stage.buyer(agent="ann", **trusting).fetch, url=BROKEN)
    stage.alter("UPDATE payments SET state = 'settled' WHERE id = 3")
    stage.on_seller = when_paid(once(lambda *_: DROP))
    failure(PaymentUnknownError, stage.buyer(**trusting).fetch, url=SHOP)
    today = time.strftime("%Y-%m-%d", time.gmtime(stage.rows()[0]["created_at"] / 1000))

    for query, ids in {
        "": [4, 3, 2, 1],
        "agent=ann": [3, 2],
        "agent=(owner)": [4, 1],
        "seller=https://SHOP.example.com/item": [4, 2, 1],
        "agent=ann&seller=shop.example.com&outcome=delivered": [2],
        "outcome=undelivered": [3],
        "outcome=unknown": [4],
        "outcome=void": [],
        f"since={today}": [4, 3, 2, 1],
        "until=2020-01-01": [],
        "before=3": [2, 1],
    }.items():
        assert listed(owner.get(f"/purchases?{query}")) == ids, query
    exported = csv.DictReader(io.StringIO(owner.get("/purchases.csv?agent=ann").content.decode("utf-8-sig")))
    assert [(row["id"], row["amount_usd"], row["delivered"]) for row in exported] == [
        ("3", "0.010000", "false"),
        ("2", "0.010000", "true"),
    ]
    refused = owner.get("/purchases?since=yesterday")
    assert (refused.status_code, "The first day is not a date" in words(refused)) == (400, True)
    assert "broken.example.com $0.01 0 1" in owner.read("/sellers")


def test_one_purchase_has_its_decision_and_a_receipt_that_verifies(stage, cli, owner, tmp_path):
    paid = stage.buyer().fetch(SHOP).payment

    page = owner.read(f"/purchases/{paid.id}")

    assert all(text in page for text in ("$0.01 Delivered", paid.transaction, "The gate allowed it", "90 out of 100"))
    (tmp_path / "receipt.json").write_bytes(owner.get(f"/purchases/{paid.id}/receipt").content)
    assert "VERIFIED RECEIPT" in cli("verify", tmp_path / "receipt.json").out


def test_other_peoples_words_stay_text_and_an_answer_is_only_a_download(stage, cli, owner, visitor):
    page = httpx.Response(200, text=MARKUP, headers={"Content-Type": "text/html"})
    stage.seller(answer=lambda _: page, url="https://page.example.com/item")
    with stage.buyer().job(MARKUP, max_usd=1) as job:
        paid = job.fetch("https://page.example.com/item").payment
        asked = failure(PaymentRequiredError, job.fetch, url=DOUBTFUL, purpose=MARKUP).approval
    stage.alter("UPDATE payments SET subject = ?, tx_hash = ?", f"=1+\u202e{MARKUP}", MARKUP)

    for path in ("/", "/jobs", "/audit", "/purchases", f"/purchases/{paid.id}", f"/questions/{asked.id}"):
        response = owner.get(path)
        assert (MARKUP in words(response), MARKUP in response.text, "\u202e" in response.text) == (True, False, False)
    assert ",'=1+<script>" in owner.get("/purchases.csv").text
    answer = owner.get(f"/purchases/{paid.id}/answer")
    assert (answer.text, answer.headers["content-type"]) == (MARKUP, "application/octet-stream")
    assert answer.headers["content-disposition"] == f'attachment; filename="answer-{paid.id}.bin"'
    (viewer := visitor()).sign_in(cli("operators", "add", "vera", "--role", "viewer").out.strip())
    assert viewer.get(f"/purchases/{paid.id}/answer").status_code == 403


def test_the_caps_are_edited_and_an_old_page_undoes_no_newer_change(stage, owner):
    with Owner(stage.settings()) as program:
        program.set_budget(hourly_usd=1, daily_usd=5)
        old_page = owner.get("/agents")
        program.set_budget(daily_usd=2)

        refused = owner.submit(old_page, "/budget", hourly="", monthly="1,50")
        assert (refused.status_code, "The monthly cap cannot be read" in words(refused)) == (400, True)
        assert program.budget().hourly_usd == 1
        owner.submit(refused, "/budget", monthly="$15")

        assert program.budget().to_json() == {"hourlyUsd": None, "dailyUsd": 2, "monthlyUsd": 15}
    assert "monthly: from none to $15.00" in owner.read("/audit")


def test_an_agent_is_added_edited_frozen_given_a_new_token_and_removed(stage, owner):
    assert "at least one cap" in words(owner.submit("/new-agent", "/new-agent", name="ann"))
    added = owner.submit("/new-agent", "/new-agent", name="Ann", daily="1", sellers="other.example.com")
    token, ann = re.search(r"x402a_[\w-]+", added.text)[0], stage.buyer(agent="ann")
    assert token not in owner.get("/agents").text
    assert failure(PaymentRequiredError, ann.fetch, url=SHOP).reason == "seller_not_allowed"

    changed = owner.submit("/agents/ann", "/agents/ann", sellers="", expires_at="2099-01-01")
    assert "May pay $1.00 in 24 hours, until 1 Jan 2099" in words(changed) and ann.fetch(SHOP).charged
    owner.submit("/agents", "/agents/ann/freeze")
    assert failure(PaymentRequiredError, ann.fetch, url=SHOP).reason == "frozen" and stage.buyer().fetch(SHOP).charged
    owner.submit("/agents", "/agents/ann/unfreeze")
    assert ann.fetch(SHOP).charged

    rotated = owner.submit("/agents/ann", "/agents/ann/rotate", at_once="on")
    assert "no longer works" in words(rotated) and re.search(r"x402a_[\w-]+", rotated.text)[0] != token
    owner.submit("/agents/ann", "/agents/ann/remove")
    assert failure(PaymentRequiredError, ann.fetch, url=SHOP).reason == "unknown_agent"


def test_without_a_wallet_key_it_shows_the_ledgers_wallets_and_offers_no_address_to_fund(stage, console):
    stage.buyer().fetch(SHOP)
    (owner := console(private_key=None)()).sign_in()

    assert "Last 24 hours $0.015" in owner.read("/") and listed(owner.get("/purchases")) == [2, 1]
    assert "no wallet key" in owner.read("/wallet") and "<svg" not in owner.get("/wallet").text
    assert owner.post("/wallet", data=owner.forms("/")["/sign-out"]).status_code == 400


def test_a_withdrawal_shows_the_address_needs_the_password_and_is_sent_once(stage, cli, owner):
    stage.balance, to = 1_000_000, "0x" + "ab" * 20
    stage.token.balances[to] = 0
    cli("freeze")
    typed = {"to": to, "amount": "0.25", "facilitator": stage.url + FACILITATOR_PATH}
    assert owner.submit("/wallet", "/withdrawal", **typed | {"to": "0x123"}).status_code == 400
    assert "no ETH" in words(owner.submit("/wallet", "/withdrawal", **typed | {"facilitator": ""}))

    review = owner.submit("/wallet", "/withdrawal", **typed)

    assert "Withdraw $0.25?" in words(review) and to in words(review).lower()
    refused = owner.submit(review, "/withdrawal/send", password="a guess")
    assert (refused.status_code, stage.balance, stage.rows("withdrawals")) == (400, 1_000_000, [])
    for _ in range(2):
        assert "$0.25 Arrived" in words(owner.submit(refused, "/withdrawal/send", password=PASSWORD))
    assert (stage.balance, stage.token.balances[to]) == (750_000, 250_000)


def test_a_payment_by_usage_shows_its_maximum_and_then_its_charge(stage, owner):
    charges, url = iter([1200, 0]), "https://llm.example.com/chat"
    stage.seller(url, charge=lambda _: next(charges))
    buyer = stage.buyer(fetch_schemes="exact,upto", fetch_trusted="llm.example.com")
    asking = stage.buyer(fetch_schemes="exact,upto", fetch_trusted="llm.example.com", fetch_ask_usd="0.001")

    charged, still_live = buyer.fetch(url).payment, buyer.fetch(url).payment
    approval = failure(PaymentRequiredError, asking.fetch, url=url).approval

    assert all(text in owner.read(f"/purchases/{charged.id}") for text in ("Payment of $0.0012", "Maximum $0.01"))
    assert "Payment of up to $0.01" in owner.read(f"/purchases/{still_live.id}")
    assert all(text in owner.read("/purchases") for text in ("$0.0012", "up to $0.01"))
    assert "Pay up to $0.01?" in owner.read(f"/questions/{approval.id}")


def test_now_and_wallet_cover_the_wallet_on_solana(stage, console):
    wallet, stage.balance = stage.solana_wallet(2_500_000), 1_000_000
    (owner := console()()).sign_in()

    page = owner.read("/wallet")

    assert "Balance $3.50 $2.50 on Solana" in owner.read("/")
    assert "Balance on Solana $2.50" in page and wallet in page and "spl-token transfer" in page
    assert stage.solana_key_file.read_text()[1:20] not in owner.get("/wallet").text
