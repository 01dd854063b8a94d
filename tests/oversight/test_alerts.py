"""Alerts, sent by the real Apprise to listeners on loopback. Closing a client sends what it has left to send."""

import logging
import os
import subprocess
import sys
import threading
from contextlib import ExitStack

import httpx
import pytest

from tests.support.listener import SECRET, Listener
from tests.support.stage import DROP, GOODS, SHOP, Raw, failure, settle_then, wait_for, when_paid
from x402_trust import Client, Owner, PaymentRequiredError, Settings, X402TrustError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

DOUBTFUL = "https://rain.example.com/forecast"
NEARLY, FULL = "A cap has reached 80%", "A cap is used up (100%)"
LOW, FROZEN, NO_GOODS = "The balance is low", "Payments are frozen", "A payment was charged without goods"


@pytest.fixture
def listen():
    with ExitStack() as listeners:
        yield lambda: listeners.enter_context(Listener())


@pytest.fixture
def listener(listen):
    return listen()


@pytest.fixture
def buy(stage, listener):
    """Makes purchases with a client of its own, and closes it. Gives the refusal that stopped them, if one did."""

    def buy(times=1, url=SHOP, **settings):
        with stage.buyer(**{"notify_url": listener.address} | settings) as buyer:
            try:
                for _ in range(times):
                    buyer.fetch(url)
            except X402TrustError as error:
                return error
        return None

    return buy


@pytest.fixture
def look(stage, listener):
    """Opens a client that pays nothing, and closes it."""

    def look(**settings):
        with stage.buyer(**{"notify_url": listener.address} | settings) as client:
            client.saved()

    return look


def python(script, env):
    return subprocess.run(
        [sys.executable, "-c", script], env=os.environ | env, capture_output=True, text=True, timeout=90
    )


def test_an_ordinary_purchase_is_no_news(buy, listener):
    assert (buy(3), listener.seen) == (None, [])


def test_a_question_is_told_once_with_the_id_that_approves_it(buy, listener, cli):
    asked = [buy(url=DOUBTFUL).approval.id for _ in range(2)]

    assert listener.titles == [f"Question {asked[0]} waits for your approval"]
    assert f"`x402-trust approve {asked[0]}`" in listener.text and "rain.example.com" in listener.text
    assert cli("approve", asked[0], "--yes").code == 0


def test_a_question_links_to_the_console_if_there_is_one(buy, listener):
    refusal = buy(url=DOUBTFUL, console_url="https://console.example.com")

    assert f"open https://console.example.com/questions/{refusal.approval.id} or run" in listener.text


def test_no_path_query_or_secret_is_in_an_alert_or_in_the_outbox(stage, buy, listener):
    url = "https://shop.example.com/PRIVATE/@everyone/[click](here)"
    stage.seller(url, answer=lambda _: httpx.Response(500, text="<!channel> PRIVATE"))
    buy(url=f"{url}?key=PRIVATE", fetch_ask_usd="0")
    stage.on_seller = when_paid(settle_then(Raw(500, b"<!channel> PRIVATE")))
    buy(url=f"{SHOP}?key=PRIVATE")

    assert len(listener.titles) == 2
    for text in (listener.text, repr(stage.rows("alerts"))):
        assert not [word for word in ("PRIVATE", "@", "click", "<", SECRET, stage.private_key) if word in text]


def test_a_cap_is_told_at_80_and_at_100_percent_and_again_in_the_next_window(stage, buy, listener, clock):
    capped = {"max_daily_usd": "0.05", "fetch_trusted": "https://shop.example.com"}
    heard = [(buy(**capped), listener.titles)[1] for _ in range(6)]

    assert heard == [[], [], [], [NEARLY], [NEARLY, FULL], [NEARLY, FULL]]
    assert '"24 hours"' in listener.text and "$0.04 of $0.05" in listener.text

    clock.jump(86_500)
    buy(4, **capped)
    assert listener.titles == [NEARLY, FULL, NEARLY]


def test_a_cap_that_refuses_is_used_up_although_something_is_left(stage, buy, listener):
    stage.seller(dear := "https://shop.example.com/dear", 30_000)
    assert (buy(url=dear, max_daily_usd="0.05"), listener.titles) == (None, [])

    assert (buy(url=dear, max_daily_usd="0.05").reason, listener.titles) == ("daily_cap", [FULL])
    assert (buy(max_daily_usd="0.085"), listener.titles) == (None, [FULL])


def test_one_price_over_an_unused_cap_is_no_news(buy, listener):
    assert (buy(max_daily_usd="0.001").reason, listener.titles) == ("daily_cap", [])


