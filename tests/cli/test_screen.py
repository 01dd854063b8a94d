"""What reaches the screen: real answers at 80 columns, strangers' text, odd answers and odd terminals."""

import json
import os

import pytest
from rich.text import Text

from tests.support.needs import upstream
from tests.support.stage import SHOP, Raw, failure
from x402_trust import PaymentRequiredError
from x402_trust.cli.exits import Exit

pytestmark = pytest.mark.slow

BAD = "https://storm.example.com/api/forecast"
HOSTILE = "[red]a[/b]:smile:\x1b[2J\x9b\u202e\u200b\x07z"
LOOK_UPS = [
    ["stats"],
    ["leaderboard"],
    ["providers"],
    ["search", "example"],
    ["find", "weather"],
    ["preview"],
    ["score", BAD],
    ["history", BAD],
    ["alternatives", BAD],
    ["bulk", BAD, "--bulk-only"],
]
# What binds an answer to its question. With these changed, it is refused before it is shown.
BINDING = {"schemaType", "query", "resource"}


def rewrite(node, change):
    for key, value in list(node.items() if isinstance(node, dict) else enumerate(node)):
        if isinstance(value, dict | list):
            # The sandbox shares some parts between answers.
            node[key] = value.copy()
            rewrite(node[key], change)
        elif key not in BINDING:
            node[key] = change(value)


@pytest.mark.parametrize(
    ("capture", "command", "words"),
    [
        ("stats", ["stats"], "Endpoints listed 286,358"),
        ("leaderboard", ["leaderboard"], "1 to 25 of"),
        ("search", ["search", "tienda.textokit.store"], "38.0 D https://tienda.textokit.store/api/dolar-ar"),
        ("preview", ["preview"], "AVOID score 15.5 F"),
    ],
)
def test_real_answers_fit_80_columns(cli, stage, capture, command, words):
    body = upstream(f"responses/{capture}.json").read_bytes()
    stage.on_request = lambda seen, serve: Raw(200, body)
    run = cli(*command)
    assert (run.code, run.err) == (0, "") and words in run.words and "Signed by x402trust-" in run.out
    assert max(map(len, run.out.splitlines())) <= 80 and "…" not in run.out.replace("%7B…", "")
    assert cli(*command, "--json").json == json.loads(body)


@pytest.mark.parametrize("command", LOOK_UPS, ids=lambda command: command[0])
def test_strangers_text_stays_text(cli, stage, command):
    stage.edit_answer = lambda answer: rewrite(answer, lambda value: HOSTILE if isinstance(value, str) else value)
    run = cli(*command)
    assert run.code == 0 and "[red]a[/b]:smile:" in run.out.lower()
    assert (run.out + run.err).replace("\n", "").isprintable()
    assert cli(*command, "--json").out.replace("\n", "").isascii()


@pytest.mark.parametrize("value", [None, -(10**15)])
@pytest.mark.parametrize("command", LOOK_UPS, ids=lambda command: command[0])
def test_an_answer_off_its_schema_is_still_shown(cli, stage, command, value):
    stage.edit_answer = lambda answer: rewrite(answer, lambda _: value)
    run = cli(*command)
    assert run.code == 0 and "signed" in run.out.lower()


def test_an_error_flag_is_not_hidden_by_the_verdict(cli, stage):
    stage.edit_answer = lambda answer: answer.update(recommendation="proceed")
    assert "A flag of severity error means avoid." in cli("score", BAD).out


def test_history_draws_each_period(cli, stage):
    probes = [
        {"ts": 0, "ok": True, "latencyMs": 100},
        {"ts": 1000, "ok": False},
        {"ts": 1500, "ok": False, "excluded": True},
        {"ts": 2000, "ok": True, "latencyMs": 700},
    ]
    stage.edit_answer = lambda answer: answer.update(probes=probes)
    shown = cli("history", BAD).out
    assert "Uptime 66.6% of 3 probes\n█x█\n" in shown and "400 ms median, 700 ms at worst\n▂ █\n" in shown


LONG = f"https://shop.example.com/{'very-long/' * 9}item"


@pytest.mark.parametrize("columns", [40, 55, 80])
def test_in_a_terminal_an_error_breaks_only_between_words(cli, monkeypatch, columns):
    in_a_log = cli("score", BAD, private_key=None).err
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", str(columns))

    shown = Text.from_ansi(cli("score", BAD, private_key=None).err).plain

    assert max(map(len, in_a_log.splitlines())) > 80 and shown.split() == in_a_log.split()
    assert all(len(line) <= columns or " " not in line for line in shown.splitlines())
    assert "`x402-trust wallet new`" in shown


def test_decisions_name_the_agent_and_the_price_and_keep_the_url_whole(cli, stage, internet):
    stage.seller(LONG, price=12_500)
    cli("agents", "add", "scout", "--daily-usd", "1")
    stage.buyer(agent="scout").fetch(LONG)
    failure(PaymentRequiredError, stage.buyer().fetch, url=LONG, max_usd="0.001")

    run = cli("decisions")

    assert "UTC scout $0.0125 allow passed" in run.words and "UTC - $0.0125 - call_cap" in run.words
    assert run.out.count(LONG) == 2 and LONG in cli("spend").out
    assert all(len(line) <= 80 or LONG in line for line in run.out.splitlines())


def test_saved_doubts_only_an_answer_that_failed_its_check(cli, stage, shop):
    stage.buyer().fetch(SHOP)
    stage.on_paid = lambda seen, serve: (reply := serve()).body.update(score=99) or reply
    cli("score", BAD, verify="warn")

    words = cli("saved").words

    assert f"fetch none expected {SHOP}" in words and f"score verified {SHOP}" in words
    assert f"score NOT VERIFIED {BAD}" in words


@pytest.mark.parametrize(("page", "command", "drawn"), [("cp1252", "score", b"####"), ("cp437", "history", b"# up")])
def test_a_windows_code_page(spawn, stage, page, command, drawn):
    stage.edit_answer = lambda answer: answer.update(serviceName="天気", events=[{"type": "天気"}])
    process = spawn(command, BAD, env={"PYTHONIOENCODING": page})
    out, err = process.communicate(timeout=60)
    assert (process.returncode, err) == (0, b"") and drawn in out and rb"\u5929" in out


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_ends_quietly(spawn, options):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn("preview", *options, stdout=writer)
    os.close(writer)
    assert (process.communicate(timeout=60)[1], process.returncode) == (b"", Exit.CLOSED_PIPE)
