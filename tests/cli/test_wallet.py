"""A wallet in a file: making it, naming it, and keeping its key to itself."""

import os
import shlex
import stat

import pytest
import segno
from eth_account import Account

from tests.support.host import Host
from tests.support.stage import url
from x402_trust import Settings
from x402_trust.cli.exits import Exit

pytestmark = pytest.mark.slow


@pytest.fixture
def keyless(cli):
    return lambda *arguments, **settings: cli(*arguments, **{"private_key": None} | settings)


@pytest.fixture
def default(tmp_path):
    return tmp_path / "default-config" / "x402-trust" / "wallet.key"


@pytest.fixture
def saved(stage, tmp_path):
    def save(content="{key}", encoding="utf-8", mode=0o600):
        path = tmp_path / "my wallet.key"
        path.write_bytes(content.format(key=stage.private_key, KEY=stage.private_key.upper()).encode(encoding))
        path.chmod(mode)
        return path

    return save


def test_a_new_wallet_is_private_and_says_how_to_fund_and_empty_it(keyless, default):
    run = keyless("wallet", "new")

    key = default.read_text().strip()
    address = Account.from_key(key).address
    assert [stat.S_IMODE(path.stat().st_mode) for path in (default, default.parent)] == [0o600, 0o700]
    assert run.code == 0 and address in run.out and key[2:12] not in run.out + run.err
    assert all(words in run.words for words in ("USDC", "on Base", "No ETH", "unspent money", "Back the file up"))
    assert shlex.split(run.out.splitlines()[-1]) == ["export", f"X402_PRIVATE_KEY_FILE={default}"]
    drawn = [line for line in run.out.splitlines() if line.startswith(("█", "▀"))]
    dark = [[int(mark not in lit) for mark in line] for line in drawn for lit in ("█▀", "█▄")]
    assert dark[:-1] == [list(row) for row in segno.make_qr(address).matrix_iter()]


def test_a_new_wallet_for_a_script_names_the_allowed_network(keyless, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    path = tmp_path / "a" / "b" / "key"

    made = keyless("wallet", "new", "--file", "~/a/b/key", "--json", allowed_chains="84532").json

    address = Account.from_key(path.read_text().strip()).address
    assert made == {"address": address, "network": "eip155:84532", "file": str(path)}


def test_nothing_is_overwritten_or_followed(keyless, saved, stage, tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path / "elsewhere")

    for path in (saved(), link, tmp_path, tmp_path / "my wallet.key" / "below", "-"):
        run = keyless("wallet", "new", "--file", path)
        assert (run.code, run.out) == (Exit.ARGUMENTS, "")

    assert (tmp_path / "my wallet.key").read_text() == stage.private_key and not link.exists()


def test_making_a_wallet_lets_nothing_pay(keyless, serve, stage, default):
    running = serve(private_key=None)
    address = keyless("wallet", "new", "--json").json["address"]

    assert running.call("x402_trust_score", resource=url(1))["reason"] == "no_wallet"
    assert keyless("score", url(1), "--json").json["reason"] == "no_wallet"
    shown = keyless("wallet", "show", "--json").json
    assert (shown["address"], shown["autoPay"], stage.payments) == (address, False, [])
    assert keyless("score", url(1), private_key_file=default).code == 0
    assert stage.authorizations[0]["from"].lower() == address.lower()


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("{key}\n", "utf-8"),
        ("0x{key}\r\n\r\n", "utf-8"),
        (" 0X{KEY} ", "utf-8"),
        ("0x{key}\r\n", "utf-8-sig"),
        ("{key}\r\n", "utf-16"),
    ],
)
def test_a_key_file_as_people_save_it(keyless, saved, stage, content, encoding):
    shown = keyless("wallet", "show", "--json", private_key_file=saved(content, encoding)).json

    assert (shown["address"], shown["autoPay"]) == (stage.address, True)


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        (lambda saved, stage: saved().with_name("absent"), "wallet new"),
        (lambda saved, stage: saved(""), "64 hex digits"),
        (lambda saved, stage: saved("{key}\n{key}"), "64 hex digits"),
        (lambda saved, stage: saved("KEY={key}"), "64 hex digits"),
        (lambda saved, stage: saved("0" * 64), "64 hex digits"),
        (lambda saved, stage: saved("{key}" * 100), "too large"),
        (lambda saved, stage: saved(mode=0o644), "chmod 600"),
        (lambda saved, stage: saved(mode=0o640), "chmod 600"),
        (lambda saved, stage: saved().parent, "directory"),
        (lambda saved, stage: os.mkfifo(pipe := saved().with_name("pipe")) or pipe, "pipe"),
        (lambda saved, stage: f"0x{stage.private_key}", "looks like a key"),
    ],
)
def test_a_bad_key_file_says_what_to_do(keyless, saved, stage, fault, says):
    path = fault(saved, stage)

    for command in (["score", url(1)], ["wallet", "show"], ["config", "cursor"], ["doctor"]):
        run = keyless(*command, private_key_file=path)
        assert run.code != 0 and says in run.out + run.err and stage.private_key[:12] not in run.out + run.err
    assert not stage.payments and stage.private_key not in repr(Settings(private_key_file=path))


