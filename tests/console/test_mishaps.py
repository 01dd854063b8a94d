"""The console after a double click, the back button, a session that has ended, or a wrong setting."""

import re

import httpx
import pytest

from tests.support.console import PASSWORD, words
from tests.support.stage import DROP, SHOP, Raw, failure, when_paid
from x402_trust import Owner, PaymentRequiredError, X402TrustError
from x402_trust.sandbox.service import FACILITATOR_PATH

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

DOUBTFUL = "https://rain.example.com/forecast"
HOME = "0x" + "ab" * 20


def double_click(visitor, page, action, **typed):
    """A browser posts the form twice, and shows only the second reply."""
    fields = visitor.forms(page)[action] | typed
    visitor.post(action, data=fields, follow_redirects=False)
    return visitor.post(action, data=fields)


@pytest.fixture
def withdrawal(stage):
    stage.balance, stage.token.balances[HOME] = 1_000_000, 0
    return {"to": HOME, "amount": "0.25", "facilitator": stage.url + FACILITATOR_PATH}


def test_a_double_click_makes_one_new_token_so_the_old_one_keeps_its_hour(stage, cli, owner):
    cli("agents", "add", "ann", "--daily-usd", "1")
    (before,) = stage.rows("agents")

    page = double_click(owner, "/agents/ann", "/agents/ann/rotate")

    assert words(page).count("works for one more hour") == 1 and re.search(r"x402a_[\w-]+", page.text)
    assert stage.rows("agents")[0]["old_token_sha256"] == before["token_sha256"]
    owner.submit("/agents/ann", "/agents/ann/rotate")
    assert stage.rows("agents")[0]["old_token_sha256"] != before["token_sha256"]


def test_a_double_click_on_an_answer_does_not_say_that_nothing_changed(stage, cli, visitor):
    (approver := visitor()).sign_in(cli("operators", "add", "abe", "--role", "approver").out.strip())
    question = f"/questions/{failure(PaymentRequiredError, stage.buyer().fetch, url=DOUBTFUL).approval.id}"

    page = double_click(approver, question, question, choice="once")

    assert (page.status_code, "Approved once" in words(page)) == (200, True)


@pytest.mark.parametrize("first_tries", [0, 1])
def test_going_back_to_the_review_does_not_send_the_money_again(stage, owner, withdrawal, first_tries):
    def withdraw(wallet_page):
        review = owner.submit(wallet_page, "/withdrawal", **withdrawal)
        owner.submit(review, "/withdrawal/send", password=PASSWORD)
        return words(review)

    stage.on_request = lambda *_: Raw(400)
    for _ in range(first_tries):
        withdraw("/wallet")
    stage.on_request = None
    withdraw(old_page := owner.get("/wallet"))

    assert ("Nothing more will be sent" in withdraw(old_page), stage.balance) == (True, 750_000)
    assert ("in addition to withdrawal 1" in withdraw("/wallet"), stage.balance) == (True, 500_000)


def test_a_withdrawal_that_has_expired_is_not_called_unconfirmed(stage, owner, withdrawal, clock):
    review = owner.submit("/wallet", "/withdrawal", **withdrawal)
    stage.on_request = lambda *_: Raw(400)
    assert "not confirmed yet" in words(owner.submit(review, "/withdrawal/send", password=PASSWORD))
    clock.jump(600)

    page = words(owner.submit(review, "/withdrawal/send", password=PASSWORD))

    assert ("not confirmed yet" in page, "no money moved" in page, stage.balance) == (False, True, 1_000_000)


def test_a_freeze_after_the_session_has_ended_says_that_nothing_changed(stage, owner):
    page = owner.get("/")
    owner.cookies.clear()

    assert "nothing was changed" in words(owner.submit(page, "/freeze"))


def test_now_names_an_agent_that_stays_frozen(stage, owner):
    with Owner(stage.settings()) as program:
        program.add_agent("ann", daily_usd=1)
        program.freeze("ann")
        program.freeze()

    assert "The agent ann is frozen" in words(owner.submit("/", "/unfreeze"))


def test_a_freeze_says_which_wallets_it_does_not_stop(stage, owner):
    other = stage.buyer(private_key="11" * 32)
    payer = other.fetch(SHOP).payment.payer
    stage.buyer().fetch(SHOP + "?mine")

    page = words(owner.submit("/", "/freeze"))

    assert other.fetch(SHOP + "?again").charged
    assert "No agent can pay anything" not in page and payer.lower() in page.lower()


def test_a_console_whose_key_file_is_missing_can_freeze_the_wallets_that_pay(stage, console, tmp_path):
    (buyer := stage.buyer()).fetch(SHOP)
    (owner := console(private_key=None, private_key_file=tmp_path / "moved.key")()).sign_in()
    assert "your agent can pay nothing" not in owner.read("/")

    owner.submit("/", "/freeze")

    assert failure(PaymentRequiredError, buyer.fetch, url=SHOP + "?again").reason == "frozen"


@pytest.mark.parametrize("pasted", ['"0x{}"', "0x{};", "key={}"])
def test_a_key_that_was_pasted_in_place_of_its_file_is_not_shown(stage, console, pasted):
    (owner := console(private_key=None, private_key_file=pasted.format(stage.private_key))()).sign_in()

    page = owner.get("/wallet")

    assert (stage.private_key in page.text, "/wallet" in owner.forms(page)) == (False, False)


def test_a_shell_that_acts_as_an_agent_gets_no_link_for_the_owner(spawn):
    process = spawn("console", "--port", "0", env={"X402_AGENT": "ann"})

    assert process.stdout.readline() == b""
    assert (process.wait(30), b"Only the owner" in process.stderr.read()) == (3, True)


@pytest.mark.parametrize("rpc", [None, lambda *_: Raw(503)])
def test_every_page_opens_whatever_became_of_a_payment(stage, owner, rpc):
    stage.seller("https://broken.example.com/item", answer=lambda _: httpx.Response(500))
    failure(X402TrustError, stage.buyer().fetch, url="https://broken.example.com/item")
    stage.on_seller = when_paid(lambda *_: DROP)
    failure(X402TrustError, stage.buyer().fetch, url=SHOP)
    stage.alter("UPDATE payments SET state = 'void', signature = NULL WHERE id = 2")
    stage.on_rpc = rpc

    of_payments = [f"/purchases/{row['id']}{part}" for row in stage.rows() for part in ("", "/receipt")]
    for page in ("/", "/purchases", "/purchases.csv", "/sellers", "/agents", "/audit", "/wallet", *of_payments):
        assert owner.get(page).status_code == 200, page


def test_a_backup_that_cannot_be_used_is_not_called_a_missing_wallet(stage, console, tmp_path):
    (owner := console(private_key=None, private_key_file=(path := tmp_path / "my.key"))()).sign_in()
    path.write_text(stage.private_key)
    path.chmod(0o644)

    page = owner.get("/wallet")

    assert ("chmod 600" in words(page), "/wallet" in owner.forms(page)) == (True, False)
