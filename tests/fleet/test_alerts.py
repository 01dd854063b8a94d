"""Alerts and metrics of servers that share a ledger."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.listener import SECRET, Listener
from tests.support.stage import SHOP, Raw, once, settle_then, wait_for, when_paid

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

DOUBTFUL = "https://rain.example.com/forecast"


def test_three_servers_send_each_alert_once_to_each_url(stage, server, cli):
    """Under `make test-postgres`, their ledger is in PostgreSQL."""
    stage.balance = 270_000
    cli("budget", "--daily-usd", "0.10")
    with Listener() as up, Listener() as late, ThreadPoolExecutor() as pool:
        late.status = 503
        servers = [server("--stateless", notify_url=f"{up.address} {late.address}") for _ in range(3)]

        def on_each(url, turn=0):
            return list(pool.map(lambda n: servers[n].call("owner", "x402_fetch", url=f"{url}?n={turn}{n}"), range(3)))

        questions = {refusal["approvalId"] for refusal in on_each(DOUBTFUL)}
        stage.on_seller = when_paid(once(settle_then(Raw(500))))
        for turn in range(4):
            on_each(SHOP, turn)
        cli("freeze")
        expected = [f"Question {each} waits for your approval" for each in questions]
        expected += ["A cap has reached 80%", "A cap is used up (100%)", "The balance is low", "Payments are frozen"]
        expected += ["A payment was charged without goods"]
        wait_for(lambda: set(up.titles) >= set(expected))
        late.status = 200
        wait_for(lambda: set(late.titles) >= set(expected), 120)
        for each in servers:
            each.process.terminate()

        assert [each.process.wait(60) for each in servers] == [0] * 3
        assert sorted(up.titles) == sorted(late.titles) == sorted(expected)
        assert not any(SECRET in each.log.read_text() for each in servers)


def test_the_metrics_have_the_balance_the_caps_and_the_questions(stage, server, cli, add_agent):
    def metrics():
        families = text_string_to_metric_families(served.get("/metrics", "owner").text)
        return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

    stage.balance = 1_000_000
    cli("budget", "--monthly-usd", "7")
    token, served = add_agent("ann", "2"), server("--stateless", fetch_host_daily_usd="1")
    served.call(token, "x402_fetch", url=SHOP)
    served.call("owner", "x402_fetch", url=DOUBTFUL)

    first = metrics()
    expected = {
        ("x402_balance_usd",): 0.98,
        ("x402_waiting_questions",): 1,
        ("x402_cap_limit", "This month", "usd"): 7,
        ("x402_cap_used", "This month", "usd"): 0.02,
        ("x402_cap_used", "24 hours of the agent ann", "usd"): 0.015,
        ("x402_cap_used", "Calls of a process", "calls"): 3,
    }
    assert first.items() >= expected.items() and "example.com" not in repr(first)

    cli("agents", "remove", "ann")
    stage.on_rpc = lambda *_: Raw(500)
    second = metrics()
    assert (math.isnan(second["x402_balance_usd",]), "agent ann" in repr(second)) == (True, False)
    assert second["x402_database_up",] == 1
