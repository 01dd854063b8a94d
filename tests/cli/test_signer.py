"""X402_SIGNER: the library, the command line and the server pay with a key that only the user's module has."""

import json
import os
import secrets
import sys

import pytest
from eth_account import Account

from tests.support.host import SERVER, Host
from tests.support.stage import failure, url
from x402_trust import Client, PaymentRequiredError, Settings

pytestmark = pytest.mark.slow

SECRET = "hunter2"
MODULE = """
import os, subprocess, sys
from eth_account import Account

account = Account.from_key({key!r})
made = []

def make():
    made.append(os.getpid())
    return account

class Talker:
    address = account.address

    def __init__(self):
        self.say("starting")

    def say(self, word):
        print(word)

    async def sign_typed_data(self, *, full_message):
        self.say("signing")
        return account.sign_typed_data(full_message=full_message)

class Shouter(Talker):
    def say(self, word):
        print(word, "in Python")
        os.write(1, word.encode() + b" natively\\n")
        subprocess.run(["echo", word, "in a child"])

class Quitter(Talker):
    def sign_typed_data(self, *, full_message):
        sys.exit("hunter2")

class Unreachable(Talker):
    @property
    def address(self):
        raise ConnectionError("hunter2")

def fails():
    raise PermissionError("hunter2")

def exits():
    sys.exit("hunter2")

def forgets():
    pass

async def later():
    return account

password = "hunter2"
"""


@pytest.fixture
def module(stage, tmp_path, monkeypatch):
    """The name of a module that has the stage's wallet key. This process and its children can import it."""
    name, directory = f"wallet_{secrets.token_hex(4)}", tmp_path / "modules"
    directory.mkdir()
    (directory / f"{name}.py").write_text(MODULE.format(key=stage.private_key))
    (directory / f"{name}_needy.py").write_text("import a_missing_kms")
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
    return name


@pytest.fixture
def address(stage):
    return Account.from_key(stage.private_key).address


def named(signer):
    return {"private_key": None, "signer": signer}


@pytest.mark.parametrize("attribute", ["account", "make", "Talker"])
def test_a_client_from_the_environment_pays_with_an_object_a_function_or_a_class(stage, module, address, attribute):
    with Client(Settings.from_env(stage.env(**named(f"{module}:{attribute}"), max_total_usd="0.005"))) as client:
        client.trust_score(resource=url(1))

        assert failure(PaymentRequiredError, client.trust_score, resource=url(2)).reason == "total_cap"
        assert (client.spend().address, stage.signed) == (address, 5000)


def test_the_factory_runs_once_in_a_process_and_again_in_a_forked_child(stage, module):
    client, _ = (Client(stage.settings(**named(f"{module}:make"))) for _ in range(2))
    made = sys.modules[module].made

    if not (child := os.fork()):
        try:
            client.spend()
        finally:
            os._exit(0 if made == [os.getppid(), os.getpid()] else 1)

    assert (made, os.waitpid(child, 0)[1]) == ([os.getpid()], 0)


def test_the_sandbox_and_a_signer_in_code_do_not_load_it(stage, module):
    own = Account.create()

    with Client(stage.settings(**named(f"{module}:make")), signer=own) as client:
        assert client.spend().address == own.address
    with Client.sandbox(stage.settings(**named(f"{module}:make"))) as client:
        assert client.spend().auto_pay
    assert module not in sys.modules


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("{module}", "must have the form module:attribute"),
        ("{module}:", "must have the form module:attribute"),
        (".{module}:make", "must have the form module:attribute"),
        ("./hunter2.py:make", "must have the form module:attribute"),
        ("{key}", "must have the form module:attribute"),
        ("hunter2:make", "module that was not found"),
        ("hunter2.inner:make", "module that was not found"),
        ("{module}_needy:make", "needs a_missing_kms, which is not installed"),
        ("{module}:hunter2", "attribute that its module does not have"),
        ("{module}:password", "must name a signer"),
        ("{module}:forgets", "gave None"),
        ("{module}:later", "async factory"),
        ("{module}:fails", "(PermissionError)"),
        ("{module}:exits", "(SystemExit)"),
        ("{module}:Unreachable", "(ConnectionError)"),
    ],
)
def test_a_signer_that_cannot_be_loaded_turns_payment_off_and_leaks_nothing(stage, module, name, says):
    settings = stage.settings(**named(name.format(module=module, key=stage.private_key)))
    with Client(settings) as client:
        refusal = failure(PaymentRequiredError, client.trust_score, resource=url(1))
        assert client.ecosystem_stats().verification.verified

    assert (refusal.reason, stage.payments) == ("invalid_settings", [])
    assert "X402_SIGNER" in refusal.message and says in refusal.message
    shown = f"{refusal.to_json()} {client.settings!r}"
    assert SECRET not in shown and stage.private_key.removeprefix("0x") not in shown


