"""`x402-trust fetch`."""

import json
import os
import pty
import re
from dataclasses import replace

import httpx
import pytest

from tests.support.stage import GOODS, SHOP, when_paid

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

CAP = ("--max-usd", "0.01")


def test_the_body_alone_goes_to_stdout_byte_for_byte(shop, spawn):
    shop.answer = lambda _: httpx.Response(200, content=b"\x00\xff\r\n")

    out, err = spawn("fetch", SHOP, *CAP).communicate(timeout=60)

    assert (out, b"Paid $0.01, and $0.005 for its report" in err) == (b"\x00\xff\r\n", True)


def test_a_terminal_gets_no_control_characters(shop, spawn):
    shop.answer = lambda _: httpx.Response(200, text="one\x1b]0;title\x07\ntwo")
    screen, line = pty.openpty()

    assert spawn("fetch", SHOP, *CAP, stdout=line).wait(60) == 0
    assert os.read(screen, 1000) == b"one]0;title\r\ntwo\r\n"


def test_max_usd_is_the_sellers_cap_and_turns_fetching_on(cli, stage):
    off, low = cli("fetch", SHOP), cli("fetch", SHOP, "--max-usd", "0.009")

    assert (off.code, "--max-usd" in off.err, low.code, "X402_FETCH_MAX_USD to at least 0.01" in low.err) == (
        3,
        True,
        4,
        True,
    )
    assert cli("fetch", SHOP, *CAP, max_usd=0).code == 4 and stage.signed == 0


def test_curls_options(cli, stage, tmp_path):
    (tmp_path / "body").write_text('{"a": 1}', "utf-16")

    run = cli("fetch", SHOP, *CAP, "-X", "PUT", "-H", "X-A: b", "-d", f"@{tmp_path}/body", "-o", tmp_path / "out")

    seen = stage.at_sellers[1]
    assert (seen.method, seen.headers["x-a"], seen.headers["content-type"], seen.body) == (
        "PUT",
        "b",
        "application/json",
        b'{"a": 1}',
    )
    assert (run.out, json.loads((tmp_path / "out").read_text())) == ("", GOODS)
    assert json.loads(cli("fetch", SHOP, *CAP, "-d", "a=1", "-d", "b=2", "--json").json["body"]) == GOODS
    assert stage.at_sellers[-1].body == b"a=1&b=2"


@pytest.mark.parametrize("option", [("-o", "no/such/dir"), ("-d", "@no/such/file"), ("-H", "no colon")])
def test_bad_options_pay_nothing(cli, stage, option):
    assert (cli("fetch", SHOP, *CAP, *option).code, stage.seen) == (2, [])


@pytest.mark.parametrize(
    ("target", "code", "words"),
    [
        ("https://news.example.com/v1/headlines", 11, "0xbad0"),
        ("https://rain.example.com/forecast", 10, "In a terminal, this command asks you"),
        ("https://translate.example.com/v1/text", 4, "body text yes"),
        ("https://digest.example.com/v1/summary", 5, "It was charged"),
    ],
)
def test_the_sandboxs_sellers_show_each_way_to_fail(sandbox, target, code, words):
    run = sandbox("fetch", target)

    assert (run.code, run.out, words in " ".join(run.err.split())) == (code, "", True)


def test_the_sandbox_gives_a_way_past_a_review_that_works(sandbox, monkeypatch):
    refused = sandbox("fetch", "https://rain.example.com/forecast", "--json")
    assert "x402-trust approve" not in refused.err + refused.out

    monkeypatch.setenv(*re.search(r"with (X402_\w+)=(\w+)", refused.json["hint"]).groups())

    assert sandbox("fetch", "https://rain.example.com/forecast", "--json").json["paid"]


@pytest.mark.parametrize("command", [(), ("fetch",)])
def test_help_says_that_a_report_comes_on_top_of_max_usd(invoke, command):
    shown = invoke(*command, "--help").words

    assert "a report may cost $0.005 on top" in shown and "this command may pay" not in shown


def test_a_dry_run_needs_no_wallet_and_no_cap_and_says_that_a_purchase_does(cli, stage, shop):
    shop.needs = ("city",)

    shown = cli("fetch", f"{SHOP}?city=Oslo", "--dry-run", private_key=None)
    listed = cli("fetch", f"{SHOP}?city=Oslo", "--dry-run", "--json", private_key=None)

    assert (shown.code, listed.code, stage.signed) == (0, 0, 0)
    assert [obstacle["reason"] for obstacle in listed.json["obstacles"]] == ["no_wallet", "fetch_off"]
    assert all(words in shown.words for words in ("$0.01", "city", "there is no wallet", "X402_FETCH_MAX_USD"))


def test_a_refused_dry_run_shows_each_obstacle_once_with_the_input_and_the_warnings(cli, stage, shop):
    shop.needs = ("city",)
    stage.quoting(lambda quote: quote["resource"].update(description="long " * 200))

    run = cli("fetch", SHOP, "--dry-run", "--max-usd", "0.001", "--json", private_key=None)

    said, obstacles = " ".join(run.err.split()), run.json["obstacles"]
    assert (run.code, [each["reason"] for each in obstacles]) == (4, ["invalid_input", "call_cap", "no_wallet"])
    assert [said.count(each["message"]) for each in obstacles] == [1, 1, 1]
    assert "query city yes" in said and "raise --max-usd or X402_FETCH_MAX_USD" in said
    assert f"Warning: {run.json['warnings'][0]}" in said


def test_the_hint_about_max_usd_leaves_those_of_other_caps(cli):
    run = cli("bulk", "-", "--yes", "--max-usd", "0.001", stdin=SHOP.encode(), max_daily_usd="0.002")

    assert (run.err.count("--max-usd"), run.err.count("X402_MAX_DAILY_USD"), run.err.count("24 hours")) == (1, 1, 1)


def test_a_charge_without_goods_is_called_so(cli, stage):
    stage.on_seller = when_paid(lambda _, serve: replace(serve(), status=500))

    run = cli("fetch", SHOP, *CAP, "--json")

    assert (run.json["payment"]["delivered"], run.json["payment"]["httpStatus"]) == (False, 500)
    assert "not delivered (HTTP 500)" in run.err
