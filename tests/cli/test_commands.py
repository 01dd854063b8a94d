"""Every command on the sandbox, and what all of them share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from tests.support.commands import COMMAND
from tests.support.needs import ROOT
from tests.support.stage import DROP, Raw, settle_then
from x402_trust import __version__
from x402_trust.cli.app import app
from x402_trust.cli.exits import Exit
from x402_trust.cli.names import COMMANDS
from x402_trust_api.operations import LOCAL_TOOLS, OPERATIONS

GOOD = "https://weather.example.com/v1/forecast"
BAD = "https://storm.example.com/api/forecast"
SLOW = "https://rain.example.com/forecast"

# The arguments, words on the screen, and a field of the JSON.
TOUR = {
    "stats": ([], "Endpoints listed", "endpointsListed"),
    "leaderboard": (["--limit", 2], "1 to 2 of", "top"),
    "providers": ([], "weather.example.com", "providers"),
    "search": (["storm"], BAD, "results"),
    "find": (["weather", "forecast"], GOOD, "matches"),
    "preview": ([], "Sample: the worst", "samples"),
    "score": ([BAD], "AVOID score 71.4 B", "result"),
    "history": ([BAD, "--days", 7], "of 56 probes", "result"),
    "alternatives": ([BAD, "--min-lead", 20], f"proceed 93.5 A 80% $0.005 {GOOD} Signed", "result"),
    "bulk": ([GOOD, BAD], "1 proceed, 1 avoid. Paid $0.01.", "plan"),
    "check": ([GOOD, "--amount", 5000, "--network", "base"], f"ALLOW {GOOD}", "decision"),
    "watch create": (
        [GOOD, "--max-usd", "0.20", "--event", "delisting,price_change"],
        "delisting, price_change",
        "result",
    ),
    "watch list": ([], "No watches", "watches"),
    "watch events": (["w_1"], "price_change", "events"),
    "watch edit": (["w_1", "--sensitivity", 5], "5 failed probes", "watch_id"),
    "watch renew": (["w_1", "--max-usd", "0.20"], "Renewed until", "result"),
    "watch cancel": (["w_1"], "cancelled", "status"),
    "spend": ([], "Balance $100.00", "caps"),
    "sellers": ([], "No seller", "sellers"),
    "saved": ([], "No answers", "answers"),
    "doctor": ([], "ok signature", "checks"),
    "fetch": ([GOOD, "--dry-run"], "Quote: $0.005", "quote"),
    "approvals": ([], "Nothing waits", "approvals"),
    "decisions": ([], "No decisions", "decisions"),
    "freeze": ([], "No authorization is out", "out"),
    "unfreeze": ([], "was not frozen", "frozen"),
    "budget": (["--daily-usd", "2"], "Stored daily cap $2.00", "dailyUsd"),
    "agents list": ([], "no agents", "agents"),
    "allow": ([BAD, "--pay-to", "0x" + "1" * 40, "--up-to-usd", "0.01"], "allowed by the owner", "overrulesGate"),
    "jobs": ([], "No job has a budget", "jobs"),
    "audit": ([], "No control has been changed", "changes"),
    "operators list": ([], "no operators", "operators"),
    "wallet show": ([], "Balance", "address"),
}
# These need something stored or given, and have tests of their own.
ELSEWHERE = (
    "verify",
    "config",
    "approve",
    "reject",
    "receipt",
    "claim",
    "agents add",
    "agents set",
    "agents rotate",
    "agents remove",
    "console",
    "operators add",
    "operators remove",
    "state copy",
    "wallet new",
    "wallet withdraw",
    "reconcile",
)


def command_names(group=None):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        yield from (f"{name} {verb}" for verb in command_names(command)) if hasattr(command, "commands") else [name]


@pytest.mark.slow
@pytest.mark.parametrize("name", TOUR)
def test_on_the_sandbox(sandbox, name, tmp_path):
    arguments, words, field = TOUR[name]
    shown, scripted = sandbox(*name.split(), *arguments), sandbox(*name.split(), *arguments, "--json")
    assert (shown.code, scripted.code) == (0, 0)
    assert shown.out.startswith("SANDBOX") and words in shown.words
    assert field in scripted.json and scripted.json["sandbox"] is True
    assert not (tmp_path / "default-state").exists()


def test_the_tour_the_wording_and_the_docs_miss_nothing():
    names, page = set(command_names()), (ROOT / "docs" / "cli.md").read_text()
    assert names == {*TOUR, *ELSEWHERE}
    assert COMMANDS.keys() <= {*OPERATIONS, *LOCAL_TOOLS} and set(COMMANDS.values()) <= names
    assert [name for name in names if f"`{name}" not in page] == []
    assert [code for code in Exit if f"| {code} |" not in page] == []


@pytest.mark.parametrize("place", [0, 1, 3])
def test_common_options_go_anywhere(cli, stage, place):
    words = ["watch", "renew", "w_1"]
    run = cli(*words[:place], "--json", "--sandbox", "--max-usd", "0.20", *words[place:])
    assert run.json["sandbox"] and run.json["paid"] and not stage.seen


def test_the_later_cap_wins_even_at_zero(cli, stage):
    assert cli("--max-usd", "1", "score", GOOD, "--max-usd", "0").code == Exit.NOT_PAID
    assert not stage.payments


@pytest.mark.parametrize("cap", ["0,10", "-1", "", "lots"])
def test_an_unreadable_cap_is_refused(cli, stage, cap):
    assert cli("score", GOOD, f"--max-usd={cap}").code == Exit.ARGUMENTS
    assert not stage.seen


@pytest.mark.parametrize(
    ("arguments", "decision", "code"),
    [
        ([GOOD], "allow", 0),
        ([SLOW], "review", Exit.REVIEW),
        ([GOOD, "--amount", "5001"], "review", Exit.REVIEW),
        ([GOOD, "--asset", "0x" + "1" * 40], "review", Exit.REVIEW),
        ([BAD], "deny", Exit.DENY),
        ([GOOD, "--pay-to", "0x" + "1" * 40], "deny", Exit.DENY),
        ([GOOD, "--min-score", "99"], "deny", Exit.DENY),
    ],
)
def test_check_exits_0_only_on_allow(sandbox, arguments, decision, code):
    run = sandbox("check", *arguments, "--json")
    assert (run.json["decision"], run.code) == (decision, code)


def test_check_without_a_wallet_shows_the_quote(cli):
    run = cli("check", GOOD, private_key=None)
    assert run.code == Exit.REVIEW and "X402_PRIVATE_KEY" in run.out and "Quote: $0.005" in run.err


@pytest.mark.parametrize(
    ("settings", "variable"), [({"private_key": None}, "X402_PRIVATE_KEY"), ({"max_usd": "0.001"}, "X402_MAX_USD")]
)
def test_a_refusal_shows_the_quote_and_the_variable(cli, stage, settings, variable):
    run = cli("score", GOOD, "--json", **settings)
    assert run.code == Exit.NOT_PAID and not stage.payments
    assert "Quote: $0.005 in USDC on Base" in run.err and variable in run.err and "`payment`" not in run.err
    assert (run.json["paid"], run.json["quote"]["amountUsd"]) == (False, 0.005)


def test_each_error_has_its_exit_code(cli, stage):
    assert cli("score", "example.com").code == Exit.ARGUMENTS
    assert cli("stats", api_base="ftp://127.0.0.1").code == Exit.SETTINGS
    stage.on_request = lambda seen, serve: Raw(503)
    assert cli("stats").code == Exit.SERVICE
    stage.on_request = lambda seen, serve: Raw(200, json.dumps(serve().body | {"reachablePct": 99}).encode())
    forged = cli("stats")
    assert (forged.code, forged.out) == (Exit.UNVERIFIED, "")
    assert cli("stats", verify="warn").out.startswith("UNVERIFIED")


def test_a_lost_answer_says_what_became_of_the_money(cli, stage):
    stage.on_paid = settle_then(DROP)
    run = cli("score", GOOD)
    assert run.code == Exit.PAYMENT_UNKNOWN and "Payment of $0.005" in run.err and stage.signed == 5000


def test_an_unforeseen_error_tells_only_its_type(cli, stage, monkeypatch):
    def explode(*_, **__):
        raise RuntimeError(stage.private_key)

    monkeypatch.setattr("x402_trust.client.blocking.Client.spend", explode)
    run = cli("spend")
    assert run.code == Exit.FAILED and "RuntimeError" in run.err and stage.private_key not in run.err


@pytest.mark.parametrize(
    ("command", "configured"), [("search", True), ("stats", True), ("score", False), ("bulk", False)]
)
def test_a_key_given_as_an_argument_is_neither_repeated_nor_sent(cli, stage, command, configured):
    run = cli(command, f"0x{stage.private_key}", "--json", private_key=stage.private_key if configured else None)
    assert not stage.seen
    assert run.code == Exit.ARGUMENTS and stage.private_key[:20] not in run.out + run.err


def test_json_is_what_the_mcp_server_gives(cli, serve, spawn):
    # A third process pays, since `spend` also counts what its own process has paid.
    spawn("score", GOOD).communicate(timeout=60)
    host = serve()
    for command, tool, arguments in [
        (["check", GOOD], "x402_check", {"resource": GOOD}),
        (["score", GOOD], "x402_trust_score", {"resource": GOOD}),
        (["bulk", GOOD], "x402_score_many", {"resources": [GOOD]}),
        (["saved"], "x402_saved", {}),
        (["spend"], "x402_spend", {}),
        (["watch", "list"], "x402_watch_list", {}),
    ]:
        ours, theirs = cli(*command, "--json").json, host.call(tool, **arguments)
        ages = dict.fromkeys(("ageSeconds", "reportAgeSeconds"))
        assert ours | ages == theirs | ages


@pytest.mark.parametrize("host", ["claude-desktop", "claude-code", "cursor", "vscode"])
def test_config_has_the_real_path_and_no_key(cli, stage, host):
    run = cli("config", host, "--max-usd", "0.25")
    server = run.json["servers" if host == "vscode" else "mcpServers"]["x402-trust"]
    assert Path(server["command"]).is_absolute() and os.access(server["command"], os.X_OK)
    assert server["env"]["X402_MAX_USD"] == "0.25" and stage.private_key not in run.out + run.err


def test_config_for_the_sandbox(sandbox):
    server = sandbox("config", "cursor").json["mcpServers"]["x402-trust"]
    assert (server["args"], server["env"]) == (["--sandbox"], {})


@pytest.mark.parametrize("arguments", [["--version"], ["--json", "--version"]])
def test_the_version(invoke, arguments):
    run = invoke(*arguments)
    assert (run.code, run.out) == (0, f"x402-trust {__version__}\n")


def test_the_version_loads_neither_the_commands_nor_the_settings():
    done = subprocess.run([sys.executable, "-X", "importtime", COMMAND, "--version"], capture_output=True, text=True)
    loaded = set(done.stderr.split())
    assert "x402_trust.version" in loaded and not loaded & {"typer", "rich", "pydantic", "x402_trust.settings"}


def test_help_does_not_load_the_client():
    script = (
        "import sys, atexit; from x402_trust.cli import main;"
        "atexit.register(lambda: print({'httpx', 'eth_account', 'mcp'} & set(sys.modules), file=sys.stderr));"
        "main(['bulk', '--help'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "Usage" in done.stdout and done.stderr.strip() == "set()"