@pytest.mark.parametrize("variable", ["X402_PRIVATE_KEY", "X402_PRIVATE_KEY_FILE"])
def test_a_signer_beside_a_key_turns_payment_off(stage, module, tmp_path, variable):
    (file := tmp_path / "wallet.key").write_text(stage.private_key)
    file.chmod(0o600)
    key = {variable: str(file) if variable.endswith("FILE") else stage.private_key}

    with Client(Settings.from_env(stage.env(**named(f"{module}:make")) | key)) as client:
        refusal = failure(PaymentRequiredError, client.trust_score, resource=url(1))

    assert f"X402_SIGNER and {variable} are both set" in refusal.message
    assert (stage.payments, module in sys.modules) == ([], False)


def test_a_signer_that_exits_while_it_signs_fails_only_that_payment(stage, module):
    client = Client(stage.settings(**named(f"{module}:Quitter")))

    refusal = failure(PaymentRequiredError, client.trust_score, resource=url(1))

    assert (refusal.reason, client.spend().spent_usd) == ("signer_failed", 0)
    assert SECRET not in str(refusal)


def test_the_owners_commands_know_the_wallet(cli, stage, module, address):
    signer = named(f"{module}:Talker")
    paid = cli("score", url(1), "--json", **signer)
    assert (paid.json["paid"], paid.err.split()) == (True, ["starting", "signing"])

    shown = cli("wallet", "show", **signer).words
    assert address in shown and f"Signer {module}:Talker" in shown and "import the wallet key" not in shown
    assert {"check": "wallet", "status": "ok", "detail": address, "fix": None} in cli(
        "doctor", "--json", **signer
    ).json["checks"]
    assert cli("spend", "--json", **signer).json["address"] == address

    assert "In force here" in cli("budget", "--daily-usd", "0.005", **signer).words
    assert cli("score", url(2), "--json", **signer).json["reason"] == "daily_cap"
    assert cli("freeze", **signer).code == 0
    assert cli("spend", "--json").json["frozen"]
    another = cli("spend", "--json", private_key=secrets.token_hex(32)).json
    assert (another["frozen"], another["caps"]["dailyUsd"]) == (False, None)
    assert cli("unfreeze", **signer).code == 0
    assert not cli("spend", "--json").json["frozen"]


@pytest.mark.parametrize("fault", ["signer", "key"])
def test_a_wallet_that_cannot_be_opened_can_freeze_all_wallets_and_loosen_none(cli, module, fault):
    broken = named(f"{module}:fails") if fault == "signer" else {"private_key": "0x12"}
    cli("budget", "--daily-usd", "1")

    assert cli("freeze", **broken).code == 0
    for command in (["unfreeze"], ["budget", "--daily-usd", "100"], ["budget", "--remove"]):
        assert cli(*command, "--json", **broken).json["reason"] == "invalid_settings"

    after = cli("spend", "--json").json
    assert (after["frozen"], after["caps"]["dailyUsd"]) == (True, 1)


@pytest.mark.parametrize("command", [["wallet", "show"], ["doctor"], ["config", "cursor"]])
def test_a_command_says_why_the_signer_is_unusable_and_offers_no_other_wallet(cli, module, command):
    cli("wallet", "new", private_key=None)

    run = cli(*command, **named(f"{module}:fails"))

    shown = run.words + run.err
    assert run.code != 0 and "X402_SIGNER" in shown and "PermissionError" in shown
    assert SECRET not in shown and "wallet.key" not in shown


def test_the_entry_from_config_starts_a_server_whose_signer_may_print(cli, stage, module, address, monkeypatch):
    run = cli("config", "cursor", **named(f"{module}:Talker"))
    env = run.json["mcpServers"]["x402-trust"]["env"]
    assert address in run.err and "X402_PRIVATE_KEY" not in env and "Add X402_SIGNER" not in run.err
    monkeypatch.delenv("PYTHONPATH")
    secrets_left_out = {name: value for name, value in stage.env().items() if name.endswith("_URL")}

    with Host(env | secrets_left_out | {"X402_SIGNER": env["X402_SIGNER"].replace("Talker", "Shouter")}) as host:
        assert host.call("x402_trust_score", resource=url(1))["paid"]

    assert all(json.loads(line)["jsonrpc"] == "2.0" for line in host.lines)
    for how in ("in Python", "natively", "in a child"):
        assert f"starting {how}" in host.stderr and f"signing {how}" in host.stderr
    assert "X402_SIGNER has loaded" in host.stderr


@pytest.mark.parametrize("command", [SERVER, [sys.executable, "-m", "x402_trust.server"]], ids=["script", "module"])
def test_the_server_imports_no_signer_from_its_working_directory(stage, tmp_path, command):
    (tmp_path / "stray.py").write_text(MODULE.format(key=stage.private_key))

    with Host(stage.env(**named("stray:make")), command=command, cwd=tmp_path) as host:
        refusal = host.call("x402_trust_score", resource=url(1))

    assert (refusal["reason"], stage.payments) == ("invalid_settings", [])
    assert "auto-pay is off. X402_SIGNER names a module that was not found" in host.stderr