@pytest.mark.parametrize(
    ("command", "settings", "name"),
    [
        (["budget", "--hourly-usd", "0.015"], {}, "1 hour"),
        (["budget", "--monthly-usd", "0.015"], {}, "This month"),
        (["agents", "add", "ann", "--daily-usd", "0.015"], {"agent": "ann"}, "24 hours of the agent ann"),
        (["budget"], {"fetch_host_daily_usd": "0.01"}, "24 hours at shop.example.com"),
    ],
)
def test_each_kind_of_cap_is_told(buy, listener, cli, command, settings, name):
    assert cli(*command).code == 0

    assert (buy(**settings), sorted(listener.titles), listener.text.count(f'"{name}"')) == (None, [NEARLY, FULL], 2)


def test_a_jobs_budget_is_meant_to_be_used_up(buy, listener):
    assert (buy(2, job="essay", job_max_usd="0.015").reason, listener.titles) == ("job_cap", [])


def test_a_low_balance_is_told_once_a_day(stage, buy, look, listener, clock):
    stage.balance = 120_000
    assert [(buy(), listener.titles)[1] for _ in range(3)] == [[], [LOW], [LOW]]
    assert "$0.095" in listener.text

    clock.jump(86_500)
    look()
    assert listener.titles == [LOW, LOW]


def test_a_balance_that_will_not_last_another_day_is_low(stage, buy, listener):
    stage.balance = 65_000

    assert (buy(3, max_usd="0.005", fetch_max_usd="0.01"), listener.titles) == (None, [LOW])
    assert "that it spent in the last 24 hours" in listener.text


def test_each_freeze_is_told_even_if_it_was_lifted_or_made_without_the_setting(stage, cli, look, listener):
    assert (cli("freeze", notify_url=listener.address).code, listener.titles) == (0, [FROZEN])

    owner = Owner(stage.settings(private_key=None))
    owner.unfreeze(), owner.freeze(), owner.unfreeze()
    look(), look()

    assert listener.titles == [FROZEN, FROZEN]


def test_an_agents_freeze_is_told_with_the_command_that_lifts_it(cli, listener):
    cli("agents", "add", "ann", "--daily-usd", "1")

    assert (cli("freeze", "--agent", "ann", notify_url=listener.address).code, listener.titles) == (0, [FROZEN])
    assert "`x402-trust unfreeze --agent ann`" in listener.text


@pytest.mark.parametrize("reply", [DROP, Raw(500)], ids=["hangs up", "fails"])
def test_a_charge_without_goods_is_told_although_only_the_chain_knows_of_it(stage, buy, look, listener, reply):
    stage.on_seller = when_paid(settle_then(reply))
    lost = buy().payment
    look()

    assert listener.titles == [NO_GOODS]
    assert f"Payment {lost.id}, of $0.01 to shop.example.com" in listener.text


def test_a_failure_that_was_not_charged_is_no_news(stage, buy, listener):
    stage.on_seller = when_paid(lambda *_: Raw(500))

    assert (buy().payment.state, listener.titles) == ("unknown", [])


def test_an_open_client_tells_while_a_silent_listener_holds_up_nothing(stage, listen):
    silent, quick, may_reply = listen(), listen(), threading.Event()
    silent.before_reply = lambda: may_reply.wait(60)
    buyer = stage.buyer(notify_url=[silent.address, quick.address])

    failure(PaymentRequiredError, buyer.fetch, url=DOUBTFUL)
    wait_for(lambda: silent.seen and quick.titles)

    assert (buyer.fetch(SHOP).json(), silent.titles) == (GOODS, [])
    may_reply.set()
    buyer.close()
    assert (len(silent.seen), silent.titles) == (1, quick.titles)


def test_a_url_that_is_down_gets_its_alert_a_day_later_and_the_other_only_once(stage, buy, look, listen, clock, caplog):
    down, up = listen(), listen()
    down.status, both = 503, f"{down.address}, {up.address}"
    with caplog.at_level(logging.DEBUG - 1):
        buy(url=DOUBTFUL, notify_url=both)
    assert (down.titles, len(up.titles), SECRET in caplog.text) == ([], 1, False)
    assert caplog.text.count("URL 1 (JSON) did not take an alert") == 1

    clock.jump(86_400)
    down.status = 200
    look(notify_url=both), look(notify_url=both)

    assert (down.titles, len(up.titles)) == (up.titles, 1)


def test_a_command_does_not_wait_for_a_silent_listener_and_the_next_one_sends_the_alert(stage, cli, listener):
    may_reply = threading.Event()
    listener.before_reply, listener.status = lambda: may_reply.wait(80), 503

    done = python("from x402_trust.cli import main; main(['freeze'])", stage.env(notify_url=listener.address))

    assert (done.returncode, len(listener.seen), listener.titles) == (0, 1, [])
    assert "did not take an alert" in done.stderr and SECRET not in done.stderr
    may_reply.set()
    wait_for(lambda: listener.replies)
    listener.status = 200
    assert (cli("approvals", notify_url=listener.address).code, listener.titles) == (0, [FROZEN])


