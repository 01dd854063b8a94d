"""`x402-trust fetch`."""

import json
import os
import pty

import httpx
import pytest

from tests.support.stage import GOODS, SHOP

pytestmark = pytest.mark.usefixtures("shop")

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
        ("https://rain.example.com/forecast", 10, "x402-trust approve"),
        ("https://translate.example.com/v1/text", 4, "body text yes"),
        ("https://digest.example.com/v1/summary", 5, "It was charged"),
    ],
)
def test_the_sandboxs_sellers_show_each_way_to_fail(sandbox, target, code, words):
    run = sandbox("fetch", target)

    assert (run.code, run.out, words in " ".join(run.err.split())) == (code, "", True)
