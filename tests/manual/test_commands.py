"""The shell examples of the manual, run as they are written."""

import asyncio
import json
import os
import re
import signal
import tomllib
from contextlib import contextmanager

import pytest

from tests.support.needs import ROOT
from tests.support.pages import output_of, shell, shell_blocks
from tests.support.served import sdk_client
from tests.support.stage import DROP, GOODS, SHOP, failure, settle_then, when_paid
from x402_trust import PaymentRequiredError, PaymentUnknownError

pytestmark = pytest.mark.slow


@contextmanager
def serving(script, home, env):
    """A script that ends by starting the server, which takes a free port here. Gives its address."""
    with shell(re.sub(r"(?m)^x402-trust-mcp --http", r"\g<0> --port 0", script), home, env) as process:
        try:
            yield next(found[0] for line in process.stdout if (found := re.search(r"http://\S+/mcp", line)))
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def names_in_the_table(page, header):
    """The names in backticks in the first column of the table that starts with this header, as a list for each row."""
    table = (ROOT / page).read_text("utf-8").partition(header)[2].partition("\n\n")[0]
    return [re.findall(r"`(\w+)`", cell) for cell in re.findall(r"(?m)^\| ([^|]*)\|", table)]


def test_staying_in_control(stage, shop, tmp_path):
    paid = stage.buyer().fetch(SHOP).payment
    asked = failure(PaymentRequiredError, stage.buyer().fetch, url="https://rain.example.com/forecast").approval
    env = stage.env() | {"ID": asked.id, "PAYMENT_ID": str(paid.id)}

    output = output_of("".join(shell_blocks("docs/oversight.md")), tmp_path / "home", env)

    assert all(
        words in output for words in ("Approved once", "Rejected", "Frozen", "allowed again", "VERIFIED RECEIPT")
    )
    assert paid.nonce in (tmp_path / "home" / "payments.csv").read_text()
    assert asked.question.replace(asked.pay_to, "0x…") in (ROOT / "docs/oversight.md").read_text("utf-8")


def test_sellers(stage, shop, tmp_path):
    stage.on_seller = when_paid(settle_then(DROP))
    lost = failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP).payment

    output = output_of("".join(shell_blocks("docs/sellers.md")), tmp_path / "home", stage.env())

    assert "not delivered: $0.01 in 1 payment" in output and "Wrote claim.zip" in output
    assert lost.nonce in (tmp_path / "home" / "undelivered.csv").read_text()


def test_budgets_and_agents(stage, cli, tmp_path):
    output = output_of("".join(shell_blocks("docs/budgets.md")), tmp_path / "home", stage.env())

    assert "research may pay $8.00 in 24 hours and $100.00 in a month, only to example.com, until" in " ".join(
        output.split()
    )
    left = cli("budget", "--json").json
    assert (left.get("hourlyUsd"), left["dailyUsd"], left["monthlyUsd"]) == (None, 20, 200)


def test_letting_other_people_into_the_console(stage, tmp_path):
    output = output_of("".join(shell_blocks("docs/console.md")), tmp_path, stage.env())

    assert re.search(r"finance +viewer", output) and (tmp_path / "finance.token").read_text().startswith("x402o_")


def test_the_manual_lists_the_columns_of_the_export_in_their_order(stage, tmp_path):
    output_of("x402-trust spend --output payments.csv", tmp_path, stage.env())

    listed = [name for row in names_in_the_table("docs/oversight.md", "| Column |") for name in row]
    assert listed == (tmp_path / "payments.csv").read_text("utf-8-sig").strip().split(",")


def test_the_architecture_lists_the_packages_in_the_order_that_the_linter_enforces():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"]
    (layers,) = [contract["layers"] for contract in contracts if contract["type"] == "layers"]

    assert names_in_the_table("docs/architecture.md", "| Package |") == [layer.split(" | ") for layer in layers]


def test_the_command_lines_page(stage, tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "pay.sh").write_text("echo paid by the script")
    (home / "pay.sh").chmod(0o700)
    env = stage.env() | {"URL": SHOP, "PAYEE": stage.seller(price=5000).endpoint.pay_to}

    assert "paid by the script" in output_of("".join(shell_blocks("docs/cli.md")), home, env)


def test_money_out_and_the_books(stage, tmp_path):
    output = output_of("".join(shell_blocks("docs/books.md")), tmp_path / "home", stage.env())

    assert ("Sent $2.50" in output, "Every transfer out is in the ledger" in output) == (True, True)


def test_an_upload_and_a_download(stage, internet, tmp_path):
    stage.seller("https://scan.example.com/v1/pdf", method="POST", needs=("page", "paper"))

    output_of("".join(shell_blocks("docs/streams.md")), tmp_path, stage.env())

    assert b"Dear Ann" in stage.at_sellers[-1].body
    assert json.loads((tmp_path / "page.pdf").read_text()) == GOODS


def test_serving_over_http(stage, tmp_path):
    with serving("".join(shell_blocks("docs/settings.md")), tmp_path / "home", stage.env()) as address:
        assert address.startswith("http://127.0.0.1:")


def test_buying_with_curl(stage, tmp_path):
    server, purchase = shell_blocks("docs/via.md")
    server = server.replace("\n", '\necho "$X402_TRUST_HTTP_TOKEN" > token\n', 1)

    with serving(server, tmp_path, stage.env()) as address:
        purchase = purchase.replace("http://127.0.0.1:8402", address.removesuffix("/mcp"))
        output = output_of(purchase, tmp_path, {"X402_TRUST_HTTP_TOKEN": (tmp_path / "token").read_text().strip()})

    assert ("200 OK" in output, "x402-charged: true" in output) == (True, True)


@pytest.mark.postgres
def test_a_team_gets_from_an_empty_database_to_two_capped_agents(stage, shop, postgres, tmp_path):
    agents, server, backup = shell_blocks("docs/teams.md")

    async def buy(address, agent):
        async with sdk_client(address, (tmp_path / "home" / f"{agent}.token").read_text().strip()) as client:
            assert (await client.call_tool("x402_fetch", {"url": SHOP})).structured_content["paid"]
            return (await client.call_tool("x402_spend")).structured_content["room"]["dailyUsd"]

    with postgres.database() as first, postgres.database() as second:
        env = stage.env(database_url=None) | {"DATABASE_URL": first.url, "NEW_DATABASE_URL": second.url}
        with serving(agents + server, tmp_path / "home", env) as address:
            assert [asyncio.run(buy(address, agent)) for agent in ("research", "support")] == [4.985, 1.99]
            output_of(backup, tmp_path / "home", env | {"X402_TRUST_DATABASE_URL": first.url})

        assert second.rows("payments") == first.rows("payments")


def test_every_link_leads_to_a_page_and_a_heading():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        prose = re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = (page.parent / name if name else page).read_text("utf-8", errors="replace")
            headings = re.findall(r"^#+ (.*)", target, re.MULTILINE)

            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ], (page, anchor)
