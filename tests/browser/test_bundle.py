"""An owner who has only the unpacked bundle and a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP
from tests.support.console import PASSWORD, free_port
from tests.support.stage import SHOP, wait_for
from x402_trust.sandbox.service import FACILITATOR_PATH

pytestmark = pytest.mark.browser

DOUBTFUL = "https://rain.example.com/forecast"
SAVINGS = "0x" + "12" * 20


def test_makes_a_wallet_approves_a_purchase_freezes_and_withdraws(browser, bundle, stage, shop):
    port, page = free_port(), browser.new_page(viewport=DESKTOP)

    def sign_in():
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()

    with bundle({"X402_CONSOLE_PORT": str(port)}, console_password=PASSWORD, fetch_max_usd="0.05") as agent:
        assert f"http://127.0.0.1:{port}" in agent.call("x402_fetch", url=SHOP)["hint"]
        wait_for(lambda: "console is at" in agent.stderr, 60)
        page.goto(f"http://127.0.0.1:{port}")
        sign_in()
        page.get_by_role("link", name="Make a wallet").click()
        page.get_by_role("button", name="Make a wallet").click()
        expect(page.get_by_role("img", name="QR code")).to_be_visible()
        address = page.get_by_text(re.compile("^0x[0-9a-fA-F]{40}$")).inner_text().lower()
        stage.token.balances |= {address: 1_000_000, SAVINGS: 0}
        page.get_by_role("button", name="Sign out").click()

        page.goto(agent.call("x402_fetch", url=DOUBTFUL, purpose="To plan a picnic.")["approvalUrl"])
        sign_in()
        expect(page.get_by_text("To plan a picnic.")).to_be_visible()
        page.get_by_role("button", name="Approve once").click()
        expect(page.get_by_text("Approved once")).to_be_visible()
        assert agent.call("x402_fetch", url=DOUBTFUL)["paid"]

        page.get_by_role("button", name="Freeze").click()
        expect(page.get_by_role("button", name="Unfreeze")).to_be_visible()
        assert agent.call("x402_fetch", url=SHOP)["reason"] == "frozen"

        page.get_by_role("link", name="Wallet", exact=True).click()
        page.get_by_label("To this address").fill(SAVINGS)
        page.get_by_label("Everything in the wallet").check()
        page.get_by_label("Facilitator").fill(stage.url + FACILITATOR_PATH)
        page.get_by_role("button", name="Review the withdrawal").click()
        expect(page.get_by_text(SAVINGS, exact=True)).to_be_visible()
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Withdraw", exact=True).click()
        expect(page.get_by_text("Arrived")).to_be_visible(timeout=30_000)

    assert (stage.token.balances[address], stage.token.balances[SAVINGS]) == (0, 994_000)
