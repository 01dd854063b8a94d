"""X402_MAX_TOTAL_USD starts from zero in each process. The user hears when that has let the wallet spend more."""

import itertools

import pytest

from tests.support.stage import SHOP, url
from x402_trust.store import usage

pytestmark = pytest.mark.slow

WARNING = "although X402_MAX_TOTAL_USD is $0.01"


@pytest.fixture
def restart(stage, monkeypatch):
    """Makes a client that the ledger takes for a new process."""
    numbers = itertools.count()

    def start(**settings):
        name = f"process-{next(numbers)}"
        monkeypatch.setattr(usage, "_NONCE_OF_THIS_IMPORT", name)
        return stage.buyer(**{"max_total_usd": "0.01"} | settings)

    return start


def warns(result):
    return any(WARNING in warning for warning in result.warnings)


def test_a_server_for_each_call_warns_with_the_payment_that_passes_the_total(serve):
    results = []
    for n in range(3):
        with serve(max_total_usd="0.01") as host:
            results.append(host.call("x402_trust_score", resource=url(n)))

    assert [(result["paid"], len(result.get("warnings", []))) for result in results] == [(True, 0)] * 2 + [(True, 1)]
    (warning,) = results[2]["warnings"]
    assert "$0.015" in warning and WARNING in warning and "X402_MAX_DAILY_USD" in warning


def test_a_process_warns_once_and_the_warning_ends_with_the_day(restart, clock):
    assert [warns(restart().trust_score(resource=url(n))) for n in range(2)] == [False, False]

    client = restart()
    assert [warns(client.trust_score(resource=url(n))) for n in (2, 3)] == [True, False]

    clock.jump(86_500)
    assert not warns(restart().trust_score(resource=url(4)))


def test_a_purchase_from_a_seller_carries_the_warning_of_its_report(restart, stage, shop):
    for n in range(2):
        restart().trust_score(resource=url(n))
    restart(max_total_usd="0.02").trust_score(resource=url(2))
    restart(max_total_usd="0.02").trust_score(resource=url(3))

    warnings = restart(max_total_usd="0.02").fetch(SHOP).warnings

    assert sum("X402_MAX_TOTAL_USD is $0.02" in warning for warning in warnings) == 1


@pytest.mark.parametrize(
    "settings", [{"max_daily_usd": "1"}, {"job": "errand", "job_max_usd": "1"}, {"max_total_usd": "0"}], ids=str
)
def test_there_is_no_warning_with_a_cap_that_lasts_or_without_a_total(restart, settings):
    assert [restart(**settings).trust_score(resource=url(n)).warnings for n in range(3)] == [()] * 3


@pytest.mark.parametrize("option", ["--hourly-usd", "--daily-usd", "--monthly-usd"])
def test_there_is_no_warning_with_a_stored_cap(restart, cli, option):
    cli("budget", option, "1")

    assert [restart().trust_score(resource=url(n)).warnings for n in range(3)] == [()] * 3


def test_spend_and_doctor_warn_once_the_ledger_shows_it(restart, cli):
    def warned():
        return [WARNING in cli(command, "--json", max_total_usd="0.01").out for command in ("spend", "doctor")]

    for n in range(2):
        restart().trust_score(resource=url(n))
    assert warned() == [False, False]

    restart().trust_score(resource=url(2))
    assert warned() == [True, True]


@pytest.mark.parametrize(("total", "proposed"), [(None, "1.00"), ("0.25", "0.25"), ("0", "1.00")])
def test_config_proposes_a_daily_cap_unless_there_is_one(cli, total, proposed):
    assert f'"X402_MAX_DAILY_USD": "{proposed}"' in cli("config", "cursor", max_total_usd=total).err
    assert "X402_MAX_DAILY_USD" not in cli("config", "cursor", max_total_usd=total, max_daily_usd="2").err