def test_an_alert_that_a_killed_process_had_claimed_is_sent_when_the_claim_ends(stage, serve, look, listener, clock):
    may_reply = threading.Event()
    listener.before_reply, listener.status = lambda: may_reply.wait(80), 503
    Owner(stage.settings()).freeze()
    host = serve(notify_url=listener.address)
    wait_for(lambda: listener.seen)
    host.kill()
    may_reply.set()
    wait_for(lambda: listener.replies)
    listener.status = 200

    look()
    assert listener.titles == []
    clock.jump(100)
    look()
    assert listener.titles == [FROZEN]


def test_a_program_that_never_closes_its_client_still_tells(stage, listener):
    script = f"import x402_trust; client = x402_trust.Client(); client.fetch({DOUBTFUL!r})"

    done = python(script, stage.env(notify_url=listener.address, fetch_max_usd="0.05"))

    assert (done.stderr.count("Traceback") > 0, "atexit" in done.stderr, len(listener.titles)) == (True, False, 1)


def test_a_copy_of_the_state_knows_what_was_sent(stage, cli, look, listener, tmp_path):
    cli("freeze", notify_url=listener.address)
    (copy := tmp_path / "copy").mkdir()

    assert cli("state", "copy", "--to", copy / stage.state_file.name).code == 0
    look(state_dir=copy, database_url=None)

    assert listener.titles == [FROZEN]


def test_without_the_setting_a_purchase_loads_no_apprise_and_starts_nothing(stage):
    script = (
        f"import sys, x402_trust; client = x402_trust.Client(); client.fetch({SHOP!r}); client.close();"
        "print('apprise' in sys.modules)"
    )
    stage.balance = 20_000

    assert (python(script, stage.env(fetch_max_usd="0.05")).stdout, stage.rows("alerts")) == ("False\n", [])


def test_the_sandbox_sends_nothing(listener):
    with Client.sandbox(Settings(notify_url=listener.address)) as client:
        failure(PaymentRequiredError, client.fetch, url=DOUBTFUL)

    assert listener.seen == []


@pytest.mark.parametrize("bad", [SECRET, f"nonsense://{SECRET}", f"slack://{SECRET}", "json://", f"json://[{SECRET}\0"])
def test_a_bad_url_is_named_by_its_number_and_stops_nothing_else(stage, buy, listener, caplog, bad):
    with caplog.at_level(logging.DEBUG - 1):
        settings = stage.settings(notify_url=f"{bad} {listener.address}")

    assert settings.warnings == (
        "X402_NOTIFY_URL has a URL that Apprise cannot use: number 1 of 2. It gets no alerts.",
    )
    assert (settings.problems, SECRET in repr(settings) + caplog.text) == ((), False)
    assert (buy(notify_url=settings.notify_url, max_daily_usd="0.015"), len(listener.titles)) == (None, 2)


def test_a_missing_extra_is_explained(stage, listener):
    script = "import sys; sys.modules['apprise'] = None; from x402_trust.cli import main; main(['doctor', '--json'])"

    done = python(script, stage.env(notify_url=listener.address))

    assert (done.returncode, ".[alerts]" in done.stdout, SECRET in done.stdout + done.stderr) == (1, True, False)


def test_doctor_sends_a_test_only_if_asked_and_shows_no_url(cli, listen):
    up, down = listen(), listen()
    down.status, urls = 500, f"{up.address},{down.address},nonsense://{SECRET}"

    def statuses(*options, **settings):
        run = cli("doctor", "--json", *options, **settings)
        assert SECRET not in run.out + run.err
        return [check["status"] for check in run.json["checks"] if check["check"] == "alerts"]

    assert (statuses(), statuses("--test-alert")) == ([], ["fail"])
    assert (statuses(notify_url=urls), up.seen) == (["fail", "ok", "ok"], [])
    assert (statuses("--test-alert", notify_url=urls), up.titles) == (["fail", "ok", "fail"], ["This is a test"])
    cli("freeze", notify_url=urls), cli("unfreeze", notify_url=urls)
    assert statuses(notify_url=urls) == ["fail", "ok", "warn"]


def test_config_leaves_the_urls_out(cli, listener):
    run = cli("config", "cursor", notify_url=listener.address)

    assert (run.code, SECRET in run.out + run.err, "X402_NOTIFY_URL" in run.err) == (0, False, True)