def test_two_wallets_turn_auto_pay_off(cli, saved, stage):
    for command in (["score", url(1)], ["config", "cursor"]):
        run = cli(*command, private_key_file=saved())
        assert run.code != 0 and "both set" in run.err
    assert not stage.payments


@pytest.mark.parametrize("unset", ["", " ", "${X402_PRIVATE_KEY}", "${user_config.private_key}"])
def test_a_blank_key_leaves_the_file_in_force(cli, saved, stage, unset):
    assert (cli("score", url(1), private_key=unset, private_key_file=saved()).code, stage.signed) == (0, 5000)


@pytest.mark.parametrize("host", ["claude-desktop", "claude-code", "cursor", "vscode"])
def test_config_names_the_file_and_asks_for_no_key(keyless, saved, default, host, monkeypatch):
    def wallet(**settings):
        block = keyless("config", host, **settings).json
        env = block["servers" if host == "vscode" else "mcpServers"]["x402-trust"]["env"]
        return {name: value for name, value in env.items() if "PRIVATE_KEY" in name}, block.get("inputs", [])

    keyless("wallet", "new")
    monkeypatch.chdir(saved().parent)

    assert wallet() == ({"X402_PRIVATE_KEY_FILE": str(default)}, [])
    assert wallet(private_key_file="my wallet.key") == ({"X402_PRIVATE_KEY_FILE": str(saved())}, [])
    assert list(wallet(private_key="1" * 64)[0]) == ["X402_PRIVATE_KEY"]


def test_a_server_started_from_config_pays_from_the_file(keyless, stage):
    address = keyless("wallet", "new", "--json").json["address"]
    env = keyless("config", "claude-desktop").json["mcpServers"]["x402-trust"]["env"]

    with Host(env | {"X402_BASE_RPC_URL": stage.env()["X402_BASE_RPC_URL"]}) as host:
        assert host.call("x402_trust_score", resource=url(1))["paid"] and address in host.stderr


def test_a_key_from_a_file_is_refused_as_an_argument(keyless, saved, stage, default):
    keyless("wallet", "new")

    for key in (default.read_text().strip(), stage.private_key.upper()):
        run = keyless("search", key, private_key_file=saved(mode=0o644))
        assert run.code == Exit.ARGUMENTS and key not in run.out + run.err
    assert not stage.requests


def test_show_has_the_balance_and_the_caps(cli, stage):
    stage.balance = 1_230_000
    words = cli("wallet", "show", max_daily_usd="2", fetch_max_usd="0.07").words

    assert all(part in words for part in (stage.address, "$1.23 on Base", "24 hours $2.00", "seller $0.07"))


def test_a_user_without_a_home_directory(keyless, monkeypatch):
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)

    assert [keyless(*command).code for command in (["stats"], ["doctor"], ["config", "cursor"])] == [0, 0, 0]
    assert "--file" in keyless("wallet", "new").err


def test_show_without_a_wallet(keyless):
    run = keyless("wallet", "show")

    assert run.code == Exit.SETTINGS and "wallet new" in run.err


def test_the_sandbox_keeps_to_its_own_wallet_and_asks_for_no_money(keyless, saved, stage, default):
    run = keyless("--sandbox", "wallet", "show", private_key_file=saved())

    assert run.code == 0 and stage.address not in run.out and "Send" not in run.out
    assert keyless("--sandbox", "score", url(1), private_key_file=saved("garbled")).code == 0
    assert keyless("--sandbox", "wallet", "new").code == Exit.ARGUMENTS and not default.exists()


def test_doctor_leads_a_newcomer_one_step_at_a_time(keyless, stage, default):
    def step(**settings):
        last = keyless("doctor", **settings).out.splitlines()[-1]
        assert last == f"Next: {keyless('doctor', '--json', **settings).json['next']}"
        return last

    assert step(verify="warn").endswith("x402-trust wallet new")
    address = keyless("wallet", "new", "--json").json["address"]
    stage.token.balances[address.lower()] = 0
    assert step().endswith(f"export X402_PRIVATE_KEY_FILE={default}")
    assert "X402_MAX_USD" in step(private_key_file=default, max_usd="0,10")
    assert f"Send USDC on Base to {address}" in step(private_key_file=default)
    stage.token.balances[address.lower()] = 1_000_000
    assert "x402-trust fetch" in step(private_key_file=default)
