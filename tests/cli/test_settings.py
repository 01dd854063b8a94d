"""One wallet has one ledger however its directory is spelt, and a setting that has no effect is reported."""

import os
import sys

import pytest

from tests.support.host import Host
from tests.support.stage import failure, url
from x402_trust import Client, PaymentRequiredError, Settings

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    for name in ("HOME", "APPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_every_spelling_of_the_state_directory_shares_one_daily_cap(stage, home, monkeypatch):
    stage.client(max_daily_usd="0.005").trust_score(resource=url(0))

    for n, start in enumerate(["${HOME}", "$HOME", "%APPDATA%", "${env:HOME}", "${UNSET:-~}", "~"], 1):
        (folder := home / f"project{n}").mkdir()
        monkeypatch.chdir(folder)
        with Client(Settings.from_env(stage.env(state_dir=f"{start}/state", max_daily_usd="0.005"))) as client:
            assert "X402_MAX_DAILY_USD" in str(failure(PaymentRequiredError, client.trust_score, resource=url(n)))
        assert list(folder.iterdir()) == []
    assert stage.signed == 5000


def test_a_state_directory_may_be_one_whole_variable(cli, stage, monkeypatch):
    monkeypatch.setenv("LEDGER", str(stage.state_dir))

    assert cli("score", url(1), state_dir="${LEDGER}").code == 0
    assert len(stage.rows()) == 1


@pytest.mark.parametrize("text", ["${UNSET}/x", "$UNSET/x", "%UNSET%", "${UNSET}", "${EMPTY}/x", "~no-such-user/x"])
def test_a_state_directory_with_an_unknown_part_turns_auto_pay_off(cli, stage, monkeypatch, text):
    monkeypatch.setenv("EMPTY", "")

    refusal = cli("score", url(1), "--json", state_dir=text).json

    assert (refusal["reason"], stage.payments) == ("invalid_settings", [])
    assert "X402_TRUST_STATE_DIR" in refusal["hint"]
    assert cli("stats", state_dir=text).code == 0


def test_an_existing_directory_may_have_a_dollar_sign_in_its_name(cli, home):
    (home / "$pending").mkdir()

    assert cli("score", url(1), state_dir=home / "$pending").code == 0
    assert (home / "$pending" / "x402-trust.sqlite3").exists()


def test_a_directory_that_was_made_under_the_unexpanded_name_is_pointed_out(cli, home):
    (left := home / "${HOME}" / "state").mkdir(parents=True)

    (warning,) = cli("spend", "--json", state_dir="${HOME}/state").json["warnings"]

    assert str(left) in warning


@pytest.mark.parametrize(
    ("setting", "text", "says"),
    [
        ("state_dir", "ledger", "X402_TRUST_STATE_DIR is a relative path"),
        ("state_dir", "${user_config.state_dir}", "X402_TRUST_STATE_DIR holds a placeholder"),
        ("state_dir", "${X402_TRUST_STATE_DIR}", "X402_TRUST_STATE_DIR holds a placeholder"),
        ("max_daily_usd", "${DAILY}", "X402_MAX_DAILY_USD holds a placeholder"),
    ],
)
def test_a_doubtful_value_warns_and_still_pays(cli, stage, setting, text, says):
    run = cli("score", url(1), **{setting: text})

    assert (says in run.err, stage.signed) == (True, 5000)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("X402_MAX_DAILY", "X402_MAX_DAILY_USD"),
        ("X402_DAILY_MAX_USD", "X402_MAX_DAILY_USD"),
        ("X402_DAILY_LIMIT", "X402_MAX_DAILY_USD"),
        ("x402_max_total_usd", "X402_MAX_TOTAL_USD"),
        ("X402_TRUST_MAX_USD", "X402_MAX_USD"),
        ("X420_MAX_USD", "X402_MAX_USD"),
        ("X402_STATE_DIR", "X402_TRUST_STATE_DIR"),
        ("X402_ALLOWED_PAYTO", "X402_ALLOWED_PAY_TO"),
        ("X402_BUDGET", "X402_"),
    ],
)
def test_a_near_miss_names_the_setting_and_not_the_value(name, meant):
    (warning,) = Settings.from_env({name: "0.123"}).warnings

    assert (warning.startswith(name), f"mean {meant}" in warning, "0.123" in warning) == (True, True, False)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        *((f"X402_FETCH_{word}", None) for word in ("UNBLOCKED", "NOT_BLOCKED")),
        *((f"X402_FETCH_{word}", "X402_FETCH_ALLOWED") for word in ("ALOWED", "ALLOWLIST")),
        *((f"X402_FETCH_{word}", "X402_FETCH_BLOCKED") for word in ("DENIED", "BLACKLIST", "BLOKED")),
        ("X402_FETCH_UNTRUSTED", None),
        ("X402_BLOCKED_PAY_TO", None),
        ("X402_DISALLOWED_CHAINS", None),
        ("X402_MIN_USD", None),
        ("X402_FETCH_MINIMUM_USD", None),
        ("X402_GATE_MAX_SCORE", None),
        ("X402_TRUST_NO_VERIFY", None),
    ],
)
def test_a_variable_that_is_ignored_is_never_taken_for_its_opposite(name, meant):
    (warning,) = Settings.from_env({name: "1"}).warnings

    assert warning == f"{name} is not a setting and is ignored." + (f" Did you mean {meant}?" if meant else "")


