"""The Python examples of the README and the manual, run as they are written."""

import hashlib
import hmac
import re
import subprocess
import sys

import httpx
import pytest
from fastapi.testclient import TestClient

from tests.official.market import GOOD, Market, OnThreads
from tests.support.needs import ROOT
from tests.support.official import Books, Facilitator
from x402_trust.base.variables import VARIABLES

# The recipes need other people's frameworks, so tests/interop/test_recipes.py runs them.
PAGES = [ROOT / "README.md", *sorted(page for page in (ROOT / "docs").glob("*.md") if page.name != "recipes.md")]
EXAMPLES = [code for page in PAGES for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)]
# Something that only this example says, and what it must print.
PRINTS = {
    "client.trust_score": r"proceed \d+.*\nsandbox-throwaway 0.005 \(\)\n",
    "client.score_many": r"0.055 \['https://.*\] \[\]\n",
    "client.check": r"deny \['verdict_avoid', .*weather.example.com.*\n",
    "client.job(": r"0.0\d+\n",
    "Owner(name=": r"agent_added\n",
    "# this uses play money": r"\{'forecast': 'Sunny.*\n",
    '"translation"': r"200 Bonjour 0.003\n",
    "answer.iter_lines": r'(data: \{"text": .*\}\n\n){8}',
    "result.file": r"page.pdf 4\n",
    "result.job": r"A cat plays the piano.\n",
    "fetch_sign_in": r"\[True, False\]\n",
    "fetch_schemes": r"1200 10000\n",
    "OpenAI(": r"Hello\n",
    "approve=lambda": r"Sunny.*\n",
    "signer=": r"0x\w{40}\n",
    "client.new_events": r"price_change\nwatch_created\n",
}
SCANS = {"method": "POST", "needs": ("page", "paper")}


@pytest.fixture(autouse=True)
def environment(stage, monkeypatch):
    for name, value in stage.env().items():
        monkeypatch.setenv(name, value)


def run(mark, **names):
    (code,) = [code for code in EXAMPLES if mark in code]
    exec(code, names)
    return names


def test_no_example_goes_untested():
    assert len(EXAMPLES) == len(PRINTS) + len(["the guard", "the receiver", "a user's test"])


@pytest.mark.parametrize("mark", PRINTS)
def test_an_example_prints_what_it_should(stage, internet, capsys, monkeypatch, tmp_path, mark):
    monkeypatch.chdir(tmp_path)
    stage.seller("https://scan.example.com/v1/pdf", answer=lambda _: httpx.Response(200, content=b"%PDF"), **SCANS)
    completion = {"choices": [{"message": {"content": "Hello"}}]}
    stage.seller(
        "https://models.example.com/v1/chat/completions", answer=lambda _: httpx.Response(200, json=completion)
    )

    run(mark)

    assert re.fullmatch(PRINTS[mark], capsys.readouterr().out)


def test_the_guard(stage, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    with Facilitator(Books(stage.token)) as facilitator, Market(facilitator, monkeypatch) as market:
        seller = market.seller(GOOD)

        run("guard(payer)", payer=OnThreads().payer)

    assert (len(stage.payments), len(seller.payments)) == (1, 1)


def test_a_users_test(tmp_path):
    (tmp_path / "test_mine.py").write_text(next(code for code in EXAMPLES if "pytest_plugins" in code))

    assert b"1 passed" in subprocess.check_output([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path)


def test_the_receiver(monkeypatch):
    monkeypatch.setenv("WATCH_SECRET", "s")
    signature = "sha256=" + hmac.new(hashlib.sha256(b"s").hexdigest().encode(), b"{}", "sha256").hexdigest()

    with TestClient(run("verify_webhook")["app"]) as site:
        replies = [site.post("/hook", content=body, headers={"x-signature": signature}) for body in (b"{}", b"{ }")]

    assert [reply.status_code for reply in replies] == [200, 401]


def test_the_manual_lists_every_variable():
    assert set(re.findall(r"^\| `(X402_\w+)`", (ROOT / "docs/settings.md").read_text("utf-8"), re.M)) == {
        *VARIABLES.values()
    }
