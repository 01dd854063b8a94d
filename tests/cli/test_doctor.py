import pytest

from tests.support.stage import Raw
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
