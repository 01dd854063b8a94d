"""What the check may buy, and when it may run at all."""

import os
import re
import shlex
import subprocess
from collections import Counter

import pytest

from tests.codegen.checkout import DRIFT, UNREADABLE
from tests.live.command import main
from tests.support.needs import ROOT, program
from x402_trust.sandbox.service import Response
from x402_trust_api.operations import OPERATIONS

pytestmark = pytest.mark.slow

PAID = [route for operation in OPERATIONS.values() for route in operation.routes if operation.spends]


def recipe(*arguments, **variables):
    """The commands that make would run. Nothing is run."""
    env = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"} | variables
    return subprocess.check_output([program("make"), "--dry-run", "DEV=", *arguments], cwd=ROOT, env=env, text=True)


@pytest.mark.parametrize("budget", [None, "0", "0.0000001"])
def test_a_key_alone_buys_nothing(live, stage, budget):
    run = live.run(budget)

    assert (run.code, stage.payments) == (0, [])
    assert "Nothing will be bought." in run.printed


def test_without_a_key_every_price_is_asked(live, stage, monkeypatch):
    monkeypatch.delenv("X402_PRIVATE_KEY")

    run = live.run()

    assert run.code == 0
    assert all(re.search(rf"skip +\$[0-9.]+ +POST {re.escape(route.path)} ", run.printed) for route in PAID)
    assert len(stage.seen) == len(stage.requests), "the RPC was called"


def test_each_route_is_bought_once_through_the_ledger_after_its_price_is_shown(live, stage, client):
    own = stage.client(max_usd=1).watch_create(endpoint="https://api.example.com/own").data.watch_id
    del stage.seen[:]

    # The total cap is the process's, and the line above has spent from it.
    run = live.run("2.20")

    assert list(Counter(seen.target for seen in stage.seen if seen.payment).values()) == [1] * len(PAID)
    assert stage.signed == sum(route.price for route in PAID)
    assert [row["state"] for row in stage.rows()] == ["settled"] * (len(PAID) + 1)
    assert run.printed.index("Buying for $1.90 of a budget of $2.20.") < run.printed.index("Buying POST")
    assert {watch.watch_id == own: watch.status for watch in client.watch_list()} == {
        True: "active",
        False: "cancelled",
    }


def test_a_small_budget_buys_one_answer_of_each_tool_first(live, stage):
    run = live.run("$0.50")

    assert (run.code, stage.signed) == (0, 475_000)
    assert run.at("POST /v1/x402-trust-bulk-50", "Not tried") == [
        "It was not bought, as it does not fit the budget of $0.50."
    ]


@pytest.mark.parametrize(
    ("variable", "value", "signed", "code"),
    [
        ("X402_MAX_USD", "0.005", 10_000, 0),
        ("X402_MAX_TOTAL_USD", "0.025", 25_000, 0),
        ("X402_MAX_TOTAL_USD", "0", 30_000, 0),
        ("X402_MAX_TOTAL_USD", "100", 30_000, 0),
        ("X402_MAX_DAILY_USD", "0.005", 5_000, UNREADABLE),
        ("X402_ALLOWED_PAY_TO", "0x" + "12" * 20, 0, UNREADABLE),
    ],
)
def test_the_budget_and_the_users_own_caps_both_hold(live, stage, monkeypatch, variable, value, signed, code):
    monkeypatch.setenv(variable, value)

    assert (live.run("0.03").code, stage.signed) == (code, signed)


def test_a_price_that_rises_after_it_was_shown_is_not_paid(live, stage):
    def dearer_from_now_on(_, serve):
        stage.offer(amount="6000")
        return serve()

    live.replies["/renew"] = dearer_from_now_on

    run = live.run("0.02")

    assert (run.code, stage.payments) == (DRIFT, [])
    assert run.at("POST /v1/x402-trust") == ["The price is $0.006, and we list $0.005."]


def test_a_renewal_whose_quote_needs_a_real_watch_is_bought_at_the_listed_price(live, stage):
    live.replies["live-check/renew"] = lambda *_: Response(404, {"error": "No such watch."})

    run = live.run("0.475")

    assert (run.code, stage.signed) == (0, 475_000)
    assert re.search(r"buy +\$0.20 +POST /v1/watch/\{id\}/renew +as listed", run.printed)


def test_only_an_endpoint_that_the_service_lists_is_looked_up(live, stage):
    live.run("0.005")

    assert stage.reports[0] in {stall.endpoint.resource for stall in stage.service.market.stalls}


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (["--budget", "2,00"], {}, "write dollars with a point"),
        (["--budget=-1"], {}, "write dollars with a point"),
        (["--budget", "2"], {"X402_PRIVATE_KEY": ""}, "there is no wallet"),
        (["--budget", "2"], {"X402_MAX_USD": "0"}, "X402_MAX_USD is 0"),
        (["--budget", "2"], {"X402_MAX_TOTAL_USD": "lots"}, "X402_MAX_TOTAL_USD cannot be read"),
        (["--output", f"{os.devnull}/captures"], {}, "the captures cannot be saved"),
        ([], {"CI": "true"}, "does not run where CI is set"),
    ],
)
def test_it_refuses_to_start(live, stage, monkeypatch, capsys, arguments, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    with pytest.raises(SystemExit, match="2"):
        main(["--output", str(live.output), *arguments])

    assert message in capsys.readouterr().err
    assert stage.seen == []


def test_make_takes_a_budget_only_from_its_command_line():
    assert "--budget='$2.00'" in recipe("test-live", "BUDGET=$2.00")
    assert "--budget" not in recipe("test-live", BUDGET="2.00")


def test_nothing_runs_it_by_itself():
    scripts = [ROOT / ".ci/run", *(ROOT / ".github/workflows").iterdir()]

    assert not any(re.search("test-live|tests.live", script.read_text()) for script in scripts)
    assert not re.search(r"(?m)^[^.#\s].*:.*test-live", (ROOT / "Makefile").read_text())
    assert "tests.live" not in recipe()


def test_the_manuals_commands(live, stage):
    page = (ROOT / "docs/live.md").read_text("utf-8")
    commands = re.findall(r"(?m)^make (test-live[^#\n]*)", page)
    spent = []
    for command in commands:
        arguments = shlex.split(recipe(*command.split()).partition("-m tests.live")[2].splitlines()[0])
        assert main(["--output", str(live.output), *arguments]) == 0
        spent.append(stage.signed)

    assert spent == [0, 1_900_000]
    assert "$1.90" in page
