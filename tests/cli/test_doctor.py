import pytest

from tests.support.stage import SHOP, Raw, failure, url
from x402_trust import PaymentUnknownError
from x402_trust.cli.exits import Exit


def troubles(run):
    return {check["check"]: check for check in run.json["checks"] if check["status"] in ("warn", "fail")}


def test_a_healthy_installation(cli, stage):
    run = cli("doctor", "--json")
    assert run.code == 0 and {check["status"] for check in run.json["checks"]} == {"ok"}
    assert len(run.json["checks"]) == 9 and not stage.payments


@pytest.mark.parametrize(
    ("settings", "check", "status", "named"),
    [
        ({"api_base": "ftp://127.0.0.1"}, "settings", "fail", "X402_TRUST_API_BASE"),
        ({"max_usd": "0,10"}, "settings", "fail", "X402_MAX_USD"),
        ({"max_usd": "0"}, "settings", "warn", "X402_MAX_USD"),
        ({"private_key": "0xnot-a-key"}, "settings", "fail", "X402_PRIVATE_KEY"),
        ({"private_key": None}, "wallet", "warn", "X402_PRIVATE_KEY"),
        ({"allowed_chains": "84532"}, "rpc", "fail", "X402_BASE_RPC_URL"),
        ({"state_dir": __file__}, "state", "fail", "X402_TRUST_STATE_DIR"),
        ({"keys": None}, "signature", "fail", "X402_TRUST_KEYS"),
        ({"keys": None, "verify": "warn"}, "signature", "fail", "X402_TRUST_KEYS"),
    ],
)
def test_a_bad_setting_is_named(cli, settings, check, status, named):
    run = cli("doctor", "--json", **settings)
    found = troubles(run)[check]
    assert (found["status"], run.code) == (status, Exit.FAILED if status == "fail" else 0)
    assert named in found["detail"] + found["fix"] and "not-a-key" not in run.out


def test_faults_outside_the_settings(cli, stage):
    stage.balance, stage.clock_offset = 0, 600
    stage.edit_answer = lambda answer: answer.update(schemaVersion="9.0.0")
    found = troubles(cli("doctor", "--json"))
    assert {name: check["status"] for name, check in found.items()} == {
        "balance": "fail",
        "clock": "fail",
        "schema": "warn",
    }
    assert stage.address in found["balance"]["fix"] and "Fix: Set the system clock." in cli("doctor").words


def test_a_service_that_is_down(cli, stage):
    stage.on_request = lambda seen, serve: Raw(503)
    assert troubles(cli("doctor", "--json")).keys() == {"service"}


@pytest.mark.parametrize("shell", [{}, {"private_key": None}], ids=["with the key", "without"])
@pytest.mark.parametrize(
    ("command", "settings", "check", "status", "named"),
    [
        (["freeze"], {}, "freeze", "fail", "x402-trust unfreeze"),
        (["budget", "--daily-usd", "0.009"], {}, "caps", "fail", "x402-trust budget"),
        (["budget"], {"max_daily_usd": "0.005"}, "caps", "fail", "X402_MAX_DAILY_USD"),
        (["budget"], {"agent": "ann"}, "caps", "fail", "the agent ann"),
        (["budget"], {"agent": "nobody"}, "agent", "fail", "no agent named nobody"),
        (["budget"], {}, "caps", "warn", "the agent ann"),
    ],
)
def test_whatever_blocks_payments_is_named(cli, stage, shell, command, settings, check, status, named):
    cli("agents", "add", "ann", "--daily-usd", "0.005")
    stage.client(agent="ann").trust_score(resource=url(1))
    cli(*command)

    run = cli("doctor", "--json", **settings, **shell)

    found = [each for each in run.json["checks"] if (each["check"], each["status"]) == (check, status)]
    assert [named in each["detail"] + each["fix"] for each in found] == [True]
    assert run.code == (Exit.FAILED if status == "fail" else 0)


def test_a_host_whose_cap_is_spent_is_a_warning(cli, stage, shop):
    stage.buyer().fetch(SHOP)
    run = cli("doctor", "--json", fetch_host_daily_usd="0.01")
    assert run.code == 0 and "shop.example.com" in troubles(run)["caps"]["detail"]


def test_a_payment_that_expired_unused_is_not_taken_for_a_spent_cap(cli, stage, clock):
    stage.on_paid = lambda seen, serve: Raw(500)
    failure(PaymentUnknownError, stage.client().trust_score, resource=url(1))
    clock.jump(400)
    assert "caps" not in troubles(cli("doctor", "--json", max_daily_usd="0.005"))