def test_windows_is_given_a_command_that_its_shell_knows(cli, home, monkeypatch):
    path = home / "Ann's wallet.key"
    assert "export X402_PRIVATE_KEY_FILE=" in cli("wallet", "new", "--file", home / "first.key", private_key=None).out
    monkeypatch.setattr(sys, "platform", "win32")

    made, again = (cli("wallet", "new", "--file", path, private_key=None) for _ in range(2))

    for said in (made.out, again.err):
        assert f"$env:X402_PRIVATE_KEY_FILE = '{home}/Ann''s wallet.key'" in said and "export" not in said


def test_the_variables_of_other_programs_are_left_alone():
    names = ("X402_FACILITATOR_URL", "X402_NETWORK", "PRIVATE_KEY", "BASE_RPC_URL", "MAX_CALLS", "X402_FROM_BLOCK")

    assert Settings.from_env(dict.fromkeys(names, "1")).warnings == ()


def test_a_near_miss_is_reported_wherever_settings_are(cli, serve, monkeypatch):
    monkeypatch.setenv("X402_MAX_DAILY", "0.001")
    said = "X402_MAX_DAILY is not a setting"
    host = serve()

    assert said in host.stderr
    assert said in host.call("x402_spend")["warnings"][0]
    assert said in serve("--sandbox").call("x402_spend")["warnings"][0]
    assert [check["status"] for check in cli("doctor", "--json").json["checks"] if said in check["detail"]] == ["warn"]
    for command in (["stats"], ["spend"], ["config", "cursor"]):
        assert cli(*command).err.count(said) == 1


def test_a_server_started_from_config_has_the_shell_s_ledger_and_caps(cli, stage, monkeypatch):
    monkeypatch.delenv("X402_TRUST_STATE_DIR")
    shell = {"state_dir": None, "max_daily_usd": "0.005", "keys": "keys.json"}
    cli("score", url(1), **shell)
    run = cli("config", "claude-desktop", **shell)
    env = run.json["mcpServers"]["x402-trust"]["env"]
    assert (os.path.isabs(env["X402_TRUST_KEYS"]), "X402_BASE_RPC_URL" in env) == (True, False)  # noqa: PTH117
    assert "X402_BASE_RPC_URL" in run.err
    monkeypatch.delenv("XDG_STATE_HOME")
    secrets = {name: stage.env()[name] for name in ("X402_PRIVATE_KEY", "X402_BASE_RPC_URL")}

    with Host(env | secrets) as host:
        refusal = host.call("x402_trust_score", resource=url(2))

    assert ("X402_MAX_DAILY_USD" in refusal["hint"], stage.signed) == (True, 5000)


@pytest.mark.parametrize("setting", ["keys", "max_daily_usd", "http_token"])
def test_config_never_prints_a_key_that_is_in_the_wrong_variable(cli, stage, setting):
    run = cli("config", "cursor", **{setting: stage.private_key})

    assert stage.private_key not in run.out + run.err


def test_config_refuses_to_copy_a_cap_that_cannot_be_read(cli):
    run = cli("config", "cursor", max_daily_usd="0,10")

    assert (run.code != 0, run.out, "X402_MAX_DAILY_USD" in run.err) == (True, "", True)
